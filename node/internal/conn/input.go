package conn

import (
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/shoal-cache/shoal/node/internal/pages"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/protocol"
)

// A large request is read into a mapping of its own. There, room that is only reserved
// costs nothing, and the memory goes back as soon as the request has run. On the Go heap
// every step of growth would stay resident until the next collection.
const (
	// minMapped is the size from which an input buffer is a mapping.
	minMapped = 2 << 20
	// moveStep is how much input is in memory twice while it moves to a larger mapping.
	moveStep = 1 << 20
	// streamSize is the buffer for a pipeline of requests of several kilobytes. A smaller one
	// would take a system call for every few, and most would be cut off by its end and moved.
	streamSize = 128 << 10
)

// room returns space for more input. The batch must have run, since its bytes may
// move. need is the least length of the unfinished request.
func (w *workspace) room(need int) []byte {
	rest := w.in[w.start:]
	switch {
	case w.start > 0 && w.mapped && len(rest) >= readSize:
		w.grow(rest, need) // in place, the last request would stay resident
	case w.start > 0 && w.small != nil && len(rest) < readSize:
		w.shrink(rest)
	case w.start > 0 && len(w.in) == cap(w.in) && need >= readSize/4 && cap(w.in) < streamSize:
		w.replaceInput(append(make([]byte, 0, streamSize), rest...), false)
	case w.start > 0:
		w.in = append(w.in[:0], rest...)
	case len(rest) == cap(w.in):
		w.grow(rest, need)
	}
	w.start, w.freed = 0, 0
	return w.in[len(w.in):cap(w.in)]
}

// grow moves rest to a buffer with more room. Growth follows the bytes that came, not the
// length declared; but when the end of a large value is near, one step reaches it exactly.
func (w *workspace) grow(rest []byte, need int) {
	size, endsInLargeValue := 2*len(rest), need >= len(rest)*5/4
	if endsInLargeValue && need <= 16*len(rest) {
		size = need + readSize
	}
	if len(rest) >= reply.FlushSize && max(size, need) >= minMapped {
		if !endsInLargeValue {
			size = 8 * len(rest)
		}
		if w.moveToMapping(rest, max(size, need+readSize)) {
			return
		}
		size = 2 * len(rest)
	}
	w.replaceInput(protocol.Append(spares.take(size), rest), false)
}

// shrink moves rest, which is shorter than readSize, back to the small buffer.
func (w *workspace) shrink(rest []byte) {
	w.replaceInput(append(w.small[:0], rest...), false)
}

// moveToMapping reports false if the system has no mapping to give.
func (w *workspace) moveToMapping(rest []byte, size int) bool {
	mem, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON|unix.MAP_NORESERVE)
	if err != nil {
		return false
	}
	// Not at the start, where a few bytes would make a whole huge page resident.
	pages.PreferHuge(mem[min(minMapped, size):])
	mem = mem[:0]
	for part := range slices.Chunk(rest, moveStep) {
		mem = append(mem, part...)
		if w.mapped {
			pages.GiveBack(part)
			runtime.Gosched() // heartbeats cannot interrupt a copy
		}
	}
	w.replaceInput(mem, true)
	return true
}

// replaceInput lets go of the input buffer. Nothing may use a request in it afterwards.
func (w *workspace) replaceInput(in []byte, mapped bool) {
	if w.small == nil {
		w.small = w.in
	} else {
		// The collector must not meet these pointers once a mapping's addresses have another use.
		clear(w.args[:cap(w.args)])
		if w.mapped {
			_ = unix.Munmap(w.in[:cap(w.in)]) // nothing can be done about a failure
		} else {
			spares.put(w.in)
		}
	}
	if w.in, w.mapped = in, mapped; cap(in) <= maxPooledBytes {
		w.small = nil
	}
}

// spend gives back a part of a request in the input.
func (w *workspace) spend(part []byte) {
	pages.GiveBack(part)
	w.freed += len(part)
}
