package tracking

import (
	"sync/atomic"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Mode is what CLIENT TRACKING ON has asked for. Only Broken changes once it is in force.
type Mode struct {
	Broadcast, OptIn, OptOut, NoLoop bool
	Prefixes                         []string
	Redirect                         int64       // the client that gets the notices; 0 for this one
	Broken                           atomic.Bool // that client has been found gone
	// Notify delivers a notice.
	Notify func(keys [][]byte, cause Cause)
}

// RedirectID returns the client that gets the notices: 0 for this one, -1 if m is nil.
func (m *Mode) RedirectID() int64 {
	if m == nil {
		return -1
	}
	return m.Redirect
}

// Tracks reports whether the keys of a read are remembered. caching says that CLIENT CACHING came before it.
func (m *Mode) Tracks(caching bool) bool {
	switch {
	case m.Broadcast:
		return false
	case m.OptIn:
		return caching
	case m.OptOut:
		return !caching
	}
	return true
}

// Follow checks that m may replace old, which is nil if tracking is off, and takes over its prefixes.
func (m *Mode) Follow(old *Mode) (err error) {
	const offFirst = " before disabling tracking for this client, and then re-enabling it with a different mode."
	if old == nil {
		old = &Mode{Broadcast: m.Broadcast}
	}
	switch {
	case !m.Broadcast && len(m.Prefixes) > 0:
		return protocol.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case m.Broadcast != old.Broadcast:
		return protocol.Error("ERR You can't switch BCAST mode on/off" + offFirst)
	case m.Broadcast && (m.OptIn || m.OptOut):
		return protocol.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case m.OptIn && m.OptOut:
		return protocol.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case m.OptIn && old.OptOut, m.OptOut && old.OptIn:
		return protocol.Error("ERR You can't switch OPTIN/OPTOUT mode" + offFirst)
	case m.Broadcast:
		m.Prefixes, err = AddPrefixes(old.Prefixes, m.Prefixes)
	}
	return err
}

// CauseOf names a record. One that a replica applies is in no stream, and is committed already.
func CauseOf(in store.Journal, seq uint64) Cause {
	stream, _ := in.(gate.Stream)
	return Cause{Stream: stream, Seq: seq}
}
