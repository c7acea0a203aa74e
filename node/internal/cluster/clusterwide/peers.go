package clusterwide

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
)

// This file trades entries with peers.

const (
	service = "cluster-wide"
	// callTimeout allows for a peer that syncs its file.
	callTimeout = 2 * time.Second
)

var (
	errOldVersion = errors.New("its version has no cluster-wide settings")
	errStranger   = errors.New("it does not count this node as one of its cluster")
)

// request is the only message. It offers entries, and asks for the peer's.
type request struct {
	From    string  `json:"from"`
	Entries []Entry `json:"entries,omitempty"`
	// Digest is that of the caller's entries. A peer that ends up with the same sends none back.
	Digest string `json:"digest,omitempty"`
	// Reserve is the version of a change under way. The peer saves it, and the entries, before it replies.
	Reserve uint64 `json:"reserve,omitempty"`
}

type reply struct {
	Error   string  `json:"error,omitempty"`
	Entries []Entry `json:"entries,omitempty"`
	// Reserved is the highest version that the peer had heard of before this request.
	Reserved uint64 `json:"reserved,omitempty"`
}

func (s *Store) answer(req request) (r reply) {
	s.lock()
	// Under the lock, so that a node that is being reset takes nothing from its old cluster after Clear.
	if !s.knows(req.From) {
		s.unlock()
		return reply{Error: errStranger.Error()}
	}
	r.Reserved = s.absorb(req.Entries, req.Reserve)
	if entries := s.Entries(); entries.Digest() != req.Digest {
		r.Entries = entries.All()
	}
	s.unlock()
	if req.Reserve != 0 {
		if err := s.node.Gossip.Commit(func(*gossip.Node) {}, nil); err != nil {
			r.Error = err.Error()
		}
	}
	return r
}

func (s *Store) knows(node string) bool {
	_, known := s.node.Gossip.Topology().Node(node)
	return known
}

// call sends a request to a node, which may be this one, and takes in the entries that come back.
func (s *Store) call(ctx context.Context, node string, req request) (r reply, err error) {
	req.From, req.Digest = s.node.ID(), s.Entries().Digest()
	if node == s.node.ID() {
		r = s.answer(req)
	} else {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		r, err = bus.Ask[reply](ctx, s.bus, node, service, req)
	}
	t := s.node.Gossip.Topology()
	switch record, _ := t.Node(node); {
	case err != nil && t.Health(node) != gossip.Failed && !slices.Contains(record.Features, Feature):
		return r, errOldVersion
	case err != nil:
		return r, err
	}
	s.lock()
	defer s.unlock()
	if s.knows(node) {
		s.absorb(r.Entries, 0)
	}
	if r.Error != "" {
		return r, errors.New(r.Error)
	}
	return r, nil
}

// CatchUp fetches what has changed while the node was away. It returns once a majority of the
// nodes has answered, which has every change that succeeded, or all calls have ended, or ctx has.
func (s *Store) CatchUp(ctx context.Context) { s.poll(ctx, request{}, aMajority) }

// Spread trades entries with the peers whose digests differ, one at a time, until the node stops.
func (s *Store) Spread() {
	const afterTrade, afterFailure, recheck = 50 * time.Millisecond, 500 * time.Millisecond, time.Second
	ctx := s.node.Ctx
	for ctx.Err() == nil {
		s.node.Await(ctx, recheck, func(now *state.State) bool { return len(differing(now.Topology)) > 0 })
		pause := afterTrade
		if peers := differing(s.node.Gossip.Topology()); len(peers) > 0 {
			if _, err := s.call(ctx, peers[rand.N(len(peers))], request{Entries: s.Entries().All()}); err != nil {
				pause = afterFailure // gossip logs why a peer is out of reach
			}
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
	}
}

// differing returns the peers that keep entries, have not failed, and announce other ones than this node's.
func differing(t *gossip.Topology) (ids []string) {
	own := t.Self().Entries
	for _, n := range t.Nodes() {
		if n.Entries != own && t.Health(n.ID) != gossip.Failed && slices.Contains(n.Features, Feature) {
			ids = append(ids, n.ID)
		}
	}
	return ids
}
