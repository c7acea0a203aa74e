package main

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	writeRate  = 50 * megabyte // bytes a second
	probePause = 2 * time.Millisecond
)

// caller is a client of one slot, which pipelines and follows the slot when it moves.
type caller struct {
	addr    string
	conn    *harness.Conn
	longest time.Duration // of its calls
	failed  int           // calls
	lastErr error
}

// call sends a batch, and then what was refused of it, until all has been answered.
func (c *caller) call(batch ...[]string) (ok bool) {
	began := time.Now()
	batch, err := c.try(batch)
	for err == nil && len(batch) > 0 {
		time.Sleep(time.Millisecond)
		if batch, err = c.try(batch); len(batch) > 0 && time.Since(began) > harness.WaitLimit {
			err = fmt.Errorf("%s was refused for %v", batch[0][0], harness.WaitLimit)
		}
	}
	c.longest = max(c.longest, time.Since(began))
	if err != nil {
		c.failed, c.lastErr = c.failed+1, err
		c.hangUp()
	}
	return err == nil
}

func (c *caller) try(batch [][]string) (refused [][]string, err error) {
	if c.conn == nil {
		if c.conn, err = harness.Dial(c.addr); err != nil {
			return nil, err
		}
	}
	for _, command := range batch {
		c.conn.Send(command...)
	}
	owner := c.addr
	for _, command := range batch {
		_, err := c.conn.Receive()
		if addr, moved := harness.MovedTo(err); moved {
			owner = addr
		}
		if harness.NotApplied(err) {
			refused = append(refused, command)
		} else if err != nil {
			return nil, err
		}
	}
	if owner != c.addr {
		c.addr = owner
		c.hangUp()
	}
	return refused, nil
}

func (c *caller) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// bigClients are the clients at work during a copy, move or snapshot.
type bigClients struct {
	reader, writer, bulk caller
	written              atomic.Int64 // bytes of arguments that the bulk writer has had answered
	stopping             atomic.Bool
	running              sync.WaitGroup
}

// startClients starts a reader and a writer of the data, and a bulk writer unless writes is nil.
func (r *bigRig) startClients(n *harness.Node, writes batches) *bigClients {
	bc := &bigClients{}
	r.t.Cleanup(bc.stop)
	repeat := func(c *caller, step func()) {
		c.addr = n.Addr()
		bc.running.Go(func() {
			defer c.hangUp()
			for !bc.stopping.Load() {
				step()
			}
		})
	}
	for c, command := range map[*caller][]string{&bc.reader: r.data.read, &bc.writer: r.data.write} {
		repeat(c, func() {
			c.call(command)
			time.Sleep(probePause)
		})
	}
	if writes == nil {
		return bc
	}
	due := time.Now()
	repeat(&bc.bulk, func() {
		batch := r.nextBatch(writes)
		size := bytesOf(batch)
		if bc.bulk.call(batch...) {
			bc.written.Add(int64(size))
		}
		// A writer that was held up makes good only a little, or it would go far above its rate.
		const mostArrears = 100 * time.Millisecond
		due = due.Add(time.Duration(size) * time.Second / writeRate)
		if earliest := time.Now().Add(-mostArrears); due.Before(earliest) {
			due = earliest
		}
		time.Sleep(time.Until(due))
	})
	return bc
}

func bytesOf(batch [][]string) (total int) {
	for _, command := range batch {
		for _, arg := range command {
			total += len(arg)
		}
	}
	return total
}

func (bc *bigClients) stop() {
	bc.stopping.Store(true)
	bc.running.Wait()
}

// report records what the clients went through, once they have stopped.
func (bc *bigClients) report(record meter) {
	record("longest read ms", milliseconds(bc.reader.longest))
	record("longest write ms", milliseconds(bc.writer.longest))
	if bc.bulk.longest > 0 {
		record("longest bulk write ms", milliseconds(bc.bulk.longest))
	}
	failed := 0
	for _, c := range []*caller{&bc.reader, &bc.writer, &bc.bulk} {
		if failed += c.failed; c.failed > 0 {
			fmt.Printf("%d calls of a client failed, the last with: %v\n", c.failed, c.lastErr)
		}
	}
	record("failed calls", float64(failed))
}
