package gossip

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// This file finds nodes: those that an operator names, the seeds, and those that were lost.

// Meet introduces this node to the one at a peer address, whatever cluster that
// belongs to. It returns after the first try, or a short while, and keeps trying.
func (g *Gossip) Meet(addr netip.AddrPort) {
	const tryFor, pause, wait = 15 * time.Second, 200 * time.Millisecond, 500 * time.Millisecond
	tried := make(chan struct{}, 1)
	g.mu.Lock()
	g.spawn(func() {
		var said notices
		for began := time.Now(); ; {
			err := g.exchange(addr.String(), "", offer{Meet: true, Whole: true})
			signal(tried)
			if err != nil && said.first("", cause(err)) {
				g.opts.Logger.Warn("cannot meet a node; trying on", "addr", addr, "error", err)
			}
			if err != nil && time.Since(began) > tryFor {
				g.opts.Logger.Warn("gave up meeting a node", "addr", addr, "error", err)
				return
			}
			if err == nil || !g.sleep(pause) {
				return
			}
		}
	})
	g.mu.Unlock()
	select {
	case <-tried:
	case <-time.After(wait):
	}
}

// rejoin keeps calling the nodes that are not known to be alive, since memberlist forgets them,
// and those whose records may have been stripped on the way.
func (g *Gossip) rejoin() {
	const pause, betweenPeers = 500 * time.Millisecond, time.Millisecond
	for {
		for _, id := range g.Topology().callingOrder() {
			t := g.Topology()
			switch {
			case t.Health(id) != Alive:
				g.visit(id, join)
			case t.isHearsay(id):
				g.visit(id, greet)
			default:
				continue
			}
			// A peer that calls first spares this node its call.
			if !t.isSmall() && !g.sleep(betweenPeers) {
				return
			}
		}
		select {
		case <-g.unknown:
		case <-time.After(pause - time.Duration(time.Now().UnixNano())%pause): // with the node's other chores
			if g.Topology().missing() > 0 {
				g.apply(func(r records) records { return r }) // the unheard may have failed by now
			}
		case <-g.ctx.Done():
			return
		}
	}
}

// callingOrder returns the other nodes: those of this node's shard, and then the rest from its own
// place in the list, so that not all nodes begin with the same peer.
func (t *Topology) callingOrder() []string {
	self := t.Self()
	own := slices.IndexFunc(t.nodes, func(n Node) bool { return n.ID == self.ID })
	var mates, others []string
	for i := 1; i < len(t.nodes); i++ {
		if n := t.nodes[(own+i)%len(t.nodes)]; n.Shard == self.Shard {
			mates = append(mates, n.ID)
		} else {
			others = append(others, n.ID)
		}
	}
	return append(mates, others...)
}

// missing counts the nodes that are not known to be alive.
func (t *Topology) missing() (count int) {
	for _, n := range t.nodes {
		if t.Health(n.ID) != Alive {
			count++
		}
	}
	return count
}

// needsSeeds reports whether a node that has reached its seeds before should call one again, so long after its last answer.
// A missing node may be back at another address, which only a seed's name leads to.
func (t *Topology) needsSeeds(sinceAnswer time.Duration) bool {
	// Each answer holds all records, and a large cluster nearly always lacks a node.
	const seldom = 30 * time.Second
	missing := t.missing()
	switch {
	case !t.Formed():
		return true
	case missing == 0:
		return false
	}
	return t.isSmall() || 2*missing >= len(t.nodes) || sinceAnswer >= seldom
}

// SeedQuorum reports whether this node has traded records with most of its
// seeds. Two groups of nodes that both have cannot be strangers to each other.
func (g *Gossip) SeedQuorum() bool { return g.seedQuorum.Load() }

// Joining reports whether the node has seeds, but has found neither a cluster nor most of them.
func (g *Gossip) Joining() bool {
	return len(g.opts.Seeds) > 0 && !g.SeedQuorum() && !g.Topology().Formed()
}

// trySeeds calls the seeds for as long as the cluster is not formed and whole.
func (g *Gossip) trySeeds() {
	const hurried, calm = 100 * time.Millisecond, time.Second
	reached := make([]atomic.Bool, len(g.opts.Seeds))
	for i, seed := range g.opts.Seeds {
		g.tasks.Go(func() {
			var answered time.Time
			for pause := hurried; ; pause = min(pause+pause/8, calm) {
				if !g.SeedQuorum() || g.Topology().needsSeeds(time.Since(answered)) {
					err := g.trySeed(seed)
					if err == nil {
						answered = time.Now()
						reached[i].Store(true)
						g.countSeeds(reached)
					} else {
						g.noteSeed(seed, err, pause == calm)
					}
				}
				if !g.sleep(pause) {
					return
				}
			}
		})
	}
}

func (g *Gossip) countSeeds(reached []atomic.Bool) {
	n := 0
	for i := range reached {
		if reached[i].Load() {
			n++
		}
	}
	if 2*n > len(reached) && !g.seedQuorum.Swap(true) {
		g.opts.OnChange()
	}
}

// trySeed resolves a seed anew and calls all its addresses. It succeeds if most
// of those of one family answer.
func (g *Gossip) trySeed(seed string) error {
	host, port, err := net.SplitHostPort(seed)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(g.ctx, exchangeTimeout)
	defer cancel()
	ips, err := g.opts.Network.Lookup(ctx, host)
	if err != nil {
		return err
	}
	errs := make([]error, len(ips))
	var calls sync.WaitGroup
	for i, ip := range ips {
		calls.Go(func() {
			errs[i] = g.exchange(net.JoinHostPort(ip.Unmap().String(), port), "", offer{Seeds: g.opts.Seeds, Whole: true})
		})
	}
	calls.Wait()
	margin := map[bool]int{} // by whether the family is IPv4
	for i, ip := range ips {
		if errs[i] == nil {
			margin[ip.Unmap().Is4()]++
		} else {
			margin[ip.Unmap().Is4()]--
		}
	}
	if margin[true] > 0 || margin[false] > 0 {
		return nil
	}
	return errors.Join(errs...)
}
