package migration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

// This file serves tools that move a slot with CLUSTER SETSLOT and MIGRATE. Their
// marks only note an intent: the slot moves whole, at the first command that needs it to.
//
// This is what redis-cli sends to move slot 7 from A to B:
//
//	to B: SETSLOT 7 IMPORTING A    B marks the slot.
//	to A: SETSLOT 7 MIGRATING B    A marks it, and still serves it.
//	to A: MIGRATE ... KEYS k       A sends the whole slot, which changes hands. If it has no keys, this is left out.
//	to B: SETSLOT 7 NODE B         B serves the slot already, or else fetches it now.
//	to A: SETSLOT 7 NODE B         A waits until its handoff is closed, and has nothing more to do.
//
// So Move may be called at either end, more than once, and at any stage. It looks where the slot
// stands, takes the one step that is missing, and looks again.

// OpenSlot is a slot that a tool has begun to move.
type OpenSlot struct {
	Slot      int
	Importing bool
	Node      string // at the other end
}

// Mark notes that a tool is moving a slot.
func (m *Mover) Mark(open OpenSlot) error {
	return m.asMaster(func(*masterRole) error {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.mu.open[open.Slot] = open
		return nil
	})
}

// Unmark undoes Mark.
func (m *Mover) Unmark(slot int) { m.closeSlots(only(slot)) }

func only(slot int) []slots.Range { return []slots.Range{{First: slot, Last: slot}} }

func (m *Mover) closeSlots(ranges []slots.Range) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for slot := range each(ranges) {
		delete(m.mu.open, slot)
	}
}

// OpenSlots returns the marks, by slot.
func (m *Mover) OpenSlots() []OpenSlot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.SortedFunc(maps.Values(m.mu.open), func(a, b OpenSlot) int { return a.Slot - b.Slot })
}

// standing is where a slot is, as one shard sees it.
type standing uint8

const (
	served   standing = iota
	frozen            // until the target of its move answers
	stranded          // frozen, and that target has left the cluster
	unowned
	elsewhere
)

func standingOf(s *state.State, slot int) standing {
	switch {
	case s.View.Slots.Has(slot):
		return served
	case s.Frozen(slot) && s.Stranded():
		return stranded
	case s.Frozen(slot):
		return frozen
	case s.Topology.Owner(slot) == "":
		return unowned
	}
	return elsewhere
}

// step is what a shard does next about a slot that a tool wants moved.
type step uint8

const (
	stepDone step = iota
	stepWait
	stepSend
	stepFetch
	stepAdd
)

// nextStep decides for a slot that should come to this shard, or else go to another. A frozen
// slot is done in neither case, since its handoff may yet go either way.
func nextStep(s standing, coming bool) step {
	steps := [...]struct{ coming, going step }{
		served:    {stepDone, stepSend},
		frozen:    {stepWait, stepWait},
		stranded:  {stepAdd, stepWait}, // only an operator's word takes it back, and this is one
		unowned:   {stepAdd, stepDone},
		elsewhere: {stepFetch, stepDone},
	}[s]
	if coming {
		return steps.coming
	}
	return steps.going
}

// Move gives a slot to a shard, if this node's shard is at either end. It returns when the slot has arrived.
func (m *Mover) Move(slot int, target string) error {
	return m.asMaster(func(r *masterRole) error {
		deadline := time.Now().Add(r.cluster.HoldLimit())
		for {
			var err error
			var thawed <-chan struct{}
			s := r.cluster.State()
			switch nextStep(standingOf(s, slot), target == r.shard) {
			case stepDone:
				r.Unmark(slot)
				return nil
			case stepWait:
				if s.Stranded() {
					return s.HandoffError()
				}
				err = fmt.Errorf("slot %d is frozen until the target of its last move answers", slot)
				thawed = s.Changed() // a tool that told the target first gets here just before the handoff is closed
			case stepSend:
				err = r.call(r.ctx, target, message{Kind: callReceive}, func(l *link) error { return r.sendBatch(l, "", only(slot)) })
			case stepAdd:
				set := slotset.Of(only(slot))
				err = r.addSlots(&set)
			case stepFetch:
				err = r.fetch(s.Topology.Owner(slot), "", only(slot))
			}
			if err == nil {
				continue
			}
			select {
			case <-thawed:
			case <-time.After(retryPause):
			case <-r.ctx.Done():
				return err
			}
			if time.Now().After(deadline) {
				return err
			}
		}
	})
}

// fetch asks for one batch of the wanted slots from a shard.
func (r *masterRole) fetch(source, task string, wanted []slots.Range) error {
	if source == r.shard {
		return errors.New("the new owner of the slots is not known yet")
	}
	return r.call(r.ctx, source, message{Kind: callSend, Task: task, Slots: wanted}, r.receiveBatch)
}
