package operate

import (
	"cmp"
	"context"
	"errors"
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

// newcomer returns a node that is blank, or that an earlier try has brought in already.
func (o *Operator) newcomer(ctx context.Context, nodes []node, addr string) (node, error) {
	seen, err := o.nodesSeenBy(ctx, addr)
	if err != nil {
		return node{}, err
	}
	i := slices.IndexFunc(seen, func(n node) bool { return n.self })
	if i < 0 {
		return node{}, fmt.Errorf("%s does not list itself in CLUSTER NODES", addr)
	}
	n := seen[i]
	if !slices.ContainsFunc(nodes, func(known node) bool { return known.id == n.id }) && (len(seen) > 1 || len(n.slots) > 0) {
		return node{}, fmt.Errorf("%s is not blank: start it with --cluster-enabled yes on an empty directory", addr)
	}
	return n, nil
}

// Add brings in blank nodes: as replicas of a master if one is named, and else as
// a new shard that gets its share of the slots, the first being its master.
func (o *Operator) Add(ctx context.Context, addrs []string, replicaOf string) error {
	nodes, err := o.look(ctx)
	if err != nil {
		return err
	}
	for _, n := range nodes {
		if err := n.checkAnswers(); err != nil && len(n.slots) > 0 && replicaOf == "" {
			return err // a new shard takes slots from every other
		}
	}
	var fresh []node
	for _, addr := range addrs {
		n, err := o.newcomer(ctx, nodes, addr)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(fresh, func(other node) bool { return other.id == n.id }) {
			return fmt.Errorf("%s is named twice", addr)
		}
		fresh = append(fresh, n)
	}
	master, replicas := fresh[0], fresh[1:]
	var moves []move
	if replicaOf != "" {
		replicas = fresh
		master, err = findMaster(ctx, nodes, replicaOf)
	} else if !master.isMaster() {
		err = fmt.Errorf("%s is a replica in this cluster already", master)
	} else {
		fmt.Fprintf(o.Out, "Add %s as a master.\n", master)
		others := slices.DeleteFunc(slices.Clone(nodes), func(n node) bool { return len(n.slots) == 0 || n.id == master.id })
		moves, err = o.evenOut(ctx, append(others, master), "slots", nobody)
	}
	if err != nil {
		return err
	}
	for _, n := range replicas {
		fmt.Fprintf(o.Out, "Add %s as a replica of %s.\n", n, master)
	}
	return o.perform(ctx, moves, func() error {
		for _, n := range fresh {
			if _, err := o.ask(ctx, o.Seed, "CLUSTER", "MEET", n.ip, n.port, n.bus); err != nil {
				return err
			}
		}
		if err := o.await(ctx, master.addr(), "the cluster", lists(append(nodes, fresh...))); err != nil {
			return err
		}
		for _, n := range replicas {
			if err := o.replicate(ctx, n, master); err != nil {
				return err
			}
		}
		return nil
	})
}

func lists(wanted []node) func([]node) bool {
	return func(seen []node) bool {
		return !slices.ContainsFunc(wanted, func(w node) bool {
			return !slices.ContainsFunc(seen, func(n node) bool { return n.id == w.id })
		})
	}
}

func (o *Operator) replicate(ctx context.Context, replica, master node) error {
	if err := o.await(ctx, replica.addr(), master.addr(), lists([]node{master})); err != nil {
		return err
	}
	_, err := o.ask(ctx, replica.addr(), "CLUSTER", "REPLICATE", master.id)
	return err
}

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
