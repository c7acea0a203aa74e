package operate

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// This file keeps the removal of nodes in step with what the cluster does by itself.

// isForgotten reports whether name is the whole id of a node that the cluster has forgotten, as it does
// with those that were replaced. Unless this is a dry run, the node is then kept out for good.
func (o *Operator) isForgotten(ctx context.Context, nodes []node, name string) bool {
	id := strings.ToLower(name)
	if o.DryRun || slices.ContainsFunc(nodes, func(n node) bool { return n.id == id }) {
		return false
	}
	_, err := o.ask(ctx, o.Seed, "CLUSTER", "FORGET", id) // it fails for an id that was never known
	return err == nil
}

// planShrinking returns what lowers the cluster-wide cluster-masters to the shards that stay,
// or nil if there is no need. Otherwise the next spares would replace the shard that is removed.
// It refuses to remove a shard that is still growing.
func (o *Operator) planShrinking(ctx context.Context, going map[string]bool, staying []node, moves []move) (lower func() error, err error) {
	c, err := o.survey(ctx)
	if err != nil {
		return nil, err
	}
	if err := c.CheckRemoval(going); err != nil || len(moves) == 0 {
		return nil, err
	}
	shards := map[string]bool{}
	for _, n := range staying {
		if len(n.slots) > 0 {
			shards[n.id] = true
		}
	}
	for _, m := range moves {
		shards[m.to.id] = true
	}
	if c.GrowTo <= len(shards) {
		return nil, nil
	}
	fmt.Fprintf(o.Out, "Lower cluster-masters from %d to %d.\n", c.GrowTo, len(shards))
	return func() error { return o.SetConfig(ctx, []string{"cluster-masters", strconv.Itoa(len(shards))}) }, nil
}
