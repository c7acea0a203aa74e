// Package ownership is the one way to change a shard's slot list. Each change is a pure
// function of the cluster state and the list, whose result is committed to the shard's log.
package ownership

import (
	"context"
	"errors"

	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/replication"
)

// ErrDeposed reports that the leader epoch in which something began has ended.
var ErrDeposed = errors.New("this node is no longer its shard's master")

var errNotMaster = errors.New("only a master can change its slots and epoch")

// Editor changes the slot list of the shard that this node leads.
type Editor struct {
	// OnLoss, if set before the cluster starts, hears that the shard goes on without some of its data.
	// The subject and number are the same only for the same loss.
	OnLoss func(subject string, number uint64, detail string)

	node *local.Node
	// editing ends when the node stops, and with it any wait for a change to commit.
	editing     context.Context
	stopEditing context.CancelFunc
}

// New returns a node's Editor.
func New(node *local.Node) *Editor {
	e := &Editor{node: node}
	e.editing, e.stopEditing = context.WithCancel(node.Ctx)
	return e
}

// change edits a copy of the State's slot list.
type change = func(*state.State, *slotlist.List) error

// edited returns the slot list that an edit makes of the State's.
func edited(s *state.State, edit change) (slotlist.List, error) {
	l := s.Owned
	letGo(s, &l)
	before := l
	if err := edit(s, &l); err != nil {
		return slotlist.List{}, err
	}
	l.MarkArrived()
	l.MustFollow(before)
	return l, nil
}

// commit commits a change to the shard's slots, and announces it.
func (e *Editor) commit(ctx context.Context, edit change) error {
	e.node.BeginChange()
	defer e.node.EndChange()
	if e.editing.Err() != nil {
		return ErrDeposed
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(e.editing, cancel)()
	if err := e.AwaitMaster(ctx); err != nil {
		return err
	}
	e.node.Announce() // so that the record which the new list follows has the old list's claims
	s := e.node.State()
	if !s.IsMaster() {
		return errNotMaster
	}
	l, err := edited(s, edit)
	if err != nil {
		return err
	}
	l.Follows = slotlist.GossipVersion{
		Generation: s.Status.Generation, Term: s.Status.Term, Revision: s.Topology.Shard(s.Status.Shard).Revision,
	}
	err = e.node.Host.SetMeta(ctx, l.Encode())
	if errors.Is(err, replication.ErrNotMaster) {
		return errNotMaster
	}
	e.node.Announce()
	return err
}

// StopEdits gives up any change of slots that is under way, which may commit all the same, and
// refuses later ones. It is for a node that stops: on a failing disk, a change waits without end.
func (e *Editor) StopEdits() { e.stopEditing() }

// commitIn is commit for a change that must happen within a leader epoch.
func (e *Editor) commitIn(during state.LeaderEpoch, edit change) error {
	// Only StopEdits cancels it: an error must mean that the leader epoch is over, not that the entry is still on its way.
	return e.commit(context.Background(), func(s *state.State, l *slotlist.List) error {
		if s.LeaderEpoch() != during {
			return ErrDeposed
		}
		return edit(s, l)
	})
}

// AwaitMaster waits out an election, and returns an error unless this node is then the master.
func (e *Editor) AwaitMaster(ctx context.Context) error {
	e.node.Await(ctx, e.node.HoldLimit(), func(s *state.State) bool { return s.Status.Master != "" })
	if !e.node.State().IsMaster() {
		return errNotMaster
	}
	return nil
}

// letGo drops the slots that others have won. Gossip alone stops the shard from serving them. But
// were a claim to stay in its log, it would come back to life, with old values, once the winner was forgotten.
func letGo(s *state.State, l *slotlist.List) {
	lost := s.Lost()
	l.DropUnassigned(lost)
	l.DropUnassigned(slotset.ClaimedBy(l.Claims))
	if s.Stranded() {
		l.Unfreeze(lost)
	}
	// Frozen slots too: a later epoch must not undo that another shard has outbid this one.
	beaten := slotset.Without(slotset.ClaimedBy(l.Claims), s.Topology.Unbeaten(s.Status.Shard, l.Claims))
	if !slotset.IsEmpty(beaten) {
		l.Heir = s.Topology.Owner(beaten.Ranges()[0].First)
	}
	l.Disclaim(beaten)
}
