package dispatch

import (
	"time"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// On a proxy port, a Session runs only the commands that concern the connection or the node.
// This file lends the proxy the steps that the others must pass too. Nothing may be Pending.

// NewEntrySession is NewSession for a client of this node's proxy port.
func (d *Dispatcher) NewEntrySession(id int64, link caller.Link) *Session {
	s := d.newSession(id, link, d.opts.WideHub)
	s.caller.Proxied, s.caller.AtEntry = true, true
	return s
}

// Check returns why the caller may not run a command, or "".
func (s *Session) Check(cmd *command.Command, args [][]byte) protocol.Error {
	if refusal := s.d.opts.Auth.Forbidden(s.caller, cmd, args, s.caller.Database(), auth.TopLevel); refusal != "" {
		return refusal
	}
	if s.caller.Listening() && !cmd.Is(command.WhileListening) {
		return errListening(cmd)
	}
	return ""
}

// Pause returns the Wait of a command that CLIENT PAUSE holds, or nil.
func (s *Session) Pause(cmd *command.Command, now time.Time) *Wait {
	s.series.epoch = now
	if !s.paused(cmd) {
		return nil
	}
	wait := s.wait
	s.wait = nil
	return wait
}

// Answered follows a reply that was made elsewhere, and that begins at start. It drops the
// reply if the client wants none. cmd is nil if the request named no command.
func (s *Session) Answered(cmd *command.Command, out *reply.Buffer, start int) {
	s.out = out
	s.replied(nil, start)
	if cmd != nil && s.caller.LastCommand.Load() != cmd.Spec {
		s.caller.LastCommand.Store(cmd.Spec)
	}
}

// RunPart runs a command that uses no data as a part of another, such as EXEC. It never waits.
func (s *Session) RunPart(cmd *command.Command, args [][]byte, out *protocol.Writer) {
	outer, part := s.out, reply.Buffer{Writer: *out}
	s.out = &part
	if s.beginSeries(time.Now()); cmd.Stored {
		s.enter()
	}
	s.runQueued(&request{cmd: cmd, args: args, slot: store.NoSlot}, s.Out())
	s.leave()
	s.out, *out = outer, part.Writer
}
