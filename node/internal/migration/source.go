package migration

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/ownership"
	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/slots"
)

var errNotOwner = errors.New("the source does not serve these slots")

// nextBatch picks the first of the wanted slots that are served. A slot that is too large makes a batch of its own.
func nextBatch(wanted []slots.Range, served *slots.Set, limit int64, sizeOf func(slot int) int64) (batch []slots.Range, bytes int64) {
	var set slots.Set
	for slot := range each(wanted) {
		if !served.Has(slot) {
			continue
		}
		size := sizeOf(slot) + emptySlotBytes
		if bytes > 0 && bytes+size > limit {
			break
		}
		set.Add(slots.Range{First: slot, Last: slot})
		bytes += size
	}
	return set.Ranges(), bytes
}

func (r *masterRole) lockSending() (unlock func(), err error) {
	select {
	case r.sending <- struct{}{}:
		return func() { <-r.sending }, nil
	case <-r.ctx.Done():
		return nil, ownership.ErrDeposed
	}
}

// sendBatch hands one batch of the wanted slots to the other end. If it fails with slots frozen, keepResolving takes over.
func (r *masterRole) sendBatch(l *link, task string, wanted []slots.Range) (err error) {
	defer func() { r.logFailure("could not give slots away", l, err) }()
	unlock, err := r.lockSending()
	if err != nil {
		return err
	}
	defer unlock()
	s := r.cluster.State()
	if s.Stranded() {
		return s.HandoffError()
	}
	if s.Owned.Handoff != nil {
		return errors.New("the source is still waiting to hear how an earlier move ended")
	}
	batch, bytes := nextBatch(wanted, &s.View.Slots, r.batchBytes(), func(slot int) int64 { return r.store.SlotStats(slot).Bytes })
	if len(batch) == 0 {
		return errNotOwner
	}
	h := slotlist.Handoff{ID: gossip.NewID(), Target: l.shard, Node: l.node, Slots: batch}
	offered := message{Kind: offer, ID: h.ID, Slots: batch, Bytes: bytes, Pieces: bytes > r.batchBytes()}
	admitted, err := l.ask(offered)
	if err != nil {
		return err
	}
	release, err := r.store.Confine(admitted.Features)
	if err != nil {
		return fmt.Errorf("the target's shard cannot take these slots: %w", err)
	}
	defer release()
	defer r.track(l, offered, false)()
	out, rounds := r.open(l, offered, admitted)
	defer out.close()
	if admitted.WantsLibraries {
		out = &withLibraries{outgoing: out, masterRole: r, link: l, slot: batch[0].First}
	}
	if err := r.catchUp(l, out, rounds); err != nil {
		return err
	}
	r.trace("copied")

	began := time.Now()
	claims, err := r.editor.Freeze(r.leaderEpoch, h)
	if err != nil {
		return err
	}
	r.trace("frozen")
	_, appliedSeq, err := out.sendNews()
	if err != nil {
		return err
	}
	out.close()
	if err := r.awaitCommit(appliedSeq); err != nil {
		return err
	}
	verdict, err := l.ask(message{Kind: commit, Claims: claims})
	if err != nil {
		return err
	}
	paused := time.Since(began)
	if err := r.applyVerdict(h, verdict); err != nil {
		return err
	}
	r.noteSent(task, l.node, batch, paused)
	return nil
}

// applyVerdict acts on the target's verdict.
func (r *masterRole) applyVerdict(h slotlist.Handoff, verdict message) error {
	must(len(r.sending) == 1, "a handoff is closed under the lock that keeps the next from beginning")
	if verdict.Kind != answer || verdict.Record.ID != h.Target {
		return errors.New("the target has sent something other than its verdict")
	}
	// Learn the target's claims after a refusal too. After CLUSTER FAILOVER TAKEOVER, a target may
	// have the slots from gossip, without the entry that accepted them. Its claims then beat ours.
	if err := r.editor.Learn(verdict.Record); err != nil {
		return err
	}
	if verdict.Accepted {
		r.closeSlots(h.Slots)
		r.trace("redirecting")
		if err := r.empty(h.Slots, (*state.State).Frozen); err != nil {
			return err
		}
		r.trace("dropped")
	}
	return r.editor.CloseHandoff(r.leaderEpoch, verdict.Accepted)
}

// keepResolving finishes the handoffs that a failure has left open, in this leader epoch or an earlier one.
func (r *masterRole) keepResolving() {
	var reported string // the last handoff that the log called stranded
	for r.ctx.Err() == nil {
		s := r.cluster.State()
		h := s.Owned.Handoff
		if h != nil && !s.Stranded() {
			if r.resolveOpenHandoff() != nil {
				sleep(r.ctx, retryPause)
			}
			continue
		}
		if h != nil && h.ID != reported {
			reported = h.ID
			r.logger.Warn(s.HandoffError().Error(), "target", h.Node)
		}
		select {
		case <-s.Changed():
		case <-r.ctx.Done():
		}
	}
}

func (r *masterRole) resolveOpenHandoff() error {
	unlock, err := r.lockSending()
	if err != nil {
		return err
	}
	defer unlock()
	h := r.cluster.State().Owned.Handoff
	if h == nil {
		return nil
	}
	if r.platform.Defect == platform.ThawWithoutAsking {
		return r.editor.CloseHandoff(r.leaderEpoch, false)
	}
	ctx, cancel := context.WithTimeout(r.ctx, r.cluster.HoldLimit())
	defer cancel()
	var verdict message
	err = r.call(ctx, h.Target, message{Kind: callResolve, ID: h.ID}, func(l *link) (err error) {
		verdict, err = l.receive()
		return err
	})
	if err != nil {
		return err
	}
	r.logger.Info("resolved a move that was interrupted", "slots", h.Slots, "accepted", verdict.Accepted)
	return r.applyVerdict(*h, verdict)
}
