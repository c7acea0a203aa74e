// Package near finds the keys that are hot in this process and keeps local
// copies of them. It does no I/O.
//
// A copy is put in place, empty, before its value is asked for. An invalidation
// that overtakes the reply therefore finds it and removes it, and the value is
// given only to readers who came before the invalidation.
//
// Invariants:
//   - A read that starts after Drop returns sees nothing fetched before it.
//   - A copy's age counts from before its request, and never exceeds the limit.
//   - Only hot keys have copies.
package near

import (
	"context"
	"hash/maphash"
	"math"
	"strings"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/shoal-cache/shoal/slots"
)

const (
	// SweepEvery is how often the owner of a Cache must call Sweep.
	SweepEvery = time.Second

	coolAfter     = 3   // sweeps without a sign of heat
	stillInDemand = 2   // reads between sweeps that keep a key the servers named
	entryOverhead = 256 // bytes charged for a key besides its name and value
	slotCounters  = 1024
)

// Item is what a read found.
type Item struct {
	Value   []byte
	Found   bool
	Expires time.Time // zero if the key does not expire, or nobody asked
}

// Cache is safe for concurrent use.
type Cache struct {
	maxAge time.Duration
	sketch sketch
	keys   *otter.Cache[string, *Key]
	gaps   atomic.Uint64 // calls of DropAll
	// slotGaps counts the calls of DropSlot. Slots that share a counter lose their copies together.
	slotGaps [slotCounters]atomic.Uint64
	read     atomic.Bool // since the last sweep
}

// Key is a hot key.
type Key struct {
	cache  *Cache
	name   string
	slot   int
	copy   atomic.Pointer[localCopy]
	size   atomic.Int64
	idle   atomic.Int32 // sweeps since it last proved hot
	listed atomic.Bool  // the servers named it
	reads  atomic.Int32 // since the last sweep, up to stillInDemand
}

type localCopy struct {
	gaps  uint64
	ready chan struct{} // closed once the fields below are final
	item  Item
	until time.Time // zero if the fetch gave nothing to keep
}

// New returns a Cache of at most maxBytes, whose copies last maxAge at most.
func New(maxBytes int64, maxAge time.Duration) *Cache {
	c := &Cache{maxAge: maxAge}
	c.sketch.seed = maphash.MakeSeed()
	c.keys = otter.Must(&otter.Options[string, *Key]{
		MaximumWeight: uint64(maxBytes),
		Weigher: func(name string, k *Key) uint32 {
			return uint32(min(int64(entryOverhead+len(name))+k.size.Load(), math.MaxUint32))
		},
	})
	return c
}

// Touch counts a read of name, and returns its Key if it is hot.
func (c *Cache) Touch(name string) *Key {
	if !c.read.Load() {
		c.read.Store(true)
	}
	if c.sketch.touch(name) {
		return c.heat(name)
	}
	k, _ := c.keys.GetIfPresent(name)
	return k
}

// Listed records that the servers find name hot. They stop seeing it once every
// client has a copy, so it then stays hot for as long as it is read here at all.
func (c *Cache) Listed(name string) { c.heat(name).listed.Store(true) }

func (c *Cache) heat(name string) *Key {
	k, ok := c.keys.GetIfPresent(name)
	if !ok {
		name = strings.Clone(name) // it may be part of a far larger string
		k, _ = c.keys.SetIfAbsent(name, &Key{cache: c, name: name, slot: slots.Of(name)})
	}
	k.idle.Store(0)
	return k
}

// Drop discards the copy of name. The key stays hot.
func (c *Cache) Drop(name string) {
	if k, ok := c.keys.GetIfPresent(name); ok {
		k.copy.Store(nil)
	}
}

// DropAll discards every copy.
func (c *Cache) DropAll() { c.gaps.Add(1) }

// DropSlot discards the copies of a slot's keys.
func (c *Cache) DropSlot(slot int) { c.slotGaps[slot%slotCounters].Add(1) }

// gaps rises whenever the key's copy is discarded with others.
func (k *Key) gaps() uint64 {
	return k.cache.gaps.Load() + k.cache.slotGaps[k.slot%slotCounters].Load()
}

// Len returns the number of hot keys.
func (c *Cache) Len() int { return c.keys.EstimatedSize() }

// Sweep forgets keys that have cooled, and reports whether anything was read
// since the last sweep.
func (c *Cache) Sweep() (active bool) {
	c.sketch.endWindow()
	for name, k := range c.keys.All() {
		if k.reads.Swap(0) >= stillInDemand && k.listed.Load() {
			k.idle.Store(0)
		} else if k.idle.Add(1) > coolAfter {
			c.keys.Invalidate(name)
		}
	}
	return c.read.Swap(false)
}

// Fetch reads a key from its master. tracked says that a change will be reported.
type Fetch func(ctx context.Context, name string) (item Item, tracked bool, err error)

// Read returns the key's copy, or makes one; concurrent readers share a fetch.
// local says that this reader sent nothing. The item's bytes must not be changed.
func (k *Key) Read(ctx context.Context, fetch Fetch) (item Item, local bool, err error) {
	if k.reads.Load() < stillInDemand {
		k.reads.Add(1)
	}
	// Drop no longer reaches a Key that has been evicted. That is harmless: only
	// readers who came before the eviction hold it, and so all that it can hold
	// was current at some moment after they came.
	gaps := k.gaps()
	for {
		current := k.copy.Load()
		if current != nil && current.gaps >= gaps {
			select {
			case <-current.ready:
				if time.Until(current.until) > 0 {
					return current.item, true, nil
				}
			default:
				return k.await(ctx, current, fetch)
			}
		}
		next := &localCopy{gaps: k.gaps(), ready: make(chan struct{})}
		if k.copy.CompareAndSwap(current, next) {
			item, err := k.fill(ctx, next, fetch)
			return item, false, err
		}
	}
}

// HasCopy reports whether a Read would now be answered without a fetch.
func (k *Key) HasCopy() bool {
	current := k.copy.Load()
	if current == nil || current.gaps < k.gaps() {
		return false
	}
	select {
	case <-current.ready:
		return time.Until(current.until) > 0
	default:
		return false
	}
}

// await shares another reader's fetch. If that fails each reader tries alone,
// since taking turns would add their timeouts up.
func (k *Key) await(ctx context.Context, pending *localCopy, fetch Fetch) (Item, bool, error) {
	came := time.Now()
	select {
	case <-pending.ready:
	case <-ctx.Done():
		return Item{}, false, ctx.Err()
	}
	if came.Before(pending.until) {
		return pending.item, true, nil
	}
	item, _, err := fetch(ctx, k.name)
	return item, false, err
}

func (k *Key) fill(ctx context.Context, next *localCopy, fetch Fetch) (Item, error) {
	defer close(next.ready)
	asked := time.Now()
	item, tracked, err := fetch(ctx, k.name)
	if err != nil || !tracked {
		return item, err
	}
	next.item, next.until = item, asked.Add(k.cache.maxAge)
	if !item.Expires.IsZero() && item.Expires.Before(next.until) {
		next.until = item.Expires
	}
	if size := int64(len(item.Value)); k.size.Swap(size) != size {
		// Writing the entry again has it weighed again.
		k.cache.keys.ComputeIfPresent(k.name, func(current *Key) (*Key, otter.ComputeOp) {
			return current, otter.WriteOp
		})
	}
	return item, nil
}
