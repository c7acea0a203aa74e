package script

import (
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
)

// This file decides when a script must give way to its node.
//
// A grace for each script is not enough. Clients retry a script that was stopped, and others
// queue behind it, so the node would wait out one grace after another and a replica would
// never catch up. So each stop begins a cool-off, in which only quick scripts may keep the
// node waiting, and in which a replica refuses the script that it stopped.

const (
	// A node waits briefly for a script that can be tried again, and longer for one that has written.
	readerGrace = 500 * time.Millisecond
	writerGrace = 5 * time.Second
	// quick is how long a script may run during a cool-off, if the node is waiting.
	quick = 20 * time.Millisecond
	// coolOffFor gives a replica several times as long to catch up as it was held back.
	coolOffFor = 4 * readerGrace
)

const (
	errPreempted protocol.Error = "TRYAGAIN Script stopped before any write, since the node must change its role or slots, or stop."
	errOverdue   protocol.Error = "ERR Script stopped, with its writes so far kept, since the node must change its role or slots, or stop."
	errInTheWay  protocol.Error = "TRYAGAIN Script stopped, since it runs long and this replica must follow its master or replace it."
)

// coolOff is the time that follows the stop of a script.
type coolOff struct{ until atomic.Pointer[time.Time] }

func (c *coolOff) begin(now time.Time) {
	until := now.Add(coolOffFor)
	c.until.Store(&until)
}

func (c *coolOff) active() bool {
	until := c.until.Load()
	return until != nil && time.Now().Before(*until)
}

// inTheWay reports whether the node is waiting for scripts to end. A replica's log may be
// waiting behind another command that waits for this script, so any wait of it counts.
func (m *meter) inTheWay() bool {
	if m.job.tx.Env().Replica && m.job.tx.DB().ReplicationWaits() {
		return true
	}
	return m.job.tx.Host != nil && m.job.tx.Host.Impatient()
}

// giveWay returns the error with which a script that is no longer quick must stop, if it must.
func (m *meter) giveWay(now time.Time) error {
	if !m.inTheWay() {
		m.wanted = time.Time{}
		return nil
	}
	if m.wanted.IsZero() {
		m.wanted = now
	}
	waited := now.Sub(m.wanted)
	if m.state.Load() != reading {
		if waited > writerGrace {
			return errOverdue
		}
		return nil
	}
	if waited <= readerGrace && !m.engine.coolOff.active() {
		return nil
	}
	m.engine.coolOff.begin(now)
	if !m.job.tx.Env().Replica {
		return errPreempted
	}
	m.job.script.coolOff.begin(now)
	return errInTheWay
}
