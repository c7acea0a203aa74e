package main

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() {
	register("limits", "what heavy and careless clients cost a node, and the others", limits)
}

// burdens each do something heavy to a node that holds a megabyte under "k".
var burdens = []struct {
	name string
	do   func(t harness.T, n *harness.Node)
}{
	{"a 64 MB value in 4 KB pieces", func(t harness.T, n *harness.Node) {
		sendInPieces(t, n, "SET", "large", strings.Repeat("v", 64<<20))
	}},
	{"1M arguments in 4 KB pieces", func(t harness.T, n *harness.Node) {
		sendInPieces(t, n, append([]string{"EXISTS"}, slices.Repeat([]string{"missing"}, 1_000_000)...)...)
	}},
	{"100 lengths of 500 MB, no bytes", func(t harness.T, n *harness.Node) {
		for range 100 {
			write(t, n.Dial(), []byte("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$500000000\r\nv"))
		}
		time.Sleep(200 * time.Millisecond)
	}},
	{"500 MB of replies, never read", func(t harness.T, n *harness.Node) {
		write(t, n.Dial(), bytes.Repeat(harness.AppendCommand(nil, "GET", "k"), 500))
		time.Sleep(time.Second)
	}},
	{"10,000 idle connections", func(t harness.T, n *harness.Node) {
		for range 10_000 {
			_, err := n.Dial().Do("GET", "missing")
			harness.Must(t, err)
		}
		time.Sleep(time.Second)
	}},
}

func write(t harness.T, conn *harness.Conn, raw []byte) {
	_, err := conn.Write(raw)
	harness.Must(t, err)
}

func sendInPieces(t harness.T, n *harness.Node, args ...string) {
	conn := n.Dial()
	for piece := range slices.Chunk(harness.AppendCommand(nil, args...), 4<<10) {
		write(t, conn, piece)
	}
	_, err := conn.Receive()
	harness.Must(t, err)
}

// worstPing pings a node until the function that it returns is called.
func worstPing(t harness.T, n *harness.Node) func() time.Duration {
	conn, stop, worst := n.Dial(), make(chan struct{}), make(chan time.Duration)
	go func() {
		var longest time.Duration
		for {
			began := time.Now()
			if _, err := conn.Do("GET", "missing"); err != nil {
				t.Errorf("the bystander: %v", err)
			}
			longest = max(longest, time.Since(began))
			select {
			case <-stop:
				worst <- longest
				return
			case <-time.After(time.Millisecond):
			}
		}
	}()
	return func() time.Duration {
		close(stop)
		return <-worst
	}
}

func limits(b *bench) {
	round := func(server harness.Option) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			for _, burden := range burdens {
				if !b.wants(burden.name) {
					continue
				}
				harness.Must(t, harness.Run(func(t harness.T) {
					n := harness.StartNode(t, server, harness.With("maxclients", "10100"))
					n.Do("SET", "k", strings.Repeat("v", 1<<20))
					resident, cpu, worst := n.RSS(), n.CPU(), worstPing(t, n)
					burden.do(t, n)
					record(burden.name, "others wait, ms", milliseconds(worst()))
					record(burden.name, "server CPU ms", milliseconds(n.CPU()-cpu))
					record(burden.name, "peak growth, MiB", float64(n.PeakRSS()-resident)/(1<<20))
				}))
			}
		}
	}
	b.compare(side{"Shoal", round(b.shoal())}, side{"Redis", round(harness.Redis())})
}
