package operate

import (
	"context"
	"fmt"
	"slices"
)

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
