package migration

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/slots"
)

// This file serves tools that move a slot with CLUSTER SETSLOT and MIGRATE. Their
// marks only record an intent: the slot moves whole, at the first step that needs it to.

// OpenSlot is a slot that a tool has begun to move.
type OpenSlot struct {
	Slot      int
	Importing bool
	Node      string // at the other end
}

// Mark notes that a tool is moving a slot.
func (m *Mover) Mark(open OpenSlot) error {
	return m.asMaster(func(*reign) error {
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

// Move gives a slot to a shard, if this node's shard is at either end. It returns when the slot has arrived.
func (m *Mover) Move(slot int, target string) error {
	return m.asMaster(func(r *reign) error {
		for deadline := time.Now().Add(r.cluster.HoldLimit()); ; {
			var err error
			var thawed <-chan struct{}
			switch p := r.cluster.Picture(); {
			case p.Holds(slot) == (target == r.shard) && (p.View.Slots.Has(slot) || !p.Holds(slot)):
				r.Unmark(slot)
				return nil
			case p.Holds(slot) && !p.View.Slots.Has(slot):
				err = fmt.Errorf("slot %d is frozen until the target of its last move answers", slot)
				thawed = p.Changed() // a tool that told the target first gets here just before the handoff is settled
			case p.Holds(slot):
				err = r.call(r.ctx, target, message{Kind: callTake}, func(l *link) error { return r.give(l, "", only(slot)) })
			case p.Topology.Owner(slot) == "":
				var set slots.Set
				set.Add(only(slot)[0])
				err = r.cluster.AddSlots(r.ctx, &set)
			default:
				err = r.fetch(p.Topology.Owner(slot), "", only(slot))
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

// fetch takes one batch of the wanted slots from a shard.
func (r *reign) fetch(source, task string, wanted []slots.Range) error {
	if source == r.shard {
		return errors.New("the new owner of the slots is not known yet")
	}
	return r.call(r.ctx, source, message{Kind: callGive, Task: task, Slots: wanted}, r.take)
}
