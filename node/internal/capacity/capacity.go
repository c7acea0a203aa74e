// Package capacity says, for the whole cluster, what fills its memory and what more or less
// memory would do. It asks each master, and adds their answers up. "shoal keys", "shoal sizing"
// and the dashboard show the results.
package capacity

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/store"
)

const (
	// formatVersion is that of Keys and Sizing. Fields may be added without raising it.
	formatVersion = 1

	keysService   = "keys"
	sizingService = "sizing"
	// How long a silent master is waited for.
	keysWait   = 4 * time.Second
	sizingWait = time.Second
)

// Gatherer asks the masters, and answers for its own node.
type Gatherer struct {
	cluster state.Source
	bus     *bus.Bus
	store   *store.Store
}

// New returns a Gatherer that answers peers.
func New(c state.Source, b *bus.Bus, data *store.Store) *Gatherer {
	g := &Gatherer{cluster: c, bus: b, store: data}
	bus.Answer(b, keysService, g.ownKeys)
	bus.Answer(b, sizingService, g.ownForecast)
	return g
}

// Coverage says how much of the cluster a result speaks for.
type Coverage struct {
	// Shards counts those that own slots.
	Shards int `json:"shards"`
	// Missing names those of them that are left out, by their master's address or else their id.
	// Their master is down or too slow, or runs a release that cannot answer.
	Missing []string `json:"missing"`
}

// answer is what a node says of itself. Only a master's has a Body.
type answer[Body any] struct {
	Body *Body `json:"body"`
}

// fromMaster is the answer of one shard's master.
type fromMaster[Body any] struct {
	shard, addr string
	body        Body
}

// gather asks the master of each shard that owns slots. own answers if that is this node.
func gather[Request, Body any](
	ctx context.Context, g *Gatherer, service string, request Request, own func(Request) answer[Body],
) ([]fromMaster[Body], Coverage) {
	s := g.cluster.State()
	shards := slices.DeleteFunc(slices.Clone(s.Shards()), func(id string) bool { return s.SlotCount(id) == 0 })
	replies := make([]chan answer[Body], len(shards))
	for i, shard := range shards {
		replies[i] = make(chan answer[Body], 2) // for the answer, and for none once ctx has ended
		defer context.AfterFunc(ctx, func() { replies[i] <- answer[Body]{} })()
		go func() {
			var reply answer[Body]
			if master, known := s.Master(shard); master.ID == g.cluster.ID() {
				reply = own(request)
			} else if known {
				reply, _ = bus.Ask[answer[Body]](ctx, g.bus, master.ID, service, request) // the Coverage names it
			}
			replies[i] <- reply
		}()
	}
	var answers []fromMaster[Body]
	coverage := Coverage{Shards: len(shards), Missing: []string{}}
	for i, shard := range shards {
		addr := shard
		if master, known := s.Master(shard); known {
			addr = master.Addr()
		}
		if reply := <-replies[i]; reply.Body != nil {
			answers = append(answers, fromMaster[Body]{shard, addr, *reply.Body})
		} else {
			coverage.Missing = append(coverage.Missing, addr)
		}
	}
	return answers, coverage
}
