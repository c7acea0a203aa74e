package proxy

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/protocol"
)

// This file sends calls, and sends them again, so that those on one key still take effect in order.
//
// One pass sends all unsent calls of a slot to the same upstream, or none of them. An owner that
// refuses one refuses the rest. So the calls of a slot are all under way, or all unsent once the
// refusals have been read, and the next pass keeps their order. keepOrder sees to the exceptions.

const (
	// The pause between passes doubles from firstPause to lastPause. A change of routes ends it.
	firstPause = time.Millisecond
	lastPause  = 128 * time.Millisecond

	errNoMaster  protocol.Error = "CLUSTERDOWN The shard of this key has no master that this node can reach"
	errOvertaken protocol.Error = "TRYAGAIN The command was not applied, and a later one on the same key may have been"
	errNoAnswer  protocol.Error = "TRYAGAIN A node could not be reached"
)

// target is the upstream that one pass uses for a shard, or why it has none.
type target struct {
	known    bool
	upstream *upstream
	err      error
}

// sendCalls makes one pass over the Session's calls.
func (s *Session) sendCalls() {
	routes := s.proxy.currentRoutes()
	var few [16]target
	targets := slices.Grow(few[:0], len(routes.shards))[:len(routes.shards)]
	var sent, resent int64
	for i := range s.calls {
		c := &s.calls[i]
		if !c.unsent() {
			continue
		}
		t := s.targetOf(c, routes, targets)
		if t.upstream == nil {
			s.postpone(c, t.err)
			continue
		}
		if sent++; c.end > 0 {
			resent++
		}
		t.upstream.send(c, t.upstream.wanted, s)
	}
	s.flushUpstreams()
	if s.proxy.forwarded.Add(sent - resent); resent > 0 {
		s.proxy.resent.Add(resent)
	}
}

func (s *Session) targetOf(c *call, routes *routes, byShard []target) target {
	switch {
	case c.pinned != nil && (c.end > 0 || c.pinned.closed):
		return target{}
	case c.pinned != nil:
		c.pinned.wanted = s.settingsFor(c.pinned, routes)
		return target{upstream: c.pinned}
	case c.node != "":
		return s.reach(c.node, routes)
	}
	t := &byShard[routes.bySlot[c.slot]]
	if master := routes.shardOf(c.slot).master; !t.known && master != "" {
		*t = s.reach(master, routes)
	}
	return *t
}

// reach finds or opens the upstream to a node, if that can be done without waiting.
func (s *Session) reach(node string, routes *routes) target {
	u, err := s.upstreamTo(node)
	if u == nil || u.link.Silence() >= suspectAfter {
		return target{known: true, err: err}
	}
	u.wanted = s.settingsFor(u, routes)
	return target{known: true, upstream: u}
}

// postpone leaves a call for the next pass, or gives it up.
func (s *Session) postpone(c *call, dialErr error) {
	switch {
	case c.pinned != nil: // the watch is lost, so the transaction must not run
		c.reply = s.nullArray()
	case c.node != "" && dialErr != nil:
		c.fail(errNoAnswer + protocol.Error(": "+dialErr.Error()))
	case dialErr != nil:
		c.refusal = string(errNoMaster) + ": " + dialErr.Error()
	}
}

// retry sends the unsent calls again, after a pause.
func (s *Session) retry() {
	// A stream that has ended while the client was idle stands in the way of a new one, until it is read to its end.
	mustBeRead := func(u *upstream) bool { return u.refusing && len(u.waiting) > 0 || u.stream.Ended() }
	for !s.gone {
		i := slices.IndexFunc(s.upstreams, mustBeRead)
		if i < 0 {
			break
		}
		if !s.receive(s.upstreams[i], nil) {
			s.sleep(false)
		}
	}
	keepOrder(s.calls)
	routes := s.proxy.currentRoutes()
	if stuckFor, anyLeft := s.giveUpOverdue(routes); anyLeft {
		if s.pause(min(max(stuckFor, firstPause), lastPause), routes); !s.gone {
			s.sendCalls()
		}
	}
}

// giveUpOverdue fails the unsent calls that have waited for long enough. That is at once if their shard has been
// in trouble for that long. It reports whether any are left, and since when the newest has been stuck or routes have held.
func (s *Session) giveUpOverdue(routes *routes) (stuckFor time.Duration, anyLeft bool) {
	now := time.Now()
	longAgo := now.Add(-s.proxy.waitLimit())
	for i := range s.calls {
		c := &s.calls[i]
		if !c.unsent() {
			continue
		}
		if c.stuckSince.IsZero() {
			c.stuckSince = now
		}
		troubledSince := routes.shardOf(c.slot).troubledSince
		shardIsDown := c.node == "" && !troubledSince.IsZero() && troubledSince.Before(longAgo) && routes.shardOf(c.slot).master == ""
		if shardIsDown || c.stuckSince.Before(longAgo) {
			c.fail(lastWord(c))
			continue
		}
		stuckFor, anyLeft = min(now.Sub(c.stuckSince), now.Sub(routes.made)), true
	}
	return stuckFor, anyLeft
}

// lastWord returns the error of a call that is given up. A plain client would not understand MOVED.
func lastWord(c *call) protocol.Error {
	switch {
	case hasCode(c.refusal, "TRYAGAIN") || hasCode(c.refusal, "CLUSTERDOWN"):
		return protocol.Error(c.refusal)
	case c.node != "":
		return errNoAnswer
	}
	return errNoMaster
}

func (s *Session) pause(length time.Duration, routes *routes) {
	s.suspend(&dispatch.Wait{Kind: dispatch.ForRoom, Sleep: func(ctx context.Context) {
		select {
		case <-routes.state.Changed():
		case <-time.After(length):
		case <-ctx.Done():
		}
	}})
}

// keepOrder deals with a call that has its reply though an earlier one of its slot is unsent. That
// happens when a master is lost with both under way, or loses its term between them.
//
// Take GET k, SET k 1, GET k, and a master that dies. The SET is answered TIMEOUT. If the first GET
// were sent again it might see 1, before its time, so it fails. The second GET is simply sent again.
func keepOrder(calls []call) {
	behindUnsent := map[place]bool{}
	for i := range calls {
		switch c := &calls[i]; {
		case c.node != "":
		case c.unsent():
			behindUnsent[c.place] = true
		case c.answeredBy != nil && !c.writes && behindUnsent[c.place]:
			c.reply, c.answeredBy = nil, nil
		}
	}
	later := map[place]*writtenKeys{}
	for i := len(calls) - 1; i >= 0; i-- {
		switch c := &calls[i]; {
		case !behindUnsent[c.place]:
		case c.unsent() && later[c.place].include(c.onlyKey):
			c.fail(errOvertaken)
		case c.writes && c.mayHaveRun():
			later[c.place] = later[c.place].with(c.onlyKey)
		}
	}
}

// writtenKeys are keys of one slot. A nil key stands for any of them, and a nil writtenKeys has none.
type writtenKeys struct {
	all   bool
	names map[string]bool
}

func (w *writtenKeys) with(key []byte) *writtenKeys {
	if w == nil {
		w = &writtenKeys{names: map[string]bool{}}
	}
	w.all, w.names[string(key)] = w.all || key == nil, true
	return w
}

func (w *writtenKeys) include(key []byte) bool {
	return w != nil && (w.all || key == nil || w.names[string(key)])
}
