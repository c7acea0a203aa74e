// Package router decides what becomes of a command that the gate does not allow: it is
// held, refused, or left to the store to redirect. It gives the store the owners' addresses.
package router

import (
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
)

const (
	errUnassigned protocol.Error = "CLUSTERDOWN Hash slot not served"
	errNoMaster   protocol.Error = "CLUSTERDOWN The shard of this slot has no master"
	errFrozen     protocol.Error = "TRYAGAIN The slot is moving to a shard that has not answered yet"
	errLoading    protocol.Error = "LOADING Shoal is loading the dataset in memory"
	errReadOnly   protocol.Error = "READONLY You can't write against a read only replica."
)

// Router answers by a node's latest State.
type Router struct{ state.Source }

// Changed returns a channel that is closed at the next change of view, lease or topology.
func (r Router) Changed() <-chan struct{} { return r.State().Changed() }

// Refuse returns the reply to a command for slot, which is -1 if it has no key. If mayHold, it may
// return "" to have the command held. It does not once the trouble has lasted for the HoldLimit:
// a shard that stays down must not slow the connections that it shares with others.
func (r Router) Refuse(slot int, mayHold bool) string {
	longAgo := time.Now().Add(-r.HoldLimit())
	return string(refusal(r.State(), slot, mayHold, longAgo))
}

// Owner returns the address of the master that serves a slot, or "" if there is none or it is this node.
func (r Router) Owner(slot int) (addr string) {
	s := r.State()
	shard, assigned := shardOf(s, slot)
	master, _ := s.Master(shard)
	if !assigned || !s.Served(shard) || master.ID == s.Topology.Self().ID {
		return ""
	}
	return s.Endpoint(master) + ":" + strconv.Itoa(master.Port)
}

// shardOf returns the shard that a command for slot belongs to: the node's own if it has no key.
func shardOf(s *state.State, slot int) (shard string, assigned bool) {
	if slot < 0 || s.View.Slots.Has(slot) {
		return s.Status.Shard, true
	}
	shard = s.Topology.Owner(slot)
	return shard, shard != ""
}

func refusal(s *state.State, slot int, mayHold bool, longAgo time.Time) protocol.Error {
	hasKey := slot >= 0
	shard, assigned := shardOf(s, slot)
	if !assigned {
		return errUnassigned
	}
	master, _ := s.Master(shard)
	mine, troubledSince := master.ID == s.Topology.Self().ID, s.TroubledSince(shard)
	inCharge := mine && troubledSince.IsZero()
	frozen := inCharge && (hasKey && s.Frozen(slot) || !hasKey && s.View.Frozen)
	switch {
	case frozen && s.Stranded():
		return protocol.Error("CLUSTERDOWN " + s.HandoffError().Error())
	case frozen && mayHold && s.FrozenSince.After(longAgo):
		return ""
	case frozen:
		return errFrozen
	case mayHold && (inCharge || troubledSince.After(longAgo)):
		return ""
	case hasKey && !mine && s.Served(shard):
		return gate.Elsewhere
	case !hasKey && s.Status.Role == replication.Unready:
		return errLoading
	case !hasKey && !mine:
		return errReadOnly
	}
	return errNoMaster
}
