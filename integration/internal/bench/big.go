package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() {
	register("big", "copies, moves and snapshots of large keys and slots, and peaks of memory", big)
}

const megabyte = 1e6

const bigLoad = `A row is named by data, size, work and load, as in "hash 10x replica busy". -short leaves out 10x.
Data at 1x, all in one slot, with names of 10 bytes and random values:
  hash    1M fields with values of 16 bytes       zset  1M members
  keys    0.5M under one tag, of 100 bytes        list  1M elements of 100 bytes
  stream  1M entries of 16 bytes, a tenth of them pending in a group
Busy is 50 MB/s from one client, to that data and at a steady size. It rewrites 10,000 further fields, keys or scores
of members, of 1 KB each; adds entries of 1 KB and deletes them again; or pushes at the list's tail and trims its head.
Elsewhere is the same, to keys of another slot. Always, one client reads the data and one writes it, every 2 ms.
A replica is in step once it has applied what its master had a moment ago. Copies and moves are then checked by
length, and Shoal's copies by digest too. Work is unfinished after %v at 1x, and %v at 10x.
Extra memory is the peak resident size, with a forked child's private pages, over the size at rest: the sender's
before, the receiver's after. It includes what the writes themselves cost. At rest is after MEMORY PURGE, and for
Shoal after Go has given back its garbage, for which this build has a signal handler.
Redis copies with no delay and no disk. Its replica output limit is raised to 4gb, since 256mb is 5 s of these writes.
Its snapshot is BGSAVE. Shoal's is the next that a node with appendonly takes by itself.
`

// scaling is a size at which each data set is tried.
type scaling struct {
	times int
	limit time.Duration // for one copy, move or snapshot
}

var usualSize, tenfold = scaling{1, 15 * time.Second}, scaling{10, time.Minute}

// bigJob is one row for each data set.
type bigJob struct {
	name string
	run  func(*bigRig, meter)
}

func jobsFor(data bigData) []bigJob {
	jobs := []bigJob{
		{"replica idle", func(r *bigRig, m meter) { r.addReplica(m, nil) }},
		{"replica busy", func(r *bigRig, m meter) { r.addReplica(m, data.writes) }},
	}
	if data.name == "hash" {
		jobs = append(jobs, bigJob{"replica elsewhere", func(r *bigRig, m meter) { r.addReplica(m, rewriteKeys(otherTag)) }})
	}
	// The move is last, since it takes the data away.
	return append(jobs, bigJob{"snapshot busy", (*bigRig).snapshot}, bigJob{"move busy", (*bigRig).move})
}

// meter takes one figure of a row.
type meter func(metric string, value float64)

func (record recorder) of(work string) meter {
	return func(metric string, value float64) { record(work, metric, value) }
}

func big(b *bench) {
	fmt.Printf(bigLoad, usualSize.limit, tenfold.limit)
	servers := []contender{{"Shoal", restingShoal(b)}, {redisName, harness.Redis()}}
	for _, size := range pick(b, []scaling{usualSize, tenfold}, []scaling{usualSize}) {
		for _, data := range bigDataSets(size.times) {
			b.carry(servers, data, size)
		}
	}
	b.peaks(servers)
}

// carry runs the jobs of one data set, and prints their table.
func (b *bench) carry(servers []contender, data bigData, size scaling) {
	work := func(job bigJob) string { return fmt.Sprintf("%s %dx %s", data.name, size.times, job.name) }
	jobs := slices.DeleteFunc(jobsFor(data), func(job bigJob) bool { return !b.wants(work(job)) })
	if len(jobs) == 0 {
		return
	}
	b.compareBig(servers, func(t harness.T, server contender, record recorder) {
		rig := &bigRig{t: t, data: data, size: size, server: server}
		for _, job := range jobs {
			job.run(rig, record.of(work(job)))
		}
	})
}

// contender is Shoal or Redis.
type contender struct {
	name   string
	option harness.Option // that starts it
}

const redisName = "Redis"

// compareBig prints one table. A server that breaks down fails the run, but only at its
// end, so that one breakdown does not cost all the other figures.
func (b *bench) compareBig(servers []contender, round func(t harness.T, server contender, record recorder)) {
	var sides []side
	for _, server := range servers {
		sides = append(sides, side{server.name, func(_ harness.T, record recorder) {
			if err := harness.Run(func(t harness.T) { round(t, server, record) }); err != nil {
				b.Errorf("%s %v", server.name, err)
			}
		}})
	}
	fmt.Println()
	began := time.Now()
	b.compare(sides...)
	fmt.Printf("This table took %v.\n", time.Since(began).Round(time.Second))
}
