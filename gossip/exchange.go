package gossip

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip/internal/link"
)

// This file trades records over TCP.

const (
	serviceRecords  = "records"
	serviceLiveness = "liveness"

	exchangeTimeout = 2 * time.Second
	maxRecordsSize  = 16 << 20
	// Up to smallCluster nodes, all records cost little more than one. Beyond that, a node that starts
	// greets its peers: trading all records with each would cost the square of the nodes.
	smallCluster = 16
	// references is how many other nodes a greeting names, so that a peer which does not know the caller lets it in.
	references = 3
)

var (
	errForeign   = errors.New("the two belong to different clusters")
	errForgotten = errors.New("the caller was removed with CLUSTER FORGET")
	errRetired   = errors.New("the caller was replaced while it was away, and its shard is gone; empty its dir to use it again")
)

type offer struct {
	// Meet says that an operator has introduced the two.
	Meet bool `json:"meet,omitempty"`
	// Seeds is set if the caller is trying one of them.
	Seeds []string `json:"seeds,omitempty"`
	// Whole says that these are all the caller's records, and asks for all in return.
	Whole bool `json:"whole,omitempty"`
	// Greeting asks for the peer's own records in return, and its record of the caller. The first release sends none.
	Greeting bool    `json:"greeting,omitempty"`
	Records  records `json:"records"`
}

type counterOffer struct {
	Refused bool `json:"refused,omitempty"`
	// Reason says why. The first release gives none.
	Reason  string  `json:"reason,omitempty"`
	Records records `json:"records"`
}

// refusedOffer is a counterOffer that says no, with its Reason.
type refusedOffer string

func (r refusedOffer) Error() string {
	return "it refuses this node: " + cmp.Or(string(r), "the two belong to different clusters, or the caller was forgotten")
}

// admits decides whether self, which has the records r and the given seeds, listens to an offer.
func (r records) admits(o offer, from, self string, seeds []string) bool {
	if o.Meet {
		return true
	}
	if r.bars(from, o.Records) {
		return false
	}
	for id := range o.Records.Nodes {
		if _, known := r.Nodes[id]; known && id != self {
			return true
		}
	}
	if o.Seeds == nil {
		return false
	}
	if !o.Records.formed() {
		return true // a blank node may join any cluster that it asks to
	}
	// A cluster may take in a blank seed only if that was started for it, as the seed's own seeds show.
	return !r.formed() && slices.Equal(o.Seeds, seeds)
}

func (g *Gossip) serveRecords(conn net.Conn, from string) {
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(exchangeTimeout))
	o, err := link.Read[offer](conn, maxRecordsSize)
	if err != nil || o.Records.validate() != nil || o.Records.Nodes[from].ID == "" {
		return
	}
	if !g.awaitServing(g.ctx) || g.ctx.Err() != nil {
		return
	}
	if err := g.objection(o, from); err != nil {
		if link.Silent(err) {
			return // this node could not make up its mind
		}
		if !g.isEarly(o) {
			g.noteRefusedCaller(conn.RemoteAddr(), from, err)
		}
		_ = link.Write(conn, counterOffer{Refused: true, Reason: err.Error()})
		return
	}
	g.learnOwnIP(conn)
	g.hearFirstHand(o.Records.Nodes[from])
	g.absorb(o.Records, o.Meet)
	var answer counterOffer
	if r := g.Topology().records; o.Whole {
		answer.Records = r
	} else if o.Greeting {
		answer.Records = r.aboutAll(g.self, from)
	}
	_ = link.Write(conn, answer)
}

// isEarly reports whether an offer may be refused only because an introduction is under way.
// A push from an unknown node is followed by all its records. And a node that is
// joining may be called by its new peers before it has heard back from the first.
func (g *Gossip) isEarly(o offer) bool {
	_, knowsThisNode := o.Records.Nodes[g.self]
	return !o.Whole || knowsThisNode && len(g.Topology().Nodes()) == 1
}

// objection says why an offer is refused, if it is.
func (g *Gossip) objection(o offer, from string) error {
	r := g.Topology().records
	if r.admits(o, from, g.self, g.opts.Seeds) {
		return g.vetRecords(o.Records, from)
	}
	return r.whyRefused(o, from)
}

// whyRefused explains an offer that r does not admit.
func (r records) whyRefused(o offer, from string) error {
	switch {
	case !r.bars(from, o.Records):
		return errForeign
	case r.isRetired(from):
		return errRetired
	}
	return errForgotten
}

// absorb merges a peer's records. It reports whether this node had to begin a new life.
func (g *Gossip) absorb(theirs records, meet bool) (reborn bool) {
	if g.Topology().records.hasNothingToLearn(theirs, g.self) {
		g.publishFirstHand()
		return false
	}
	merge := func(r records) records {
		r = r.merged(theirs, g.self)
		var life uint64
		if life, reborn = r.nextLife(g.self, theirs.Nodes[g.self], meet); reborn {
			revise(r, g.self, func(n *Node) { n.Life = life })
		}
		return r
	}
	if g.Topology().records.lacksNodeOf(theirs) {
		// News of a failover must not wait for the disk.
		g.apply(func(r records) records { return r.merged(r.changesOfRole(theirs), g.self) })
		g.lockFile()
		defer g.unlockFile()
		if g.ctx.Err() != nil {
			return false // the file may be another process's by now
		}
		// Peers introduce a node all at once, and only the first has to wait for the disk.
		r := g.Topology().records
		if r.hasNothingToLearn(theirs, g.self) {
			g.publishFirstHand()
			return false
		}
		if r.lacksNodeOf(theirs) {
			_ = g.save(merge(r)) // clients must be sent to the new node all the same
		}
	}
	g.apply(merge)
	return reborn
}

// hasNothingToLearn reports whether theirs brings self neither a record nor a reason for a new life.
func (r records) hasNothingToLearn(theirs records, self string) bool {
	return r.covers(theirs) && !r.forgets(r.Nodes[self])
}

// nextLife returns the Life that self must begin for its peers to accept its record, if it
// must. echo is the record that a peer has of it, whose process no longer answers.
func (r records) nextLife(self string, echo Node, meet bool) (life uint64, needed bool) {
	own := r.Nodes[self]
	switch {
	case echo.compare(own) > 0 && !r.forgets(echo):
		// A twin stood in for a while, or the clock has gone back.
		return echo.Life + 1, true
	case r.forgets(own) && (meet || !r.bars(self, r)):
		return r.Forgotten[self] + 1, true
	}
	return 0, false
}

// exchange makes an offer to the node at addr, which must have the id to unless that is empty.
func (g *Gossip) exchange(addr, to string, o offer) error {
	ctx, cancel := context.WithTimeout(g.ctx, exchangeTimeout)
	defer cancel()
	conn, peer, err := g.dial(ctx, addr, to, serviceRecords)
	if err != nil {
		return err
	}
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	if peer.Node == g.self {
		return nil
	}
	g.learnOwnIP(conn)
	t := g.Topology()
	if g.isMistaken(peer) && !o.Whole {
		o = t.greeting()
	}
	switch {
	case o.Whole:
		o.Records = t.records
	case o.Greeting:
		o.Records = t.records.aboutAll(append(t.references(), g.self)...)
	default:
		o.Records = t.records.about(g.self)
	}
	if err := link.Write(conn, o); err != nil {
		return err
	}
	answer, err := link.Read[counterOffer](conn, maxRecordsSize)
	switch {
	case err != nil:
		return err
	case answer.Refused:
		return refusedOffer(answer.Reason)
	case answer.Records.validate() != nil:
		return answer.Records.validate()
	case !o.Whole && !o.Greeting:
		return nil
	case !o.Whole && len(answer.Records.Nodes) == 0:
		return g.exchange(addr, to, offer{Whole: true}) // it has taken the greeting for a push
	}
	if err := g.vetRecords(answer.Records, peer.Node); err != nil {
		return err
	}
	g.hearFirstHand(answer.Records.Nodes[peer.Node])
	if reborn := g.absorb(answer.Records, o.Meet); reborn {
		return g.exchange(addr, to, o)
	}
	return nil
}

func (t *Topology) isSmall() bool { return len(t.nodes) <= smallCluster }

// greeting returns the cheapest offer after which two nodes have each other's own records.
func (t *Topology) greeting() offer { return offer{Whole: t.isSmall(), Greeting: !t.isSmall()} }

// common returns the records that belong to no node, and so travel with every offer.
func (r records) common() records {
	return records{Nodes: map[string]Node{}, Forgotten: r.Forgotten, Retired: r.Retired, PastEpoch: r.PastEpoch}
}

// about returns the records that a node writes itself.
func (r records) about(node string) records {
	own := r.common()
	own.Nodes[node] = r.Nodes[node]
	if shard, ok := r.Shards[r.Nodes[node].Shard]; ok {
		own.Shards = map[string]Shard{shard.ID: shard}
		if heir, ok := r.Shards[shard.Heir]; ok {
			own.Shards[heir.ID] = heir
		}
	}
	return own
}

// aboutAll is about for several nodes. It leaves out those that are not known.
func (r records) aboutAll(nodes ...string) records {
	all := r.common()
	all.Shards = map[string]Shard{}
	for _, node := range nodes {
		if n, known := r.Nodes[node]; known {
			all.Nodes[node] = n
			maps.Copy(all.Shards, r.about(node).Shards)
		}
	}
	return all
}

// references returns a few nodes that any peer is likely to know.
func (t *Topology) references() (ids []string) {
	for _, n := range t.nodes[:min(references, len(t.nodes))] {
		ids = append(ids, n.ID)
	}
	return ids
}
