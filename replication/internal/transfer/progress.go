package transfer

import (
	"slices"
	"sync"
	"time"
)

// Status says how far a transfer has come.
type Status struct {
	// Kind is "copy", "snapshot" or "move".
	Kind     string
	Incoming bool
	Node     string // at the other end, if any
	Began    time.Time

	Part    int   // that is under way
	Bytes   int64 // that have passed
	Percent int   // an estimate, which stays 0 if the sender is of the first release
}

// Board lists the transfers under way. The zero Board is empty.
type Board struct {
	mu      sync.Mutex
	running []*Progress
}

// Progress is a transfer's line on a Board. A nil Progress is on none.
type Progress struct {
	board  *Board
	status Status
}

// Begin adds a line, which must be ended.
func (b *Board) Begin(s Status) *Progress {
	b.mu.Lock()
	defer b.mu.Unlock()
	s.Began = time.Now()
	p := &Progress{b, s}
	b.running = append(b.running, p)
	return p
}

// List returns the transfers, oldest first.
func (b *Board) List() (all []Status) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, p := range b.running {
		all = append(all, p.status)
	}
	return all
}

func (p *Progress) update(part, percent int, bytes int64) {
	if p != nil {
		p.board.mu.Lock()
		defer p.board.mu.Unlock()
		p.status.Part, p.status.Percent, p.status.Bytes = part, percent, bytes
	}
}

// End removes the line.
func (p *Progress) End() {
	p.board.mu.Lock()
	defer p.board.mu.Unlock()
	p.board.running = slices.DeleteFunc(p.board.running, func(other *Progress) bool { return other == p })
}
