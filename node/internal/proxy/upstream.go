package proxy

import (
	"cmp"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/mux"
	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/protocol"
)

const (
	// An argument of largeArg bytes is sent from where it lies in the client's input.
	largeArg = 64 << 10
	// minRead is the least room that a read is given.
	minRead = 512
)

// upstream is one client's stream to one node, with what the session at its far end has been told.
type upstream struct {
	node   string
	link   *mux.Link
	stream *mux.Stream
	closed bool

	settings, wanted settings
	database         int
	scripts          map[string]struct{} // digests of those that it has been sent
	refusing         bool                // it refuses everything until it is resumed
	spoiled          bool                // for a reason that will not pass, so its settings are in doubt

	ahead           [][]byte // unsent bytes that precede out
	out             []byte
	queued, written int64 // bytes before out; bytes that the stream has taken

	waiting []*call // in the order of their replies
	in      []byte  // in[read:] has yet to be received
	read    int
	scanner forward.Scanner
}

// settings are what a client has chosen that bears on its commands. The zero settings are those of a new session.
type settings struct {
	user           *acl.User
	name           string
	resp3, noTouch bool
	tracking       *tracking.Mode
	lateBroadcast  bool // the client has been told that it hears of all changes already
}

func (s *Session) settingsFor(u *upstream, routes *routes) settings {
	c, profile := s.caller, s.caller.Profile()
	wanted := settings{user: cmp.Or(s.asUser, s.proxy.opts.Auth.User(c)), name: profile.Name, resp3: c.Resp3.Load(), noTouch: profile.NoTouch, tracking: c.Tracking.Load()}
	if mode := wanted.tracking; mode != nil && mode.Broadcast {
		wanted.lateBroadcast = mode == s.tracker.confirmed
		if !routes.isMaster(u.node) {
			wanted.tracking = nil // a replica would tell of each change once more
		}
	}
	return wanted
}

// upstreamTo returns nil while there is no link to the node.
func (s *Session) upstreamTo(node string) (*upstream, error) {
	if i := slices.IndexFunc(s.upstreams, func(u *upstream) bool { return u.node == node }); i >= 0 {
		u := s.upstreams[i]
		if !u.spoiled || len(u.waiting) > 0 {
			return u, nil
		}
		s.lose(u)
	}
	link, err := s.proxy.links.to(node, s.caller.ID)
	if link == nil {
		return nil, err
	}
	stream := link.Open(s.caller.RemoteAddr().String(), s.stir)
	if stream == nil {
		return nil, nil
	}
	u := &upstream{node: node, link: link, stream: stream}
	s.upstreams = append(s.upstreams, u)
	return u, nil
}

func (s *Session) flushUpstreams() {
	for _, u := range s.upstreams {
		u.flush()
	}
}

func (s *Session) closeUpstreams() {
	for _, u := range s.upstreams {
		u.close()
	}
	s.upstreams = nil
}

func (u *upstream) close() {
	u.stream.Close()
	u.closed, u.ahead, u.waiting = true, nil, nil
}

func words(list ...string) (args [][]byte) {
	for _, word := range list {
		args = append(args, []byte(word))
	}
	return args
}

func (u *upstream) order(o forward.Order, args ...[]byte) { u.out = o.Append(u.out, args...) }

func (u *upstream) setUp(command ...string) { u.order(forward.Setup, words(command...)...) }

// adopt tells the far session what it must change to have the wanted settings.
func (u *upstream) adopt(wanted settings) {
	had := u.settings
	if u.settings = wanted; had == wanted {
		return
	}
	if wanted.user != had.user && wanted.user != nil {
		u.order(forward.User, []byte(wanted.user.Rights()))
	}
	if wanted.name != had.name {
		u.setUp("CLIENT", "SETNAME", wanted.name)
	}
	if wanted.resp3 != had.resp3 {
		u.setUp("HELLO", choose(wanted.resp3, "3", "2"))
	}
	if wanted.noTouch != had.noTouch {
		u.setUp("CLIENT", "NO-TOUCH", choose(wanted.noTouch, "ON", "OFF"))
	}
	if wanted.tracking != had.tracking {
		u.setUp(trackingCommand(had.tracking, wanted.tracking)...)
		if wanted.lateBroadcast && wanted.tracking != nil {
			u.order(forward.Invalidate) // a new master may have taken writes before it knew of the client
		}
	}
}

func choose(which bool, yes, no string) string {
	if which {
		return yes
	}
	return no
}

// send queues a call behind the orders that it needs. It leaves with the next flush.
func (u *upstream) send(c *call, wanted settings, s *Session) {
	if u.refusing && !u.spoiled {
		u.order(forward.Resume)
		u.refusing = false
	}
	u.adopt(wanted)
	if c.database != u.database {
		u.order(forward.Setup, []byte("SELECT"), forward.Number(int64(c.database)))
		u.database = c.database
	}
	s.supplyScript(u, c.statement)
	for _, queued := range c.queued {
		s.supplyScript(u, queued)
	}
	if mode := wanted.tracking; c.caching && mode != nil && (mode.OptIn || mode.OptOut) {
		u.setUp("CLIENT", "CACHING", choose(mode.OptIn, "YES", "NO"))
	}
	if !c.deadline.IsZero() {
		u.order(forward.Timeout, forward.Number(time.Until(c.deadline).Milliseconds()+1))
	}
	if c.awaitsSlot {
		u.order(forward.Await, forward.Number(int64(c.slot)))
	}
	if c.skip, c.queueError = 0, ""; c.cmd == s.proxy.named.exec {
		c.skip = len(c.queued)
		u.setUp("MULTI") // if the user's rules could refuse it, the queue would run command by command
		for _, queued := range c.queued {
			u.write(queued.args)
		}
	}
	u.write(c.args)
	c.via, c.end = u, u.queued+int64(len(u.out))
	u.waiting = append(u.waiting, c)
}

func (u *upstream) write(args [][]byte) {
	out := protocol.Writer{Buf: u.out}
	out.Array(len(args))
	for _, arg := range args {
		if len(arg) < largeArg {
			out.Bulk(arg)
			continue
		}
		head := append(append(append(out.Buf, '$'), forward.Number(int64(len(arg)))...), "\r\n"...)
		u.ahead, u.queued = append(u.ahead, head, arg), u.queued+int64(len(head)+len(arg))
		out.Buf = []byte("\r\n")
	}
	u.out = out.Buf
}

// flush gives the stream what it takes. If it has ended, the next read says so.
func (u *upstream) flush() {
	for len(u.ahead) > 0 {
		n, _ := u.stream.WriteNow(u.ahead[0])
		u.written += int64(n)
		if u.ahead[0] = u.ahead[0][n:]; len(u.ahead[0]) > 0 {
			return
		}
		u.ahead[0] = nil
		u.ahead = u.ahead[1:]
	}
	if len(u.out) == 0 {
		return
	}
	n, _ := u.stream.WriteNow(u.out)
	u.written, u.queued = u.written+int64(n), u.queued+int64(n)
	if n == len(u.out) {
		u.out = u.out[:0]
	} else {
		u.out = u.out[n:]
	}
}

// next returns the next message, which is valid until the one after, or nil if it has not come whole.
func (u *upstream) next() (message []byte, err error) {
	for {
		if n := u.scanner.Next(u.in[u.read:]); n > 0 {
			u.read += n
			return u.in[u.read-n : u.read], nil
		}
		if u.read > 0 {
			u.in, u.read = append(u.in[:0], u.in[u.read:]...), 0
		}
		if cap(u.in)-len(u.in) < minRead {
			u.in = protocol.Append(make([]byte, 0, 2*len(u.in)+2*minRead), u.in)
		}
		n, err := u.stream.ReadNow(u.in[len(u.in):cap(u.in)])
		if n == 0 {
			return nil, err
		}
		u.in = u.in[:len(u.in)+n]
	}
}

func (u *upstream) pop() *call {
	c := u.waiting[0]
	if u.waiting[0] = nil; len(u.waiting) == 1 {
		u.waiting = u.waiting[:0] // keeps its room
	} else {
		u.waiting = u.waiting[1:]
	}
	return c
}

func (u *upstream) held() int { return len(u.out) + len(u.in) - u.read }

// trim lets go of buffers that are large and empty.
func (u *upstream) trim() {
	if u.read == len(u.in) && cap(u.in) > maxIdleBytes {
		u.in, u.read = nil, 0
	}
	if len(u.out) == 0 && cap(u.out) > maxIdleBytes {
		u.out = nil
	}
}
