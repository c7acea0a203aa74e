package main

import (
	"bufio"
	"io"
	"math/rand/v2"
	"net"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// fanOut publishes to 100 subscribers. A command is done once all of them have read it.
func fanOut() workload {
	const subscribers = 100
	message := filler[:valueSize]
	publish := func(dst []byte, _ *rand.Rand) []byte { return harness.AppendCommand(dst, "PUBLISH", "news", message) }
	pushSize := len(harness.AppendCommand(nil, "message", "news", message))

	subscribe := func(t harness.T, n *harness.Node) func(int) {
		received := make([]*byteCounter, subscribers)
		var readers errgroup.Group
		t.Cleanup(func() { _ = readers.Wait() }) // they end with their connections
		for i := range received {
			conn, err := net.Dial("tcp", n.Addr())
			harness.Must(t, err)
			t.Cleanup(func() { conn.Close() })
			_, err = conn.Write(harness.AppendCommand(nil, "SUBSCRIBE", "news"))
			harness.Must(t, err)
			in := bufio.NewReaderSize(conn, 64<<10)
			harness.Must(t, skipValue(in, false))
			received[i] = new(byteCounter)
			readers.Go(func() error {
				_, err := io.Copy(received[i], in)
				return err
			})
		}
		published := 0
		return func(commands int) {
			published += commands
			for _, count := range received {
				harness.Wait(t, "every message", func() error {
					return harness.Unless(count.Load() == int64(published*pushSize), "%d bytes of %d messages", count.Load(), published)
				})
			}
		}
	}
	return workload{name: "PUBLISH to 100 subscribers", driver: driver{next: publish, pipeline: 1}, beside: subscribe}
}

// byteCounter is a writer that only counts.
type byteCounter struct{ atomic.Int64 }

func (c *byteCounter) Write(p []byte) (int, error) {
	c.Add(int64(len(p)))
	return len(p), nil
}
