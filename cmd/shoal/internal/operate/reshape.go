package operate

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/slots"
)

func nobody(node) bool { return false }

// perform shows the moves, and unless this is a dry run calls prepare and carries them out.
func (o *Operator) perform(ctx context.Context, moves []move, prepare func() error) error {
	var sources []node
	for _, m := range moves {
		if err := cmp.Or(m.from.checkAnswers(), m.to.checkAnswers()); err != nil {
			return err
		}
		if !slices.ContainsFunc(sources, func(n node) bool { return n.id == m.from.id }) {
			sources = append(sources, m.from)
		}
	}
	u, err := o.usage(ctx, sources)
	if err != nil {
		return err
	}
	o.show(moves, u)
	if err := o.checkRoom(ctx, moves); err != nil {
		return err
	}
	if o.DryRun {
		fmt.Fprintln(o.Out, "This was a dry run: nothing has changed.")
		return nil
	}
	if prepare != nil {
		if err := prepare(); err != nil {
			return err
		}
	}
	return o.carry(ctx, moves, u)
}

// Rebalance evens out the masters by a measure: slots, memory or load.
func (o *Operator) Rebalance(ctx context.Context, measure string) error {
	nodes, err := o.look(ctx)
	if err != nil {
		return err
	}
	if nodes, err = o.withoutSpares(ctx, nodes, nobody); err != nil {
		return err
	}
	moves, err := o.evenOut(ctx, nodes, measure, nobody)
	if err != nil {
		return err
	}
	return o.perform(ctx, moves, nil)
}

func findMaster(ctx context.Context, nodes []node, name string) (node, error) {
	n, err := find(ctx, nodes, name)
	if err == nil && !n.isMaster() {
		err = fmt.Errorf("%s is a replica; name its master, %s", n, n.master)
	}
	return n, err
}

// Move gives slots to a master.
func (o *Operator) Move(ctx context.Context, ranges []slots.Range, to string) error {
	nodes, err := o.look(ctx)
	if err != nil {
		return err
	}
	target, err := findMaster(ctx, nodes, to)
	if err != nil {
		return err
	}
	var moves []move
	unowned := len(expand(ranges))
	for _, n := range nodes {
		part := intersect(ranges, n.slots)
		if unowned -= len(expand(part)); len(part) > 0 && n.id != target.id {
			moves = append(moves, move{n, target, part})
		}
	}
	if unowned > 0 {
		return fmt.Errorf("%d of these slots have no owner; give them one with CLUSTER ADDSLOTS", unowned)
	}
	return o.perform(ctx, moves, nil)
}
