package cluster

import "github.com/shoal-cache/shoal/slots"

// This file says which of a shard's keys count, and lets go of slots that others have won.
//
// Gossip alone stops a shard from serving a slot in which it was outbid. But were the claim to
// stay in its log, it would come back to life, with old values, once the winner was forgotten.

// Kept returns the slots whose keys count: those that the shard claims, has frozen or has unassigned.
func (p *Picture) Kept() slots.Set {
	kept := ClaimedBy(p.owned.Claims)
	for _, r := range p.owned.Unassigned {
		kept.Add(r)
	}
	if h := p.owned.Handoff; h != nil {
		for _, r := range h.Slots {
			kept.Add(r)
		}
	}
	return kept
}

// Lost returns the kept slots that the shard should let go of.
func (p *Picture) Lost() slots.Set {
	lost := without(p.Kept(), p.Topology.Unbeaten(p.Status.Shard, p.owned.Claims))
	if !p.Stranded() {
		lost = without(lost, p.owned.frozen()) // Settle sees to those
	}
	unassigned := without(SetOf(p.owned.Unassigned), ClaimedBy(p.owned.Claims))
	lost = without(lost, unassigned)
	for _, r := range p.owned.Unassigned {
		for slot := r.First; slot <= r.Last; slot++ {
			if owner := p.Topology.Owner(slot); owner != "" && owner != p.Status.Shard {
				lost.Add(slots.Range{First: slot, Last: slot})
			}
		}
	}
	return lost
}

// LetGo commits that the keys of the Lost slots no longer count.
func (c *Cluster) LetGo(reign Reign) error {
	return c.editIn(reign, func(*Picture, *ownership) error { return nil }) // every edit begins with that
}

func (p *Picture) letGo(o *ownership) {
	lost := p.Lost()
	o.dropUnassigned(lost)
	o.dropUnassigned(ClaimedBy(o.Claims))
	if p.Stranded() {
		o.unfreeze(lost)
	}
	// Frozen slots too: a later epoch must not undo that another shard has outbid this one.
	beaten := without(ClaimedBy(o.Claims), p.Topology.Unbeaten(p.Status.Shard, o.Claims))
	if !isEmpty(beaten) {
		o.Heir = p.Topology.Owner(beaten.Ranges()[0].First)
	}
	o.disclaim(beaten)
}

// Disown commits that the keys which DELSLOTS has left in some slots no longer count.
func (c *Cluster) Disown(reign Reign, set slots.Set) error {
	if isEmpty(both(set, SetOf(c.Picture().owned.Unassigned))) {
		return nil
	}
	return c.editIn(reign, func(_ *Picture, o *ownership) error {
		o.dropUnassigned(set)
		return nil
	})
}

func (o *ownership) dropUnassigned(set slots.Set) {
	if len(o.Unassigned) > 0 {
		rest := without(SetOf(o.Unassigned), set)
		o.Unassigned = rest.Ranges()
	}
}
