package transport

import (
	"context"
	"errors"
	"syscall"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file replaces a leader that has crashed, without waiting for the timeout.
//
// A refused connection is only a hint, since a firewall refuses for a leader that lives. So it ends the
// patience with the leader, and nothing else: every promise is kept. Each voter needs a refusal of its
// own before it backs a candidate, so one that still hears the leader keeps it in place.

// watchHangUps runs until the Transport ends.
func (t *Transport) watchHangUps(r *raft.Raft) {
	for {
		select {
		case <-t.following.hungUp:
		case <-t.ctx.Done():
			return
		}
		if t.findRefusal() {
			t.standEarly(r)
		}
	}
}

// findRefusal calls the leader that has hung up, and reports whether it refuses.
func (t *Transport) findRefusal() bool {
	last := t.Contact()
	ctx, cancel := context.WithDeadline(t.ctx, last.At.Add(t.opts.Timeout))
	defer cancel()
	// A process that is dying may still accept a connection, and then resets it.
	for pause := time.Millisecond; last.HungUp && t.Contact() == last; pause *= 2 {
		conn, err := t.opts.Dial(ctx, last.Leader)
		if err == nil {
			_ = conn.Close()
			return false
		}
		if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, ErrGone) {
			return t.following.noteRefusal(last.At)
		}
		if !wait.Sleep(ctx, pause) {
			return false
		}
	}
	return false
}

// standEarly starts an election as soon as a majority would vote. The library gives no way
// to start its own round of pre-votes before the timeout, so this holds one in its place.
func (t *Transport) standEarly(r *raft.Raft) {
	term := r.CurrentTerm()
	stands := func() bool { return t.is(raft.Follower, term) && t.leaderIsGone() }
	if stands() && t.winsPreVote(term+1, stands) && stands() {
		// Unlike Campaign this waives no promise, so the requests for votes say nothing of a transfer.
		call := raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: t.header(t.opts.Self)}}
		_, _ = deliver[raft.TimeoutNowResponse](t, make(chan raft.RPCResponse, 1), call)
	}
}

// winsPreVote reports whether a majority would vote for this member in term.
func (t *Transport) winsPreVote(term uint64, stands func() bool) bool {
	voters := t.opts.Log.GroupState().Members.Voters()
	if !voters.Has(t.opts.Self) {
		return false
	}
	req := request{call: callPreVote, term: term, last: t.opts.Log.Last()}
	answers := make(chan bool, len(voters))
	for _, voter := range voters {
		go func() {
			id, _ := voter.Server()
			p, err := t.peer(id)
			answers <- voter.ID == t.opts.Self || err == nil && t.askPreVote(p, req, stands).ok
		}()
	}
	backers := 0
	for range voters {
		if <-answers {
			backers++
		}
		if backers == voters.Quorum() {
			return true
		}
	}
	return false
}
