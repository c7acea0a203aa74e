package gossip

import (
	"context"
	"time"

	"github.com/shoal-cache/shoal/gossip/internal/link"
)

// This file asks who answers at a node's address, when a newcomer claims the node's id.

// inquiryTimeout is how long a node that has moved waits if its old address is silent.
const inquiryTimeout = time.Second

// nobody is found at an address that refuses, is silent, or is another node's.
var nobody link.Process

// inquiry is one call to a node's address, on behalf of all who meet the same newcomer.
type inquiry struct {
	knownBoot, newBoot uint64
	done               chan struct{}

	// These are set before done is closed.
	found link.Process
	err   error
	ended time.Time
}

// stale reports whether the inquiry is to be made again. One that let the newcomer in never is.
func (q *inquiry) stale() bool {
	select {
	case <-q.done:
	default:
		return false
	}
	refused := q.found != nobody && q.found.Boot != q.newBoot
	return q.err != nil || refused && time.Since(q.ended) > inquiryTimeout
}

// inquire returns the process that answers as a known node, at that node's address.
// It fails only if this node cannot find out.
func (g *Gossip) inquire(ctx context.Context, known Node, newBoot uint64, newAddr string) (link.Process, error) {
	addr, err := known.busAddr()
	if err != nil {
		return nobody, nil
	}
	g.mu.Lock()
	q := g.mu.inquiries[known.ID]
	if q == nil || q.knownBoot != known.Boot || q.newBoot != newBoot || q.stale() {
		q = &inquiry{knownBoot: known.Boot, newBoot: newBoot, done: make(chan struct{})}
		g.mu.inquiries[known.ID] = q
		// It outlives its caller, who may give up before it is done.
		g.spawn(func() {
			defer close(q.done)
			ctx, cancel := context.WithTimeout(g.ctx, inquiryTimeout)
			defer cancel()
			found, err := g.dialer.Inquire(ctx, addr.String(), known.ID, serviceRecords, link.Inquiry{KnownBoot: known.Boot, Twin: newAddr})
			if outOfDescriptors(err) || g.ctx.Err() != nil {
				q.err = err
			}
			q.found, q.ended = found, time.Now()
		})
	}
	g.mu.Unlock()
	select {
	case <-q.done:
		return q.found, q.err
	case <-ctx.Done():
		return nobody, ctx.Err()
	}
}
