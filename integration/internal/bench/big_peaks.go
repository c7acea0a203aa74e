package main

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const smallLimit = 128 * mebibyte

// peakCase is a row that needs no large data set.
type peakCase struct {
	name string
	run  func(t harness.T, server harness.Option, record meter)
}

// peaks measures the most memory that single commands, slow clients and a full cache take.
func (b *bench) peaks(servers []contender) {
	cases := slices.DeleteFunc([]peakCase{
		{"peak, SET of 10 MB", setLarge(10 * megabyte)},
		{"peak, SET of 100 MB", setLarge(100 * megabyte)},
		{"peak, DEL of 1M", deleteMany},
		{"peak, 50 subscribers", neglectMessages},
		{"peak, churn", churn},
	}, func(c peakCase) bool { return !b.wants(c.name) })
	if len(cases) == 0 {
		return
	}
	fmt.Print(`
A master and its replica, or one node for the subscribers. Subscribers and churn have maxmemory 128mb and allkeys-lfu.
Each subscriber of a full cache is sent 40 MB on a channel of its own, and reads none of it.
Churn writes 200 MB of each collection in keys of 320 KB, with 200 MB of 20 KB strings before and after each.
`)
	b.compareBig(servers, func(_ harness.T, server contender, record recorder) {
		for _, c := range cases {
			if err := harness.Run(func(t harness.T) { c.run(t, server.option, record.of(c.name)) }); err != nil {
				b.Errorf("%s %v", c.name, err)
			}
		}
	})
}

// pair is a master and its replica.
type pair struct {
	t     harness.T
	nodes []*harness.Node
	conn  *harness.Conn // to the master
}

var pairRoles = []string{"master", "replica"}

func startPair(t harness.T, options ...harness.Option) pair {
	nodes := startBigCluster(t, 1, 1, options...).Nodes
	return pair{t, nodes, nodes[0].Dial()}
}

func limited(server harness.Option) []harness.Option {
	return []harness.Option{server, harness.With("maxmemory", strconv.Itoa(smallLimit)), harness.With("maxmemory-policy", "allkeys-lfu")}
}

func (p pair) catchUp() {
	harness.Wait(p.t, "the replica", func() error { return inStep(p.nodes[0], p.nodes[1]) })
}

// growth runs a command, and records how far each node rose above its size at rest, in units of so many bytes.
func (p pair) growth(record meter, metric string, unit int, command ...string) {
	p.catchUp()
	rest := make([]int64, len(p.nodes))
	for i, n := range p.nodes {
		rest[i] = atRest(p.t, n)
		n.ResetPeakRSS()
	}
	_, err := p.conn.Do(command...)
	harness.Must(p.t, err)
	p.catchUp()
	for i, n := range p.nodes {
		record(pairRoles[i]+" "+metric, float64(n.PeakRSS()-rest[i])/float64(unit))
	}
}

func setLarge(size int) func(harness.T, harness.Option, meter) {
	return func(t harness.T, server harness.Option, record meter) {
		startPair(t, server).growth(record, "growth / value", size, "SET", "large", strings.Repeat(noise, size/len(noise)+1)[:size])
	}
}

func deleteMany(t harness.T, server harness.Option, record meter) {
	const count = 1_000_000
	p := startPair(t, server)
	bigTag(count).fill(t, p.conn)
	p.growth(record, "growth MB", megabyte, variadic([]string{"DEL"}, 0, count, func(args []string, i int) []string { return append(args, taggedKey(i)) })...)
}

// overfill writes more than the limit holds, in commands of about size bytes, and returns how many got OOM.
func overfill(t harness.T, conn *harness.Conn, size int, command func(i int) []string) (refused int) {
	pipe(t, conn, 200*megabyte/size, command, func(_ int, r harness.Reply) {
		if r.Kind == '-' {
			refused++
		}
	})
	return refused
}

func overfillWithStrings(t harness.T, conn *harness.Conn, prefix string) (refused int) {
	const size = 20_000
	return overfill(t, conn, size, func(i int) []string { return []string{"SET", prefix + numberedKey(i), randomValue(i, size)} })
}

func neglectMessages(t harness.T, server harness.Option, record meter) {
	const subscribers, size, each = 50, 20_000, 40 * megabyte
	master := harness.StartNode(t, limited(server)...)
	conn := master.Dial()
	overfillWithStrings(t, conn, "")
	for i := range subscribers {
		_, err := master.Dial().Do("SUBSCRIBE", elementName(i))
		harness.Must(t, err)
	}
	master.ResetPeakRSS()
	pipe(t, conn, subscribers*each/size, func(i int) []string { return []string{"PUBLISH", elementName(i % subscribers), randomValue(i, size)} }, nil)
	record("peak / maxmemory", float64(master.PeakRSS())/smallLimit)
}

func churn(t harness.T, server harness.Option, record meter) {
	const members, memberSize, entrySize = 5000, 64, 500
	const keySize = members * memberSize
	whole := func(command string, element func(args []string, i int) []string) func(int) []string {
		return func(i int) []string {
			return variadic([]string{command, command + numberedKey(i)}, 0, members, element)
		}
	}
	member := func(args []string, i int) []string { return append(args, randomValue(i, memberSize)) }
	numbered := func(args []string, i int) []string { return member(append(args, strconv.Itoa(i)), i) }
	p := startPair(t, limited(server)...)
	refused := overfillWithStrings(t, p.conn, "")
	for _, kind := range []struct {
		name    string
		size    int // of a command
		command func(i int) []string
	}{
		{"sorted sets", keySize, whole("ZADD", numbered)},
		{"hashes", keySize, whole("HSET", numbered)},
		{"sets", keySize, whole("SADD", member)},
		{"lists", keySize, whole("RPUSH", member)},
		{"streams", entrySize, func(i int) []string {
			return []string{"XADD", "XADD" + numberedKey(i*entrySize/keySize), "*", "f", randomValue(i, entrySize)}
		}},
	} {
		refused += overfill(t, p.conn, kind.size, kind.command) + overfillWithStrings(t, p.conn, kind.name)
		p.catchUp()
		for i, n := range p.nodes {
			record(fmt.Sprintf("%s: %s peak / maxmemory", kind.name, pairRoles[i]), float64(n.PeakRSS())/smallLimit)
			n.ResetPeakRSS()
		}
	}
	record("writes refused", float64(refused))
}
