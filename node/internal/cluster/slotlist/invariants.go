package slotlist

import (
	"fmt"

	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

// must panics if one of this package's own rules is broken. Going on could give a slot two owners.
// Nothing that a client or a peer sends may break such a rule.
func must(holds bool, rule string, args ...any) {
	if !holds {
		panic("slotlist: broken invariant: " + fmt.Sprintf(rule, args...))
	}
}

// MustFollow checks a slot list that is about to replace another.
func (l List) MustFollow(before List) {
	must(l.valid(), "the slot list names only slots that exist")
	next := 0
	for _, c := range l.Claims {
		must(c.First >= next && c.Epoch > 0, "claims are in order, apart, and have an epoch; %v has %d", c.Range, c.Epoch)
		next = c.Last + 1
	}
	was, is := before.Epochs(), l.Epochs()
	for slot := range slots.Count {
		if is[slot] != 0 && is[slot] < was[slot] {
			must(false, "an epoch never falls; that of slot %d went from %d to %d", slot, was[slot], is[slot])
		}
	}
	must(!slotset.Overlap(slotset.ClaimedBy(l.Claims), slotset.Of(l.Unassigned)), "no slot is both claimed and unassigned")
	if before.Handoff != nil && l.Handoff != nil {
		must(l.Handoff.ID == before.Handoff.ID, "a handoff is closed before the next begins")
		must(slotset.IsEmpty(slotset.Without(l.Frozen(), before.Frozen())), "a handoff never grows")
	}
}
