package gossip

import (
	"errors"
	"time"
)

// This file queues the calls to each peer, and decides what a call trades.

// callPause follows each call to a peer, so that a burst of changes shares a few calls.
const callPause = 25 * time.Millisecond

// A chore is a set of reasons to call a peer.
type chore uint8

const (
	push    chore = 1 << iota // tell it of a change
	greet                     // trade own records
	trade                     // trade all records
	join                      // greet it, and trade member lists
	correct                   // greet it, since it has an earlier start of this node on record
)

// errand is a running series of calls to one peer.
type errand struct{ next chore }

// visit calls a peer in the background. What piles up during a call makes one more call.
func (g *Gossip) visit(node string, c chore) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if e := g.mu.errands[node]; e != nil {
		e.next |= c
		return
	}
	e := &errand{next: c}
	g.mu.errands[node] = e
	g.spawn(func() {
		for c := g.nextChore(node, e); c != 0; c = g.nextChore(node, e) {
			g.do(node, c)
			g.sleep(callPause)
		}
	})
}

// spawn needs mu.
func (g *Gossip) spawn(task func()) {
	if g.ctx.Err() == nil {
		g.tasks.Go(task)
	}
}

func (g *Gossip) nextChore(node string, e *errand) (c chore) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if c, e.next = e.next, 0; c == 0 {
		delete(g.mu.errands, node)
	}
	return c
}

func (g *Gossip) do(node string, c chore) {
	t := g.Topology()
	isSmall := t.isSmall()
	if !isSmall && t.Health(node) == Alive && !t.isHearsay(node) {
		c &^= greet | join // an earlier call has done that meanwhile
	}
	n, _ := t.Node(node)
	addr, err := n.busAddr()
	if err != nil || c == 0 {
		return
	}
	var o offer
	switch {
	case c&trade != 0:
		o.Whole = true
	case c&(greet|join|correct) != 0:
		o = t.greeting()
	}
	err = g.exchange(addr.String(), node, o)
	if _, refused := errors.AsType[refusedOffer](err); refused && !o.Whole {
		err = g.exchange(addr.String(), node, offer{Whole: true}) // it has not heard of this node yet
	}
	g.noteCall(n, err)
	if c&join == 0 || err != nil {
		return
	}
	if !isSmall {
		// One peer's member list tells of most others, so they take turns.
		select {
		case g.joining <- struct{}{}:
			defer func() { <-g.joining }()
		case <-g.ctx.Done():
			return
		}
	}
	t = g.Topology()
	if d := g.detector.Load(); d != nil && (isSmall || t.Health(node) != Alive) {
		n, _ = t.Node(node)
		if err := d.Join(memberName(n)); err != nil {
			g.opts.Logger.Debug("could not trade member lists", "node", node, "addr", addr, "error", err)
		}
	}
}
