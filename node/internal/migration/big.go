package migration

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/store"
)

// This file decides when a slot passes through a shard's log in pieces.

// batchPieces bounds a batch, and so how long its commands wait while all of it is sent again.
// A slot that is larger is big: it makes a batch of its own, and goes in pieces.
const batchPieces = 5

var errOlderMember = errors.New("a node of the first release has joined the target's shard")

func (m *Mover) pieceBytes() int { return cmp.Or(m.platform.PieceBytes, store.PieceBytes) }

func (m *Mover) batchBytes() int64 { return batchPieces * int64(m.pieceBytes()) }

func (m *Mover) copyOptions() store.CopyOptions { return store.CopyOptions{PieceBytes: m.pieceBytes()} }

// readsPieces reports whether every replica of the shard, present or joining, can apply a piece.
func readsPieces(s *state.State) bool {
	lacks := func(node string) bool { return !s.Topology.Understands(node, state.FeaturePieces) }
	joining := slices.ContainsFunc(s.Topology.Members(s.Status.Shard), func(n gossip.Node) bool {
		return s.Topology.Health(n.ID) != gossip.Failed && lacks(n.ID)
	})
	present := slices.ContainsFunc(s.Status.Followers, func(f replication.Follower) bool { return !f.Witness && lacks(f.Node) })
	return !joining && !present
}

// awaitReadsPieces is readsPieces with a short wait, since a node that has just started has yet to name its features.
func (r *masterRole) awaitReadsPieces() bool {
	timeout := min(r.cluster.HoldLimit()/2, silenceLimit/4) // the source is waiting for an answer
	deadline := time.Now().Add(timeout)
	for !readsPieces(r.cluster.State()) {
		if time.Now().After(deadline) || !sleep(r.ctx, retryPause) {
			return false
		}
	}
	return true
}

// drop empties a slot through the log, for as long as allowed says so.
func (r *masterRole) drop(slot int, allowed func(*state.State) bool) (last uint64, err error) {
	for more := true; more && err == nil; {
		more = false
		err = r.write(slot, allowed, func(s *state.State, env store.Env) (err error) {
			switch keys := r.store.CountSlot(slot); {
			case keys > r.pieceBytes()/64 && readsPieces(s): // too many to free under one hold of the lock
				more = true
				last, err = r.store.DropPiece(slot, r.copyOptions(), env)
			case keys > 0:
				last, err = r.store.ReplaceSlot(slot, nil, env)
			}
			return err
		})
	}
	return last, err
}
