package platform

import (
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
)

// Stream returns a master's stream as the Defect leaves it. Equal streams give equal results.
func (d Defect) Stream(sound gate.Stream) gate.Stream {
	switch d {
	case NoLease:
		return alwaysLeased{sound}
	case EarlyReply:
		return alwaysCommitted{sound}
	case NoWaitForHolders:
		return neverWithheld{sound}
	default:
		return sound
	}
}

type alwaysLeased struct{ gate.Stream }

func (alwaysLeased) Leased(time.Time) bool  { return true }
func (alwaysLeased) InTouch(time.Time) bool { return true }

type alwaysCommitted struct{ gate.Stream }

func (alwaysCommitted) Fate(uint64) replication.Fate { return replication.Committed }

type neverWithheld struct{ gate.Stream }

func (neverWithheld) Withhold() (release func()) { return func() {} }
