package dispatch

import (
	"bytes"
	"reflect"
	"slices"
	"sync"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	// maxBatch is the most requests that run under one entry of the gate.
	maxBatch = 32
	// shortTransaction is how many commands are kept in one batch with their EXEC.
	shortTransaction = 8
	// maxPooledKeys bounds what a batch keeps between uses.
	maxPooledKeys = 4 << 10
)

// ErrHTTP ends a Session. A web page can make a browser send HTTP here, with commands for a body.
const ErrHTTP protocol.Error = "ERR This port speaks RESP, not HTTP"

// IsHTTP reports whether a request that names no command is a line of HTTP.
func IsHTTP(args [][]byte) bool { return command.Is(args[0], "post") || command.Is(args[0], "host:") }

var argSize = int(reflect.TypeFor[[]byte]().Size())

// request is a command that has been looked up.
type request struct {
	args     [][]byte
	cmd      *command.Command // nil if there is no such command
	refusal  protocol.Error   // why it cannot run on any node, if so
	slot     int
	database int
	key      []byte        // its first key, if slot is not store.NoSlot
	order    forward.Order // set if it is an entry node's own, and not its client's
	// forMaster says that its script was tried on this replica, and turned out to write.
	forMaster bool
}

func (r *request) runsScript() bool { return r.cmd.Spec.Flags&store.RunsScript != 0 }

// batch holds the requests that were queued together.
type batch struct {
	requests []request // from next on they have yet to run
	next     int
	keys     []int
	calls    [][][]byte // for prefetchMembers
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// empty leaves no pointer into the input, which may be unmapped.
func (b *batch) empty() {
	clear(b.requests)
	b.requests, b.next = b.requests[:0], 0
}

func (b *batch) release() {
	if b.empty(); cap(b.keys) <= maxPooledKeys {
		batches.Put(b)
	}
}

// Pending reports whether a request has yet to run.
func (s *Session) Pending() bool { return s.batch != nil && s.batch.next < len(s.batch.requests) }

// Full reports whether the requests that are queued should run before more are.
func (s *Session) Full() bool {
	return s.batch != nil && len(s.batch.requests) >= maxBatch && !s.splitsTransaction()
}

// splitsTransaction reports whether a full batch should grow, so as not to end between
// MULTI and EXEC. A redirection that comes only at EXEC is an error to rueidis's DoCache.
func (s *Session) splitsTransaction() bool {
	requests := s.batch.requests
	if len(requests) >= 2*maxBatch {
		return false
	}
	for _, r := range slices.Backward(requests[len(requests)-shortTransaction:]) {
		if r.cmd == s.d.multi || r.cmd == s.d.exec {
			return r.cmd == s.d.multi
		}
	}
	return false
}

// Queue adds a request, whose arguments must last until it has been answered. After an error nothing is Pending.
func (s *Session) Queue(args [][]byte) error {
	if s.batch == nil {
		s.batch = batches.Get().(*batch)
	}
	b, likely := s.batch, s.series.cmd
	if !s.Pending() {
		b.empty()
	} else {
		likely = b.requests[len(b.requests)-1].cmd
	}
	b.requests = append(b.requests, request{})
	s.line.Join()
	r := &b.requests[len(b.requests)-1]
	r.args, r.slot = args, store.NoSlot // in place, since a literal would be copied
	if s.forwarded != nil && s.takeOrder(r) {
		return nil
	}
	r.cmd, r.refusal = s.d.opts.Commands.Resolve(args, likely)
	if r.refusal == "" && r.cmd.Keyed && !s.caller.AtEntry { // there any shard channel may be subscribed to
		s.locate(r)
	}
	if r.cmd == nil && IsHTTP(args) {
		b.empty()
		return ErrHTTP
	}
	return nil
}

// locate finds the slot of a request's keys.
func (s *Session) locate(r *request) {
	keys := r.cmd.Spec.KeyIndexes(s.batch.keys[:0], r.args)
	if s.batch.keys = keys; len(keys) == 0 {
		return
	}
	r.key = r.args[keys[0]]
	r.slot = slots.Of(r.key)
	for _, i := range keys[1:] {
		if slots.Of(r.args[i]) != r.slot {
			if r.slot = store.ManySlots; s.d.clustered {
				r.refusal = protocol.ErrCrossSlot
			}
			return
		}
	}
}

// prefetch lets the cache misses of a pipeline overlap: those of its keys, or of the members of one key.
func (s *Session) prefetch() {
	for requests := s.batch.requests; len(requests) > 0; {
		first, n := &requests[0], 1
		if first.slot >= 0 {
			s.caller.Store.Prefetch(first.key, first.slot)
			for n < len(requests) && requests[n].repeats(first) {
				n++
			}
		}
		if n > 1 && first.cmd.Stored {
			s.prefetchMembers(requests[:n])
		}
		requests = requests[n:]
	}
	s.caller.Store.Warm()
}

// repeats reports whether r has the command and the key of another request.
func (r *request) repeats(other *request) bool {
	return r.slot == other.slot && r.cmd == other.cmd && bytes.Equal(r.key, other.key)
}

func (s *Session) prefetchMembers(repeated []request) {
	b := s.batch
	for i := range repeated {
		b.calls = append(b.calls, repeated[i].args)
	}
	s.caller.Store.PrefetchMembers(repeated[0].cmd.Spec, repeated[0].slot, b.calls)
	clear(b.calls)
	b.calls = b.calls[:0]
}
