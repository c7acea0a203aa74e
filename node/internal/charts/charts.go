// Package charts keeps the last hour of the whole cluster's figures, for the dashboard.
//
// A node that serves the dashboard surveys all others every few seconds, whether or not anybody
// looks. So what a dead node once did stays in the sums. For the time that it was away itself,
// it takes the points of another node that serves the dashboard, if there is one.
package charts

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/overview"
	"github.com/shoal-cache/shoal/node/internal/statefile"
	"github.com/shoal-cache/shoal/slots"
)

// Window is how far back the points go.
const Window = time.Hour

const (
	// step is the time between points. It is stepPerNode for each node if that is longer,
	// so that a node answers ten surveys a second at most, however many others keep charts.
	step        = 5 * time.Second
	stepPerNode = 100 * time.Millisecond
	// firstStep is shorter, so that a node has something to show soon after its start.
	firstStep = time.Second
	saveEvery = 15 * time.Second

	fileName = "shoal-charts.json"
	service  = "charts"
	// version is that of the file, and of the reply to peers and to the dashboard.
	version = 1
	// A node that starts asks up to maxAsked others for their points, and gives each askWait.
	maxAsked = 8
	askWait  = time.Second
)

// History is the reply to a peer, and to the dashboard.
type History struct {
	Version int     `json:"version"`
	Points  []Point `json:"points"` // oldest first
}

// Keeper collects the points.
type Keeper struct {
	survey func() overview.Overview
	bus    *bus.Bus
	file   *statefile.File[[]Point]
	points atomic.Pointer[[]Point] // replaced, never changed

	cancel context.CancelFunc
	done   sync.WaitGroup
}

// Start reads the node's points, and adds to them until Close.
func Start(survey func() overview.Overview, b *bus.Bus, place statefile.Place) *Keeper {
	file, saved := statefile.Open[[]Point](place, fileName, version)
	k := &Keeper{survey: survey, bus: b, file: file}
	k.points.Store(new([]Point{}))
	k.add(saved)
	bus.Answer(b, service, func(struct{}) History { return k.History() })
	ctx, cancel := context.WithCancel(context.Background())
	k.cancel = cancel
	k.done.Go(func() { k.run(ctx) })
	return k
}

// KeepNone is Start for a node without a dashboard. It answers its peers, whose calls it would otherwise log as refused.
func KeepNone(b *bus.Bus) {
	bus.Answer(b, service, func(struct{}) History { return History{Version: version} })
}

// Close saves the points.
func (k *Keeper) Close() error {
	k.cancel()
	k.done.Wait()
	k.file.Save(*k.points.Load())
	return nil
}

// History returns the points, which must not be changed.
func (k *Keeper) History() History { return History{version, *k.points.Load()} }

func (k *Keeper) add(points []Point) {
	k.points.Store(new(merge(*k.points.Load(), points, time.Now())))
}

func (k *Keeper) run(ctx context.Context) {
	var before overview.Overview
	var saved time.Time
	for pause := firstStep; ; {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
		now := k.survey()
		if before.Time == 0 {
			k.fillFromPeers(ctx)
			before = now
			continue
		}
		k.add([]Point{between(before, now)})
		pause = max(step, time.Duration(len(k.bus.Others()))*stepPerNode)
		outageBegins := now.SlotsServed < slots.Count && before.SlotsServed == slots.Count // this node may be the next to go
		if before = now; outageBegins || time.Since(saved) >= saveEvery {
			k.file.Save(*k.points.Load())
			saved = time.Now()
		}
	}
}

func (k *Keeper) fillFromPeers(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, askWait)
	defer cancel()
	others := k.bus.Others()
	replies := make([]History, min(len(others), maxAsked))
	var calls sync.WaitGroup
	for i := range replies {
		calls.Go(func() { replies[i], _ = bus.Ask[History](ctx, k.bus, others[i], service, struct{}{}) }) // most keep no charts
	}
	calls.Wait()
	for _, reply := range replies {
		if reply.Version == version {
			k.add(reply.Points)
		}
	}
}
