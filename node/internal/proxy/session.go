package proxy

import (
	"context"
	"iter"
	"reflect"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/giveway"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/protocol"
)

const (
	// maxBatch is the most requests of one client that are under way at once.
	maxBatch = 512
	// maxIdleRequests and maxIdleBytes bound what a client keeps between batches.
	maxIdleRequests = 32
	maxIdleBytes    = 8 << 10
	// briefWait is how long a Session waits for an owner before it has its connection
	// wait instead. That costs more, but sends the earlier replies, and sees the client leave.
	briefWait = 20 * time.Millisecond
)

var (
	argSize     = int(reflect.TypeFor[[]byte]().Size())
	requestSize = int(reflect.TypeFor[request]().Size())
)

// request is a command of the client's that has been looked up.
type request struct {
	args    [][]byte
	cmd     *command.Command // nil if there is no such command
	refusal protocol.Error
	checked bool // against the ACL, which logs each refusal

	// While it is under way, calls are its own. If it was split they carry its parts.
	calls []call
	parts []part
}

// Session runs the requests of one client of a proxy port. Its connection uses it as it would a dispatch.Session.
//
// A request may have to wait at many points, for a link, a master or a reply. So that the code
// reads straight down, it runs in a coroutine, which yields each Wait to the connection.
type Session struct {
	proxy  *Proxy
	local  *dispatch.Session // runs what concerns the connection or this node
	caller *caller.Caller

	// These belong to the connection's goroutine, and to the coroutine while that runs.
	requests   []request // from next on they have yet to be answered
	next       int
	line       giveway.Line
	now        time.Time
	out        *reply.Buffer
	resume     func() (*dispatch.Wait, bool)
	stop       func()
	yield      func(*dispatch.Wait) bool
	gone       bool      // the connection is closing, and carries out no more Waits
	windUpBy   time.Time // then, when to give up on the replies that are under way
	cause      error     // why the last Wait was cut short
	timer      *time.Timer
	calls      []call
	copied     []byte // the replies that copies have given to those calls
	keys       []int
	txn        *transaction // set between MULTI and EXEC
	watched    *watched     // set between WATCH and EXEC
	committing bool         // EXEC is running

	stirred chan struct{} // a stream may have become readable or writable

	// mu is held by the coroutine whenever it is not waiting, and else by the goroutine of tracker.
	mu        sync.Mutex
	upstreams []*upstream
	tracker   tracker
	asUser    *acl.User // if set, it stands in for the client's
}

// NewSession returns the Session of a new client. It must be closed.
func (p *Proxy) NewSession(id int64, link caller.Link) *Session {
	s := &Session{proxy: p, local: p.opts.Dispatcher.NewEntrySession(id, link), stirred: make(chan struct{}, 1)}
	s.caller, s.tracker.stirred = s.local.Caller(), make(chan struct{}, 1)
	return s
}

// Caller returns the client.
func (s *Session) Caller() *caller.Caller { return s.caller }

// Guest reports whether the client has yet to log in.
func (s *Session) Guest() bool { return s.local.Guest() }

// Pending reports whether a request has yet to be answered.
func (s *Session) Pending() bool { return s.next < len(s.requests) }

// Full reports whether the requests that are queued should run before more are.
func (s *Session) Full() bool { return len(s.requests)-s.next >= maxBatch }

// Queue adds a request, whose arguments must last until it has been answered. After an error nothing is Pending.
func (s *Session) Queue(args [][]byte) error {
	var likely *command.Command
	if s.Pending() {
		likely = s.requests[len(s.requests)-1].cmd
	}
	cmd, refusal := s.proxy.opts.Commands.Resolve(args, likely)
	if cmd == nil && dispatch.IsHTTP(args) {
		s.forgetRequests()
		return dispatch.ErrHTTP
	}
	s.requests = append(s.requests, request{args: args, cmd: cmd, refusal: refusal})
	s.line.Join()
	return nil
}

// forgetRequests leaves no pointer into the input, which may be unmapped.
func (s *Session) forgetRequests() {
	clear(s.requests)
	s.requests, s.next = s.requests[:0], 0
}

// Run answers requests on out until none is Pending, out is worth sending, or the next must wait.
func (s *Session) Run(now time.Time, out *reply.Buffer) *dispatch.Wait {
	if s.resume == nil {
		s.resume, s.stop = iter.Pull(s.serve)
	}
	s.now, s.out, out.Resp3 = now, out, s.caller.Resp3.Load()
	wait, _ := s.resume()
	return wait
}

// serve is the coroutine.
func (s *Session) serve(yield func(*dispatch.Wait) bool) {
	s.yield = yield
	s.mu.Lock()
	defer s.mu.Unlock()
	for !s.gone {
		if s.Pending() && !s.caller.Quitting() {
			s.step()
			continue
		}
		s.forgetRequests()
		s.suspend(nil)
	}
}

// suspend ends the Run, and returns in the next one.
func (s *Session) suspend(wait *dispatch.Wait) {
	if !s.gone {
		s.mu.Unlock()
		s.gone = !s.yield(wait)
		s.mu.Lock()
	}
}

// makeRoom has the replies so far sent, if they are many. That waits for a client that does not read.
func (s *Session) makeRoom() {
	if len(s.out.Buf) >= reply.FlushSize {
		s.suspend(nil)
	}
}

// sleep waits until a stream is stirred. If blocked, the client may be unblocked, which sets cause.
func (s *Session) sleep(blocked bool) {
	s.flushUpstreams()
	kind := dispatch.ForCommand
	if !blocked {
		if s.sleepBriefly() {
			return
		}
		kind = dispatch.ForRoom
	}
	s.suspendUntilStirred(kind, nil)
}

// sleepOrGiveWay is sleep for a blocked call that gives way. Only this node sees the requests
// behind it, and only its owner may answer it. Closing the stream would void the client's leases.
func (s *Session) sleepOrGiveWay(c *call) {
	s.flushUpstreams()
	behind := s.requests[s.next+1:]
	lookout := s.line.Watch(c.givesWay, len(behind))
	for i := range behind {
		lookout.See(behind[i].args)
	}
	s.suspendUntilStirred(dispatch.ForCommand, lookout)
	if lookout.IsDue() && c.via != nil {
		c.givesWay = 0
		c.via.order(forward.GiveWay)
		c.via.flush()
	}
}

func (s *Session) suspendUntilStirred(kind dispatch.WaitKind, lookout *giveway.Lookout) {
	s.suspend(&dispatch.Wait{
		Kind:    kind,
		Lookout: lookout,
		Sleep: func(ctx context.Context) {
			select {
			case <-s.stirred:
			case <-lookout.Due():
			case <-ctx.Done():
			}
		},
		Then: func(ctx context.Context) { s.cause = context.Cause(ctx) },
	})
}

func (s *Session) sleepBriefly() (stirred bool) {
	if s.timer == nil {
		s.timer = time.NewTimer(briefWait)
	}
	s.timer.Reset(briefWait)
	s.mu.Unlock()
	defer s.mu.Lock()
	select {
	case <-s.stirred:
		s.timer.Stop()
		return true
	case <-s.timer.C:
		return false
	}
}

// stir is how streams call for attention.
func (s *Session) stir() {
	signal(s.stirred)
	signal(s.tracker.stirred)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// Held returns the memory that the Session takes for its client, without the input.
func (s *Session) Held() int64 {
	size := 0
	for i := range s.requests[s.next:] {
		size += len(s.requests[s.next+i].args) * argSize
	}
	for i := range s.calls {
		size += s.calls[i].held()
	}
	if s.txn != nil {
		size += s.txn.size
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.upstreams {
		size += u.held()
	}
	return int64(size)
}

// Rest lets go of large buffers. Nothing may be Pending.
func (s *Session) Rest() {
	s.local.Rest()
	s.out = nil
	if cap(s.requests) > maxIdleRequests || cap(s.calls) > maxIdleRequests {
		s.requests, s.calls = nil, nil
	}
	if cap(s.copied) > maxIdleBytes {
		s.copied = nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, u := range s.upstreams {
		u.trim()
	}
}

// Close answers the requests that are under way, on the output of the last Run.
// It drops the others, and all that any node keeps for the client.
func (s *Session) Close() {
	if s.stop != nil {
		s.windUpBy = time.Now().Add(windUpLimit)
		s.stop()
	}
	s.forgetRequests()
	s.stopTracker()
	s.mu.Lock()
	s.closeUpstreams()
	s.mu.Unlock()
	s.local.Close()
}
