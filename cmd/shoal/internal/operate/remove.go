package operate

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

// Remove takes nodes out of the cluster and leaves them blank. A master's slots
// move to the other masters first, and so do those of its replicas that stay.
func (o *Operator) Remove(ctx context.Context, names []string) error {
	nodes, err := o.look(ctx)
	if err != nil {
		return err
	}
	going := map[string]bool{}
	for _, name := range names {
		n, err := find(ctx, nodes, name)
		if err != nil && o.isForgotten(ctx, nodes, name) {
			fmt.Fprintf(o.Out, "%s has been forgotten already.\n", name)
			continue
		}
		if err != nil {
			return err
		}
		if err := n.checkAnswers(); err != nil && len(n.slots) > 0 {
			return err
		}
		going[n.id] = true
		fmt.Fprintf(o.Out, "Remove %s.\n", n)
	}
	leaves := func(n node) bool { return going[n.id] }
	if nodes, err = o.withoutSpares(ctx, nodes, leaves); err != nil {
		return err
	}
	staying := slices.DeleteFunc(slices.Clone(nodes), func(n node) bool { return going[n.id] || n.failed })
	if !slices.ContainsFunc(staying, node.isMaster) {
		return errors.New("no master would be left")
	}
	var moves []move
	if slices.ContainsFunc(nodes, func(n node) bool { return going[n.id] && len(n.slots) > 0 }) {
		if moves, err = o.evenOut(ctx, nodes, "slots", leaves); err != nil {
			return err
		}
	}
	adoptions := rehome(staying, going)
	for _, a := range adoptions {
		fmt.Fprintf(o.Out, "Make %s a replica of %s.\n", a.replica, a.master)
	}
	o.Seed = staying[0].addr()
	stopGrowth, err := o.planShrinking(ctx, going, staying, moves)
	if err != nil {
		return err
	}
	if err := o.perform(ctx, moves, stopGrowth); err != nil || o.DryRun {
		return err
	}
	for _, a := range adoptions {
		if err := o.replicate(ctx, a.replica, a.master); err != nil {
			return err
		}
	}
	return o.dismiss(ctx, leaves)
}

type adoption struct{ replica, master node }

// rehome gives each replica whose master goes to the master with the fewest.
func rehome(staying []node, going map[string]bool) (adoptions []adoption) {
	count := map[string]int{}
	for _, n := range staying {
		count[n.master]++
	}
	masters := slices.DeleteFunc(slices.Clone(staying), func(n node) bool { return !n.isMaster() })
	for _, n := range staying {
		if going[n.master] {
			master := slices.MinFunc(masters, func(a, b node) int { return count[a.id] - count[b.id] })
			count[master.id]++
			adoptions = append(adoptions, adoption{n, master})
		}
	}
	return adoptions
}

func (o *Operator) dismiss(ctx context.Context, leaves func(node) bool) error {
	drained := func(seen []node) bool {
		return !slices.ContainsFunc(seen, func(n node) bool { return leaves(n) && len(n.slots) > 0 })
	}
	if err := o.await(ctx, o.Seed, "the nodes without slots", drained); err != nil {
		return err
	}
	// Clients that still send it commands are redirected until they have reloaded the slots.
	nodes := slices.DeleteFunc(slices.Clone(o.known), func(n node) bool { return !leaves(n) })
	for _, n := range nodes {
		if !n.failed && n.isMaster() {
			if err := o.awaitQuiet(ctx, n); err != nil {
				return err
			}
		}
	}
	for _, n := range nodes {
		if _, err := o.ask(ctx, o.Seed, "CLUSTER", "FORGET", n.id); err != nil {
			return err
		}
	}
	for _, masters := range []bool{false, true} { // replicas first, or they would take over
		for _, n := range nodes {
			if n.isMaster() != masters {
				continue
			}
			if !n.failed {
				if _, err := o.ask(ctx, n.addr(), "CLUSTER", "RESET", "SOFT"); err != nil {
					return err
				}
			}
			fmt.Fprintf(o.Out, "Removed %s.\n", n)
		}
	}
	return nil
}

// awaitQuiet waits a while for a drained master to stop redirecting clients. Once blank, it could only refuse them.
func (o *Operator) awaitQuiet(ctx context.Context, n node) error {
	const quiet, tries = 10 * pollPause, 20
	var last string
	for try := range tries {
		reply, err := o.ask(ctx, n.addr(), "INFO", "errorstats")
		errorCounts, _ := reply.Text()
		if err != nil || try > 0 && errorCounts == last {
			return err
		}
		last = errorCounts
		if err := sleep(ctx, quiet); err != nil {
			return err
		}
	}
	return nil
}
