package dispatch

import (
	"strings"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/store"
)

// replyMode is what CLIENT REPLY has asked for.
type replyMode uint8

const (
	repliesOn replyMode = iota
	repliesOff
	skipNext // the running command is CLIENT REPLY SKIP
	skipThis
)

// holdReply keeps the reply that begins at start until what it depends on is committed.
func (s *Session) holdReply(start, slot int, result store.Result) {
	if result.Seq == 0 || !s.pass.leased {
		return
	}
	stream, kind, end := s.pass.view.Stream, reply.Read, len(s.out.Buf)
	if result.Wrote {
		s.caller.LastWrite, kind = caller.Write{Stream: stream, Seq: result.Seq}, reply.Write
	}
	if end > start && (result.Wrote || stream.Fate(result.Seq) != replication.Committed) {
		s.out.Holds = append(s.out.Holds, reply.Hold{
			Start: start, End: end, Stream: stream, Seq: result.Seq, Slot: int32(slot), Kind: kind,
			Forwarded: s.forwarded != nil, Timing: s.timeLater(),
		})
	}
}

// refuse answers a request that can run nowhere. That spoils the transaction, if there is one.
func (s *Session) refuse(r *request) {
	refusal := string(r.refusal)
	if r.cmd == s.d.exec {
		s.discard()
		refusal = abortedBecause + strings.TrimPrefix(refusal, "ERR ")
	} else if s.txn != nil {
		s.txn.failed = true
	}
	s.reject(r, refusal)
}

// reject answers a request with an error, without running it.
func (s *Session) reject(r *request, refusal string) {
	if s.diverted() {
		return
	}
	start := len(s.out.Buf)
	s.out.Error(refusal)
	if r.cmd != nil {
		s.counters(r.cmd).Rejected.Add(1)
	}
	s.replied(nil, start)
}

// answer counts a request as run, with a reply that needs no handler.
func (s *Session) answer(r *request, write func(*protocol.Writer)) {
	start := len(s.out.Buf)
	s.series.calls++
	write(s.Out())
	s.replied(r.cmd, start)
}

func (s *Session) counters(cmd *command.Command) *command.Counters {
	return cmd.CountersFor(s.caller.ID)
}

func isError(text []byte) bool { return len(text) > 0 && text[0] == '-' }

// isPush reports whether what a command wrote is sent even to a client that wants no replies.
func isPush(ran *command.Command, text []byte) bool {
	return ran != nil && ran.Is(command.Confirms) && !isError(text)
}

// countFailure counts an error reply. ran is the command that made it, if one did.
func (s *Session) countFailure(ran *command.Command, text []byte) {
	s.d.opts.Stats.CountError(text[1:])
	if ran != nil {
		s.counters(ran).Failed.Add(1)
	}
}

// replied ends the reply that begins at start, and drops it if the client wants none.
func (s *Session) replied(ran *command.Command, start int) {
	if text := s.out.Buf[start:]; isError(text) {
		s.countFailure(ran, text)
	}
	if s.replies == repliesOn {
		return
	}
	if !isPush(ran, s.out.Buf[start:]) {
		s.out.Buf = s.out.Buf[:start]
	}
	switch s.replies {
	case skipNext:
		s.replies = skipThis
	case skipThis:
		s.replies = repliesOn
	}
}
