package harness

import (
	"math"
	"slices"
	"strconv"
)

// Cluster is a set of nodes that belong together.
type Cluster struct {
	Nodes []*Node  // at first the masters, in slot order, then their replicas in turn
	Net   *Network // set by Cuttable

	t        T
	masters  int
	replicas int
	options  []Option
}

// StartCluster starts and forms a cluster with so many replicas for each master, and
// waits until it is healthy.
func StartCluster(t T, masters, replicas int, options ...Option) *Cluster {
	t.Helper()
	c := NewCluster(t, masters, replicas, options...)
	c.Start()
	c.Form()
	return c
}

// NewCluster prepares the blank nodes of a cluster, and neither starts nor forms it.
func NewCluster(t T, masters, replicas int, options ...Option) *Cluster {
	t.Helper()
	c := &Cluster{t: t, masters: masters, replicas: replicas}
	reportStalls(t)
	c.options = append([]Option{Clustered()}, options...)
	s := collect(options)
	if s.cuttable {
		c.Net = NewNetwork(t)
		c.options = append(c.options, Through(c.Net))
	}
	for i := range masters * (1 + replicas) {
		switch {
		case s.hosts > 0:
			c.Add(AtIP(HostIP(t, (i%masters+i/masters)%s.hosts)))
		case s.cuttable:
			c.Add(AtIP(HostIP(t, i)))
		default:
			c.Add()
		}
	}
	return c
}

// Add prepares one more node with the cluster's options. It is not started.
func (c *Cluster) Add(options ...Option) *Node {
	c.t.Helper()
	n := NewNode(c.t, slices.Concat(c.options, options)...)
	c.Nodes = append(c.Nodes, n)
	return n
}

// Remove leaves a node out of every later wait and search.
func (c *Cluster) Remove(n *Node) { c.Nodes = c.Others(n) }

// Others returns all nodes but the given ones.
func (c *Cluster) Others(nodes ...*Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return slices.Contains(nodes, n) })
}

// Start starts every stopped node at the same moment, and waits until they answer.
func (c *Cluster) Start() {
	c.t.Helper()
	stopped := slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.process != nil })
	for _, n := range stopped {
		n.Launch()
	}
	for _, n := range stopped {
		n.WaitUp()
	}
}

// Form makes a cluster of blank, running nodes, and waits until it is healthy.
func (c *Cluster) Form() {
	c.t.Helper()
	bound := func(i int) int { return int(math.Round(float64(i*SlotCount) / float64(c.masters))) }
	for i, n := range c.Nodes[:c.masters] {
		n.Do("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(bound(i)), strconv.Itoa(bound(i+1)-1))
	}
	for _, n := range c.Nodes[1:] {
		n.Meet(c.Nodes[0])
	}
	Wait(c.t, "the nodes to meet", c.Agreed)
	for i, n := range c.Nodes[c.masters:] {
		n.Do("CLUSTER", "REPLICATE", c.Nodes[i%c.masters].ID())
	}
	c.WaitHealthy()
}

// Meet sends CLUSTER MEET.
func (n *Node) Meet(other *Node) {
	n.t.Helper()
	n.Do("CLUSTER", "MEET", other.IP, strconv.Itoa(other.Port))
}

// Addrs returns every node's address for clients.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		addrs[i] = n.Addr()
	}
	return addrs
}

// Running returns the nodes that are neither stopped nor paused.
func (c *Cluster) Running() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.Running() })
}

// where returns the running nodes whose own line of CLUSTER NODES matches.
func (c *Cluster) where(match func(Member) bool) []*Node {
	return slices.DeleteFunc(c.Running(), func(n *Node) bool {
		topology, err := n.Topology()
		return err != nil || !match(topology.Myself())
	})
}

// waitOne waits until exactly one running node describes itself as wanted. What is wanted is
// asked anew for each try, since roles may change meanwhile.
func (c *Cluster) waitOne(what string, wanted func() func(Member) bool) *Node {
	c.t.Helper()
	var found []*Node
	Wait(c.t, what, func() error {
		found = c.where(wanted())
		return Unless(len(found) == 1, "found %v", found)
	})
	return found[0]
}

// Masters returns the running nodes that call themselves master of some slots.
func (c *Cluster) Masters() []*Node {
	return c.where(func(m Member) bool { return m.Is("master") && len(m.Slots) > 0 })
}

// Replicas returns the running nodes that call themselves replicas.
func (c *Cluster) Replicas() []*Node {
	return c.where(func(m Member) bool { return m.Is("slave") })
}

// MasterOf waits until exactly one running node calls itself the master of key.
func (c *Cluster) MasterOf(key string) *Node {
	c.t.Helper()
	return c.waitOne("one master of "+key, func() func(Member) bool {
		return func(m Member) bool { return m.Is("master") && m.Owns(Slot(key)) }
	})
}

// ReplicaOf waits until the master of key has exactly one running replica.
func (c *Cluster) ReplicaOf(key string) *Node {
	c.t.Helper()
	return c.waitOne("one replica of "+key, func() func(Member) bool {
		id := c.MasterOf(key).ID()
		return func(m Member) bool { return m.MasterID == id }
	})
}

// WitnessOf returns the node that hosts the witness of key's shard.
func (c *Cluster) WitnessOf(key string) *Node {
	c.t.Helper()
	return c.waitOne("the witness of "+key, func() func(Member) bool {
		id := c.MasterOf(key).Info("witness_node")
		return func(m Member) bool { return m.ID == id }
	})
}

// Tags returns a hash tag such as "{7}" for each of the first masters' shards, in slot order.
func (c *Cluster) Tags() []string {
	tags := make([]string, c.masters)
	for i := 0; slices.Contains(tags, ""); i++ {
		tag := "{" + strconv.Itoa(i) + "}"
		// Stay clear of the bounds, which tools round in different ways.
		if low, high := (Slot(tag)-2)*c.masters/SlotCount, (Slot(tag)+2)*c.masters/SlotCount; low == high && tags[low] == "" {
			tags[low] = tag
		}
	}
	return tags
}

// Do sends a command whose first argument is a key, and must succeed. It follows MOVED
// and waits out failovers, and never resends a command that may have been applied.
func (c *Cluster) Do(args ...string) Reply {
	c.t.Helper()
	var addrs []string
	for _, n := range c.Running() {
		addrs = append(addrs, n.Addr())
	}
	router := NewRouter(addrs)
	defer router.Close()
	reply, err := router.Do(args...)
	if err != nil {
		c.t.Fatalf("%.40q: %v", args, err)
	}
	return reply
}
