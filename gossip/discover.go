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
	const pause = 500 * time.Millisecond
	for {
		t := g.Topology()
		for _, n := range t.Nodes() {
			switch {
			case n.ID == g.self:
			case t.Health(n.ID) != Alive:
				g.visit(n.ID, join)
			case t.isHearsay(n.ID):
				g.visit(n.ID, greet)
			}
		}
		select {
		case <-g.unknown:
		case <-time.After(pause - time.Duration(time.Now().UnixNano())%pause): // with the node's other chores
			if g.missesSome() {
				g.apply(func(r records) records { return r }) // the unheard may have failed by now
			}
		case <-g.ctx.Done():
			return
		}
	}
}

func (g *Gossip) missesSome() bool {
	t := g.Topology()
	return slices.ContainsFunc(t.Nodes(), func(n Node) bool { return t.Health(n.ID) != Alive })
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
			for pause := hurried; ; pause = min(pause+pause/8, calm) {
				if !g.Topology().Formed() || g.missesSome() || !g.SeedQuorum() {
					err := g.trySeed(seed)
					if err == nil {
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
