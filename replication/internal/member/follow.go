package member

import (
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file watches a follower's leader for silence.

// warning remembers the last time that the leader was silent for half a timeout. A warning of that is sent to all
// nodes, and taken back if the leader speaks again. On a starved machine that work would cause the next silence.
type warning struct {
	term uint64
	at   time.Time
}

// isDue notes a silence, and reports whether to warn of it: not if this leader has lately come back from another.
func (w *warning) isDue(term uint64, now time.Time, timeout time.Duration) bool {
	const calmTimeouts = 20
	last := *w
	*w = warning{term, now}
	return term != last.term || now.Sub(last.at) > calmTimeouts*timeout
}

// watchLeader has a follower campaign as soon as its leader has been silent for the timeout, where the
// library would notice after up to three. Half way there it warns the node, so that commands are held.
func (m *Member) watchLeader() {
	timeout := m.opts.Timeout
	var warning warning
	for pause := timeout; m.sleepAndCatchUp(pause); {
		silence := time.Since(m.raft.LastContact())
		switch state := m.raft.State(); {
		case state == raft.Candidate: // the library may have noticed first, and with no warning before
			m.opts.Changed()
			pause = wait.OnTick(timeout / 2)
		case state != raft.Follower:
			pause = wait.OnTick(timeout / 2)
		case silence < timeout/2:
			pause = wait.OnTick(timeout/2 - silence)
		case silence < timeout:
			if warning.isDue(m.raft.CurrentTerm(), time.Now(), timeout) {
				m.opts.Changed()
			}
			pause = timeout - silence
		default:
			// Lowering the timeout is the one way to make the library look at once.
			config := m.raft.ReloadableConfig()
			config.HeartbeatTimeout, config.ElectionTimeout = timeout+1, timeout+1
			_ = m.raft.ReloadConfig(config)
			config.HeartbeatTimeout, config.ElectionTimeout = timeout, timeout
			_ = m.raft.ReloadConfig(config)
			m.opts.Changed()
			pause = timeout / 2
		}
	}
}

// sleepAndCatchUp sleeps, and reports whether the member still runs. If it wakes late, this node has been
// stalled, and its leader's heartbeats may be waiting unread. They then get a moment, so that the leader is not blamed.
func (m *Member) sleepAndCatchUp(pause time.Duration) bool {
	const moment = 10 * time.Millisecond
	due := time.Now().Add(pause)
	if !wait.Sleep(m.ctx, pause) {
		return false
	}
	return time.Since(due) < moment || wait.Sleep(m.ctx, moment)
}
