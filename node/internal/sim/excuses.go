package sim

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/replication"
)

// This file decides when docs/guarantees.md lets a cluster lose acknowledged writes.

// loss is a way in which a node may lose what it holds.
type loss uint8

const (
	processDeath loss = iota
	powerCut
	wipe
)

// noteLoss is called just before nodes suffer a loss together. If the guarantees do not cover
// that, it excuses the round: a shard may forget its keys or, after a power cut, go back.
func (w *world) noteLoss(victims []*machine, how loss) {
	forgets := w.layout.Disk == "memory" || how == wipe
	goesBack := !forgets && how == powerCut && w.layout.Disk != "always"
	if !forgets && !goesBack {
		return
	}
	w.mu.Lock()
	r := w.round
	// A master notices an earlier loss only after a while, and calls its shard ready until then.
	readyIsFresh := time.Since(r.lastBlow) > 2*timeout && !slices.ContainsFunc(w.nodes, func(m *machine) bool { return m.diskFault > 0 })
	r.lastBlow = time.Now()
	w.mu.Unlock()

	var hit []string
	for _, m := range victims {
		hit = append(hit, m.shard())
	}
	w.mu.Lock()
	r.shardsHit = append(r.shardsHit, hit...)
	hit = slices.Clone(r.shardsHit)
	w.mu.Unlock()

	covered := func(shard string) bool {
		masters := w.filter(func(m *machine) bool { return m.masterView() != nil && m.shard() == shard })
		switch {
		case len(masters) == 0:
			return false
		case !slices.Contains(victims, masters[0]), masters[0].isSpare():
			return true
		}
		status := masters[0].status()
		return readyIsFresh && status.FailoverReady && (w.failTogether(victims) || r.calm && w.onlyMasterAndWitness(victims, status))
	}
	if !slices.ContainsFunc(hit, func(shard string) bool { return shard != "" && !covered(shard) }) {
		return
	}
	w.log.Info("EXCUSED: the guarantees do not cover this loss", "nodes", names(victims))
	w.mu.Lock()
	defer w.mu.Unlock()
	if forgets {
		r.mayForget = append(r.mayForget, time.Now())
	}
	r.mayGoBack = r.mayGoBack || goesBack
}

// failTogether reports whether nodes are no more than a shard that is ready must be able to
// lose: one node, one host out of three or more, or one zone out of three or more.
func (w *world) failTogether(nodes []*machine) bool {
	hosts, zones := spread(nodes)
	allHosts, allZones := spread(w.machines())
	return len(nodes) == 1 || hosts == 1 && allHosts >= 3 || zones == 1 && allZones >= 3
}

func spread(nodes []*machine) (hosts, zones int) {
	hostSet, zoneSet := map[*host]bool{}, map[string]bool{}
	for _, m := range nodes {
		hostSet[m.host], zoneSet[m.host.zone] = true, true
	}
	return len(hostSet), len(zoneSet)
}

// onlyMasterAndWitness reports whether a master's one replica is spared.
func (w *world) onlyMasterAndWitness(victims []*machine, master replication.Status) bool {
	replicas := slices.DeleteFunc(slices.Clone(master.Followers), func(f replication.Follower) bool { return f.Witness })
	return len(replicas) == 1 && !slices.ContainsFunc(victims, func(m *machine) bool { return m.id() == replicas[0].Node })
}

func (w *world) everyShardIsReady() bool {
	served := 0
	for _, m := range w.filter((*machine).servesSlots) {
		if view := m.masterView(); view != nil && m.status().FailoverReady {
			served += view.Slots.Len()
		}
	}
	return served == slotCount
}
