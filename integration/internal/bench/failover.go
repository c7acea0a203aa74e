package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"text/tabwriter"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const writersPerShard = 8

func init() {
	register("failover", "how long a shard takes no writes when it loses its master", failover)
}

// outage is one way to lose a master. lose returns once the shard has acknowledged a
// write again, and restore brings the old master back.
type outage struct {
	name    string
	lose    func(t harness.T, c *harness.Cluster, master, replica *harness.Node, key string)
	restore func(master *harness.Node)
	// needsReplica says that lose is given the shard's only replica.
	needsReplica bool
}

var outages = []outage{
	{"SIGKILL", func(_ harness.T, c *harness.Cluster, master, _ *harness.Node, key string) {
		master.Kill()
		c.Do("SET", key, "v")
	}, (*harness.Node).Start, false},
	{"SIGSTOP", func(t harness.T, _ *harness.Cluster, master, replica *harness.Node, key string) {
		master.Pause()
		writeAt(t, replica, key) // how soon a client gives up on a silent master is its own affair
	}, (*harness.Node).Resume, true},
	{"CLUSTER FAILOVER", func(t harness.T, _ *harness.Cluster, _, replica *harness.Node, key string) {
		replica.Do("CLUSTER", "FAILOVER")
		writeAt(t, replica, key)
	}, func(*harness.Node) {}, true},
}

// writeAt returns as soon as n has acknowledged a write.
func writeAt(t harness.T, n *harness.Node, key string) {
	conn := n.Dial()
	defer conn.Close()
	for start := time.Now(); ; time.Sleep(2 * time.Millisecond) {
		_, err := conn.Do("SET", key, "v")
		if !harness.NotApplied(err) || time.Since(start) > harness.WaitLimit {
			harness.Must(t, err)
			return
		}
	}
}

func failover(b *bench) {
	times := b.rounds * pick(b, 4, 5)
	fmt.Printf("Default settings; %d clients a shard, each sending INCR with 1 ms pauses and checking every count.\n", writersPerShard)
	servers := []harness.Option{b.shoal(), sharedCores()}
	fmt.Printf("Milliseconds from the fault to the next acknowledged write, over %d faults of each kind.\n\n", times)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "\tmedian\tworst\tlongest pause of another shard")
	run := func(suffix string, outages []outage, masters, replicas int, options ...harness.Option) {
		outages = slices.DeleteFunc(slices.Clone(outages), func(o outage) bool { return !b.wants(o.name + suffix) })
		if len(outages) == 0 {
			return
		}
		harness.Must(b, harness.Run(func(t harness.T) {
			c := harness.StartCluster(t, masters, replicas, slices.Concat(servers, options)...)
			for _, o := range outages {
				var own, others []float64
				for i := range times {
					took, pause := o.measure(t, c, i)
					own, others = append(own, milliseconds(took)), append(others, milliseconds(pause))
				}
				fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.0f\n", o.name+suffix, quantile(own, 0.5), slices.Max(own), slices.Max(others))
			}
		}))
	}
	run("", outages, 3, 1)
	kill := outages[:1]
	run(", appendonly", kill, 3, 1, harness.With("appendonly", "yes"))
	run(", 2 masters with 2 replicas each", kill, 2, 2)
}

func (o outage) measure(t harness.T, c *harness.Cluster, round int) (took, longestOtherPause time.Duration) {
	tags := c.Tags()
	hit := tags[round%len(tags)]
	counters := map[string][]*harness.Counter{}
	for _, tag := range tags {
		for i := range writersPerShard {
			counters[tag] = append(counters[tag], c.Count(tag+o.name+strconv.Itoa(round*writersPerShard+i)))
		}
	}
	master := c.MasterOf(hit)
	var replica *harness.Node
	if o.needsReplica {
		replica = c.ReplicaOf(hit)
	}
	time.Sleep(rand.N(500 * time.Millisecond)) // so as not to keep step with any timer

	start := time.Now()
	o.lose(t, c, master, replica, hit)
	took = time.Since(start)

	o.restore(master)
	c.WaitHealthy()
	for tag, group := range counters {
		for _, counter := range group {
			if tally := counter.Finish(); tag != hit {
				longestOtherPause = max(longestOtherPause, tally.LongestGap)
			}
		}
	}
	return took, longestOtherPause
}
