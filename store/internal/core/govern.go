package core

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/store/internal/process"
)

// An evicted Object stays resident until it is collected, and packed values that
// take its place cause no collection. So writes ask for one once such garbage takes
// the process one part in collectShare over its limit, and at one part in brakeShare
// they slow down until it is done, by a millisecond for each brakeBytes written.
const (
	collectShare = 128
	brakeShare   = 64
	leastGarbage = 1 << 20
	brakeBytes   = 4 << 10
	maxBrake     = 8 * time.Millisecond

	governPeriod = 200 * time.Millisecond
	// A copy, or Objects that come and go under maxmemory, change the heap so fast that its limit must follow more closely.
	closePeriod = 20 * time.Millisecond
	// A copy's rule lasts for copyLinger more, which bridges the gaps between slots.
	copyLinger = 2 * time.Second
	// A process that gets to a step later than starvedAfter counts as starved for starvedLinger.
	starvedAfter  = 50 * time.Millisecond
	starvedLinger = 10 * time.Second
)

type collector struct {
	running atomic.Bool
	wake    chan struct{}
	mark    atomic.Int64 // the most bytes in Objects since memory was last given back
	braked  atomic.Int64 // bytes written while slowing down
	copied  atomic.Bool  // a piece of a big slot has passed since the last step
}

// noteCopying is called for each piece of a big slot. While they pass, the process keeps little garbage.
func (db *DB) noteCopying() { db.collector.copied.Store(true) }

// alert has Govern take its next step now.
func (c *collector) alert() {
	select {
	case c.wake <- struct{}{}:
	default:
	}
}

// Govern steers the garbage collector until ctx ends.
func (db *DB) Govern(ctx context.Context) {
	c := &db.collector
	c.running.Store(true)
	defer c.running.Store(false)
	governor, ticker := process.NewGovernor(), time.NewTicker(governPeriod)
	defer ticker.Stop()
	var lastCopy, lastStarved time.Time
	var lastObjects int64
	for {
		select {
		case <-ctx.Done():
			return
		case due := <-ticker.C:
			if time.Since(due) > starvedAfter {
				lastStarved = time.Now()
			}
		case <-c.wake:
		}
		if c.copied.Swap(false) {
			lastCopy = time.Now()
		}
		copying := time.Since(lastCopy) < copyLinger
		mem, l := db.memory.Load(), db.limit.Load()
		objects := db.objectBytes.Load()
		shifting := l.maxMemory != 0 && objects != lastObjects
		if lastObjects = objects; copying || shifting {
			ticker.Reset(closePeriod)
		} else {
			ticker.Reset(governPeriod - time.Duration(time.Now().UnixNano())%governPeriod) // with the node's other chores
		}
		budget := process.Budget{
			MaxMemory: l.maxMemory, OffHeap: mem.Used() + mem.Waste(), Objects: objects,
			Urgent:  l.maxMemory != 0 && db.garbageOver(l) > leastGarbage+l.maxMemory/collectShare,
			Copying: copying, Starved: time.Since(lastStarved) < starvedLinger,
		}
		if governor.Step(budget, time.Now()) {
			c.mark.Store(budget.Objects)
		}
	}
}

// garbageOver returns how far Objects that are gone may hold the process over its limit.
func (db *DB) garbageOver(l *limit) int64 {
	garbage := db.collector.mark.Load() - db.objectBytes.Load()
	if garbage < 0 {
		db.collector.mark.Store(db.objectBytes.Load())
	}
	return garbage - max(l.data-db.used(), 0)
}

// awaitCollector is called before a write of size bytes, with no lock held.
func (db *DB) awaitCollector(l *limit, size int) {
	c := &db.collector
	over := db.garbageOver(l) - leastGarbage
	if over <= l.maxMemory/collectShare || !c.running.Load() {
		return
	}
	c.alert()
	if over > l.maxMemory/brakeShare {
		total := c.braked.Add(int64(size))
		time.Sleep(min(time.Duration(total/brakeBytes-(total-int64(size))/brakeBytes)*time.Millisecond, maxBrake))
	}
}
