package sim

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/replication"
)

// This file asks a cluster to grow or to drain a host, and checks that it places itself. The checks share no code with the node.

// calm returns the Platform's.
func (l Layout) calm() time.Duration {
	const never = 24 * time.Hour
	return cmp.Or(time.Duration(l.Calm)*time.Second, never)
}

// insist has an operator repeat a command until it succeeds: on the first of some nodes, and then on any.
func (w *world) insist(first []*machine, command ...string) {
	w.awaitAll(func() error {
		all := w.machines()
		through := append(first, all[w.random.IntN(len(all))])[0]
		first = nil
		_, err := w.do(through.addr(), command...)
		w.log.Info("an operator's command has ended", "node", through.name, "command", command, "error", err)
		return err
	})
}

// inBackground starts a job, and returns what waits for it.
func (w *world) inBackground(job func()) (wait func()) {
	done := make(chan struct{})
	w.background.Go(func() {
		defer close(done)
		job()
	})
	return func() { <-done }
}

func (w *world) wantedShards() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.growTo
}

// grow sets cluster-masters to one more than the round began with, by way of the target.
func (w *world) grow(f aimed) func() {
	w.mu.Lock()
	w.growTo = max(w.growTo, w.round.shards) + 1
	masters := strconv.Itoa(w.growTo)
	w.mu.Unlock()
	return w.inBackground(func() { w.insist(f.nodes, "CONFIG", "CLUSTER-SET", "cluster-masters", masters) })
}

// drain drains the target's host. It undrains it once the fault's time is over and the host is empty.
func (w *world) drain(f aimed) func() {
	if len(f.nodes) == 0 {
		return nil
	}
	ip := f.nodes[0].ip()
	order := func(subcommand string) {
		w.awaitAll(func() error {
			if f.nodes[0].ip() != ip {
				return nil // it has moved, and the cluster may know no such host any more
			}
			all := w.machines()
			_, err := w.do(all[w.random.IntN(len(all))].addr(), "CLUSTER", subcommand, ip.String())
			return err
		})
	}
	ordered := w.inBackground(func() { order("DRAIN") })
	return func() {
		ordered()
		w.awaitAll(w.checkServed, func() error { return w.checkDrained(ip) })
		order("UNDRAIN")
	}
}

func (m *machine) ip() netip.Addr {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	return m.host.ip
}

// checkDrained returns nil if a host has no master and no vote that a node elsewhere could have.
func (w *world) checkDrained(ip netip.Addr) error {
	here := w.filter(func(m *machine) bool { return m.ip() == ip })
	for _, master := range w.filter((*machine).servesSlots) {
		elsewhere := func(member bool) int {
			return len(w.filter(func(m *machine) bool { return m.ip() != ip && (m.shard() == master.shard()) == member }))
		}
		members, others := elsewhere(true), elsewhere(false)
		if master.ip() == ip && (members > 0 || len(w.filter(func(m *machine) bool { return m.ip() != ip && m.isSpare() })) > 0) {
			return fmt.Errorf("%s is a master on a drained host", master.name)
		}
		for _, f := range master.status().Followers {
			isHere := slices.ContainsFunc(here, func(m *machine) bool { return m.id() == f.Node })
			dispensable := f.Witness && others > 0 || !f.Witness && members+min(others, 1) >= 3
			if f.Voter && isHere && dispensable {
				return fmt.Errorf("a node on a drained host votes in the shard of %s", master.name)
			}
		}
	}
	return nil
}

// checkPlaced returns nil if a healed cluster has grown, has spread its masters, and knows no dead node.
func (w *world) checkPlaced() error {
	if w.layout.Calm == 0 {
		return nil
	}
	return cmp.Or(w.checkGrown(), w.checkSpread(), w.checkNoneIsDead())
}

func (w *world) checkGrown() error {
	masters, wanted := w.filter((*machine).servesSlots), w.wantedShards()
	if wanted == 0 {
		return nil
	}
	if len(masters) > wanted {
		w.fail(fmt.Errorf("%w: it has grown to %d shards, not %d", ErrNotHealed, len(masters), wanted))
	}
	for _, m := range w.machines() {
		if status := m.status(); status.Role == replication.Master && strings.Contains(string(status.Meta), `"growing"`) {
			return fmt.Errorf("the shard of %s is still growing", m.name)
		}
	}
	if len(masters) < wanted && len(w.filter((*machine).isSpare)) > w.layout.Replicas {
		return fmt.Errorf("there are %d shards, and spares for another", len(masters))
	}
	return nil
}

// checkSpread tries every choice of masters.
func (w *world) checkSpread() error {
	masters := w.filter((*machine).servesSlots)
	choices := [][]*machine{nil}
	for _, master := range masters {
		var longer [][]*machine
		for _, m := range w.filter(func(m *machine) bool { return m.shard() == master.shard() }) {
			for _, choice := range choices {
				longer = append(longer, append(slices.Clone(choice), m))
			}
		}
		choices = longer
	}
	for _, choice := range choices {
		if slices.Compare(crowding(choice), crowding(masters)) < 0 {
			return fmt.Errorf("the masters are %v, and %v would be further apart", names(masters), names(choice))
		}
	}
	return nil
}

// crowding counts the pairs of nodes that share a zone, and those that share a host.
func crowding(nodes []*machine) []int {
	zones, hosts := 0, 0
	for i, a := range nodes {
		for _, b := range nodes[:i] {
			if a.host == b.host {
				hosts++
			}
			if a.host == b.host || a.host.zone != "" && a.host.zone == b.host.zone {
				zones++
			}
		}
	}
	return []int{zones, hosts}
}

func (w *world) checkNoneIsDead() error {
	all := w.machines()
	nodes, err := w.do(all[w.random.IntN(len(all))].addr(), "CLUSTER", "NODES")
	if err == nil && strings.Count(nodes, "\n") != len(all) {
		err = errors.New("a node does not know exactly those that run:\n" + nodes)
	}
	return err
}
