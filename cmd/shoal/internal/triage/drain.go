package triage

import (
	"fmt"
	"slices"
)

// CheckDrain says why the masters of a host could not leave it, if so.
func (c Cluster) CheckDrain(host string) error {
	c.Drained = append(slices.Clone(c.Drained), host)
	spares := len(c.blanks())
	for _, s := range c.Shards {
		master := s.Nodes[0]
		if len(s.Slots) == 0 || master.Host != host || master.Down() || len(filter(s.Nodes, c.stays)) > 0 {
			continue
		}
		if spares--; spares < 0 {
			return fmt.Errorf("the master at %s has no replica on a host that stays; add one with shoal cluster add --replica-of %[1]s, or move its slots", master.Addr)
		}
	}
	return nil
}

// stays reports whether a node runs, on a host that is not drained.
func (c Cluster) stays(n Node) bool { return n.up() && !c.drains(n) }

// Remains is what a drained host still does for the cluster, in sentences.
type Remains struct {
	// Leaving is what has yet to leave it, and Staying the votes that no other node could take.
	Leaving, Staying []string
	// Copying says that some of it waits for a replica to take its copy.
	Copying bool
}

// RemainsOn returns what is left on a drained host.
func (c Cluster) RemainsOn(host string) (r Remains) {
	all := c.Nodes()
	here := filter(all, func(n Node) bool { return n.Host == host && n.up() })
	for _, s := range c.Shards {
		if len(s.Slots) == 0 {
			continue
		}
		master, isMember := s.Nodes[0], func(n Node) bool { return slices.Contains(s.Nodes, n) }
		replicas := filter(s.Nodes[1:], c.stays)
		hasPlaceForWitness := len(filter(all, c.stays)) > len(filter(s.Nodes, c.stays))
		for _, n := range here {
			votes := slices.Contains(s.Voters, n.ID)
			switch {
			case isMember(n) && !s.Served:
				r.Leaving = append(r.Leaving, n.Addr+" is in a shard that has no master")
			case n == master:
				r.Leaving = append(r.Leaving, n.Addr+" is a master")
			case !votes:
				continue
			case !isMember(n) && hasPlaceForWitness:
				r.Leaving = append(r.Leaving, n.Addr+" is the witness of "+master.Addr)
			case !isMember(n):
				r.Staying = append(r.Staying, n.Addr+" stays the witness of "+master.Addr+", as no other node could be")
			case len(replicas) >= 2 || len(replicas) == 1 && hasPlaceForWitness:
				r.Leaving = append(r.Leaving, n.Addr+" votes as a replica of "+master.Addr)
			default:
				r.Staying = append(r.Staying, n.Addr+" keeps its vote while it runs, as "+master.Addr+" could not fail over without it")
			}
			r.Copying = r.Copying || slices.ContainsFunc(replicas, func(n Node) bool { return n.State == "syncing" })
		}
	}
	return r
}
