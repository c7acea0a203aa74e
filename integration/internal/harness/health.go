package harness

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// WaitHealthy waits until Healthy returns nil.
func (c *Cluster) WaitHealthy() {
	c.t.Helper()
	Wait(c.t, "a healthy cluster", c.Healthy)
}

// Healthy returns nil if all nodes run and agree, every slot is served, every replica is
// in sync, and every shard that has a replica and a third node at hand can fail over.
func (c *Cluster) Healthy() error {
	for _, n := range c.Nodes {
		if err := c.healthOf(n); err != nil {
			return fmt.Errorf("%v: %w", n, err)
		}
	}
	return c.Agreed()
}

func (c *Cluster) healthOf(n *Node) error {
	if n.process != nil && n.process.Exited() {
		c.t.Fatalf("%v has exited", n)
	}
	if !n.Running() {
		return errors.New("not running")
	}
	info := map[string]string{}
	for _, command := range [][]string{{"CLUSTER", "INFO"}, {"INFO", "replication"}} {
		reply, err := n.Try(command...)
		if err != nil {
			return err
		}
		maps.Copy(info, Fields(reply.Str))
	}
	topology, err := n.Topology()
	if err != nil {
		return err
	}
	want := [][2]string{{"cluster_state", "ok"}, {"cluster_slots_ok", strconv.Itoa(SlotCount)}}
	switch me := topology.Myself(); {
	case me.Is("slave"):
		want = append(want, [2]string{"master_link_status", "up"})
	case len(me.Slots) > 0 && c.replicas > 0:
		want = append(want, [2]string{"connected_slaves", strconv.Itoa(c.replicas)})
		if len(c.Nodes) >= 3 && !n.settings.redis {
			want = append(want, [2]string{"failover_ready", "1"})
		}
	}
	for _, w := range want {
		if info[w[0]] != w[1] {
			return fmt.Errorf("%s is %q, not %q", w[0], info[w[0]], w[1])
		}
	}
	return nil
}

// Agreed returns nil if every node lists all of c.Nodes as alive, with the same roles and
// slots. Nodes that were removed may still be listed as failed.
func (c *Cluster) Agreed() error {
	var first Topology
	for _, n := range c.Nodes {
		topology, err := n.Topology()
		if err != nil {
			return err
		}
		alive := slices.DeleteFunc(topology, func(m Member) bool {
			return m.Is("fail") || m.Is("fail?") || m.Is("handshake") || m.Is("noaddr")
		})
		if len(alive) != len(c.Nodes) {
			return fmt.Errorf("%v sees %d of %d nodes alive:\n%v", n, len(alive), len(c.Nodes), alive)
		}
		if first == nil {
			first = alive
		}
		if alive.String() != first.String() {
			return fmt.Errorf("%v sees\n%vbut %v sees\n%v", c.Nodes[0], first, n, alive)
		}
	}
	return nil
}

// WaitEqualData waits until every running replica holds what its master holds.
func (c *Cluster) WaitEqualData() {
	c.t.Helper()
	Wait(c.t, "replicas to equal their masters", func() error {
		digests := map[string]string{} // by the id of the shard's master
		for _, n := range c.Running() {
			topology, err := n.Topology()
			if err != nil {
				return err
			}
			digest, err := n.Try("DEBUG", "DIGEST")
			if err != nil {
				return err
			}
			me := topology.Myself()
			shard := me.ID
			if me.Is("slave") {
				shard = me.MasterID
			}
			if other, ok := digests[shard]; ok && other != digest.Str {
				return fmt.Errorf("%v has digest %s, another node of its shard %s", n, digest.Str, other)
			}
			digests[shard] = digest.Str
		}
		return nil
	})
}
