package dispatch

import (
	"cmp"
	"context"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/store"
)

// This file serves a command that uses the store in several steps, and waits outside the gate between them.

// AsMaster runs work inside the gate, and waits until what that has read or written is committed. If this node is
// not the master of the slot, it holds or refuses the work as it would a request. The Dispatcher must have a Router.
func (d *Dispatcher) AsMaster(ctx context.Context, slot int, work func(store.Env) (store.Result, error)) error {
	router := d.opts.Router
	ctx, cancel := context.WithTimeout(ctx, router.HoldLimit())
	defer cancel()
	for {
		changed := router.Changed()
		if stream, result, err := d.tryAsMaster(slot, work); err != nil {
			return err
		} else if stream != nil {
			return d.awaitCommit(ctx, stream, result)
		}
		if view := d.opts.Gate.Peek(); view.MayRenew(slot) && ctx.Err() == nil {
			view.Stream.AwaitLease(ctx)
			continue
		}
		if refusal := d.refusal(slot, ctx.Err() == nil); refusal != "" || ctx.Err() != nil {
			return protocol.Error(cmp.Or(refusal, errNotApplied))
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// tryAsMaster returns no stream if the work could not run.
func (d *Dispatcher) tryAsMaster(slot int, work func(store.Env) (store.Result, error)) (gate.Stream, store.Result, error) {
	view := d.opts.Gate.Enter()
	defer d.opts.Gate.Leave()
	now := time.Now()
	isMaster := view.Role == gate.Master && view.Stream.Leased(now)
	if !isMaster || slot >= 0 && !view.Slots.Has(slot) {
		return nil, store.Result{}, nil
	}
	if view.Stream.Room() != nil && view.Stream.SaveError() != nil {
		return nil, store.Result{}, protocol.Error(errCannotSave)
	}
	result, err := work(store.Env{Now: now.UnixMilli(), Journal: view.Stream, Slots: d.reach(view)})
	return view.Stream, result, err
}

// settlement is closed when a record is no longer pending.
type settlement chan struct{}

func (s settlement) Settled() { close(s) }

func (d *Dispatcher) awaitCommit(ctx context.Context, stream gate.Stream, result store.Result) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), d.opts.Router.HoldLimit())
	defer cancel()
	if settled := make(settlement); stream.Notify(result.Seq, settled) {
		select {
		case <-settled:
		case <-ctx.Done():
		}
	}
	switch {
	case stream.Fate(result.Seq) == replication.Committed:
		return nil
	case result.Wrote:
		return protocol.Error(errUnknownFate)
	}
	return protocol.Error(errNotApplied)
}
