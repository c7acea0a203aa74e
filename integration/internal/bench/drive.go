package main

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// request appends one command to a pipeline.
type request func(dst []byte, random *rand.Rand) []byte

// driver keeps one server busy with any commands, from many connections.
type driver struct {
	dial      func() (net.Conn, error)
	next      request
	pipeline  int
	reconnect bool // for each pipeline
	misses    bool // whether a null is a fair reply. It is cheaper to serve than a value.
}

// run fails on any error reply.
func (d driver) run(t harness.T, duration time.Duration) speed {
	conns := make([]net.Conn, connections)
	for i := range conns {
		conn, err := d.dial()
		harness.Must(t, err)
		conns[i] = conn
	}
	latencies := make([][]float64, connections)
	start := time.Now()
	var group errgroup.Group
	for i, conn := range conns {
		group.Go(func() (err error) {
			latencies[i], err = d.drive(conn, start.Add(duration))
			return err
		})
	}
	harness.Must(t, group.Wait())
	all := slices.Concat(latencies...)
	commands := len(all) * d.pipeline
	return speed{commands: commands, perSecond: float64(commands) / time.Since(start).Seconds(), p99: quantile(all, 0.99)}
}

// drive keeps one connection busy until end, closes it, and returns each pipeline's latency.
func (d driver) drive(conn net.Conn, end time.Time) (latencies []float64, err error) {
	defer func() { conn.Close() }()
	random := rand.New(rand.NewPCG(rand.Uint64(), 0))
	in := bufio.NewReaderSize(conn, 64<<10)
	var out []byte
	for sent := time.Now(); sent.Before(end); {
		if d.reconnect {
			conn.Close()
			fresh, err := d.dial()
			if err != nil {
				return nil, err
			}
			conn = fresh
			in.Reset(conn)
		}
		out = out[:0]
		for range d.pipeline {
			out = d.next(out, random)
		}
		if _, err := conn.Write(out); err != nil {
			return nil, err
		}
		for range d.pipeline {
			if err := skipValue(in, d.misses); err != nil {
				return nil, err
			}
		}
		now := time.Now()
		latencies = append(latencies, milliseconds(now.Sub(sent)))
		sent = now
	}
	return latencies, nil
}

// skipValue reads one reply of RESP2, and keeps nothing of it.
func skipValue(in *bufio.Reader, nullIsFair bool) error {
	line, err := in.ReadSlice('\n')
	if err != nil {
		return err
	}
	kind := line[0]
	if kind == '+' || kind == ':' {
		return nil
	}
	length, err := strconv.Atoi(string(line[1 : len(line)-2]))
	switch {
	case err != nil, length < 0 && !nullIsFair:
		return fmt.Errorf("unexpected reply %q", line)
	case length < 0:
		return nil
	case kind == '$':
		_, err = in.Discard(length + 2)
		return err
	}
	for range length {
		if err := skipValue(in, nullIsFair); err != nil {
			return err
		}
	}
	return nil
}

// appendHead begins a command that has so many arguments after its name.
func appendHead(dst []byte, name string, arguments int) []byte {
	dst = append(strconv.AppendInt(append(dst, '*'), int64(1+arguments), 10), "\r\n"...)
	return appendArgument(dst, name)
}

func appendArgument(dst []byte, text string) []byte {
	dst = append(strconv.AppendInt(append(dst, '$'), int64(len(text)), 10), "\r\n"...)
	return append(append(dst, text...), "\r\n"...)
}

// appendKey appends numberedKey(i) as an argument, without allocating.
func appendKey(dst []byte, i int) []byte {
	dst = append(dst, "$16\r\nkey:000000000000\r\n"...)
	for at := len(dst) - 3; i > 0; at, i = at-1, i/10 {
		dst[at] = '0' + byte(i%10)
	}
	return dst
}
