package sim

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/replication"
)

// This file turns the targets of a fault into nodes. They go by role, since roles differ from run to run.

var targetSyntax = regexp.MustCompile(`^(host:|zone:)?((master|replica|witness|key):[0-5]|node:\d+|spares?|masters|all|rest|nobody)$`)

func checkTargets(lists ...string) error {
	for _, list := range lists {
		for target := range strings.SplitSeq(list, ",") {
			if !targetSyntax.MatchString(target) {
				return fmt.Errorf("%q is not a target", target)
			}
		}
	}
	return nil
}

// resolve returns the nodes that a list of targets names now. "rest" is all but the others.
func (w *world) resolve(list string, others []*machine) []*machine {
	var named []*machine
	for target := range strings.SplitSeq(list, ",") {
		named = append(named, w.resolveOne(target, others)...)
	}
	return w.filter(func(m *machine) bool { return slices.Contains(named, m) })
}

func (w *world) resolveOne(target string, others []*machine) []*machine {
	role, rest, _ := strings.Cut(target, ":")
	number, _ := strconv.Atoi(rest)
	sharing := func(same func(a, b *machine) bool) []*machine {
		inner := w.resolveOne(rest, others)
		return w.filter(func(m *machine) bool {
			return slices.ContainsFunc(inner, func(other *machine) bool { return same(m, other) })
		})
	}
	switch role {
	case "host":
		return sharing(func(a, b *machine) bool { return a.host == b.host })
	case "zone":
		return sharing(func(a, b *machine) bool { return a.host == b.host || a.host.zone != "" && a.host.zone == b.host.zone })
	case "master", "key":
		return w.filter(func(m *machine) bool { return m == w.masterOf(number) })
	case "replica", "witness":
		return w.follower(w.masterOf(number), role == "witness")
	case "node":
		all := w.machines()
		return all[number%len(all):][:1]
	case "spare":
		spares := w.filter((*machine).isSpare)
		return spares[:min(1, len(spares))]
	case "spares":
		return w.filter((*machine).isSpare)
	case "masters":
		return w.filter((*machine).servesSlots)
	case "all", "rest":
		return w.filter(func(m *machine) bool { return !slices.Contains(others, m) })
	}
	return nil
}

// masterOf returns the node that serves the key with that number, or nil.
func (w *world) masterOf(key int) *machine { return w.masterOfSlot(keySlot(key)) }

func (w *world) masterOfSlot(slot int) *machine {
	for _, m := range w.machines() {
		if view := m.masterView(); view != nil && view.Slots.Has(slot) {
			return m
		}
	}
	return nil
}

// follower returns one of a master's replicas, or the node of its witness, if it has any.
func (w *world) follower(master *machine, witness bool) []*machine {
	if master == nil {
		return nil
	}
	followers := master.status().Followers
	found := w.filter(func(m *machine) bool {
		return slices.ContainsFunc(followers, func(f replication.Follower) bool { return f.Witness == witness && f.Node == m.id() })
	})
	return found[:min(1, len(found))]
}
