package conn

import (
	"slices"
	"sync"
	"time"
)

const (
	// A round that has written to wideRound sockets is followed by a pause as long as itself, up to longestPause.
	wideRound    = 16
	longestPause = time.Millisecond
	// perGoroutine is how many sockets of a round are worth another core.
	perGoroutine = 256
)

// flusher writes pushes, in rounds over the outboxes that have any. A write costs far more than
// its bytes, so while messages fan out to many clients it lets a few gather for each.
type flusher struct {
	mu      sync.Mutex
	due     []*outbox
	running bool
}

// add has an outbox flushed soon. It never blocks.
func (f *flusher) add(o *outbox) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.due = append(f.due, o)
	if !f.running {
		f.running = true
		go f.run()
	}
}

func (f *flusher) run() {
	for round := f.next(); len(round) > 0; round = f.next() {
		began := time.Now()
		own := min(len(round), perGoroutine)
		var others sync.WaitGroup
		for part := range slices.Chunk(round[own:], perGoroutine) {
			others.Go(func() { flushAll(part) })
		}
		flushAll(round[:own])
		others.Wait()
		if len(round) >= wideRound {
			time.Sleep(min(time.Since(began), longestPause))
		}
	}
}

// next returns the outboxes of the next round. If there are none, its caller must stop.
func (f *flusher) next() (round []*outbox) {
	f.mu.Lock()
	defer f.mu.Unlock()
	round, f.due = f.due, nil
	f.running = len(round) > 0
	return round
}

func flushAll(outboxes []*outbox) {
	for _, o := range outboxes {
		o.flush()
	}
}
