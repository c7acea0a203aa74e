package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() {
	register("starved", "elections on a machine that is short of CPU, beside the first release", starved)
}

// famine is one way to starve some clusters alike, until a time.
type famine struct {
	name    string
	inflict func(clusters []*harness.Cluster, end time.Time)
}

var famines = []famine{
	{"8 busy threads a core", func(_ []*harness.Cluster, end time.Time) { hog(8, end) }},
	{"16 busy threads a core", func(_ []*harness.Cluster, end time.Time) { hog(16, end) }},
	{"all nodes stop for up to 1 s", func(clusters []*harness.Cluster, end time.Time) {
		stall(clusters, end, time.Second, func(c *harness.Cluster, _ int) []*harness.Node { return c.Nodes })
	}},
	{"a host of two stops for up to 600 ms", func(clusters []*harness.Cluster, end time.Time) {
		stall(clusters, end, 600*time.Millisecond, func(c *harness.Cluster, turn int) []*harness.Node {
			// As they start, these are a master and the replica of another shard.
			return []*harness.Node{c.Nodes[turn%3], c.Nodes[3+(turn+1)%3]}
		})
	}},
}

// firstRelease returns the option that starts the first release.
func firstRelease(t harness.T) harness.Option {
	return harness.UseBinary(harness.ReleaseBinary(t, harness.Releases[0]))
}

// hog keeps so many threads busy for each core.
func hog(perCore int, end time.Time) {
	threads := perCore * runtime.NumCPU()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(threads + runtime.NumCPU()))
	var hogs sync.WaitGroup
	for range threads {
		hogs.Go(func() {
			for time.Now().Before(end) {
				continue
			}
		})
	}
	hogs.Wait()
}

// stall stops some nodes of each cluster for a random time, again and again.
func stall(clusters []*harness.Cluster, end time.Time, longest time.Duration, pick func(c *harness.Cluster, turn int) []*harness.Node) {
	for turn := 0; time.Now().Before(end); turn++ {
		var nodes []*harness.Node
		for _, c := range clusters {
			nodes = append(nodes, pick(c, turn)...)
		}
		rand.Shuffle(len(nodes), func(i, j int) { nodes[i], nodes[j] = nodes[j], nodes[i] })
		for _, n := range nodes {
			n.Pause()
		}
		time.Sleep(rand.N(longest))
		for _, n := range nodes {
			n.Resume()
		}
		time.Sleep(rand.N(longest))
	}
}

// elections counts those that a node of the cluster has won.
func elections(c *harness.Cluster) (won int) {
	for _, n := range c.Nodes {
		won += strings.Count(n.Log(), `msg="serving as master"`)
	}
	return won
}

func starved(b *bench) {
	duration := time.Duration(b.rounds) * 12 * time.Second
	fmt.Printf("Two 3+3 clusters run at once, under nice 10, and suffer alike for %v a case. Writing is one client a shard, with 1 ms pauses.\n\n", duration)
	nice, cores := harness.Under(harness.Tool(b, "nice"), "-n", "10"), sharedCores()
	builds := []harness.Option{b.shoal(), firstRelease(b)}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	defer table.Flush()
	fmt.Fprintln(table, "elections\tidle: this build\tfirst release\twriting: this build\tfirst release")
	for _, f := range slices.DeleteFunc(slices.Clone(famines), func(f famine) bool { return !b.wants(f.name) }) {
		fmt.Fprint(table, f.name)
		for _, writing := range []bool{false, true} {
			harness.Must(b, harness.Run(func(t harness.T) {
				var clusters []*harness.Cluster
				for _, build := range builds {
					clusters = append(clusters, harness.StartCluster(t, 3, 1, build, nice, cores))
				}
				for _, count := range f.count(clusters, writing, duration) {
					fmt.Fprint(table, "\t", count)
				}
			}))
		}
		fmt.Fprintln(table)
	}
}

// count returns how many elections each cluster holds during the famine.
func (f famine) count(clusters []*harness.Cluster, writing bool, duration time.Duration) []int {
	time.Sleep(time.Second) // for the news of their forming to die down
	counts := make([]int, len(clusters))
	for i, c := range clusters {
		counts[i] = -elections(c)
		if writing {
			for _, tag := range c.Tags() {
				c.Count(tag + "starved")
			}
		}
	}
	f.inflict(clusters, time.Now().Add(duration))
	for i, c := range clusters {
		c.WaitHealthy()
		counts[i] += elections(c)
	}
	return counts
}
