package cluster

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/slots"
)

// This file is what a move of slots writes into the logs of its two shards. Package migration drives it.

// ErrDeposed reports that the reign in which something began has ended.
var ErrDeposed = errors.New("this node is no longer its shard's master")

var errMoving = errors.New("slots of this shard are moving; try again when they have arrived")

// Handoff is a batch of slots that a shard has frozen, until the target's log has decided on it.
type Handoff struct {
	ID     string        `json:"id"`
	Target string        `json:"target"`
	Node   string        `json:"node"` // the target's master at the time
	Slots  []slots.Range `json:"slots"`
}

// Handoff returns the shard's open handoff, or nil.
func (p *Picture) Handoff() *Handoff { return p.owned.Handoff }

// Accepted reports whether id is the last handoff that the shard accepted from source.
func (p *Picture) Accepted(source, id string) bool {
	last, ok := p.owned.Accepted[source]
	return ok && last == id
}

// Frozen reports whether slot is in the open handoff.
func (p *Picture) Frozen(slot int) bool {
	within := func(r slots.Range) bool { return r.First <= slot && slot <= r.Last }
	return p.owned.Handoff != nil && slices.ContainsFunc(p.owned.Handoff.Slots, within)
}

// Holds reports whether the shard serves slot, or has frozen it.
func (p *Picture) Holds(slot int) bool { return p.View.Slots.Has(slot) || p.Frozen(slot) }

// Stranded reports whether a handoff is open whose target has no node left in the cluster.
// A forgotten node may still run and serve the slots, so only an operator can end such a handoff.
func (p *Picture) Stranded() bool {
	h := p.owned.Handoff
	return h != nil && len(p.Topology.Members(h.Target)) == 0
}

func (p *Picture) strandedSlots() (none slots.Set) {
	if p.Stranded() {
		return p.owned.frozen()
	}
	return none
}

// HandoffError explains why the open handoff is in the way, and what to do about it.
func (p *Picture) HandoffError() error {
	if !p.Stranded() {
		return errMoving
	}
	var bounds []string
	for _, r := range p.owned.Handoff.Slots {
		bounds = append(bounds, fmt.Sprint(r.First, r.Last))
	}
	return fmt.Errorf("slots are frozen, since the shard that they were moving to has left the cluster and may be serving them. "+
		"Bring it back with CLUSTER MEET. If it has stopped for good, CLUSTER ADDSLOTSRANGE %s on %s takes them back, empty",
		strings.Join(bounds, " "), p.Topology.Self().Addr())
}

func (o ownership) frozen() (none slots.Set) {
	if o.Handoff == nil {
		return none
	}
	return SetOf(o.Handoff.Slots)
}

// unfreeze takes slots out of the handoff, which ends with the last.
func (o *ownership) unfreeze(set slots.Set) {
	rest := without(o.frozen(), set)
	if isEmpty(rest) {
		o.Handoff = nil
		return
	}
	h := *o.Handoff
	h.Slots = rest.Ranges()
	o.Handoff = &h
}

// Freeze stops the shard from serving some slots. It returns the claims that beat its own.
func (c *Cluster) Freeze(reign Reign, h Handoff) (bid []slots.Claim, err error) {
	err = c.editIn(reign, func(_ *Picture, o *ownership) (err error) {
		bid, err = o.freeze(h)
		return err
	})
	return bid, err
}

func (o *ownership) freeze(h Handoff) ([]slots.Claim, error) {
	batch := SetOf(h.Slots)
	must(!isEmpty(batch), "a handoff has slots")
	if o.Handoff != nil {
		return nil, errMoving
	}
	if !isEmpty(without(batch, ClaimedBy(o.Claims))) {
		return nil, errors.New("the source has given up a slot meanwhile")
	}
	o.Handoff = &h
	bid := *o
	bid.reclaim(func(slot int, epoch uint64) uint64 {
		if batch.Has(slot) {
			return epoch + 1
		}
		return 0
	})
	return bid.Claims, nil
}

// Accept makes the shard the owner of a handoff's slots.
func (c *Cluster) Accept(reign Reign, source, id string, claims []slots.Claim) error {
	return c.editIn(reign, func(_ *Picture, o *ownership) error { return o.accept(source, id, claims) })
}

func (o *ownership) accept(source, id string, claims []slots.Claim) error {
	batch := ClaimedBy(claims)
	if !isEmpty(both(batch, ClaimedBy(o.Claims))) || !isEmpty(both(batch, o.frozen())) {
		return errors.New("the target has come to own a slot meanwhile")
	}
	o.Claims = slices.Concat(o.Claims, claims)
	o.reclaim(func(_ int, epoch uint64) uint64 { return epoch })
	o.dropUnassigned(batch)
	o.Accepted = maps.Collect(maps.All(o.Accepted))
	o.Accepted[source] = id
	return nil
}

// Learn takes in the record of a handoff's target, so that clients are sent there at once.
func (c *Cluster) Learn(target gossip.Shard) error {
	defer c.announce()
	return c.gossip.Learn(target)
}

// Record returns the shard's record as it is announced.
func (c *Cluster) Record() gossip.Shard {
	c.announce()
	return c.gossip.Topology().Shard(c.ShardID())
}

// Settle closes the handoff. The shard gives its slots up if they were accepted, and else serves them again.
func (c *Cluster) Settle(reign Reign, accepted bool) error {
	return c.editIn(reign, func(_ *Picture, o *ownership) error {
		o.settle(accepted)
		return nil
	})
}

func (o *ownership) settle(accepted bool) {
	if accepted && o.Handoff != nil {
		o.Heir = o.Handoff.Target
		o.disclaim(o.frozen())
	}
	o.Handoff = nil
}
