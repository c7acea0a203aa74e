package slotlist

import (
	"errors"
	"maps"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

// This file is what a move of slots writes into the lists of its two shards. Package migration drives it.

// ErrMoving refuses a change while a handoff is open.
var ErrMoving = errors.New("slots of this shard are moving; try again when they have arrived")

// Handoff is a batch of slots that a shard has frozen, until the target's log has decided on it.
type Handoff struct {
	ID     string        `json:"id"`
	Target string        `json:"target"`
	Node   string        `json:"node"` // the target's master at the time
	Slots  []slots.Range `json:"slots"`
}

// Frozen returns the slots of the open handoff.
func (l List) Frozen() (none slots.Set) {
	if l.Handoff == nil {
		return none
	}
	return slotset.Of(l.Handoff.Slots)
}

// Unfreeze takes slots out of the handoff, which ends with the last.
func (l *List) Unfreeze(set slots.Set) {
	rest := slotset.Without(l.Frozen(), set)
	if slotset.IsEmpty(rest) {
		l.Handoff = nil
		return
	}
	h := *l.Handoff
	h.Slots = rest.Ranges()
	l.Handoff = &h
}

// Freeze opens a handoff at the source. It returns the claims that beat the source's own.
func (l *List) Freeze(h Handoff) ([]slots.Claim, error) {
	batch := slotset.Of(h.Slots)
	must(!slotset.IsEmpty(batch), "a handoff has slots")
	if l.Handoff != nil {
		return nil, ErrMoving
	}
	if !slotset.IsEmpty(slotset.Without(batch, slotset.ClaimedBy(l.Claims))) {
		return nil, errors.New("the source has given up a slot meanwhile")
	}
	l.Handoff = &h
	bid := *l
	bid.Reclaim(func(slot int, epoch uint64) uint64 {
		if batch.Has(slot) {
			return epoch + 1
		}
		return 0
	})
	return bid.Claims, nil
}

// Accept makes the target the owner of a handoff's slots.
func (l *List) Accept(source, id string, claims []slots.Claim) error {
	batch := slotset.ClaimedBy(claims)
	if slotset.Overlap(batch, slotset.ClaimedBy(l.Claims)) || slotset.Overlap(batch, l.Frozen()) {
		return errors.New("the target has come to own a slot meanwhile")
	}
	l.Claims = slices.Concat(l.Claims, claims)
	l.Reclaim(func(_ int, epoch uint64) uint64 { return epoch })
	l.DropUnassigned(batch)
	l.Accepted = maps.Collect(maps.All(l.Accepted))
	l.Accepted[source] = id
	return nil
}

// CloseHandoff ends the handoff at the source, which gives the slots up if they were accepted.
func (l *List) CloseHandoff(accepted bool) {
	if accepted && l.Handoff != nil {
		l.Heir = l.Handoff.Target
		l.Disclaim(l.Frozen())
	}
	l.Handoff = nil
}
