package differential

import (
	"slices"
	"strings"
)

// This file holds the pushes that rightly differ. docs/pubsub.md lists them.

// changesGroups are the commands that change what a stream knows beside its entries. Redis invalidates
// nothing for them, and replicates some as other commands, whose events its replicas then send.
var changesGroups = []string{"xgroup", "xreadgroup", "xack", "xackdel", "xnack", "xclaim", "xautoclaim", "xsetid", "xcfgset", "xidmprecord"}

// recipe is the commands of one rule.
type recipe [][]string

// runs reports whether one of the commands has one of these names.
func (s recipe) runs(names ...string) bool {
	return slices.ContainsFunc(s, func(args []string) bool { return slices.Contains(names, strings.ToLower(args[0])) })
}

func (s recipe) mentions(text string) bool {
	return slices.ContainsFunc(slices.Concat(s...), func(arg string) bool { return strings.Contains(strings.ToLower(arg), text) })
}

func (s recipe) count(words ...string) (n int) {
	for _, arg := range slices.Concat(s...) {
		if slices.Contains(words, strings.ToLower(arg)) {
			n++
		}
	}
	return n
}

// splitsRedis reports whether Redis may change a key on its master alone.
func (s recipe) splitsRedis() bool {
	switch {
	case s.runs("bitfield"):
		return s.count("fail") > 0
	case s.runs("msetex"):
		return s.count("ex", "px") > 1
	}
	return s.runs("xadd", "xtrim") && s.count("acked") > 0 && s.count("~") > 0
}

// suits reports whether a tracker would be told the same by both servers after it had sent the commands.
func (s recipe) suits(t tracker) bool {
	if s.runs("sort_ro") && s.mentions("*") {
		return false // Shoal also tracks the keys that a pattern finds
	}
	// In this mode alone, Redis takes a script's writes for those of another client.
	return !t.broadcastsNoLoop || !s.runs("eval", "evalsha", "fcall")
}

// invalidatesAlike reports whether both servers take the commands for changes of the same keys.
func (s recipe) invalidatesAlike() bool {
	// Redis's PFCOUNT saves its result in the key, and its PFDEBUG and SWAPDB tell nobody of a change.
	return !s.runs("pfcount", "pfdebug", "swapdb") && !s.runs(changesGroups...)
}

// essentialEvents drops what may differ from the events of the commands.
func (s step) essentialEvents(events []string, onReplica bool) []string {
	var misses, rest []string
	for _, event := range events {
		switch name, _, _ := strings.Cut(event, " "); {
		case name == "keymiss":
			misses = append(misses, event)
		case onReplica && (name == "hdel" || name == "xdel") && slices.Contains(rest, event): // there may be one for each element
		case onReplica && strings.HasPrefix(name, "xgroup-") && s.runs("xreadgroup", "xclaim", "xautoclaim"):
		default:
			rest = append(rest, event)
		}
	}
	// Shoal's replicas read nothing for a write, and a command may be refused before it reads.
	if onReplica || isError(s.exchanges[len(s.exchanges)-1].redis) {
		return rest
	}
	slices.Sort(misses) // how often a key is looked up, and when, is each server's affair
	return append(slices.Compact(misses), rest...)
}
