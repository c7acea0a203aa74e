package transport

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file paces heartbeats, which are most of what an idle node does.

// hurryTimeouts is for how many timeouts heartbeats go unpaced after one was late.
const hurryTimeouts = 20

// pace is when a peer gets its heartbeats.
type pace struct {
	term       uint64
	due        time.Time
	hurryUntil time.Time
}

// heartbeat sends one of the library's when it is due. The library has them at random times, up to
// a fifth of a timeout apart. Here that longest pause is the usual one, and ends on the node's tick.
//
// A longer pause leaves less of the timeout for a stall. So at the first sign
// of a starved machine, a late answer, each one goes as soon as the library has it.
func (t *Transport) heartbeat(p *peer, req *request) (response, error) {
	period, now := t.opts.Timeout/5, time.Now()
	next := pace{term: req.term, due: now}
	if last := p.pace.Load(); last != nil && last.term == req.term {
		next = *last
	}
	if now.After(next.hurryUntil) {
		wait.Sleep(t.ctx, time.Until(next.due))
		if p.id.Witness && t.Progress.witnessMayRest(p.id, 2*period) {
			next.due = wait.LastTick(time.Now(), period)
			wait.Sleep(t.ctx, time.Until(next.due))
		}
	}
	if !t.Leads(req.term) {
		return response{}, errDeposed // the voter would bind itself for nothing
	}
	sent := time.Now()
	resp, err := t.append(p, req, t.opts.Timeout)
	if time.Since(next.due) > period/2 {
		next.hurryUntil = time.Now().Add(hurryTimeouts * t.opts.Timeout)
	}
	next.due = sent.Add(period)
	if sent.After(next.hurryUntil) {
		next.due = wait.LastTick(sent, period)
	}
	p.pace.Store(&next)
	return resp, err
}

// witnessMayRest reports whether a witness needs only every other heartbeat: it has had no entries for
// a timeout, and a voting replica has answered within so long. Nobody is elected without that replica.
func (p *Progress) witnessMayRest(witness roster.ID, lately time.Duration) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.find(witness); w == nil || w.Down || time.Since(w.Moved) < p.timeout {
		return false
	}
	return slices.ContainsFunc(p.mu.followers, func(f *Follower) bool {
		return f.Voter && !f.Witness && !f.Down && time.Since(f.Heard) < lately
	})
}
