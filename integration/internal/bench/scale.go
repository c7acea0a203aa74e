package main

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() { register("scale", "what 6 and 30 nodes cost when idle, and how soon they agree", scale) }

// loopbackTraffic returns the bytes and packets that have crossed the loopback interface, headers included.
func loopbackTraffic(t harness.T) (bytes, packets float64) {
	table, err := os.ReadFile("/proc/net/dev")
	harness.Must(t, err)
	_, row, _ := strings.Cut(string(table), " lo:")
	_, err = fmt.Sscan(row, &bytes, &packets)
	harness.Must(t, err)
	return bytes, packets
}

func scale(b *bench) {
	fmt.Println("Each master has one replica. Traffic is all that crosses loopback, so nothing else may use it.")
	cores := sharedCores()
	round := func(masters int) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			c := harness.StartCluster(t, masters, 1, b.shoal(), cores)
			time.Sleep(2 * time.Second) // for the news of its forming to die down
			cpu, began := cpuOf(c.Nodes), time.Now()
			bytes, packets := loopbackTraffic(t)
			time.Sleep(pick(b, 10*time.Second, 3*time.Second))
			laterBytes, laterPackets := loopbackTraffic(t)
			nodeSeconds := time.Since(began).Seconds() * float64(len(c.Nodes))
			record("idle, each node", "bytes sent/s", (laterBytes-bytes)/nodeSeconds)
			record("idle, each node", "packets sent/s", (laterPackets-packets)/nodeSeconds)
			record("idle, each node", "% of one core", 100*(cpuOf(c.Nodes)-cpu).Seconds()/nodeSeconds)

			key, source, target := harness.TagIn(0), c.Nodes[0], c.Nodes[1]
			began = time.Now()
			target.Do("CLUSTER", "MIGRATION", "IMPORT", "0", "0")
			awaitAgreement(t, c, key, target)
			record("until all agree", "on a slot move, ms", milliseconds(time.Since(began)))

			key = harness.TagIn(1)
			replica := c.ReplicaOf(key)
			began = time.Now()
			source.Kill()
			awaitAgreement(t, c, key, replica)
			record("until all agree", "on a failover, ms", milliseconds(time.Since(began)))
		}
	}
	b.compare(side{"30 nodes", round(15)}, side{"6 nodes", round(3)})
}

// awaitAgreement returns when every running node lists master as the owner of key.
func awaitAgreement(t harness.T, c *harness.Cluster, key string, master *harness.Node) {
	for _, n := range c.Running() {
		harness.Wait(t, n.Addr()+" to learn the owner of slot "+strconv.Itoa(harness.Slot(key)), func() error {
			topology, err := n.Topology()
			owner := topology.Find(func(m harness.Member) bool { return m.Owns(harness.Slot(key)) })
			return harness.Unless(err == nil && owner.Addr == master.Addr(), "it says %s (%v)", owner.Addr, err)
		})
	}
}
