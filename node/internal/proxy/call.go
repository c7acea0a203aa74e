package proxy

import (
	"bytes"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// The Go client tells this from a script's own TIMEOUT by its last words.
const errUnknownFate protocol.Error = "TIMEOUT The master was lost before it answered, so the write may or may not have been applied"

// call is one request to one node. It is unsent, under way on an upstream, or has its reply.
type call struct {
	statement
	queued []statement // if set, it is the EXEC of these
	place
	onlyKey []byte
	node    string    // if set, it goes there whatever its slot, and is given up if that fails
	pinned  *upstream // if set, it goes there or nowhere: that is where its keys are watched

	writes     bool // it cannot be sent again unless it was certainly not applied
	caching    bool // CLIENT CACHING came before it
	awaitsSlot bool // it has no key, but must wait until the owner serves its slot
	waits      bool // it may take for ever, though it is never Blocked

	via        *upstream      // set while it is under way
	end        int64          // where it ends among the bytes sent via that
	skip       int            // the replies to its queue, which come before its own
	queueError string         // the first error among those
	blocked    bool           // it waits at its owner, and has not been applied
	givesWay   store.Courtesy // while it is blocked, and its owner has not been told to
	deadline   time.Time      // of a call that has been blocked; zero for never
	refusal    string         // why it was last not applied
	stuckSince time.Time

	reply      []byte
	answeredBy *upstream
}

// statement is a command with its arguments.
type statement struct {
	cmd  *command.Command // nil for what the proxy sends of its own accord
	args [][]byte
}

// consumed stands for a reply that the client has been given.
var consumed = []byte("+\r\n")

func (s *Session) newCall(cmd *command.Command, args [][]byte, at place, onlyKey []byte) call {
	return call{statement: statement{cmd, args}, place: at, onlyKey: onlyKey, writes: cmd.MayWrite, caching: s.caller.Caching}
}

func (c *call) unsent() bool { return c.via == nil && c.reply == nil }

func (c *call) mayHaveRun() bool {
	return c.answeredBy != nil || c.reply != nil && hasCode(forward.Line(c.reply), "TIMEOUT")
}

func (c *call) fail(why protocol.Error) { c.via, c.reply = nil, errorReply(why) }

func (c *call) held() int { return len(c.reply) + len(c.args)*argSize }

// forgetCalls leaves no pointer into the input, which may be unmapped.
func (s *Session) forgetCalls() {
	clear(s.calls)
	s.calls, s.copied = s.calls[:0], s.copied[:0]
}

// exchange sends calls, and returns their replies.
func (s *Session) exchange(calls ...call) (replies [][]byte) {
	s.calls = calls
	s.sendCalls()
	for i := range calls {
		replies = append(replies, s.await(&calls[i], keep))
	}
	s.calls = nil
	return replies
}

// holding says for how long a reply must last.
type holding bool

const (
	borrow holding = false // until the Session next reads or waits
	keep   holding = true
)

// await returns the reply to the first of the Session's calls that has not been awaited.
func (s *Session) await(c *call, how holding) []byte {
	wanted := c
	if how == keep {
		wanted = nil
	}
	for s.cause = nil; c.reply == nil; {
		switch {
		case s.gone:
			s.windUp(c)
		case s.cause != nil:
			s.unblock(c)
		case c.via == nil:
			s.retry()
		case s.receive(c.via, wanted):
		case c.blocked && c.givesWay != 0:
			s.sleepOrGiveWay(c)
		default:
			s.sleep(c.blocked || c.waits)
		}
	}
	return c.reply
}

func (s *Session) nullArray() []byte {
	out := protocol.Writer{Resp3: s.caller.Resp3.Load()}
	out.NullArray()
	return out.Buf
}

// receive takes the next message of an upstream, and reports false if none has come.
// A reply to wanted is only borrowed.
func (s *Session) receive(u *upstream, wanted *call) bool {
	message, err := u.next()
	switch {
	case err != nil:
		s.lose(u)
	case message == nil:
		return false
	case string(message) == forward.Farewell:
		u.written = 0 // it is as if none of the calls that wait had left
		s.lose(u)
	case forward.IsPush(message):
		s.takePush(u, message)
	case len(u.waiting) == 0: // the owner's last words before it closes the stream
		s.lose(u)
	case u.waiting[0].skip > 0:
		u.waiting[0].takeQueued(message)
	default:
		s.takeReply(u, message, wanted)
	}
	return true
}

// takeQueued takes a reply that comes before that of an EXEC. The client was told QUEUED long ago,
// so an error that only the owner knew of, such as OOM, must come with the reply to EXEC.
func (c *call) takeQueued(reply []byte) {
	if c.skip--; c.queueError == "" && forward.IsError(reply) {
		c.queueError = string(forward.Line(reply))
	}
}

func (s *Session) takePush(u *upstream, push []byte) {
	blocked, ok := forward.ParseBlocked(push)
	if !ok || len(u.waiting) == 0 {
		s.invalidate(staleKeys(push))
		return
	}
	c := u.waiting[0]
	c.blocked, c.stuckSince, c.args = true, time.Time{}, cloneArgs(blocked.Args)
	c.givesWay = blocked.GivesWay
	if c.deadline.IsZero() && blocked.Timeout > 0 {
		c.deadline = time.Now().Add(blocked.Timeout)
	}
	s.releasePushes() // it is alone in its round, so no reply is overtaken
}

func cloneArgs(args [][]byte) [][]byte {
	clones := make([][]byte, len(args))
	for i, arg := range args {
		clones[i] = protocol.Append(nil, arg)
	}
	return clones
}

func (s *Session) takeReply(u *upstream, reply []byte, wanted *call) {
	c := u.pop()
	c.via, c.blocked = nil, false
	refusal, refused := forward.Refusal(reply)
	switch {
	case !refused && c.queueError != "":
		c.fail(aborted(c.queueError))
	case !refused:
		if c.reply, c.answeredBy = reply, u; c != wanted {
			c.reply = bytes.Clone(reply)
		}
		u.noteReply(reply)
	case refusal == forward.Woken:
		s.holdPushes()
		u.send(c, s.settingsFor(u, s.proxy.currentRoutes()), s)
	case passes(refusal):
		u.refusing, c.refusal = true, refusal
	default:
		u.refusing, u.spoiled = true, true
		c.fail(protocol.Error(refusal))
	}
	if tooLarge := !refused && c.end > u.written; tooLarge {
		s.lose(u) // the rest of the request lies in the client's input, which is about to be freed
	}
}

// passes reports whether a refusal comes of a change of master or owner.
func passes(refusal string) bool {
	return slices.ContainsFunc([]string{"MOVED", "TRYAGAIN", "CLUSTERDOWN", "READONLY", "LOADING"},
		func(code string) bool { return hasCode(refusal, code) })
}

// lose closes an upstream. Its calls become unsent, but for the writes that may have run.
func (s *Session) lose(u *upstream) {
	for _, c := range u.waiting {
		arrived := c.end <= u.written
		switch {
		case c.queueError != "":
			c.fail(aborted(c.queueError))
		case c.writes && arrived && !c.blocked:
			c.fail(errUnknownFate)
		}
		c.via, c.blocked = nil, false
	}
	u.close()
	s.upstreams = slices.DeleteFunc(s.upstreams, func(other *upstream) bool { return other == u })
	if u.settings.tracking != nil {
		s.invalidate(nil) // nobody remembers what the client has read there
	}
}
