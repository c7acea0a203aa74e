package lanes

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
)

const (
	// Hold is how long the server keeps a lane's offset, and its expired keys, after the last batch.
	Hold = 5 * time.Minute
	// renewal is how often every lane in use gets a batch, be it an empty one.
	renewal = time.Minute

	// bufferSize is what a batch begins with, and how much a Loader gathers in a lane. Buffers of this size are used again.
	bufferSize = 4 << 10
	// A caller waits while the batches take so much memory in all. It is more than a Loader can leave unsent.
	maxBuffered = Count*bufferSize + 8<<20
	// It also waits while so much is gathered in its lane.
	maxBatch = 256 << 10
)

// ErrLost says that the target no longer has all that it acknowledged.
var ErrLost = errors.New("the target has lost imported keys, by a flush or with every copy of a shard")

// Options configure a Writer.
type Options struct {
	// At is the Unix millisecond at which all commands seem to run. It must be before every deadline that is to be kept.
	At int64
	// Failed hears that count commands were answered with errors. If it returns an error, the Writer stops with that.
	Failed func(count int64, first error) error
}

// Writer is one import. It is safe for concurrent use. Once it has failed, every method returns the reason.
type Writer struct {
	server  *remote.Server
	opts    Options
	id      int64
	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.WaitGroup

	mu       sync.Mutex
	answered sync.Cond // also wakes when the Writer stops
	err      error
	lanes    []state
	buffered int
	spare    [][]byte
	round    int64         // rises with each Sync
	open     map[int64]int // how many batches of each round are unanswered
	links    map[linkName]*link
	stranded []*state // to be routed again after a pause
}

// NewWriter returns a Writer that works until ctx ends. It must be closed.
func NewWriter(ctx context.Context, server *remote.Server, opts Options) *Writer {
	w := &Writer{server: server, opts: opts, id: rand.Int64(), lanes: make([]state, Count), open: map[int64]int{}, links: map[linkName]*link{}}
	w.answered.L = &w.mu
	for lane := range w.lanes {
		w.lanes[lane].lane = Lane(lane)
	}
	w.ctx, w.stop = context.WithCancelCause(ctx)
	w.running.Go(w.supervise)
	return w
}

// Context ends when the Writer fails, with the reason as its cause.
func (w *Writer) Context() context.Context { return w.ctx }

// fail needs the lock.
func (w *Writer) fail(err error) {
	if w.err == nil {
		w.err = err
		w.stop(err)
		w.answered.Broadcast()
	}
}

// await needs the lock.
func (w *Writer) await(done func() bool) error {
	for w.err == nil && !done() {
		w.answered.Wait()
	}
	return w.err
}

func (w *Writer) hasRoom(s *state) bool {
	return w.buffered < maxBuffered && len(s.waiting.data) < maxBatch
}

// Apply adds the writes that took the source to an offset. Those in one lane are applied atomically.
func (w *Writer) Apply(offset int64, writes []Write) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, write := range writes {
		if err := w.await(func() bool { return w.hasRoom(&w.lanes[write.Lane]) }); err != nil {
			return err
		}
	}
	for _, write := range writes { // under one hold of the lock, so that no batch is cut among them
		s := &w.lanes[write.Lane]
		w.extend(s, appendCommand(w.commands(s), write.Args), 1+len(write.Args))
		s.waiting.offset = offset
		w.route(s)
	}
	return nil
}

func (w *Writer) begin(s *state) {
	if !s.waiting.begun {
		s.waiting, s.used = batch{begun: true, round: w.round}, true
		w.open[w.round]++
	}
}

// buffer returns a lane's waiting batch, to be appended to and given to extend.
func (w *Writer) buffer(s *state) []byte {
	if w.begin(s); s.waiting.data == nil {
		if last := len(w.spare) - 1; last >= 0 {
			s.waiting.data, w.spare = w.spare[last], w.spare[:last]
		} else {
			s.waiting.data = make([]byte, 0, bufferSize)
		}
		w.buffered += bufferSize
	}
	return s.waiting.data
}

// commands is buffer for a command, which ends the pack before it.
func (w *Writer) commands(s *state) []byte {
	if b := &s.waiting; b.packed > 0 {
		w.extend(s, b.appendTo(nil), packWords)
		b.packed = 0
	}
	return w.buffer(s)
}

func (w *Writer) extend(s *state, data []byte, words int) {
	w.buffered += cap(data) - cap(s.waiting.data)
	s.waiting.data = data
	s.waiting.words += words
}

// Touch sends a lane a batch, even if there is nothing to write.
func (w *Writer) Touch(lane Lane) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.begin(&w.lanes[lane])
	w.route(&w.lanes[lane])
}

// Used returns the lanes that have been given a batch.
func (w *Writer) Used() (used []Lane) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.lanes {
		if w.lanes[i].used {
			used = append(used, Lane(i))
		}
	}
	return used
}

// Sync waits until all that was added before it has been committed.
func (w *Writer) Sync() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range w.lanes {
		if s := &w.lanes[i]; s.waiting.begun {
			w.route(s)
		}
	}
	last := w.round
	w.round++
	return w.await(func() bool {
		for round := range w.open {
			if round <= last {
				return false
			}
		}
		return true
	})
}

// Confirm is Sync, and also finds out if any lane has lost what it was sent earlier.
func (w *Writer) Confirm() error {
	for _, lane := range w.Used() {
		w.Touch(lane)
	}
	return w.Sync()
}

// Read runs a read in a lane, after all that has been added to it. An error reply is in the Reply.
func (w *Writer) Read(lane Lane, commands ...[][]byte) ([]remote.Reply, error) {
	w.mu.Lock()
	s := &w.lanes[lane]
	if s.waiting.begun {
		w.route(s)
	}
	err := w.await(func() bool { return !s.routed })
	w.mu.Unlock()
	if err != nil {
		return nil, err
	}
	requests := make([]remote.Request, len(commands))
	for i, args := range commands {
		requests[i] = remote.ImportRead(lane.Database(), lane.Slot(), w.opts.At, args)
	}
	return w.server.Do(w.ctx, requests)
}

// Close drops what is unanswered, and ends the import in every lane, so that keys expire
// again. Unless it returns an error, no batch that is still on its way can be applied.
func (w *Writer) Close(ctx context.Context) error {
	w.stop(nil)
	w.running.Wait()
	var requests []remote.Request
	id := remote.Number(w.id)
	for _, lane := range w.Used() {
		requests = append(requests, remote.On(0, "IMPORT.END", []byte(remote.KeyIn(lane.Slot())), remote.Number(lane.Database()), id))
	}
	replies, err := w.server.Do(ctx, requests)
	for _, reply := range replies {
		err = cmp.Or(err, reply.Err)
	}
	return err
}
