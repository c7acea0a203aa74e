package route

import (
	"fmt"
	"time"

	"github.com/shoal-cache/shoal/client/internal/pipe"
	"github.com/shoal-cache/shoal/client/internal/resp"
)

// A paused or unplugged node closes no connection, so silence is the only sign
// of it. Silence alone proves nothing: a healthy node holds commands during a
// handover, and hanging up would turn their answers into unknown outcomes. So
// silence makes the router ask the other nodes, and it hangs up early only on a
// node that the cluster says is not a master.
const (
	watchEvery   = 50 * time.Millisecond
	suspectAfter = 150 * time.Millisecond
	abandonAfter = 400 * time.Millisecond
	probeEvery   = 4 // ticks between pings of a node on which commands are blocked
	forgetAfter  = time.Minute
)

var ping = resp.Command("PING")

// pulse follows a shared connection from tick to tick. Silence is counted in
// ticks, so a pause of this process is not held against the server.
type pulse struct {
	conn     *pipe.Conn
	waiting  bool
	progress uint64
	silence  time.Duration
}

func (p pulse) next(conn *pipe.Conn) pulse {
	if conn == nil || conn.Broken() {
		return pulse{}
	}
	now := pulse{conn: conn}
	now.waiting, now.progress = conn.Activity()
	if p.conn == conn && p.waiting && now.waiting && p.progress == now.progress {
		now.silence = p.silence + watchEvery
	}
	return now
}

func (r *Router) watch() {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	pulses := map[*node]struct{ reads, writes pulse }{}
	for tick := 0; ; tick++ {
		select {
		case <-ticker.C:
		case <-r.ctx.Done():
			return
		}
		for _, n := range r.allNodes() {
			p := pulses[n]
			p.reads, p.writes = p.reads.next(n.reads.conn.Load()), p.writes.next(n.writes.conn.Load())
			pulses[n] = p
			r.checkSilence(n, max(p.reads.silence, p.writes.silence))
			if p.reads.waiting || p.writes.waiting || tick%probeEvery != 0 {
				continue
			}
			n.closeIdle(idleLifetime)
			if n.blocked() {
				// A blocked command is silent by design; a ping tells whether its node is too.
				_, _ = n.conn(false).Send(nil, ping)
			} else if r.forget(n) {
				delete(pulses, n)
			}
		}
	}
}

func (r *Router) checkSilence(n *node, silence time.Duration) {
	if silence < min(suspectAfter, r.config.Timeout) {
		return
	}
	n.noteTrouble()
	n.suspect(silence)
	r.requestMap()
	r.mu.Lock()
	replaced := (n.role == replica || n.role == dropped) && time.Since(n.roleSince) >= abandonAfter
	r.mu.Unlock()
	if replaced && silence >= abandonAfter || silence >= r.config.Timeout {
		n.disconnect(fmt.Errorf("no reply for %v", silence))
	}
}

// forget lets go of a node that nothing has named for a long time.
func (r *Router) forget(n *node) bool {
	r.mu.Lock()
	gone := n.role != master && n.role != replica && time.Since(n.lastNamed) >= forgetAfter && !r.owns(n)
	if gone {
		delete(r.nodes, n.addr)
	}
	r.mu.Unlock()
	if gone {
		n.disconnect(fmt.Errorf("not in the cluster for %v", forgetAfter))
	}
	return gone
}

func (r *Router) owns(n *node) bool {
	for slot := range r.owners {
		if s := r.owners[slot].Load(); s != nil && s.master == n {
			return true
		}
	}
	return false
}
