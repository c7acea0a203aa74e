package pubsub

import (
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
)

// maxQueued bounds the bytes in a Queue, and those that wait for each peer.
const maxQueued = 32 << 20

// Queue hands messages on in order, each once the record that it depends on is
// committed. A message whose record fails is never sent.
type Queue struct {
	// Send takes the messages, one at a time. It must not block.
	Send func(Message)
	// Dropped counts the messages that found the Queue full.
	Dropped atomic.Int64

	mu      sync.Mutex
	waiting []queued // if not empty, a stream will call Settled or has done so
	size    int
}

type queued struct {
	Message
	stream gate.Stream
	seq    uint64
}

func (e queued) fate() replication.Fate {
	if e.stream == nil || e.seq == 0 {
		return replication.Committed
	}
	return e.stream.Fate(e.seq)
}

// Add takes a message that depends on record seq of stream, or with 0 on none.
func (q *Queue) Add(m Message, stream gate.Stream, seq uint64) {
	e := queued{m, stream, seq}
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case len(q.waiting) == 0 && q.pass(e):
	case q.size+m.size() > maxQueued:
		q.Dropped.Add(1)
	default:
		q.waiting, q.size = append(q.waiting, e), q.size+m.size()
	}
}

// pass sends or discards a message, unless it must wait for Settled.
func (q *Queue) pass(e queued) bool {
	fate := e.fate()
	if fate == replication.Pending {
		if e.stream.Notify(e.seq, q) {
			return false
		}
		fate = e.fate()
	}
	if fate == replication.Committed {
		q.Send(e.Message)
	}
	return true
}

// Settled is called by a stream, whose commits must not wait for a large audience.
func (q *Queue) Settled() { go q.advance() }

func (q *Queue) advance() {
	q.mu.Lock()
	defer q.mu.Unlock()
	for len(q.waiting) > 0 && q.pass(q.waiting[0]) {
		q.size -= q.waiting[0].size()
		q.waiting[0] = queued{}
		q.waiting = q.waiting[1:]
	}
	if len(q.waiting) == 0 {
		q.waiting = nil
	}
}
