package server

import (
	"sync"

	"github.com/shoal-cache/shoal/protocol"
)

const (
	// readSize is the size of a pooled input buffer.
	readSize = 16 << 10
	// flushSize is how many bytes of replies end a batch.
	flushSize = 64 << 10
	// maxBatch is the most requests that run under one entry of the gate.
	maxBatch = 32
	// maxPooledBytes and maxPooledArgs bound what a workspace keeps between uses.
	maxPooledBytes = 256 << 10
	maxPooledArgs  = 4 << 10
)

// request is a command that has been parsed and looked up.
type request struct {
	args    [][]byte
	cmd     *command       // nil if there is no such command
	refusal protocol.Error // why it cannot run on any node, if so
	slot    int
	key     []byte // its first key, if slot is not store.NoSlot
}

// workspace holds a connection's buffers while it has input to work on.
type workspace struct {
	in     []byte // in[start:] is not yet parsed
	start  int
	mapped bool // in lies outside the Go heap, and must be unmapped
	freed  int  // bytes of in[:start] that have been given back

	batch []request // batch[next:] has yet to run; it points into args and in
	next  int
	args  [][]byte
	keys  []int

	out   protocol.Writer
	holds []hold // on replies in out
}

var workspaces = sync.Pool{New: func() any {
	return &workspace{in: make([]byte, 0, readSize), args: make([][]byte, 0, 4*maxBatch)}
}}

func (w *workspace) idle() bool { return w.start == len(w.in) && w.next == len(w.batch) }

// release returns w to the pool, unless a large request has made it heavy.
func (w *workspace) release() {
	if cap(w.in) > maxPooledBytes || cap(w.args) > maxPooledArgs || cap(w.keys) > maxPooledArgs {
		w.replaceInput(nil, false)
		return
	}
	w.in, w.start, w.freed, w.batch, w.next = w.in[:0], 0, 0, w.batch[:0], 0
	workspaces.Put(w)
}
