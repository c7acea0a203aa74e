package proxy

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/slots"
)

// routes say where each slot's requests go, by one state of the cluster. They never change.
type routes struct {
	state  *state.State
	made   time.Time
	shards []shardRoute // the first stands for the slots that nobody owns
	bySlot [slots.Count]uint16
}

type shardRoute struct {
	master        string // the node's id, or "" while there is none
	troubledSince time.Time
	slots         slots.Set
}

// currentRoutes returns those of the node's latest state.
func (p *Proxy) currentRoutes() *routes {
	now, r := p.opts.Cluster.State(), p.routes.Load()
	if r == nil || r.state != now {
		r = routesOf(now)
		p.routes.Store(r)
	}
	return r
}

func routesOf(s *state.State) *routes {
	r := &routes{state: s, made: time.Now(), shards: make([]shardRoute, 1)}
	indexOf := map[string]uint16{"": 0}
	for slot := range slots.Count {
		shard := s.Topology.Owner(slot)
		if s.View.Slots.Has(slot) {
			shard = s.Status.Shard // its own log knows before gossip does
		}
		i, known := indexOf[shard]
		if !known {
			route := shardRoute{troubledSince: s.TroubledSince(shard)}
			if master, _ := s.Master(shard); s.Served(shard) {
				route.master = master.ID
			}
			i = uint16(len(r.shards))
			indexOf[shard], r.shards = i, append(r.shards, route)
		}
		r.bySlot[slot] = i
		r.shards[i].slots.Add(slots.Range{First: slot, Last: slot})
	}
	return r
}

func (r *routes) shardOf(slot int) *shardRoute { return &r.shards[r.bySlot[slot]] }

// isMaster reports whether a node is the master of a shard that has slots.
func (r *routes) isMaster(node string) bool {
	return slices.ContainsFunc(r.shards, func(shard shardRoute) bool { return shard.master == node })
}

// oneSlotEach returns, for each shard that has some of the given slots, the first of those.
func (r *routes) oneSlotEach(among *slots.Set) (picked []int) {
	seen := make([]bool, len(r.shards))
	for slot, shard := range r.bySlot {
		if !seen[shard] && among.Has(slot) {
			seen[shard], picked = true, append(picked, slot)
		}
	}
	return picked
}
