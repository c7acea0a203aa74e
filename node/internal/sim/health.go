package sim

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
)

// This file checks promises 4 and 5.

const (
	// healLimit is how long a cluster has to heal once the faults have stopped.
	healLimit = 90 * time.Second
	// failoverLimit is how long it has to serve again after a loss that it called safe.
	failoverLimit = 3 * time.Second
)

// watchOwners checks, until stop is closed, that no two nodes would answer for one slot.
// Two leased masters of one shard are such nodes too.
func (w *world) watchOwners(stop <-chan struct{}) {
	const pause = 20 * time.Millisecond
	ticker := time.NewTicker(pause)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
		case <-stop:
			return
		}
		served := map[string]*gate.View{}
		for _, m := range w.machines() {
			view := m.masterView()
			if view == nil {
				continue
			}
			for name, theirs := range served {
				own := view.Slots
				own.Subtract(&theirs.Slots)
				// The leases come last, since asking for one keeps it from lapsing.
				if now := time.Now(); own != view.Slots && view.Stream.Leased(now) && theirs.Stream.Leased(now) {
					w.fail(fmt.Errorf("%w: %s and %s", ErrTwoOwners, name, m.name))
				}
			}
			served[m.name] = view
		}
	}
}

// checkServed returns nil if every slot has a master.
func (w *world) checkServed() error {
	served := 0
	for _, m := range w.machines() {
		if view := m.masterView(); view != nil {
			served += view.Slots.Len()
		}
	}
	if served != slotCount {
		return fmt.Errorf("%d slots are served", served)
	}
	return nil
}

// checkHealed returns nil if the cluster has nothing more to repair, as far as its nodes allow.
func (w *world) checkHealed() error {
	if err := w.checkServed(); err != nil {
		return err
	}
	all := w.machines()
	for _, m := range all {
		switch status := m.status(); {
		case m.running() == nil:
			return fmt.Errorf("%s has not started", m.name)
		case status.SaveError != nil:
			return fmt.Errorf("%s still says %w", m.name, status.SaveError)
		case status.Role != replication.Master && !status.InSync:
			return fmt.Errorf("%s is not in sync", m.name)
		}
	}
	for _, m := range w.filter((*machine).servesSlots) {
		status := m.status()
		replicas := len(w.filter(func(other *machine) bool { return other.shard() == status.Shard })) - 1
		switch {
		case replicas < w.layout.Replicas && slices.ContainsFunc(all, (*machine).isSpare):
			return fmt.Errorf("%s lacks a replica, and a node is spare", m.name)
		case replicas > 0 && len(all) >= 3 && !status.FailoverReady && status.FatalLoss == "":
			return fmt.Errorf("%s is not ready to fail over", m.name)
		}
	}
	return nil
}

// checkAgreed returns nil if no slots are moving, and all nodes tell clients the same, true story.
func (w *world) checkAgreed() error {
	for _, m := range w.machines() {
		if tasks, err := w.do(m.addr(), "CLUSTER", "MIGRATION", "STATUS", "ALL"); err != nil {
			return err
		} else if m.masterView() != nil && (strings.Contains(tasks, "\nrunning\r") || strings.Contains(tasks, "\nnone\r")) {
			return fmt.Errorf("%s is still importing slots", m.name)
		}
		for key := range keyCount {
			master := w.masterOf(key)
			if master == nil {
				return fmt.Errorf("key %d has no master", key)
			}
			_, err := w.do(m.addr(), "EXISTS", keyNames()[keySlot(key)])
			redirected := codeOf(err) == "MOVED" && strings.HasSuffix(err.Error(), " "+master.addr())
			if err != nil && !redirected {
				return fmt.Errorf("%s answers for a key of %s with %w", m.name, master.name, err)
			}
		}
	}
	return nil
}

// checkCopies returns nil if each replica holds what its master holds.
func (w *world) checkCopies() error {
	digests := map[string]string{}
	for _, m := range w.machines() {
		digest, err := w.do(m.addr(), "DEBUG", "DIGEST")
		if err != nil {
			return err
		}
		libraries, err := w.do(m.addr(), "FUNCTION", "DUMP")
		if err != nil {
			return err
		}
		digest += libraries
		if other, seen := digests[m.shard()]; seen && other != digest {
			return fmt.Errorf("%s holds other data than another node of its shard", m.name)
		}
		digests[m.shard()] = digest
	}
	return nil
}

// awaitAll waits until all checks pass in a row, and fails the run if they never do.
func (w *world) awaitAll(checks ...func() error) {
	err := w.await(healLimit, func() error {
		for _, check := range checks {
			if err := check(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		w.fail(fmt.Errorf("%w: %w", ErrNotHealed, err))
	}
}

// checkFormed returns nil if the nodes that have just met stand as the layout says.
func (w *world) checkFormed() error {
	masters := w.filter((*machine).servesSlots)
	if len(masters) != w.layout.Masters {
		return fmt.Errorf("there are %d masters", len(masters))
	}
	for _, m := range masters {
		shard := m.shard()
		if members := w.filter(func(other *machine) bool { return other.shard() == shard }); len(members) != 1+w.layout.Replicas {
			return fmt.Errorf("the shard of %s has the nodes %v", m.name, names(members))
		}
	}
	return nil
}

// callsItselfSafe reports whether /readyz would answer 200, and every master has failover_ready:1.
func (w *world) callsItselfSafe() bool {
	if !w.everyShardIsReady() {
		return false
	}
	all := w.machines()
	text, err := w.do(all[w.random.IntN(len(all))].addr(), "CLUSTER", "OVERVIEW")
	var overview struct{ Safe bool }
	return err == nil && json.Unmarshal([]byte(text), &overview) == nil && overview.Safe && w.everyShardIsReady()
}

// loseWhenSafe takes the cluster at its word: the moment that it calls itself safe, some nodes are
// lost. Every slot must be served again before they return.
func (w *world) loseWhenSafe(targets string, slowly bool) {
	time.Sleep(2 * timeout) // until then, a master may not have noticed the last fault
	safe := false
	_ = w.await(healLimit, func() error { // a cluster that stays unhealed is reported later
		if safe = w.callsItselfSafe(); safe || w.checkHealed() == nil {
			return nil
		}
		return errors.New("not yet")
	})
	victims := w.resolve(targets, nil)
	if !safe || len(victims) == 0 || !w.failTogether(victims) {
		return
	}
	w.log.Info("LOSING what the cluster calls safe to lose", "nodes", names(victims))
	if slowly {
		defer kinds["slow-disk"].begin(w, aimed{nodes: w.machines()})()
	}
	begin := w.kill
	if _, mates := w.withHostMates(victims); len(mates) == len(victims) && w.random.IntN(2) == 0 {
		begin = w.cutPower
	}
	defer begin(aimed{nodes: victims})()
	time.Sleep(timeout) // the masters that are left hold their leases until now
	if err := w.await(failoverLimit-timeout, w.checkServed); err != nil {
		w.fail(fmt.Errorf("%w: without %v, %w", ErrNotSafe, names(victims), err))
	}
}
