package overview

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// This file finds the nodes whose settings or users differ. It does no I/O.

// maxDifferences bounds the warnings about them.
const maxDifferences = 10

// Configuration is what should be the same on all nodes.
type Configuration struct {
	Settings map[string]string `json:"settings"`
	// Users has a fingerprint of each user's rules. An empty one stands for no such user.
	Users map[string]string `json:"users"`
}

// configured is a node that has said what it goes by.
type configured struct {
	addr string
	*Configuration
}

// warnOfDifferences holds each node to what is wanted for the cluster, and in all else to what most nodes have.
func (o *Overview) warnOfDifferences(reports map[string]report, wanted Configuration) {
	var nodes []configured
	var warnings []string
	for _, s := range o.Shards {
		for _, n := range s.Nodes {
			switch r, answered := reports[n.ID]; {
			case r.Configuration != nil && r.Configuration.Users != nil:
				nodes = append(nodes, configured{n.Addr, r.Configuration})
			case answered && r.Configuration == nil && len(wanted.Settings)+len(wanted.Users) > 0:
				warnings = append(warnings, "node "+n.Addr+" differs: it gets the cluster-wide settings and users only once it is upgraded")
			}
		}
	}
	for _, d := range findDifferences(nodes, wanted.Settings, func(c configured) map[string]string { return c.Settings }) {
		warnings = append(warnings, fmt.Sprintf("%s differs on %s: it is %q, and %q %s", d.name, d.where(), d.found, d.usual, d.standard()))
	}
	for _, d := range findDifferences(nodes, wanted.Users, func(c configured) map[string]string { return c.Users }) {
		how := "it has other rules or passwords than " + d.standard()
		if d.found == "" {
			how = "it is missing, and exists " + d.standard()
		} else if d.usual == "" {
			how = "it exists, and does not " + d.standard()
		}
		warnings = append(warnings, fmt.Sprintf("user %q differs on %s: %s", d.name, d.where(), how))
	}
	if more := len(warnings) - maxDifferences; more > 1 {
		warnings = append(warnings[:maxDifferences], fmt.Sprintf("the nodes' settings and users differ in %d more ways", more))
	}
	o.Warnings = append(o.Warnings, warnings...)
}

// difference is one unusual value, with the nodes that have it.
type difference struct {
	name, found, usual string
	addrs              []string
	clusterWide        bool // the usual value is set for the cluster
}

func (d difference) where() string { return strings.Join(d.addrs, ", ") }

func (d difference) standard() string {
	if d.clusterWide {
		return "for the cluster"
	}
	return "on other nodes"
}

func findDifferences(nodes []configured, wanted map[string]string, valuesOf func(configured) map[string]string) (all []difference) {
	names := map[string]string{}
	maps.Copy(names, wanted)
	for _, n := range nodes {
		maps.Copy(names, valuesOf(n))
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		holders := map[string][]string{} // by value
		for _, n := range nodes {
			value := valuesOf(n)[name]
			holders[value] = append(holders[value], n.addr)
		}
		values := slices.Sorted(maps.Keys(holders))
		usual, clusterWide := wanted[name]
		if !clusterWide {
			usual = slices.MaxFunc(values, func(a, b string) int { return len(holders[a]) - len(holders[b]) })
		}
		for _, value := range values {
			if value != usual {
				all = append(all, difference{name, value, usual, holders[value], clusterWide})
			}
		}
	}
	return all
}
