package harness

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	counterTimeout = 3 * time.Second // for a reply, after which the counter tries elsewhere
	counterPause   = time.Millisecond
)

// Counter is a client that sends INCR to one key until it is stopped. As the key's only
// writer it sees any write that is lost, repeated, or applied though it was refused.
type Counter struct {
	Key string

	t       T
	router  *Router
	stop    atomic.Bool
	running sync.WaitGroup

	mu    sync.Mutex
	tally Tally
}

// Tally is what a Counter has seen.
type Tally struct {
	Acknowledged int64
	Unknown      int64          // sent, and neither acknowledged nor refused
	Errors       map[string]int // replies by their first word
	LongestGap   time.Duration  // between two acknowledgements
}

// Count starts a Counter on a key that does not exist yet, and waits for its first write.
func (c *Cluster) Count(key string) *Counter {
	c.t.Helper()
	counter := &Counter{Key: key, t: c.t, router: NewRouter(c.Addrs()), tally: Tally{Errors: map[string]int{}}}
	counter.router.Timeout = counterTimeout
	counter.running.Go(counter.run)
	c.t.Cleanup(func() { counter.Stop() })
	counter.WaitProgress()
	return counter
}

func (c *Counter) run() {
	defer c.router.Close()
	var last int64
	lastAt := time.Now()
	for !c.stop.Load() {
		reply, err := c.router.Once("INCR", c.Key)
		c.mu.Lock()
		if err == nil {
			c.tally.Acknowledged++
			c.tally.LongestGap = max(c.tally.LongestGap, time.Since(lastAt))
			if reply.Int <= last || reply.Int > c.tally.Acknowledged+c.tally.Unknown {
				c.t.Errorf("INCR %s gave %d after %d, with %+v", c.Key, reply.Int, last, c.tally)
				c.stop.Store(true)
			}
			last, lastAt = reply.Int, time.Now()
		} else if !Refused(err) {
			c.tally.Unknown++
		}
		if code := Code(err); code != "" {
			c.tally.Errors[code]++
		}
		c.mu.Unlock()
		time.Sleep(counterPause)
	}
}

// Acknowledged returns the number of writes acknowledged so far.
func (c *Counter) Acknowledged() int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tally.Acknowledged
}

// WaitProgress waits until writes sent from now on have been acknowledged.
func (c *Counter) WaitProgress() {
	c.t.Helper()
	goal := c.Acknowledged() + 3
	Wait(c.t, "writes to "+c.Key, func() error {
		if c.stop.Load() {
			c.t.FailNow()
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		return Unless(c.tally.Acknowledged >= goal, "%+v", c.tally)
	})
}

// Stop ends the writing.
func (c *Counter) Stop() Tally {
	c.stop.Store(true)
	c.running.Wait()
	return c.tally
}

// Finish waits for one more check of the key's value by way of a write, and stops.
func (c *Counter) Finish() Tally {
	c.t.Helper()
	c.WaitProgress()
	return c.Stop()
}
