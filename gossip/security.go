package gossip

import (
	"context"
	"crypto/tls"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip/internal/link"
)

// maxSecrets bounds those that a node accepts at once.
const maxSecrets = 4

// Security says what a node demands of its peers. All nodes must demand the same.
type Security struct {
	// Secret, if set, must be proved by every peer, and has all traffic encrypted.
	Secret string
	// Server and Client, if set, are the two ends' TLS for every connection.
	Server, Client *tls.Config
	// LocalOnly turns away peers that are not on loopback, unless there is a Secret.
	LocalOnly bool
	// Gradual keeps the Secret before this one in use too, even an empty one, until every
	// known node has this one. So a cluster can change it one node at a time.
	Gradual bool
	// Previous, if HasPrevious is set, is kept in use in the same way by a node that has just started with
	// a new Secret. It is ignored if the node has seen the end of that very change before.
	Previous    string
	HasPrevious bool
}

// Secure applies to all later connections and packets. Until it is called, anybody may be a peer.
func (g *Gossip) Secure(s Security) error {
	g.secrets.Lock()
	defer g.secrets.Unlock()
	accepted := []string{s.Secret}
	switch {
	case s.HasPrevious:
		accepted = withLatest([]string{s.Previous}, s.Secret)
	case s.Gradual && len(g.Topology().Nodes()) > 1:
		accepted = withLatest(g.secrets.accepted, s.Secret)
	}
	guards := make([]*link.Guard, len(accepted))
	for i, secret := range accepted {
		var err error
		if guards[i], err = link.NewGuard(secret, s.Server, s.Client, s.LocalOnly); err != nil {
			return err
		}
	}
	former, latest := guards[:len(guards)-1], guards[len(guards)-1]
	guard := latest.Keeping(former...)
	if s.HasPrevious && guard.ChangeID() == *g.finishedChange.Load() {
		former, guard, accepted = nil, latest, []string{s.Secret}
	}
	g.secrets.accepted = accepted
	g.guard.Store(guard)
	if len(former) > 0 {
		g.opts.Logger.Info("the peers' secret has changed; the former one stays valid until every node has this one")
		g.noteFinishedChange("")
		g.mu.Lock()
		defer g.mu.Unlock()
		g.spawn(func() {
			if !s.HasPrevious || g.awaitCluster() {
				g.retireSecrets(guard)
			}
		})
	}
	return nil
}

// awaitCluster waits until the node is part of a cluster, and reports whether it is still open.
// A blank node cannot know before then who has the previous secret.
func (g *Gossip) awaitCluster() bool {
	const pause = 100 * time.Millisecond
	open := g.awaitServing(g.ctx)
	for open && !g.Topology().Formed() {
		open = g.sleep(pause)
	}
	return open
}

func (g *Gossip) noteFinishedChange(id string) {
	g.finishedChange.Store(&id)
	signal(g.unsaved)
}

// withLatest puts a secret last. It always keeps the oldest, which all nodes once shared.
func withLatest(accepted []string, secret string) []string {
	accepted = slices.DeleteFunc(slices.Clone(accepted), func(old string) bool { return old == secret })
	if len(accepted) == maxSecrets {
		accepted = slices.Delete(accepted, 1, 2)
	}
	return append(accepted, secret)
}

// retireSecrets drops a guard's former secrets once every node has its latest, unless the guard is replaced first.
//
// It is not enough that a node accepts the latest. Two nodes that changed in opposite
// directions accept each other's, and would both drop what the other keeps.
func (g *Gossip) retireSecrets(guard *link.Guard) {
	const pause, overdue = 500 * time.Millisecond, time.Minute
	var said notices
	for began := time.Now(); g.guard.Load() == guard; {
		straggler, err := g.findStraggler()
		if err == nil {
			g.dropFormerSecrets(guard)
			return
		}
		if !g.sleep(pause) {
			return
		}
		if time.Since(began) > overdue && said.first(straggler.ID, "") {
			g.opts.Logger.Warn("the peers' former secret is still valid; give this node the new one, or CLUSTER FORGET it",
				"node", straggler.ID, "addr", straggler.Addr(), "error", err)
		}
	}
}

// findStraggler returns a node that does not confirm the latest secret, with the reason, or no error.
func (g *Gossip) findStraggler() (Node, error) {
	for _, n := range g.Topology().Nodes() {
		if n.ID == g.self {
			continue
		}
		addr, err := n.busAddr()
		if err == nil {
			ctx, cancel := context.WithTimeout(g.ctx, exchangeTimeout)
			err = g.dialer.ConfirmSecret(ctx, addr.String(), n.ID, serviceRecords)
			cancel()
		}
		if err != nil {
			return n, err
		}
	}
	return Node{}, nil
}

func (g *Gossip) dropFormerSecrets(guard *link.Guard) {
	g.secrets.Lock()
	defer g.secrets.Unlock()
	if g.guard.CompareAndSwap(guard, guard.Keeping()) {
		g.secrets.accepted = g.secrets.accepted[len(g.secrets.accepted)-1:]
		g.noteFinishedChange(guard.ChangeID())
		g.opts.Logger.Info("every node has the new secret, so the former one is no longer valid")
	}
}
