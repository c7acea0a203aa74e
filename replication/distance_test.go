package replication_test

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/replication/internal/entry"
)

// distantConn takes a while to deliver what is written, and notes a write made before the last was delivered.
type distantConn struct {
	net.Conn
	line       chan func()
	travelling atomic.Int32
	overlaps   *atomic.Int64
}

func (c *distantConn) Write(p []byte) (int, error) {
	data, due := append([]byte(nil), p...), time.Now().Add(2*time.Millisecond)
	if c.travelling.Add(1) > 1 {
		c.overlaps.Add(1)
	}
	c.line <- func() {
		time.Sleep(time.Until(due))
		c.travelling.Add(-1)
		_, _ = c.Conn.Write(data) // the caller's read fails too
	}
	return len(p), nil
}

// lengthen puts distance on every later connection, and returns the count of overlapping writes.
func (r *rig) lengthen() *atomic.Int64 {
	overlaps, done := new(atomic.Int64), make(chan struct{})
	r.t.Cleanup(func() { close(done) })
	r.wrap = func(conn net.Conn) net.Conn {
		c := &distantConn{Conn: conn, line: make(chan func(), 1024), overlaps: overlaps}
		go func() {
			for {
				select {
				case deliver := <-c.line:
					deliver()
				case <-done:
					return
				}
			}
		}()
		return c
	}
	return overlaps
}

func TestEntriesOverlapOnTheWayToADistantReplica(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		overlaps := r.lengthen()
		master, replica, _ := r.trio()
		var committed atomic.Uint64
		var stop atomic.Bool
		var writers sync.WaitGroup
		defer writers.Wait()
		defer stop.Store(true)
		for w := range 8 {
			writers.Go(func() {
				for i := 0; !stop.Load(); i++ {
					time.Sleep(time.Duration(w) * 300 * time.Microsecond) // so that they do not keep step
					padding := 0
					if w == 0 && i%50 == 0 {
						padding = entry.MaxBody
					}
					for _, n := range []*node{master, replica} {
						if fate, _ := n.beginLong(byte(w%parts), padding); fate != nil && assert.Equal(t, replication.Committed, fate()) {
							committed.Add(1)
						}
					}
				}
			})
		}
		awaitOverlaps := func() {
			goal := overlaps.Load() + 100
			r.await("entries to overlap", func() bool { return overlaps.Load() > goal })
		}
		awaitOverlaps()
		replica.isolate() // breaks the connection under the entries in flight
		replica.heal()
		awaitOverlaps()
		require.NoError(t, replica.host.AskHandOver(t.Context(), master.id))
		awaitOverlaps()

		stop.Store(true)
		writers.Wait()
		replica.awaitSum(committed.Load())
		master.awaitSum(committed.Load())
	})
}
