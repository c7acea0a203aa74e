package route

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/slots"
)

const (
	refreshEvery = 10 * time.Second // when nothing suggests a change
	refreshPause = 50 * time.Millisecond
	hedgeAfter   = 100 * time.Millisecond // then the next node is asked as well
)

var (
	clusterSlots = resp.Command("CLUSTER", "SLOTS")
	errNoSlots   = errors.New("knows no owner of any slot")
)

// span is a row of CLUSTER SLOTS.
type span struct {
	first, last int
	addrs       []string // the master, then its replicas
	standalone  bool     // the server is no cluster, and this is the only span
}

func parseSlots(reply resp.Value, from string) ([]span, error) {
	if reply.Kind == resp.Error {
		if strings.Contains(reply.String(), "cluster support disabled") {
			return []span{{last: slots.Count - 1, addrs: []string{from}, standalone: true}}, nil
		}
		return nil, errors.New(reply.String())
	}
	var spans []span
	for _, row := range reply.Elems {
		first, last := row.At(0).Int, row.At(1).Int
		if len(row.Elems) < 3 || first < 0 || first > last || last >= slots.Count {
			return nil, fmt.Errorf("%w to CLUSTER SLOTS", resp.ErrProtocol)
		}
		s := span{first: int(first), last: int(last)}
		for _, member := range row.Elems[2:] {
			s.addrs = append(s.addrs, address(member.At(0).String(), strconv.FormatInt(member.At(1).Int, 10), from))
		}
		spans = append(spans, s)
	}
	if len(spans) == 0 {
		return nil, errNoSlots
	}
	return spans, nil
}

func (r *Router) requestMap() {
	select {
	case r.stale <- struct{}{}:
	default:
	}
}

// learn applies a MOVED. Slots seldom move alone, so it asks for the whole map.
func (r *Router) learn(slot int, owner *node) {
	if old := r.owners[slot].Load(); old == nil || old.master != owner {
		r.owners[slot].Store(&shard{master: owner})
		r.config.OnGap()
	}
	r.witness.Store(owner)
	r.requestMap()
}

func (r *Router) keepFresh() {
	for {
		select {
		case <-r.stale:
		case <-time.After(refreshEvery/2 + rand.N(refreshEvery/2)):
		case <-r.ctx.Done():
			return
		}
		_ = r.Refresh(r.ctx) // the old map stays, and a command that fails on it asks again
		r.pause(r.ctx, refreshPause)
	}
}

// Refresh installs the first map that any node supplies.
func (r *Router) Refresh(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
	defer cancel()
	type answer struct {
		spans []span
		err   error
	}
	nodes := r.informants()
	answers := make(chan answer, len(nodes))
	var failures []error
	for asked := 0; len(failures) < len(nodes); {
		var hedge <-chan time.Time
		if asked < len(nodes) {
			go func(n *node) {
				spans, err := n.fetchMap(ctx)
				answers <- answer{spans, err}
			}(nodes[asked])
			asked++
			hedge = time.After(hedgeAfter)
		}
		select {
		case a := <-answers:
			if a.err == nil {
				r.install(a.spans)
				return nil
			}
			failures = append(failures, a.err)
		case <-hedge:
		}
	}
	err := errors.Join(failures...)
	switch {
	case errors.Is(err, errNoSlots): // a cluster that is still forming; commands wait for it
		return nil
	case permanent(err):
		return fmt.Errorf("shoal: %w", err)
	default:
		return unavailable(err)
	}
}

// Consult installs the map of the node at addr.
func (r *Router) Consult(ctx context.Context, addr string) error {
	ctx, cancel := context.WithTimeout(ctx, r.config.Timeout)
	defer cancel()
	spans, err := r.node(addr).fetchMap(ctx)
	if err != nil {
		r.requestMap()
		return unavailable(err)
	}
	r.install(spans)
	return nil
}

// Inquire puts a question about the cluster to a healthy node, out of the way of
// other commands.
func (r *Router) Inquire(ctx context.Context, wire []byte) (resp.Value, error) {
	return r.informants()[0].inquire(ctx, wire)
}

func (n *node) inquire(ctx context.Context, wire []byte) (resp.Value, error) {
	conn, err := n.borrow(false)
	if err != nil {
		return resp.Value{}, err
	}
	result := conn.Do(ctx, nil, wire)
	n.giveBack(conn, result.Err == nil)
	if result.Err != nil {
		n.noteTrouble()
	}
	return result.Reply, result.Err
}

func (n *node) fetchMap(ctx context.Context) (spans []span, err error) {
	reply, err := n.inquire(ctx, clusterSlots)
	if err == nil {
		spans, err = parseSlots(reply, n.addr)
	}
	if err == nil && len(spans) == 1 && !spans[0].standalone { // a standalone Shoal answers as a cluster of one shard would
		reply, err = n.inquire(ctx, hello)
		spans[0].standalone = reply.Field("mode").String() == "standalone"
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", n.addr, err)
	}
	return spans, nil
}

// informants lists all nodes and seeds, those likely to know the most first.
func (r *Router) informants() []*node {
	const (
		inUse = iota - 3 // a proxy port is silent while it waits for a master, and is kept if it still answers
		redirectedTo
		heir // a replica of a master in trouble is the first to know who follows it
		member
		stranger
		inTrouble
	)
	for _, seed := range r.config.Seeds {
		r.node(seed)
	}
	nodes := r.allNodes()
	rank := make(map[*node]int, len(nodes))
	r.mu.Lock()
	for _, s := range r.shards {
		if s.master.troubled() {
			for _, n := range s.replicas {
				rank[n] = heir
			}
		}
	}
	witness := r.witness.Load()
	for _, n := range nodes {
		switch {
		case n.role == master && r.Standalone():
			rank[n] = inUse
		case n.troubled():
			rank[n] = inTrouble
		case n == witness:
			rank[n] = redirectedTo
		case n.role != master && n.role != replica:
			rank[n] = stranger
		}
	}
	r.mu.Unlock()
	rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
	slices.SortStableFunc(nodes, func(a, b *node) int { return cmp.Compare(rank[a], rank[b]) })
	return nodes
}

// install publishes a map. A slot that it leaves out keeps its last known owner.
func (r *Router) install(spans []span) {
	r.witness.Store(nil)
	r.standalone.Store(spans[0].standalone)
	shards := make([]*shard, len(spans))
	roles := map[*node]role{}
	for i, s := range spans {
		shards[i] = &shard{master: r.node(s.addrs[0])}
		roles[shards[i].master] = master
		for _, addr := range s.addrs[1:] {
			n := r.node(addr)
			shards[i].replicas = append(shards[i].replicas, n)
			roles[n] = cmp.Or(roles[n], replica)
		}
	}

	r.mu.Lock()
	changed := false
	for i, s := range spans {
		for slot := s.first; slot <= s.last; slot++ {
			old := r.owners[slot].Swap(shards[i])
			changed = changed || old != nil && old.master != shards[i].master
		}
	}
	r.shards = r.shards[:0]
	for slot := range r.owners {
		if s := r.owners[slot].Load(); s != nil && (slot == 0 || s != r.owners[slot-1].Load()) {
			r.shards, roles[s.master] = append(r.shards, s), master
		}
	}
	for _, n := range r.nodes {
		now := roles[n]
		if now == unlisted && n.role != unlisted {
			now = dropped
		}
		if now.listed() != n.role.listed() {
			r.comings.Add(1)
		}
		if now != n.role {
			n.role, n.roleSince = now, time.Now()
		}
	}
	r.mu.Unlock()
	if changed {
		r.config.OnGap()
	}
}
