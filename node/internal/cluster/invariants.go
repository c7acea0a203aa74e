package cluster

import (
	"fmt"

	"github.com/shoal-cache/shoal/slots"
)

// must panics if one of this package's own rules is broken. Going on could give a slot two owners.
// Nothing that a client or a peer sends may break such a rule.
func must(holds bool, rule string, args ...any) {
	if !holds {
		panic("cluster: broken invariant: " + fmt.Sprintf(rule, args...))
	}
}

// mustFollow checks a slot list that is about to replace another.
func (o ownership) mustFollow(before ownership) {
	must(o.valid(), "the slot list names only slots that exist")
	next := 0
	for _, c := range o.Claims {
		must(c.First >= next && c.Epoch > 0, "claims are in order, apart, and have an epoch; %v has %d", c.Range, c.Epoch)
		next = c.Last + 1
	}
	was, is := before.epochs(), o.epochs()
	for slot := range slots.Count {
		if is[slot] != 0 && is[slot] < was[slot] {
			must(false, "an epoch never falls; that of slot %d went from %d to %d", slot, was[slot], is[slot])
		}
	}
	must(isEmpty(both(ClaimedBy(o.Claims), SetOf(o.Unassigned))), "no slot is both claimed and unassigned")
	if before.Handoff != nil && o.Handoff != nil {
		must(o.Handoff.ID == before.Handoff.ID, "a handoff is settled before the next begins")
		must(isEmpty(without(o.frozen(), before.frozen())), "a handoff never grows")
	}
}
