package harness

import (
	"fmt"
	"strings"
)

const (
	batchCommands = 1000
	batchBytes    = 1 << 20
)

// Dataset is a run of keys whose values follow from their names, so that they can be
// written and checked in bulk.
type Dataset struct {
	Prefix    string // each key is this and twelve digits, as redis-benchmark's are with "key:"
	Keys      int
	ValueSize int
	Version   int // another version has other values under the same keys
}

// Key returns the i-th key.
func (d Dataset) Key(i int) string { return fmt.Sprintf("%s%012d", d.Prefix, i) }

// Value returns the value of the i-th key.
func (d Dataset) Value(i int) string {
	unit := fmt.Sprintf("%d/%d ", d.Version, i)
	return strings.Repeat(unit, d.ValueSize/len(unit)+1)[:d.ValueSize]
}

// Write gives each of the masters the keys that it serves.
func (d Dataset) Write(t T, masters ...*Node) {
	t.Helper()
	d.each(t, masters,
		func(conn *Conn, i int) { conn.Send("SET", d.Key(i), d.Value(i)) },
		func(_ int, reply Reply) bool { return reply.Str == "OK" })
}

// Check fails unless nodes, which may be replicas, hold every key between them.
func (d Dataset) Check(t T, nodes ...*Node) {
	t.Helper()
	d.each(t, nodes,
		func(conn *Conn, i int) { conn.Send("GET", d.Key(i)) },
		func(i int, reply Reply) bool { return !reply.Null && reply.Str == d.Value(i) })
}

func (d Dataset) each(t T, nodes []*Node, send func(*Conn, int), right func(int, Reply) bool) {
	t.Helper()
	total := 0
	for _, n := range nodes {
		conn, keys := n.Dial(), d.ServedBy(n)
		if n.Info("role") == "slave" {
			_, err := conn.Do("READONLY")
			Must(t, err)
		}
		total += len(keys)
		for len(keys) > 0 {
			batch := keys[:min(len(keys), batchCommands, batchBytes/(d.ValueSize+1)+1)]
			keys = keys[len(batch):]
			for _, i := range batch {
				send(conn, i)
			}
			for _, i := range batch {
				if reply, err := conn.Receive(); err != nil || !right(i, reply) {
					t.Fatalf("key %s on %v: got %.60q (null: %v, error: %v), its value is %.60q",
						d.Key(i), n, reply.Str, reply.Null, err, d.Value(i))
				}
			}
		}
		conn.Close()
	}
	if total != d.Keys {
		t.Fatalf("%v serve %d keys of %d", nodes, total, d.Keys)
	}
}

// ServedBy returns the numbers of the keys in a node's shard.
func (d Dataset) ServedBy(n *Node) []int {
	n.t.Helper()
	shard := Member{Slots: [][2]int{{0, SlotCount - 1}}}
	if n.Info("cluster_enabled") == "1" {
		topology, err := n.Topology()
		Must(n.t, err)
		if shard = topology.Myself(); shard.Is("slave") {
			shard = topology.Find(func(m Member) bool { return m.ID == topology.Myself().MasterID })
		}
	}
	var keys []int
	for i := range d.Keys {
		if shard.Owns(Slot(d.Key(i))) {
			keys = append(keys, i)
		}
	}
	return keys
}
