package triage

import "fmt"

// CheckRemoval refuses the master of a shard that is taking slots by itself, or may begin to at any moment.
// It would take back those that are moved away, and any that arrive just before it is forgotten would be lost.
func (c Cluster) CheckRemoval(going map[string]bool) error {
	withSlots := 0
	for _, s := range c.Shards {
		withSlots += min(len(s.Slots), 1)
	}
	for _, s := range c.Shards {
		switch master := s.Nodes[0]; {
		case !s.Growing || !going[master.ID] || s.lost():
		case len(s.Slots) > 0:
			return fmt.Errorf("the shard of %s is still taking its share of the slots; wait for that, "+
				"or lower cluster-masters and send it CLUSTER MIGRATION CANCEL ALL", master.Addr)
		case withSlots < c.GrowTo:
			return fmt.Errorf("the shard of %s is about to take its share of the slots; first run: shoal config set cluster-masters %d", master.Addr, withSlots)
		}
	}
	return nil
}
