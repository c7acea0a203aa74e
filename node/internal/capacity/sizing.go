package capacity

import (
	"context"
	"time"
)

// Sizing forecasts the masters' hit ratio, if each had less or more memory.
type Sizing struct {
	Version int   `json:"version"`
	Time    int64 `json:"time_ms"`
	Coverage
	// Points are for the factors 0.5, 1, 2 and 4, in that order. That for 1 is measured. There are none until keys have been read.
	Points []Point `json:"points"`
	// Reads is how many the forecast rests on, and Window the longest time over which a master has counted them.
	Reads  int64 `json:"reads"`
	Window int64 `json:"window_ms"`
	// Unlimited says that a master has no maxmemory. What its keys take now stands in for that.
	Unlimited bool `json:"unlimited"`
}

// Point is the hit ratio at one size.
type Point struct {
	Factor   float64 `json:"factor"`
	HitRatio float64 `json:"hit_ratio"` // from 0 to 1
	// Memory is the sum of the masters' maxmemory, times Factor.
	Memory int64 `json:"memory"`
}

// Sizing asks every master for its forecast, which is always at hand.
func (g *Gatherer) Sizing(ctx context.Context) Sizing {
	ctx, cancel := context.WithTimeout(ctx, sizingWait)
	defer cancel()
	answers, coverage := gather(ctx, g, sizingService, struct{}{}, g.ownForecast)
	sizing := mergeSizing(answers)
	sizing.Time, sizing.Coverage = time.Now().UnixMilli(), coverage
	return sizing
}

func (g *Gatherer) ownForecast(struct{}) answer[Sizing] {
	if !g.cluster.State().IsMaster() {
		return answer[Sizing]{}
	}
	f := g.store.Forecast()
	sizing := Sizing{Version: formatVersion, Reads: f.Reads, Window: f.Window.Milliseconds(), Unlimited: f.Unlimited}
	for _, p := range f.Points {
		sizing.Points = append(sizing.Points, Point{p.Factor, p.HitRatio, int64(p.Factor * float64(f.Memory))})
	}
	return answer[Sizing]{&sizing}
}

// mergeSizing weighs each master by its reads a second, since a new one has counted for less long. It does no I/O.
func mergeSizing(answers []fromMaster[Sizing]) Sizing {
	all := Sizing{Version: formatVersion, Points: []Point{}}
	var weights float64
	for _, a := range answers {
		weight := float64(a.body.Reads) / float64(max(a.body.Window, 1))
		weights += weight
		all.Reads, all.Window = all.Reads+a.body.Reads, max(all.Window, a.body.Window)
		all.Unlimited = all.Unlimited || a.body.Unlimited
		for i, p := range a.body.Points {
			if i == len(all.Points) {
				all.Points = append(all.Points, Point{Factor: p.Factor})
			}
			all.Points[i].HitRatio += weight * p.HitRatio
			all.Points[i].Memory += p.Memory
		}
	}
	if all.Reads == 0 {
		all.Points = []Point{}
	}
	for i := range all.Points {
		all.Points[i].HitRatio /= weights
	}
	return all
}
