package raftlog

import (
	"cmp"
	"slices"
	"time"
)

// Pin keeps the entries after an index for a copy that is under way.
type Pin struct {
	log *Log

	// log.mu guards these.
	index  uint64
	moved  time.Time
	overAt uint64 // what it held when it was first found over the limit; 0 while it is within it
}

// Pin keeps all entries that were not yet applied, and returns the last one that was.
func (l *Log) Pin() (*Pin, uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := &Pin{log: l, index: l.mu.applied.Index, moved: time.Now()}
	l.mu.pins = append(l.mu.pins, p)
	return p, p.index
}

// Advance lets go of the entries up to index, and notes that the copy is making progress.
func (p *Pin) Advance(index uint64) {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	p.index, p.moved = index, time.Now()
}

// Release removes the pin.
func (p *Pin) Release() {
	p.log.mu.Lock()
	defer p.log.mu.Unlock()
	p.log.mu.pins = slices.DeleteFunc(p.log.mu.pins, func(other *Pin) bool { return other == p })
}

// PinLag returns the lag of the pin that is furthest behind.
func (l *Log) PinLag() Lag {
	l.mu.Lock()
	defer l.mu.Unlock()
	var worst Lag
	for _, p := range l.mu.pins {
		if n := l.pinned(p); n > worst.Bytes {
			worst = Lag{Bytes: n, Moved: p.moved}
		}
	}
	return worst
}

// pinned counts the bytes that are held only for the pin's sake.
func (l *Log) pinned(p *Pin) uint64 { return l.bytesAfter(p.index) - l.bytesAfter(l.mu.applied.Index) }

// BreakPins removes the pins that hold more than limit bytes and have stood still for timeout.
// Their copies fail when they find an entry missing. One that moves is spared, since a single record can
// take it over the limit, unless it falls behind by as much again. That happens where no writer waits for it, on a replica.
func (l *Log) BreakPins(limit uint64, timeout time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.mu.pins = slices.DeleteFunc(l.mu.pins, func(p *Pin) bool {
		held := l.pinned(p)
		if held <= limit {
			p.overAt = 0
			return false
		}
		p.overAt = cmp.Or(p.overAt, held)
		return time.Since(p.moved) >= timeout || held > p.overAt+limit
	})
}
