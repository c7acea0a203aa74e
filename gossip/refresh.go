package gossip

import "context"

// Refresh trades records with every peer that has not failed. It returns when all have
// answered or ctx ends, so that the Topology is as new as any that is within reach.
func (g *Gossip) Refresh(ctx context.Context) {
	t := g.Topology()
	traded, waiting := make(chan struct{}, len(t.Nodes())), 0
	g.mu.Lock()
	for _, n := range t.Nodes() {
		if n.ID != g.self && t.Health(n.ID) != Failed {
			waiting++
			g.spawn(func() {
				g.do(n.ID, trade)
				traded <- struct{}{}
			})
		}
	}
	g.mu.Unlock()
	for range waiting {
		select {
		case <-traded:
		case <-ctx.Done():
			return
		case <-g.ctx.Done():
			return
		}
	}
}
