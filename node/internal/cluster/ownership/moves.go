package ownership

import (
	"context"
	"slices"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

// This file is the changes that package migration makes.

// Freeze stops the shard from serving some slots. It returns the claims that beat its own.
func (e *Editor) Freeze(during state.LeaderEpoch, h slotlist.Handoff) (bid []slots.Claim, err error) {
	err = e.commitIn(during, func(_ *state.State, l *slotlist.List) (err error) {
		bid, err = l.Freeze(h)
		return err
	})
	return bid, err
}

// Accept makes the shard the owner of a handoff's slots.
func (e *Editor) Accept(during state.LeaderEpoch, source, id string, claims []slots.Claim) error {
	return e.commitIn(during, func(_ *state.State, l *slotlist.List) error { return l.Accept(source, id, claims) })
}

// CloseHandoff ends the handoff. The shard gives its slots up if they were accepted, and else serves them again.
func (e *Editor) CloseHandoff(during state.LeaderEpoch, accepted bool) error {
	return e.commitIn(during, func(_ *state.State, l *slotlist.List) error {
		l.CloseHandoff(accepted)
		return nil
	})
}

// Learn takes in the record of a handoff's target, so that clients are sent there at once.
func (e *Editor) Learn(target gossip.Shard) error {
	defer e.node.Announce()
	return e.node.Gossip.Learn(target)
}

// ShardRecord returns the shard's record in gossip, brought up to date.
func (e *Editor) ShardRecord() gossip.Shard {
	e.node.Announce()
	return e.node.Gossip.Topology().Shard(e.node.State().Status.Shard)
}

// EditImports replaces the shard's orders with what edit makes of a copy of them.
func (e *Editor) EditImports(edit func([]slotlist.Import) ([]slotlist.Import, error)) error {
	return e.commit(context.Background(), func(_ *state.State, l *slotlist.List) (err error) {
		l.Imports, err = edit(slices.Clone(l.Imports))
		return err
	})
}

// LetGo commits that the keys of the Lost slots no longer count.
func (e *Editor) LetGo(during state.LeaderEpoch) error {
	return e.commitIn(during, func(*state.State, *slotlist.List) error { return nil }) // every edit begins with letGo
}

// Disown commits that the keys which DELSLOTS has left in some slots no longer count.
func (e *Editor) Disown(during state.LeaderEpoch, set slots.Set) error {
	if !slotset.Overlap(set, slotset.Of(e.node.State().Owned.Unassigned)) {
		return nil
	}
	return e.commitIn(during, func(_ *state.State, l *slotlist.List) error {
		l.DropUnassigned(set)
		return nil
	})
}
