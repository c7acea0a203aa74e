package importer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/lanes"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/replay"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/replica"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/snapshot"
	"github.com/shoal-cache/shoal/slots"
)

// The lag is measured by probes. Each asks the source's masters for their offsets, and
// waits until the target has committed all up to those. The time that this takes is the lag.
const (
	probePause = 100 * time.Millisecond
	pollPause  = 2 * time.Millisecond
	// It is safe to switch once the lag is under safeLag, and no longer once it is over unsafeLag.
	safeLag   = time.Second
	unsafeLag = 3 * time.Second
	// watchPause lies between two looks at the source's slots and the target's evictions.
	watchPause = time.Second
	// sourceLimit is how long the last probe waits for a source that does not answer.
	sourceLimit = 10 * time.Second
)

// follower applies the source's writes. It is the replay.Target of all its masters.
type follower struct {
	*job
	*lanes.Writer
	ctx context.Context
	in  *input

	given  []atomic.Int64 // for each link, the offset up to which the Writer has its writes
	writes atomic.Int64

	mu      sync.Mutex
	lag     time.Duration // as the last probe found it
	probing time.Time     // when the present probe began
	safe    bool
}

// follow goes on until interrupt ends and the target has caught up, or until f.ctx ends. It ends that by abort.
func (f *follower) follow(interrupt context.Context, abort context.CancelCauseFunc, facts []snapshot.Facts, at int64) (err error) {
	f.given, f.probing = make([]atomic.Int64, len(f.in.links)), time.Now()
	var running sync.WaitGroup
	defer running.Wait()
	defer func() { abort(err) }()
	for i, link := range f.in.links {
		f.given[i].Store(link.Start)
		opts := replay.Options{Slots: &link.Master.Slots, Database: facts[i].StreamDatabase, Databases: f.target.databases, At: at}
		running.Go(func() { abort(f.replay(link, opts, &f.given[i])) })
	}
	running.Go(func() { abort(f.watch()) })
	running.Go(f.warnOfLag)
	defer f.Show(f.status)()

	f.Say("Following the source's writes.")
	untilInterrupt, cancel := context.WithCancel(f.ctx)
	defer cancel()
	defer context.AfterFunc(interrupt, cancel)()
	for f.probe(untilInterrupt) == nil {
		_ = remote.Pause(untilInterrupt, probePause) // the probe notices its end
	}
	if err := context.Cause(f.Context()); err != nil {
		return err
	}
	return f.drain()
}

func (f *follower) replay(link *replica.Link, opts replay.Options, given *atomic.Int64) error {
	r := replay.New(f, opts)
	defer r.Close()
	return link.Commands(f.ctx, func(c replica.Command) error {
		whole, err := r.Do(c)
		if whole {
			given.Store(c.Offset)
		}
		return err
	})
}

// watch returns when the source's slots move, or the target evicts.
func (f *follower) watch() error {
	for remote.Pause(f.ctx, watchPause) == nil {
		if err := f.checkSlots(); err != nil {
			return err
		}
		if err := f.checkEvictions(f.ctx); errors.Is(err, remote.ErrEvicting) {
			return err
		}
	}
	return context.Cause(f.ctx)
}

func (f *follower) checkSlots() error {
	if !f.source.Refresh(f.ctx).SameShards(f.in.layout) {
		return errSlotsMoved
	}
	return nil
}

// heads returns the offset of each master's latest write.
func (f *follower) heads(ctx context.Context) ([]int64, error) {
	heads := make([]int64, len(f.in.links))
	for i, link := range f.in.links {
		var err error
		if heads[i], err = link.Head(ctx); err != nil {
			return nil, err
		}
	}
	return heads, nil
}

// receive waits until all that the source has written by now has come, and returns those offsets.
func (f *follower) receive(ctx context.Context) ([]int64, error) {
	for warned := false; ; {
		heads, err := f.heads(ctx)
		if errors.Is(err, replica.ErrCutOff) && !warned {
			warned = true
			f.warnOfCutOff()
		}
		// A master that fails takes its last writes with it, so the offsets are asked for anew if they do not come.
		for asked := time.Now(); err == nil && time.Since(asked) < safeLag; err = remote.Pause(ctx, pollPause) {
			if reached(heads, func(i int) int64 { return f.in.links[i].Received() }) {
				return heads, nil
			}
		}
		if stopped := remote.Pause(ctx, probePause); stopped != nil {
			return nil, stopped
		}
	}
}

func reached(wanted []int64, offset func(i int) int64) bool {
	for i := range wanted {
		if offset(i) < wanted[i] {
			return false
		}
	}
	return true
}

// commit waits until the target has all writes up to some offsets that have been received.
func (f *follower) commit(ctx context.Context, offsets []int64) error {
	for !reached(offsets, func(i int) int64 { return f.given[i].Load() }) {
		if err := remote.Pause(ctx, pollPause); err != nil {
			return err
		}
	}
	if err := f.Sync(); err != nil {
		return err
	}
	for i, link := range f.in.links {
		link.Confirm(offsets[i])
	}
	return nil
}

func (f *follower) probe(ctx context.Context) error {
	f.mu.Lock()
	f.probing = time.Now()
	f.mu.Unlock()
	heads, err := f.receive(ctx)
	if err != nil {
		return err
	}
	if err := f.commit(ctx, heads); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lag, f.probing = time.Since(f.probing), time.Time{}
	if !f.safe && f.lag < safeLag {
		f.safe = true
		f.Say("Caught up: it is safe to switch. Stop the source's writers, press Ctrl-C here, and then start them on Shoal.")
	}
	return nil
}

// presentLag needs the lock.
func (f *follower) presentLag() time.Duration {
	if f.probing.IsZero() {
		return f.lag
	}
	return max(f.lag, time.Since(f.probing))
}

func (f *follower) warnOfLag() {
	for remote.Pause(f.ctx, probePause) == nil {
		f.mu.Lock()
		if f.safe && f.presentLag() > unsafeLag {
			f.safe = false
			f.Say("The target has fallen behind. Do not switch yet.")
		}
		f.mu.Unlock()
	}
}

func (f *follower) warnOfCutOff() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.safe = false
	f.Say("The source is a replica that has lost its master. Do not switch yet.")
}

func (f *follower) status() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	state := "catching up"
	if f.safe {
		state = "safe to switch"
	}
	return fmt.Sprintf("Following: %d writes, lag %.3f s, %s", f.writes.Load(), f.presentLag().Seconds(), state)
}

// drain applies all that the source has written so far.
func (f *follower) drain() error {
	f.Say("Applying the source's last writes.")
	waiting, cancel := context.WithTimeout(f.ctx, sourceLimit)
	defer cancel()
	heads, unreachable := f.receive(waiting)
	if unreachable == nil {
		if err := f.commit(f.ctx, heads); err != nil {
			return err
		}
	}
	if err := cmp.Or(f.Confirm(), f.checkEvictions(f.ctx)); err != nil {
		return err
	}
	if unreachable != nil {
		return fmt.Errorf("the source has not delivered for %v, so its last writes may be missing", sourceLimit)
	}
	if err := f.checkSlots(); err != nil {
		return err
	}
	f.Say("Done: the target has every write that the source had made by Ctrl-C, %d since the snapshot.", f.writes.Load())
	return nil
}

// Apply implements replay.Target.
func (f *follower) Apply(offset int64, writes []lanes.Write) (err error) {
	if len(writes) == 0 {
		return nil
	}
	f.writes.Add(int64(len(writes)))
	if f.ledger != nil {
		if writes, err = f.ledger.claim(writes); err != nil {
			return err
		}
	}
	return f.Writer.Apply(offset, writes)
}

// Imported implements replay.Target.
func (f *follower) Imported(database int, key []byte) bool {
	return f.ledger == nil || f.ledger.present.Has(database, key)
}

// Flush implements replay.Target.
func (f *follower) Flush(database int, from *slots.Set) (writes []lanes.Write, err error) {
	concerns := func(other int) bool { return database == replay.AllDatabases || database == other }
	if f.ledger != nil {
		return nil, f.ledger.remove(f.Writer, func(database int, key []byte) bool { return concerns(database) && from.Has(slots.Of(key)) })
	}
	for _, lane := range f.Used() {
		switch numbered := lane.Database() != 0; {
		case !concerns(lane.Database()):
		case numbered && len(f.in.links) > 1: // as in a cluster of Valkey, where each master has a part of it
			return nil, fmt.Errorf("%w: one of its masters has flushed database %d", replay.ErrStartAgain, lane.Database())
		case numbered || from.Has(lane.Slot()):
			writes = append(writes, lanes.Write{Lane: lane, Args: flushLane})
		}
	}
	return writes, nil
}

// Function implements replay.Target.
func (f *follower) Function(args [][]byte) error { return f.libraries.follow(f.ctx, args) }

// Failed implements replay.Target.
func (f *follower) Failed(count int64, first error) error { return f.noteFailures(count, first) }

// Unsupported implements replay.Target.
func (f *follower) Unsupported(command string, key []byte) error {
	if !f.SkipUnsupported {
		return fmt.Errorf("the source has run %.40q on %.200q, and Shoal lacks that command. Pass --skip-unsupported to leave such writes out", command, key)
	}
	if f.skipped.Add(1) == 1 {
		f.Say("Skipping %.40q on %.200q, which Shoal lacks. Further such writes are only counted.", command, key)
	}
	return nil
}
