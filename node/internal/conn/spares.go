package conn

import (
	"math/bits"
	"slices"
	"sync"
)

const (
	// maxSpareBytes bounds all spare buffers together, and largestSpare each.
	maxSpareBytes = 16 << 20
	largestSpare  = minMapped
)

// spares lends the buffers of requests and replies that are too large for a workspace to keep.
// A new one would cost more in page faults and collections than the command itself.
var spares sparePool

// sparePool is not a sync.Pool, which has no bound, and empties only if there is garbage to collect.
type sparePool struct {
	mu     sync.Mutex
	free   [][]byte // the last is likeliest to be in the processor's cache
	bytes  int
	wanted bool // since the last call of dropIfUnwanted
}

// take returns an empty buffer with at least that capacity, and at most twice as much.
func (p *sparePool) take(capacity int) []byte {
	if capacity <= maxPooledBytes || capacity > largestSpare {
		return make([]byte, 0, capacity)
	}
	if buf := p.reuse(capacity); buf != nil {
		return buf
	}
	step := 1 << (bits.Len(uint(capacity)) - 4) // so that it fits others of about this size
	return make([]byte, 0, (capacity+step-1)/step*step)
}

func (p *sparePool) reuse(capacity int) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.wanted = true
	for i, buf := range slices.Backward(p.free) {
		if capacity <= cap(buf) && cap(buf) <= 2*capacity {
			p.free, p.bytes = slices.Delete(p.free, i, i+1), p.bytes-cap(buf)
			return buf
		}
	}
	return nil
}

// put takes a buffer on the Go heap that nothing refers to any more. It displaces the oldest if need be.
func (p *sparePool) put(buf []byte) {
	if cap(buf) <= maxPooledBytes || cap(buf) > largestSpare {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.free, p.bytes = append(p.free, buf[:0]), p.bytes+cap(buf)
	for p.bytes > maxSpareBytes {
		p.bytes -= cap(p.free[0])
		p.free = slices.Delete(p.free, 0, 1)
	}
}

// dropIfUnwanted lets go of all buffers, unless one was asked for since the last call.
func (p *sparePool) dropIfUnwanted() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.wanted {
		p.free, p.bytes = nil, 0
	}
	p.wanted = false
}
