package replication_test

import (
	"context"
	"encoding/binary"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication"
)

const (
	parts           = 4
	timeout         = 200 * time.Millisecond
	absenceTimeouts = 10 * time.Second
)

var shard = strings.Repeat("5", 40)

// counters is a machine whose records each add one to a part, so a lost or repeated record shows.
type counters struct {
	mu                 sync.Mutex
	values, appliedSeq [parts]uint64
	unloaded           [parts]bool
	unreadable         uint64       // a record that Apply refuses
	slowness           atomic.Int64 // how long Apply takes
}

func (*counters) Parts() int { return parts }

func (*counters) Expect([][]byte) {}

func (c *counters) Apply(seq uint64, record []byte) error {
	time.Sleep(time.Duration(c.slowness.Load()))
	c.mu.Lock()
	defer c.mu.Unlock()
	if seq == c.unreadable {
		return errors.New("a record of a later version")
	}
	if part := record[0]; !c.unloaded[part] && c.appliedSeq[part] < seq {
		c.values[part]++
		c.appliedSeq[part] = seq
	}
	return nil
}

func (c *counters) Dump(part int, dst []byte) ([]byte, uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return binary.BigEndian.AppendUint64(dst, c.values[part]), c.appliedSeq[part]
}

func (c *counters) Load(part int, image []byte, appliedSeq uint64) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.values[part], c.appliedSeq[part], c.unloaded[part] = binary.BigEndian.Uint64(image), appliedSeq, false
	return nil
}

func (c *counters) BeginLoad() { c.empty(true) }
func (c *counters) Reset()     { c.empty(false) }

func (c *counters) empty(unloaded bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for part := range parts {
		c.values[part], c.appliedSeq[part], c.unloaded[part] = 0, 0, unloaded
	}
}

func (c *counters) sum() (n uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, v := range c.values {
		n += v
	}
	return n
}

// rig joins Hosts by pipes that a test can cut.
type rig struct {
	t          *testing.T
	durability replication.Durability
	// These four concern the nodes that are started next.
	maxVouch   time.Duration
	unreadable uint64
	onFailure  func(error)
	onChange   func(*node, replication.Status)

	mu    sync.Mutex
	nodes map[string]*node
	links map[net.Conn][2]string
	cut   map[string]bool
	// announced is the highest generation that a master has served.
	announced atomic.Uint64
	// wrap, if set, stands between a caller and its connection.
	wrap func(net.Conn) net.Conn
}

type node struct {
	rig   *rig
	id    string
	dir   string
	shard string // guarded by rig.mu, as is host
	host  *replication.Host
	data  counters

	gate   sync.RWMutex
	status replication.Status
}

func newRig(t *testing.T, durability replication.Durability) *rig {
	return &rig{
		t: t, durability: durability, onFailure: func(err error) { t.Error(err) }, onChange: func(*node, replication.Status) {},
		nodes: map[string]*node{}, links: map[net.Conn][2]string{}, cut: map[string]bool{},
	}
}

// trio returns a master, its replica and the host of their witness.
func (r *rig) trio() (master, replica, witness *node) {
	master, replica, witness = r.start("a", r.t.TempDir(), ""), r.start("b", r.t.TempDir(), ""), r.start("c", r.t.TempDir(), "")
	r.mu.Lock()
	master.shard, replica.shard = shard, shard
	r.mu.Unlock()
	require.NoError(r.t, master.host.Create(shard, []byte("meta")))
	require.NoError(r.t, replica.host.Join(shard))
	master.awaitReady()
	return master, replica, witness
}

func (r *rig) start(name, dir, shard string) *node {
	n := &node{rig: r, id: strings.Repeat(name[:1], 40), dir: dir, shard: shard, data: counters{unreadable: r.unreadable}}
	onChange := r.onChange
	host, err := replication.Open(replication.Options{
		Node: n.id, Shard: shard, Dir: dir, Durability: r.durability, Timeout: timeout, MaxVouch: r.maxVouch, Machine: &n.data, Peers: n,
		OnChange: func(s replication.Status) {
			onChange(n, s)
			n.gate.Lock()
			defer n.gate.Unlock()
			if n.status = s; s.Role == replication.Master && s.Generation > r.announced.Load() {
				r.announced.Store(s.Generation)
			}
		},
		OnFailure: r.onFailure,
		Logger:    slog.New(slog.NewTextHandler(r.t.Output(), nil)).With("on", name[:1]),
	})
	require.NoError(r.t, err)
	r.mu.Lock()
	defer r.mu.Unlock()
	n.host, r.nodes[n.id], r.cut[n.id] = host, n, false
	r.t.Cleanup(func() { require.NoError(r.t, host.Close()) })
	return n
}

// published returns the status that the node acts on.
func (n *node) published() replication.Status {
	n.gate.RLock()
	defer n.gate.RUnlock()
	return n.status
}

// isolate drops a node's connections, and refuses new ones until heal.
func (n *node) isolate() {
	r := n.rig
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cut[n.id] = true
	for conn, ends := range r.links {
		if slices.Contains(ends[:], n.id) {
			conn.Close()
			delete(r.links, conn)
		}
	}
}

func (n *node) heal() {
	n.rig.mu.Lock()
	defer n.rig.mu.Unlock()
	n.rig.cut[n.id] = false
}

// crash stops a node without a word to its peers.
func (n *node) crash() {
	n.isolate()
	require.NoError(n.rig.t, n.host.Close())
}

func (n *node) restart() *node { return n.rig.start(n.id, n.dir, n.shard) }

func (n *node) Dial(_ context.Context, to string) (net.Conn, error) {
	r := n.rig
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.cut[n.id] || r.cut[to] || r.nodes[to] == nil {
		return nil, syscall.ECONNREFUSED
	}
	near, far := net.Pipe()
	r.links[near] = [2]string{n.id, to}
	go r.nodes[to].host.Serve(far)
	if r.wrap != nil {
		return r.wrap(near), nil
	}
	return near, nil
}

func (n *node) Shard(shard string) (nodes []string, generation uint64) {
	n.rig.mu.Lock()
	defer n.rig.mu.Unlock()
	for id, other := range n.rig.nodes {
		if other.shard == shard {
			nodes = append(nodes, id)
		}
	}
	return nodes, n.rig.announced.Load()
}

func (n *node) Places(shard string) (places []replication.Place) {
	r := n.rig
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(r.nodes)) {
		places = append(places, replication.Place{Node: id, Available: r.nodes[id].shard != shard && !r.cut[id]})
	}
	return places
}

var errRefused = errors.New("not the master")

// begin executes a write as a server would, and returns what tells its fate.
func (n *node) begin(part byte) (fate func() replication.Fate, err error) {
	return n.beginLong(part, 0)
}

// beginLong is begin for a record with so many bytes of padding.
func (n *node) beginLong(part byte, padding int) (fate func() replication.Fate, err error) {
	record := append([]byte{part}, make([]byte, padding)...)
	n.gate.RLock()
	defer n.gate.RUnlock()
	stream := n.status.Stream
	if stream == nil || !stream.Leased(time.Now()) {
		return nil, errRefused
	}
	n.data.mu.Lock()
	defer n.data.mu.Unlock()
	var seq uint64
	if n.data.values[part]++; stream.Recording() {
		seq = stream.Append(record)
		n.data.appliedSeq[part] = seq
	}
	return func() replication.Fate {
		if done := make(settled); stream.Notify(seq, done) {
			<-done
		}
		return stream.Fate(seq)
	}, nil
}

type settled chan struct{}

func (s settled) Settled() { close(s) }

// write commits count records, waiting for the node to be the master.
func (n *node) write(count int) {
	n.rig.t.Helper()
	for i := range count {
		var fate func() replication.Fate
		n.rig.await("a master", func() bool { fate, _ = n.begin(byte(i % parts)); return fate != nil })
		require.Equal(n.rig.t, replication.Committed, fate())
	}
}

func (r *rig) await(what string, cond func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(absenceTimeouts); !cond(); time.Sleep(2 * time.Millisecond) {
		require.True(r.t, time.Now().Before(deadline), "waited in vain for %s", what)
	}
}

func (n *node) awaitReady() {
	n.rig.t.Helper()
	n.rig.await("a shard that can fail over", func() bool { return n.host.Status().FailoverReady })
}

func (n *node) awaitSum(want uint64) {
	n.rig.t.Helper()
	n.rig.await("the records", func() bool { return n.host.Status().Role != replication.Unready && n.data.sum() == want })
}

func (r *rig) awaitMaster(among ...*node) (master *node) {
	r.t.Helper()
	r.await("a master", func() bool {
		for _, master = range among {
			if master.host.Status().Role == replication.Master {
				return true
			}
		}
		return false
	})
	return master
}
