package main

import (
	"bufio"
	"bytes"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// load sends GET and SET straight to each key's master. It shares the cores with the
// servers, so it does no more than copy ready frames and check the shape of replies.
type load struct {
	shards   []shardLoad
	get, set frame
}

// frame is a command without its key.
type frame struct{ before, after string }

func (f frame) append(dst, key []byte) []byte {
	return append(append(append(dst, f.before...), key...), f.after...)
}

type shardLoad struct {
	addr     string
	keys     []byte // each as an argument of a frame
	keyBytes int    // of one
}

// mix is what each connection sends.
type mix struct {
	name         string
	writePercent int
	pipeline     int
	wait         bool // end each pipeline that wrote with WAIT 1
}

var mixes = []mix{{name: "SET", writePercent: 100}, {name: "90% GET", writePercent: 10}}

func (m mix) String() string { return fmt.Sprintf("%s, pipeline %d", m.name, m.pipeline) }

func argument(s string) []byte { return fmt.Appendf(nil, "$%d\r\n%s\r\n", len(s), s) }

func newLoad(data harness.Dataset, masters []*harness.Node) load {
	l := load{get: frame{"*2\r\n$3\r\nGET\r\n", ""}, set: frame{"*3\r\n$3\r\nSET\r\n", string(argument(data.Value(0)))}}
	for _, n := range masters {
		shard := shardLoad{addr: n.Addr(), keyBytes: len(argument(data.Key(0)))}
		for _, i := range data.ServedBy(n) {
			shard.keys = append(shard.keys, argument(data.Key(i))...)
		}
		l.shards = append(l.shards, shard)
	}
	return l
}

// fill sets every key.
func (l load) fill(t harness.T) {
	for _, shard := range l.shards {
		conn, err := net.Dial("tcp", shard.addr)
		harness.Must(t, err)
		defer conn.Close()
		in := bufio.NewReader(conn)
		for batch := range slices.Chunk(shard.keys, 500*shard.keyBytes) {
			var out []byte
			for key := range slices.Chunk(batch, shard.keyBytes) {
				out = l.set.append(out, key)
			}
			_, err := conn.Write(out)
			harness.Must(t, err)
			for range len(batch) / shard.keyBytes {
				harness.Must(t, skipReply(in))
			}
		}
	}
}

// run fails on any error or miss, which would be cheaper to serve than the real thing.
func (l load) run(t harness.T, m mix, duration time.Duration) speed {
	conns := make([]net.Conn, connections)
	for i := range conns {
		conn, err := net.Dial("tcp", l.shards[i%len(l.shards)].addr)
		harness.Must(t, err)
		defer conn.Close()
		conns[i] = conn
	}
	latencies := make([][]float64, connections)
	start := time.Now()
	var group errgroup.Group
	for i, conn := range conns {
		group.Go(func() (err error) {
			latencies[i], err = l.drive(conn, i, m, start.Add(duration))
			return err
		})
	}
	harness.Must(t, group.Wait())
	elapsed := time.Since(start)
	all := slices.Concat(latencies...)
	commands := len(all) * m.pipeline
	return speed{commands: commands, perSecond: float64(commands) / elapsed.Seconds(), p99: quantile(all, 0.99)}
}

// drive keeps one connection busy until end, and returns each pipeline's latency.
func (l load) drive(conn net.Conn, index int, m mix, end time.Time) (latencies []float64, err error) {
	shard := l.shards[index%len(l.shards)]
	random := rand.New(rand.NewPCG(uint64(index), uint64(end.UnixNano())))
	in := bufio.NewReaderSize(conn, 16<<10)
	conn.SetDeadline(end.Add(harness.WaitLimit))
	var out []byte
	for sent := time.Now(); sent.Before(end); {
		out = out[:0]
		replies, wrote := m.pipeline, false
		for range m.pipeline {
			key := shard.keys[random.IntN(len(shard.keys)/shard.keyBytes)*shard.keyBytes:][:shard.keyBytes]
			if random.IntN(100) < m.writePercent {
				out = l.set.append(out, key)
				wrote = true
			} else {
				out = l.get.append(out, key)
			}
		}
		if wrote && m.wait {
			out = append(out, "*3\r\n$4\r\nWAIT\r\n$1\r\n1\r\n$1\r\n0\r\n"...)
			replies++
		}
		if _, err := conn.Write(out); err != nil {
			return nil, err
		}
		for range replies {
			if err := skipReply(in); err != nil {
				return nil, fmt.Errorf("%s: %w", shard.addr, err)
			}
		}
		now := time.Now()
		latencies = append(latencies, milliseconds(now.Sub(sent)))
		sent = now
	}
	return latencies, nil
}

func skipReply(in *bufio.Reader) error {
	line, err := in.ReadSlice('\n')
	if err != nil || string(line) == "+OK\r\n" || string(line) == ":1\r\n" || string(line) == "HD\r\n" {
		return err
	}
	if line[0] == '$' || line[0] == 'V' { // the last is memcached's "VA 100"
		if length, err := strconv.Atoi(string(bytes.TrimPrefix(line[1:len(line)-2], []byte("A ")))); err == nil && length > 0 {
			_, err = in.Discard(length + 2)
			return err
		}
	}
	return fmt.Errorf("unexpected reply %q", line)
}
