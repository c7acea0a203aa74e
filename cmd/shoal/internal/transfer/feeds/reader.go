// Package feeds reads all slots of a Shoal, from the feeds of its masters, through failovers and slot moves.
//
// Invariants:
//   - A slot is with at most one link. That gives it up only once its Sink has all that it has read.
//   - Unless the Reader follows, the keys of a slot reach a Sink once, and are from one instant.
package feeds

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// Sink takes what one link reads. An error ends the Reader.
type Sink interface {
	Put(ctx context.Context, key store.MergedKey) error
	// Flush returns once all that was put has taken effect.
	Flush(ctx context.Context) error
}

// Options configure a Reader.
type Options struct {
	Source *remote.Server
	// Follow has the keys that change read again and again.
	Follow bool
	// NewSink is called for each new link to a shard's master. Several links of one shard may overlap.
	NewSink func(shard string) (Sink, error)
	// SpillDir takes the slots that are too large for memory. "" is the system's folder for temporary files.
	SpillDir string
	// BatchBytes is how much a master is asked for at a time.
	BatchBytes int
	// Duty, unless 0, is the share of the time for which all links together may work. They pause for the rest.
	Duty float64
}

// Reader is safe for concurrent use.
type Reader struct {
	opts Options
	keys atomic.Int64

	mu      sync.Mutex
	slots   [slots.Count]slotState
	links   map[string]*link // by address
	shards  map[string]*shard
	trouble error // why a link last ended
}

type slotState struct {
	link *link // nil if no master has been asked for it, or it is done with
	// from is set once the slot has been copied, and until it is lost.
	from *shard
	// orphaned is since when no master has agreed to send it, or zero.
	orphaned time.Time
	stale    bool
	// begun says that some of its keys may have reached a Sink. It belongs to the slot's link, and needs no lock.
	begun bool
}

type shard struct {
	id        string
	libraries []store.Library
}

// Open fails if the server at an Endpoint can have no feeds.
func Open(ctx context.Context, e remote.Endpoint) (*remote.Server, error) {
	source, err := remote.Open(ctx, e)
	if err != nil {
		return nil, fmt.Errorf("cannot use the node at %s (see --addr): %w", e, err)
	}
	if !source.IsShoal() {
		source.Close()
		return nil, fmt.Errorf("the server at %s is no Shoal (see --addr)", e)
	}
	return source, nil
}

// NewReader returns a Reader that has read nothing.
func NewReader(opts Options) *Reader {
	return &Reader{opts: opts, links: map[string]*link{}, shards: map[string]*shard{}}
}

// Run reads until each slot has been copied, or if it follows, until ctx ends.
func (r *Reader) Run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		for {
			switch orphans, copied, err := r.survey(time.Now()); {
			case err != nil:
				return err
			case copied && !r.opts.Follow:
				return nil
			case orphans:
				for _, l := range r.assign(r.opts.Source.Refresh(ctx)) {
					group.Go(func() error { return l.run(ctx) })
				}
			}
			if err := remote.Pause(ctx, remote.RetryPause); err != nil {
				return err
			}
		}
	})
	return group.Wait()
}

func (s *slotState) isOrphan() bool { return s.link == nil && s.from == nil }

// survey reports whether any slot needs a link, and whether all are copied. It fails once one has been without for too long.
func (r *Reader) survey(now time.Time) (orphans, copied bool, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	copied = true
	for slot := range r.slots {
		s := &r.slots[slot]
		if copied = copied && s.from != nil; !s.isOrphan() {
			continue
		}
		if orphans = true; s.orphaned.IsZero() {
			s.orphaned = now
		} else if now.Sub(s.orphaned) > remote.Patience {
			return false, false, errors.Join(fmt.Errorf("no master has served slot %d for %v", slot, remote.Patience), r.trouble)
		}
	}
	return orphans, copied, nil
}

// assign gives each orphan to the link to its master, and returns the links that are new.
func (r *Reader) assign(layout *remote.Layout) (fresh []*link) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for slot := range r.slots {
		s, addr := &r.slots[slot], layout.Owner(slot)
		if !s.isOrphan() || addr == "" {
			continue
		}
		if r.links[addr] == nil {
			r.links[addr] = newLink(r, addr)
			fresh = append(fresh, r.links[addr])
		}
		s.link = r.links[addr]
		s.link.toAdd, s.link.held = append(s.link.toAdd, slot), s.link.held+1
	}
	return fresh
}

// release takes a slot from its link, to be copied anew. It needs the Reader's lock.
func (s *slotState) release() {
	s.link.held--
	s.link, s.from = nil, nil
}

// Status says how far a Reader has come.
type Status struct {
	// Keys counts what the Sinks were given, and Slots those that are copied.
	Keys  int64
	Slots int
	// Stale says that TakeStale has something to return.
	Stale bool
	// Reached is a time before which every write is in the Sinks, stale slots aside. It is zero unless the Reader follows all slots.
	Reached time.Time
}

func (s Status) String() string {
	return fmt.Sprintf("Copying: %d of %d slots, %d keys so far", s.Slots, slots.Count, s.Keys)
}

// Status may be called at any time.
func (r *Reader) Status() Status {
	r.mu.Lock()
	defer r.mu.Unlock()
	status := Status{Keys: r.keys.Load()}
	for slot := range r.slots {
		s := &r.slots[slot]
		if status.Stale = status.Stale || s.stale; s.from != nil {
			status.Slots++
		}
	}
	if r.opts.Follow && status.Slots == slots.Count {
		status.Reached = time.Now()
		for _, l := range r.links {
			if l.held > 0 && l.reached.Before(status.Reached) {
				status.Reached = l.reached
			}
		}
	}
	return status
}

// Shard is where some slots were copied from.
type Shard struct {
	ID        string
	Slots     slots.Set
	Libraries []store.Library
}

// Shards describes those that slots were copied from, in the order of their first slots.
func (r *Reader) Shards() (all []Shard) {
	r.mu.Lock()
	defer r.mu.Unlock()
	places := map[*shard]int{}
	for slot := range r.slots {
		from := r.slots[slot].from
		if from == nil {
			continue
		}
		if _, known := places[from]; !known {
			places[from], all = len(all), append(all, Shard{ID: from.id, Libraries: from.libraries})
		}
		all[places[from]].Slots.Add(slots.Range{First: slot, Last: slot})
	}
	return all
}

// TakeStale returns the slots that were copied more than once since it was last called. The
// Sinks may have keys of theirs that were deleted in between. Check gets rid of those.
func (r *Reader) TakeStale() (stale slots.Set) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for slot := range r.slots {
		if s := &r.slots[slot]; s.stale {
			s.stale = false
			stale.Add(slots.Range{First: slot, Last: slot})
		}
	}
	return stale
}

// Check has those of the keys put as deleted that the source lacks. That counts as a write at the time of its
// return. It passes over a slot that is lost meanwhile, which will be stale again.
func (r *Reader) Check(ctx context.Context, database int, keys [][]byte) error {
	byLink := map[*link][][]byte{}
	r.mu.Lock()
	for _, key := range keys {
		if l := r.slots[store.SlotOf(database, key)].link; l != nil {
			byLink[l] = append(byLink[l], key)
		}
	}
	r.mu.Unlock()
	for l, keys := range byLink {
		if err := l.askToCheck(ctx, database, keys); err != nil {
			return err
		}
	}
	return nil
}

// StartAgain has all slots that are followed copied anew.
func (r *Reader) StartAgain() {
	r.mu.Lock()
	links := slices.Collect(maps.Values(r.links))
	r.mu.Unlock()
	for _, l := range links {
		l.quit.Store(true)
	}
	for _, l := range links {
		<-l.ended
	}
}
