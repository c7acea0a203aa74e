package overview

import (
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/slots"
)

// This file judges which failures the cluster would survive. It does no I/O.

// enoughPlaces is how many hosts or zones it takes for a majority of voters to outlast any one.
const enoughPlaces = 3

// A domain is a way in which nodes fail together.
type domain struct {
	name    string
	placeOf func(Node) string // "" if the node names none
}

var (
	hosts   = domain{"host", func(n Node) string { return n.Host }}
	zones   = domain{"zone", func(n Node) string { return n.Zone }}
	domains = []domain{hosts, zones}
)

// places returns the hosts or zones of the nodes, sorted.
func (d domain) places(nodes []Node) (places []string) {
	for _, n := range nodes {
		if place := d.placeOf(n); place != "" {
			places = append(places, place)
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

func (d domain) outside(place string, nodes []Node) int {
	return len(slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return d.placeOf(n) == place }))
}

// judge sets the counts, the warnings and Safe, from the shards and their nodes' reports.
func (o *Overview) judge(reports map[string]report, wantReplicas int) {
	var all []Node
	for _, s := range o.Shards {
		all = append(all, s.Nodes...)
		if s.Served {
			o.SlotsServed += s.SlotCount
		}
	}
	o.Hosts, o.Zones = len(hosts.places(all)), len(zones.places(all))
	o.Safe, o.Warnings = true, []string{}
	if unserved := slots.Count - o.SlotsServed; unserved > 0 {
		o.unsafe(fmt.Sprintf("%d slots are not served", unserved))
	}
	for i := range o.Shards {
		s := &o.Shards[i]
		for _, n := range s.Nodes {
			if n.State == "down" {
				o.warn("node " + n.Addr + " does not answer")
			}
			if n.SaveError != "" {
				o.unsafe("node " + n.Addr + " cannot write its disk, and has stopped voting: " + n.SaveError)
			}
			for _, long := range n.LongScripts {
				o.warn(fmt.Sprintf("node %s has been running the %s %s for %.1f s, which holds up other commands; %s KILL stops it",
					n.Addr, long.Kind, long.Name, float64(long.RunningMS)/1000, strings.ToUpper(long.Kind)))
			}
		}
		if s.SlotCount > 0 && s.Served {
			o.judgeShard(s, reports[s.Nodes[0].ID], all, wantReplicas)
		}
	}
}

func (o *Overview) warn(warning string) { o.Warnings = append(o.Warnings, warning) }

func (o *Overview) unsafe(warning string) {
	o.Safe = false
	o.warn(warning)
}

func (o *Overview) judgeShard(s *Shard, master report, all []Node, wantReplicas int) {
	copies := slices.DeleteFunc(slices.Clone(s.Nodes), func(n Node) bool {
		_, inSync := master.Lags[n.ID]
		return !inSync && n.Role != "master"
	})
	if master.FatalLoss != nil {
		s.FatalLoss = *master.FatalLoss
	} else if s.FailoverReady { // an older build, which counts only nodes
		s.FatalLoss = fatalLoss(copies, master.Witness, all)
		s.FailoverReady = s.FatalLoss == ""
	}
	couldNot := "the shard of " + s.Nodes[0].Addr + " could not survive "
	switch {
	case len(s.Nodes) == 1:
		o.warn(couldNot + "a failure: it has no replica")
		o.Safe = o.Safe && wantReplicas == 0
	case len(copies) == 1:
		o.unsafe(couldNot + "a failure: no replica is in sync")
	case s.FatalLoss != "":
		o.unsafe(couldNot + "the loss of " + s.FatalLoss)
	case !s.FailoverReady && len(all) < 3:
		o.warn(couldNot + "a failure: with no third node for a witness, failover is manual")
	case !s.FailoverReady:
		o.unsafe(couldNot + "a failure: it has no witness yet")
	default:
		// Two places promise nothing, but the data could at least be in both.
		for _, d := range domains {
			place := d.placeOf(copies[0])
			if place != "" && len(d.places(all)) > 1 && d.outside(place, copies) == 0 {
				o.warn(couldNot + "the loss of " + d.name + " " + place + ", which has all its data")
				return
			}
		}
	}
}

// fatalLoss names a host or zone that has all copies of a shard, or half its voters.
func fatalLoss(copies []Node, witness string, all []Node) string {
	voters := slices.Clone(copies)
	if i := slices.IndexFunc(all, func(n Node) bool { return n.ID == witness }); i >= 0 {
		voters = append(voters, all[i])
	}
	for _, d := range domains {
		if len(d.places(all)) < enoughPlaces {
			continue
		}
		for _, place := range d.places(voters) {
			keepsMajority := 2*d.outside(place, voters) > len(voters)
			if !keepsMajority || d.outside(place, copies) == 0 {
				return d.name + " " + place
			}
		}
	}
	return ""
}
