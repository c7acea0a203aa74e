package migration

import (
	"errors"
	"math"

	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// This file fits slots under the target's maxmemory. An order is refused as a whole if what it
// brings would not fit after every eviction that the policy allows. Then, as the data arrives, the
// target evicts from the slots that it serves, just as it does for a client's writes.

// emptySlotBytes is what a batch counts for each slot besides its keys.
const emptySlotBytes = 64

var errNoRoom = errors.New("the target has no room: it is at its maxmemory, and has no key left that it may evict")

// Weigh returns what some slots hold on this node.
func (m *Mover) Weigh(set *slots.Set) (store.Load, error) {
	return m.store.Weigh(store.Env{Slots: set})
}

// CheckRoom returns why the shard could not take a load besides the orders that it has, or nil. It changes nothing.
func (m *Mover) CheckRoom(load store.Load) error {
	return m.asMaster(func(r *masterRole) error { return r.checkRoom(load, slots.Set{}) })
}

// checkRoom is CheckRoom for a load and some slots of other shards.
func (r *masterRole) checkRoom(load store.Load, wanted slots.Set) error {
	if r.store.Stats().Room == math.MaxInt64 {
		return nil
	}
	s := r.cluster.State()
	for _, earlier := range s.Owned.Imports {
		for _, part := range earlier.Slots {
			wanted.Add(part)
		}
	}
	for source, ranges := range bySource(s, wanted.Ranges()) {
		err := r.call(r.ctx, source, message{Kind: callMeasure, Slots: ranges}, func(l *link) error {
			reply, err := l.receive()
			load.Add(reply.load())
			return err
		})
		if err != nil {
			return err
		}
	}
	return r.store.CheckRoom(load, store.Env{Slots: &s.View.Slots})
}

// answerMeasure answers callMeasure.
func (r *masterRole) answerMeasure(l *link, ranges []slots.Range) error {
	set := slotset.Of(ranges)
	load, err := r.Weigh(&set)
	if err != nil {
		return err
	}
	reply := message{Kind: answer, Load: load}
	for _, d := range load.Databases {
		reply.Bytes += d.Bytes
	}
	return l.send(reply)
}

// load returns what an answer to callMeasure says. The first release gives only Bytes, which may all be without a TTL.
func (m message) load() store.Load {
	if len(m.Load.Databases) > 0 {
		return m.Load
	}
	return store.Load{Databases: []store.DatabaseLoad{{Bytes: m.Bytes, NoTTLBytes: m.Bytes}}}
}

// isBig reports whether an offer is of one slot that is larger than a batch should be.
func (m *Mover) isBig(offered message) bool { return offered.Bytes > m.batchBytes() }

// admitBytes refuses a batch that cannot fit, before much is evicted for it. No order may have checked it, or the limit may have changed.
func (r *masterRole) admitBytes(offered message) error {
	batch := slotset.Of(offered.Slots)
	bytes := offered.Bytes - emptySlotBytes*int64(batch.Len())
	if bytes <= 0 {
		return nil
	}
	load := store.Load{Databases: []store.DatabaseLoad{{Bytes: bytes}}}
	if r.isBig(offered) {
		load.LargestSlot = bytes
	}
	if err := r.store.CheckRoom(load, store.Env{Slots: &r.cluster.State().View.Slots}); err != nil {
		return err
	}
	return r.leased(r.makeRoom)
}

// makeRoom evicts until memory is under the limit. It runs inside the gate.
func (r *masterRole) makeRoom(s *state.State, env store.Env) error {
	if env.Slots = &s.View.Slots; !r.store.MakeRoom(env) {
		return errNoRoom
	}
	return nil
}
