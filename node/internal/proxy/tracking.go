package proxy

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/protocol"
)

// The owners track what a client reads, and push their invalidations into its streams.
// This file passes those on, also while the client sends nothing.

// tracker is a Session's part in CLIENT TRACKING. Session.mu guards it.
type tracker struct {
	stirred    chan struct{}
	stop, done chan struct{}  // nil until its goroutine runs
	confirmed  *tracking.Mode // the latest that the client has had its OK for
	// While replies are under way, invalidations are held. One that overtook the reply
	// which read its key would leave the client with the old value for good.
	holding bool
	held    [][][]byte
}

func (s *Session) holdPushes() { s.tracker.holding = true }

func (s *Session) releasePushes() {
	t := &s.tracker
	t.holding = false
	for _, keys := range t.held {
		s.invalidate(keys)
	}
	if t.held = nil; t.stop != nil {
		signal(t.stirred)
	}
}

// invalidate tells the client that keys are stale, or all keys if there are none.
func (s *Session) invalidate(keys [][]byte) {
	if s.tracker.holding {
		s.tracker.held = append(s.tracker.held, keys)
	} else if mode := s.caller.Tracking.Load(); mode != nil {
		mode.Notify(keys, tracking.Cause{})
	}
}

// staleKeys returns copies of the keys in an invalidation.
func staleKeys(push []byte) (keys [][]byte) {
	parts := forward.Elements(push)
	for _, key := range forward.Elements(parts[len(parts)-1]) {
		keys = append(keys, append([]byte{}, forward.Text(key)...))
	}
	return keys
}

// clientTracking is CLIENT TRACKING. A client that broadcasts is answered once every master has it.
func (s *Session) clientTracking(r *request, out *protocol.Writer) error {
	s.local.RunPart(r.cmd, r.args, out)
	routes := s.proxy.currentRoutes()
	for _, u := range s.upstreams {
		u.adopt(s.settingsFor(u, routes)) // each must see every step, since not all modes may follow one another
	}
	s.flushUpstreams()
	mode := s.caller.Tracking.Load()
	if mode == nil {
		return nil
	}
	if mode.Broadcast {
		s.askMasters(call{statement: statement{args: words("PING")}}) // the tracker makes up for one that is missed
	}
	t := &s.tracker
	if t.confirmed = mode; t.stop == nil {
		t.stop, t.done = make(chan struct{}), make(chan struct{})
		go s.track()
	}
	return nil
}

// trackingCommand returns what takes a session from one mode to the next. Either may be nil, for off.
func trackingCommand(from, to *tracking.Mode) []string {
	if to == nil {
		return []string{"CLIENT", "TRACKING", "OFF"}
	}
	command := []string{"CLIENT", "TRACKING", "ON"}
	for option, wanted := range map[string]bool{"BCAST": to.Broadcast, "OPTIN": to.OptIn, "OPTOUT": to.OptOut, "NOLOOP": to.NoLoop} {
		if wanted {
			command = append(command, option)
		}
	}
	for _, prefix := range to.Prefixes {
		if from == nil || !slices.Contains(from.Prefixes, prefix) {
			command = append(command, "PREFIX", prefix)
		}
	}
	return command
}

// track is the tracker's goroutine.
func (s *Session) track() {
	t := &s.tracker
	defer close(t.done)
	for {
		var rerouted <-chan struct{}
		var again <-chan time.Time
		s.mu.Lock()
		if !t.holding {
			s.takeIdlePushes()
			if mode := s.caller.Tracking.Load(); mode != nil && mode.Broadcast {
				routes := s.proxy.currentRoutes()
				if rerouted = routes.state.Changed(); !s.followMasters(routes) {
					again = time.After(redialPause)
				}
			}
			s.flushUpstreams()
		}
		s.mu.Unlock()
		select {
		case <-t.stirred:
		case <-rerouted:
		case <-again:
		case <-t.stop:
			return
		}
	}
}

// takeIdlePushes reads the upstreams on which the Session expects no reply.
func (s *Session) takeIdlePushes() {
	const mostAtOnce = 1024 // a flood must not keep the client's commands from the lock
	for _, u := range slices.Clone(s.upstreams) {
		for taken := 0; len(u.waiting) == 0 && !u.closed && s.receive(u, nil); taken++ {
			if taken == mostAtOnce {
				signal(s.tracker.stirred)
				break
			}
		}
	}
}

// followMasters has every master broadcast to the client, and no other node. It reports whether all were reached.
func (s *Session) followMasters(routes *routes) (complete bool) {
	complete = true
	for _, shard := range routes.shards {
		if shard.master != "" {
			u, _ := s.upstreamTo(shard.master)
			complete = complete && u != nil
		}
	}
	for _, u := range s.upstreams {
		u.adopt(s.settingsFor(u, routes))
	}
	return complete
}

func (s *Session) stopTracker() {
	if t := &s.tracker; t.stop != nil {
		close(t.stop)
		<-t.done
	}
}
