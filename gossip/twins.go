package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/gossip/internal/link"
)

// This file keeps out a twin: a second process with a node's id, started from a copy of its
// directory. Each start has a Boot of its own, which tells the two apart.
//
//   - A starting node calls its saved address and its peers, and stops if any finds a twin.
//   - A node that meets an unfamiliar Boot, in a caller or in a record, first inquires at the
//     address on record. While the node still answers there, the newcomer is refused.
//   - A twin that starts while its original is out of reach looks like a node that has moved,
//     and is let in. When both can be reached again, the one that most peers refuse stops.

const (
	// claimTimeout leaves peers the time for an inquiry.
	claimTimeout = inquiryTimeout + 500*time.Millisecond

	twinMessage = "refused a second node with a known id; was it started from a copy of that node's directory?"
)

// ClaimID takes over the listeners, and fails if another process answers with this node's
// id. Call it before anything acts under the id. Serve calls it if nobody has.
func (g *Gossip) ClaimID(listeners []net.Listener) error {
	g.listen(listeners)
	if twin := g.findTwin(); twin != "" {
		return g.twinError(twin)
	}
	g.claimed.Store(true)
	signal(g.unsaved)
	return nil
}

func (g *Gossip) twinError(addr string) error {
	return fmt.Errorf("another node with this node's id, %s, answers at %s: one directory is a copy of the other. "+
		"Stop that node to let this one take its place, or start this one with an empty dir", g.self, addr)
}

// findTwin returns the address of another process with this node's id, or "".
func (g *Gossip) findTwin() string {
	type finding struct {
		twin   string
		atHome bool // the saved address leads to this very process: an ordinary restart
	}
	var calls sync.WaitGroup
	defer calls.Wait()
	ctx, cancel := context.WithTimeout(g.ctx, claimTimeout)
	defer cancel()
	ask := func(n Node) finding {
		if n.ID == g.self {
			n = g.former
		}
		addr, err := n.busAddr()
		if err != nil || n.BusPort == 0 {
			return finding{}
		}
		conn, peer, err := g.dialer.Dial(ctx, addr.String(), n.ID, serviceRecords)
		if err != nil {
			refusal, _ := errors.AsType[link.TwinError](err)
			return finding{twin: refusal.Twin}
		}
		_ = conn.Close()
		if peer.Node == g.self && peer.Process != g.dialer.Self {
			return finding{twin: n.Addr()} // of the first release, which gives no verdict
		}
		return finding{atHome: peer.Process == g.dialer.Self}
	}
	nodes := g.Topology().Nodes()
	findings := make(chan finding, len(nodes))
	for _, n := range nodes {
		calls.Go(func() { findings <- ask(n) })
	}
	for range nodes {
		if f := <-findings; f.twin != "" || f.atHome {
			return f.twin
		}
	}
	return ""
}

// vetCaller refuses a caller while another process answers with its id.
func (g *Gossip) vetCaller(ctx context.Context, caller link.Process, addr net.Addr) (link.Verdict, error) {
	known, isKnown := g.Topology().Node(caller.Node)
	verdict := link.Verdict{KnownBoot: known.Boot}
	if !isKnown || known.Boot == caller.Boot {
		return verdict, nil
	}
	if caller.Node != g.self {
		found, err := g.inquire(ctx, known, caller.Boot, hostOf(addr))
		if err != nil || found == nobody || found == caller {
			return verdict, err
		}
	}
	g.noteTwin(known, hostOf(addr))
	verdict.Twin = known.Addr()
	return verdict, nil
}

// vetRecords refuses a peer's records if one is a twin's. The rest cannot be trusted then,
// since nothing tells which of the shards' records the twin has written.
func (g *Gossip) vetRecords(theirs records, from string) error {
	t := g.Topology()
	var vets []func() error
	for _, id := range slices.Sorted(maps.Keys(theirs.Nodes)) {
		n := theirs.Nodes[id]
		known, isKnown := t.Node(id)
		if !isKnown || n.Boot == known.Boot {
			continue
		}
		if outdated := n.compare(known) < 0; outdated && id != from {
			continue
		}
		incumbent, newcomer := known, n
		if id == g.self { // the peer holds another process for this node
			incumbent, newcomer = n, known
		}
		vets = append(vets, func() error { return g.vetSuccession(incumbent, newcomer) })
	}
	errs := make([]error, len(vets))
	var inquiries sync.WaitGroup
	for i, vet := range vets { // all at once, since a whole cluster may have moved
		inquiries.Go(func() { errs[i] = vet() })
	}
	inquiries.Wait()
	return cmp.Or(errs...)
}

// vetSuccession fails while the process that wrote the incumbent record still answers.
func (g *Gossip) vetSuccession(incumbent, newcomer Node) error {
	found, err := g.inquire(g.ctx, incumbent, newcomer.Boot, newcomer.Addr())
	if err == nil && found != nobody && found.Boot == incumbent.Boot {
		return fmt.Errorf("two nodes have the id %s, at %s and at %s", incumbent.ID, incumbent.Addr(), newcomer.Addr())
	}
	return err
}

// noteInquiry tells this node's log of a twin that a peer has met.
func (g *Gossip) noteInquiry(q link.Inquiry) {
	if q.KnownBoot == g.dialer.Self.Boot {
		g.noteTwin(g.Topology().Self(), q.Twin)
	}
}

func (g *Gossip) noteTwin(known Node, twinAddr string) {
	if g.ctx.Err() == nil && g.twins.first(known.ID+" "+twinAddr, "") {
		g.opts.Logger.Error(twinMessage, "node", known.ID, "addr", known.Addr(), "second", twinAddr)
	}
}

// isMistaken reports whether a peer has another start of this node on record, and should be told.
func (g *Gossip) isMistaken(peer link.Answer) bool {
	select {
	case <-g.serving:
		return peer.KnownBoot != 0 && peer.KnownBoot != g.dialer.Self.Boot
	default:
		return false
	}
}

// countVerdict notes how a call to a peer went, and stops this node if the cluster has chosen its twin.
func (g *Gossip) countVerdict(peer string, err error) {
	refusal, refused := errors.AsType[link.TwinError](err)
	g.mu.Lock()
	if refused {
		g.mu.refusers[peer] = true
	} else {
		delete(g.mu.refusers, peer)
	}
	yields := refused && g.Topology().yieldsTo(refusal.KnownBoot, g.mu.refusers)
	g.mu.Unlock()
	if yields {
		g.opts.OnFailure(g.twinError(refusal.Twin))
	}
}

// yieldsTo decides whether this node gives way to its twin. Each peer backs one of the two
// and refuses the other, so only one can be outnumbered. A peer that is out of reach may be a backer.
// In a tie the later start yields.
func (t *Topology) yieldsTo(twinBoot uint64, refusers map[string]bool) bool {
	against, backers := 0, 0
	for _, n := range t.Nodes() {
		switch {
		case refusers[n.ID]:
			against++
		case n.ID != t.self:
			backers++
		}
	}
	if against == backers {
		return t.Self().Boot > twinBoot
	}
	return against > backers
}
