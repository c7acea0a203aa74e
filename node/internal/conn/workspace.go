package conn

import (
	"sync"

	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/protocol"
)

const (
	// readSize is the size of a pooled input buffer.
	readSize = 16 << 10
	// maxPooledBytes and maxPooledArgs bound what a workspace keeps between uses.
	maxPooledBytes = 256 << 10
	maxPooledArgs  = 4 << 10
	// usualArgs is room for the arguments of a usual batch.
	usualArgs = 128
)

// workspace holds a connection's buffers while it has input to work on.
type workspace struct {
	in     []byte // in[start:] is not yet parsed
	start  int
	mapped bool   // in lies outside the Go heap, and must be unmapped
	freed  int    // bytes of in[:start] that have been given back
	small  []byte // what in was before it grew past maxPooledBytes; else nil

	args [][]byte // of the requests that are queued; they point into in
	out  reply.Buffer
}

var workspaces = sync.Pool{New: func() any {
	w := &workspace{in: make([]byte, 0, readSize), args: make([][]byte, 0, usualArgs)}
	w.out.Spare = spares.take
	return w
}}

// next parses a request. It returns 0 bytes if none has arrived whole, and no arguments for an empty one.
func (w *workspace) next(parser *protocol.Parser) (args [][]byte, n int, err error) {
	spare := w.args[len(w.args):]
	if args, n, err = parser.Next(w.in[w.start:], spare); n == 0 || err != nil {
		return nil, 0, err
	}
	w.start += n
	if len(args) <= cap(spare) {
		w.args = w.args[:len(w.args)+len(args)]
	} else if cap(w.args) < maxPooledArgs { // so that the next such batch makes no garbage
		w.args = make([][]byte, 0, min(2*cap(w.args), maxPooledArgs))
	}
	return args, n, nil
}

// release returns w to the pool. Nothing may use a request in it afterwards.
func (w *workspace) release() {
	if w.small != nil {
		w.shrink(nil)
	}
	w.in, w.start, w.freed = w.in[:0], 0, 0
	workspaces.Put(w)
}
