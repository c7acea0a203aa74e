// Package gossip spreads who is in the cluster, who is alive, and who owns which slots.
//
// Each node writes its own record, and each master its shard's. A change is
// pushed to every peer at once. Behind that, memberlist's probes carry a digest,
// and two nodes whose digests differ trade all their records over TCP.
//
// Invariants:
//   - Of two records for one node or shard the later wins everywhere.
//   - Strangers trade records only on a MEET, or to let a blank node in. Two
//     nodes are not strangers if one knows the other, or both know a third.
//   - A peer is on disk before it is in the Topology, so a crash loses no acquaintance,
//     unless the file cannot be written. Then only Commit fails.
//   - A forgotten node stays forgotten until it is met again. A retired one comes back by calling, while its shard exists.
//   - While a node answers, no other process is let in under its id.
package gossip

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/gossip/internal/link"
	"github.com/shoal-cache/shoal/gossip/internal/liveness"
)

// unheardFor is how long a node that was learned of has to answer, before it counts as failed.
const unheardFor = 3 * time.Second

// Options configures a Gossip.
type Options struct {
	// File keeps the node's id and all records. If it is empty nothing is kept.
	File string
	// These are announced. An empty IP is learned from the first peer.
	IP, Hostname            string
	IPName                  string
	Port, BusPort           int
	Zone                    string
	ProxyPort, ProxyTLSPort int
	// Features names what this node understands that older versions may not.
	Features []string
	// Source is the address that peers are dialled from, if it matters.
	Source net.IP
	// Seeds are the host:port of peer ports through which to find the cluster.
	Seeds []string
	// OnChange is called after the Topology has changed. It must not block.
	OnChange func()
	// OnFailure reports that the node must stop, because its peers know another under its id. It must not block.
	OnFailure func(error)
	Logger    *slog.Logger
	// Network and Storage are the operating system's if they are nil.
	Network Network
	Storage Storage
}

// Gossip is one node's end of the cluster bus.
type Gossip struct {
	opts   Options
	self   string
	dialer link.Dialer
	// former is the node's record as it was saved before this start.
	former Node
	// claimed says that no twin was found at the start, wildcard that the node listens on all addresses.
	claimed, wildcard atomic.Bool
	serving           chan struct{} // closed by Serve
	// These keep the log short. Strangers can fill refusedCallers, but not the others.
	failedCalls, refusedCallers, twins notices
	guard                              atomic.Pointer[link.Guard]
	ctx                                context.Context
	cancel                             context.CancelFunc
	tasks                              sync.WaitGroup
	topology                           atomic.Pointer[Topology]
	detector                           atomic.Pointer[liveness.Detector]
	services                           sync.Map // name to link.Handler

	// learnsIP says that the node was given no address.
	learnsIP atomic.Bool
	secrets  struct {
		sync.Mutex
		accepted []string // the latest last; guard follows them
	}

	// finishedChange is the link.Guard.ChangeID of the last change of secret, if every node has made it.
	finishedChange atomic.Pointer[string]

	unsaved, unknown chan struct{}
	saving           chan struct{} // held, by sending to it, while the file is written
	joining          chan struct{} // likewise, while a large cluster's member list is traded
	saveError        atomic.Pointer[error]
	attachment       atomic.Pointer[json.RawMessage]
	seedQuorum       atomic.Bool

	mu struct {
		sync.Mutex
		alive     map[string]bool      // by memberlist name; false once it has died
		learned   map[string]time.Time // by memberlist name
		errands   map[string]*errand   // by node
		inquiries map[string]*inquiry  // by node
		// refusers are the nodes that took this one for a twin when it last called them.
		refusers map[string]bool
		// firstHand is shared with the Topology, so it is replaced rather than changed.
		firstHand map[string]word
	}
}

// Open reads the node's id and records from its file, or makes a new id. It talks to nobody until Serve.
func Open(opts Options) (*Gossip, error) {
	if opts.Network == nil {
		opts.Network = system{}
	}
	if opts.Storage == nil {
		opts.Storage = system{}
	}
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	if opts.OnFailure == nil {
		opts.OnFailure = func(error) {}
	}
	saved, err := load(opts.Storage, opts.File)
	if err != nil {
		return nil, err
	}
	g := &Gossip{
		opts: opts, self: saved.Self, former: saved.Nodes[saved.Self], serving: make(chan struct{}),
		unsaved: make(chan struct{}, 1), unknown: make(chan struct{}, 1), saving: make(chan struct{}, 1), joining: make(chan struct{}, 1),
	}
	g.guard.Store(&link.Guard{})
	g.attachment.Store(&saved.Attachment)
	g.finishedChange.Store(&saved.FinishedChange)
	g.secrets.accepted = []string{""}
	g.learnsIP.Store(opts.IP == "")
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.mu.alive, g.mu.learned, g.mu.errands = map[string]bool{}, map[string]time.Time{}, map[string]*errand{}
	g.mu.inquiries, g.mu.refusers = map[string]*inquiry{}, map[string]bool{}
	was, restarted := saved.Nodes[g.self]
	saved.Nodes[g.self] = Node{
		// The clock keeps Boot rising even if the directory was restored from a backup.
		ID: g.self, Life: was.Life, Boot: max(was.Boot+1, uint64(time.Now().UnixMilli())),
		IP: opts.IP, IPName: opts.IPName, Hostname: opts.Hostname, Port: opts.Port, BusPort: opts.BusPort, Zone: opts.Zone,
		ProxyPort: opts.ProxyPort, ProxyTLSPort: opts.ProxyTLSPort,
		Shard: was.Shard, Loading: true, Backs: was.Backs, Plan: was.Plan, Spare: was.Spare, Features: opts.Features,
		Joins: len(opts.Seeds) > 0,
	}
	self := link.Process{Node: g.self, Boot: saved.Nodes[g.self].Boot}
	g.dialer = link.Dialer{Self: self, Source: opts.Source, Guard: g.guard.Load, Connect: opts.Network.Dial}
	g.mu.firstHand = map[string]word{g.self: wordOf(saved.Nodes[g.self])}
	g.publish(saved.merged(records{}, g.self))
	if restarted {
		_ = g.save(g.Topology().records) // the id is on disk already
	} else if err := awaitDescriptors(func() error { return g.write(g.Topology().records) }); err != nil {
		return nil, err
	}
	g.tasks.Go(g.keepSaved)
	return g, nil
}

// Serve starts to talk to peers, and takes over the sockets.
func (g *Gossip) Serve(listeners []net.Listener, sockets []*net.UDPConn) error {
	var packets []net.PacketConn
	for _, socket := range sockets {
		packets = append(packets, socket)
	}
	return g.ServeOn(listeners, packets)
}

// ServeOn is Serve for the sockets of any Network.
func (g *Gossip) ServeOn(listeners []net.Listener, sockets []net.PacketConn) error {
	if !g.claimed.Load() {
		if err := g.ClaimID(listeners); err != nil {
			return err
		}
	}
	opts := liveness.Options{
		Name: memberName(g.Topology().Self()), Sockets: sockets, Source: g.opts.Source, Locate: g.locate, Guard: g.guard.Load,
		Listen: g.opts.Network.ListenPacket,
		Dial: func(ctx context.Context, name string) (net.Conn, error) {
			return g.Dial(ctx, memberNode(name), serviceLiveness)
		},
		Digest: func() []byte { return g.Topology().digest },
		OnDigest: func(name string, digest []byte) {
			if !slices.Equal(digest, g.Topology().digest) {
				g.visit(memberNode(name), trade)
			}
		},
		OnChange: g.setAlive,
	}
	detector, err := liveness.Start(opts)
	if err != nil {
		return err
	}
	g.detector.Store(detector)
	g.Handle(serviceLiveness, detector.Serve)
	close(g.serving)
	g.tasks.Go(g.rejoin)
	if len(g.opts.Seeds) > 0 {
		g.tasks.Go(g.trySeeds)
	}
	return nil
}

// Close stops all talk with peers, and saves the records if it can.
func (g *Gossip) Close() (err error) {
	g.mu.Lock()
	g.cancel() // under mu, so that no task starts afterwards
	g.mu.Unlock()
	if d := g.detector.Load(); d != nil {
		err = d.Close()
	}
	g.tasks.Wait()
	g.lockFile()
	defer g.unlockFile()
	_ = g.save(g.Topology().records) // it is logged, and a stop is no worse than a crash
	return err
}

// Topology returns the present view of the cluster.
func (g *Gossip) Topology() *Topology { return g.topology.Load() }

// Update changes this node's record, and tells every peer. A non-nil shard is
// announced with it, unless a later master has announced one.
func (g *Gossip) Update(change func(*Node), shard *Shard) {
	news := g.applyIf(func(r records) (records, bool) {
		own := records{Nodes: map[string]Node{g.self: r.Nodes[g.self]}}
		revise(own, g.self, change)
		s, isNews := r.revisionOf(shard)
		if !isNews && sameRevision(own.Nodes[g.self], r.Nodes[g.self]) {
			return r, false // as for most calls, which so need not copy every record
		}
		r = r.merged(records{}, g.self)
		if r.Nodes[g.self] = own.Nodes[g.self]; isNews {
			r.Shards[s.ID] = s
		}
		return r.merged(records{}, g.self), true
	})
	if news {
		g.pushToAll()
	}
}

// revisionOf returns the record that announces shard, unless it is nil, outdated or announced already.
func (r records) revisionOf(shard *Shard) (s Shard, isNews bool) {
	if shard == nil {
		return s, false
	}
	s, old := *shard, r.Shards[shard.ID]
	s.Revision = old.Revision
	isNews = s.compare(old) >= 0 && !reflect.DeepEqual(s, old)
	s.Revision++
	return s, isNews
}

// Commit is Update for a change that must outlive a crash once anybody has heard of it.
// If the change cannot be saved, it is not made.
func (g *Gossip) Commit(change func(*Node), shard *Shard) error {
	g.lockFile()
	defer g.unlockFile()
	r := g.Topology().records.merged(records{}, g.self)
	revise(r, g.self, change)
	if err := g.save(r); err != nil {
		return err
	}
	g.Update(change, shard)
	return nil
}

func revise(r records, id string, change func(*Node)) {
	n := r.Nodes[id]
	if change(&n); !reflect.DeepEqual(n, r.Nodes[id]) {
		n.Revision++
		r.Nodes[id] = n
	}
}

// Learn takes in a shard's record that its master has sent by another way.
func (g *Gossip) Learn(shard Shard) error {
	news := records{Shards: map[string]Shard{shard.ID: shard}}
	if err := news.validate(); err != nil {
		return err
	}
	g.absorb(news, false)
	return nil
}

// Forget removes a node from every node's Topology.
func (g *Gossip) Forget(node string) {
	g.edit(func(r records) {
		r.Forgotten[node] = max(r.Forgotten[node], r.Nodes[node].Life)
		if r.isRetired(node) {
			r.Forgotten[node]++ // for good now
		}
	})
}

// Retire is Forget for a node that only seems to be gone for good. If it ever calls again, it is let back in, unless its shard has been given up.
func (g *Gossip) Retire(node string) {
	g.edit(func(r records) {
		if n, known := r.Nodes[node]; known {
			r.Forgotten[node], r.Retired[node] = n.Life, n.Life
		}
	})
}

// Reset makes this node forget all others, who go on knowing it.
func (g *Gossip) Reset() {
	g.edit(func(r records) {
		maps.DeleteFunc(r.Nodes, func(id string, _ Node) bool { return id != g.self })
		clear(r.Forgotten)
		clear(r.Retired)
		revise(r, g.self, func(n *Node) { n.Backs, n.Plan = "", nil })
	})
}

// edit changes a copy of the records, and pushes the result to every peer if it is news.
func (g *Gossip) edit(change func(records)) {
	if g.apply(func(r records) records {
		r = r.merged(records{}, g.self)
		change(r)
		return r.merged(records{}, g.self)
	}) {
		g.pushToAll()
	}
}

func (g *Gossip) pushToAll() {
	t := g.Topology()
	for _, n := range t.Nodes() {
		if n.ID != g.self && t.Health(n.ID) != Failed {
			g.visit(n.ID, push)
		}
	}
}

// apply replaces the records, and reports whether that changed anything.
func (g *Gossip) apply(next func(records) records) bool {
	return g.applyIf(func(r records) (records, bool) { return next(r), true })
}

// applyIf is apply for a next that may decline.
func (g *Gossip) applyIf(next func(records) (records, bool)) bool {
	g.mu.Lock()
	before := g.Topology()
	r, wanted := next(before.records)
	if !wanted {
		g.mu.Unlock()
		return false
	}
	after := g.publish(r)
	g.mu.Unlock()
	news := !slices.Equal(before.digest, after.digest)
	// The digest covers revisions only, so it misses a stripped record that was made whole.
	changed := news || !maps.EqualFunc(before.records.Nodes, after.records.Nodes, sameRecord)
	if changed && isWorthSaving(before.records, after.records) {
		signal(g.unsaved)
	}
	if changed || !maps.Equal(before.health, after.health) || !maps.EqualFunc(before.firstHand, after.firstHand, sameWord) {
		g.opts.OnChange()
	}
	return news
}

// amend is apply for a change to anything but the records, and far cheaper. change gets a
// shallow copy of the Topology, with mu held, and reports whether it has changed it.
func (g *Gossip) amend(change func(*Topology) bool) {
	g.mu.Lock()
	next := *g.Topology()
	changed := change(&next)
	if changed {
		g.topology.Store(&next)
	}
	g.mu.Unlock()
	if changed {
		g.opts.OnChange()
	}
}

// publish needs mu.
func (g *Gossip) publish(r records) *Topology {
	r = r.withRoutableNeighbours(g.self)
	health, learned := make(map[string]Health, len(r.Nodes)), make(map[string]time.Time, len(r.Nodes))
	health[g.self] = Alive
	for id, n := range r.Nodes {
		name := memberName(n)
		if learned[name] = g.mu.learned[name]; learned[name].IsZero() {
			learned[name] = time.Now()
			signal(g.unknown)
		}
		switch alive, heard := g.mu.alive[name]; {
		case alive || id == g.self:
			health[id] = Alive
		case heard || time.Since(learned[name]) > unheardFor:
			health[id] = Failed
		}
	}
	maps.DeleteFunc(g.mu.alive, func(name string, alive bool) bool { return !alive && learned[name].IsZero() })
	g.mu.learned = learned
	t := newTopology(g.self, r, health, g.Topology())
	t.firstHand = g.mu.firstHand
	g.topology.Store(t)
	return t
}

func (g *Gossip) setAlive(name string, alive bool) {
	g.amend(func(t *Topology) bool {
		g.mu.alive[name] = alive
		n, known := t.Node(memberNode(name))
		health := Failed
		if alive {
			health = Alive
		}
		if !known || memberName(n) != name || n.ID == g.self || t.health[n.ID] == health {
			return false
		}
		t.health = maps.Clone(t.health)
		t.health[n.ID] = health
		return true
	})
	if alive {
		g.failedCalls.resolveCause(memberNode(name), causeSilence)
	} else {
		signal(g.unknown) // the next call finds out why, and logs it
	}
}

// memberName is a node's name in memberlist. Each start takes a new one.
func memberName(n Node) string { return n.ID + "-" + strconv.FormatUint(n.Boot, 10) }

func memberNode(name string) string {
	id, _, _ := strings.Cut(name, "-")
	return id
}

func (g *Gossip) locate(name string) (netip.AddrPort, bool) {
	n, _ := g.Topology().Node(memberNode(name))
	addr, err := n.busAddr()
	return addr, err == nil
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
