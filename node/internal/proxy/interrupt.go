package proxy

import (
	"errors"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/protocol"
)

// This file ends the calls of a client that has been unblocked, or whose connection is closing.
// Closing a stream is the way to make an owner forget what waits there.

const (
	// A connection that is closing waits for the replies that are under way until
	// windUpLimit has passed, or it has maxWoundUp bytes of them.
	windUpLimit = 2 * time.Second
	maxWoundUp  = 1 << 20

	errClosing protocol.Error = "TRYAGAIN The command was not applied, since the connection is closing"
)

// unblock ends a call whose client has been unblocked, or has left.
func (s *Session) unblock(c *call) {
	cause, wasBlocked := s.cause, c.blocked
	if s.cause = nil; c.waits {
		s.endWait(cause)
		return
	}
	if c.via != nil {
		s.lose(c.via)
	}
	switch {
	case c.reply != nil:
	case wasBlocked && errors.Is(cause, caller.ErrTimedOut):
		c.deadline = time.Now() // only the owner knows what this command answers when its time is up
	case errors.Is(cause, caller.ErrUnblocked), errors.Is(cause, caller.ErrTimedOut):
		c.fail(caller.ErrUnblocked)
	default:
		c.reply = s.nullArray()
	}
}

// endWait ends a WAIT on all shards. One that has not answered vouches for no replica.
func (s *Session) endWait(cause error) {
	for i := range s.calls {
		c := &s.calls[i]
		if c.via != nil {
			s.lose(c.via)
		}
		switch {
		case c.reply != nil:
		case errors.Is(cause, caller.ErrUnblocked):
			c.fail(caller.ErrUnblocked)
		default:
			c.reply = []byte(":0\r\n")
		}
	}
}

// windUp brings a call nearer to its reply while the connection closes, as when the node stops.
// A client takes a closed connection for "not applied", so it must hear what became of its writes.
func (s *Session) windUp(c *call) {
	switch {
	case c.blocked || c.waits:
		s.unblock(c)
	case c.via == nil:
		c.fail(errClosing)
	case time.Now().After(s.windUpBy) || len(s.out.Buf) > maxWoundUp:
		s.lose(c.via)
	case !s.receive(c.via, nil):
		s.flushUpstreams()
		s.sleepBriefly()
	}
}
