package triage

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/slots"
)

// Problem is something that is broken.
type Problem struct {
	What, Cure string
	// Loses says what the cure gives up. It is empty if that is nothing.
	Loses string
	// Steps carry the cure out. There are none if it is up to the operator.
	Steps []Step
}

// Action is a kind of step.
type Action uint8

// The actions, each on the node at Step.Addr.
const (
	Meet      Action = iota // bring it into the cluster
	Forget                  // forget the node with the id Other; any node will do, so Addr is empty
	AddSlots                // give it Slots, which start empty
	Equip                   // give it the libraries of functions that the node at Other has
	Replicate               // make it a replica of the master at Other
	TakeOver                // make it its shard's master, if need be without a majority
)

// Step is one step of a cure.
type Step struct {
	Action      Action
	Addr, Other string
	Slots       []slots.Range
}

// doctor keeps two cures from using one blank node.
type doctor struct {
	Cluster
	blanks  []Node // those in the cluster, and the newcomers at the addresses of lost nodes
	masters []Node // of the shards that serve slots, or will once they are cured
}

// Diagnose returns what is broken, in the order in which it must be cured.
func (c Cluster) Diagnose() (problems []Problem) {
	d := &doctor{Cluster: c, blanks: c.blanks()}
	unowned := setOf([]slots.Range{{Last: slots.Count - 1}})
	var lost, leaderless []Shard
	for _, s := range c.Shards {
		unowned.Subtract(setOf(s.Slots))
		switch {
		case len(s.Slots) == 0:
		case s.Served:
			d.masters = append(d.masters, s.Nodes[0])
		case s.lost():
			lost = append(lost, s)
			d.addNewcomers(s)
		default:
			leaderless = append(leaderless, s)
		}
	}
	if unowned.Len() == slots.Count {
		return []Problem{{What: "No slot has an owner: the cluster has not formed.", Cure: "The log of a --join node says what it waits for."}}
	}
	for _, s := range leaderless {
		problems = append(problems, d.leaderless(s))
	}
	for i, s := range lost {
		problems = append(problems, d.lostShard(s, len(lost)-1-i))
	}
	if unowned.Len() > 0 {
		p := Problem{What: describeSlots(unowned.Ranges()) + " no owner.", Loses: "any keys that they had"}
		problems = append(problems, d.rehouse(p, unowned.Ranges(), nil, 0))
	}
	for _, s := range c.Shards {
		problems = append(problems, d.stranded(s)...)
	}
	for _, s := range c.Shards {
		if s.Served || len(s.Slots) == 0 && !d.isFrozenFor(s) {
			problems = append(problems, d.ailingNodes(s)...)
		}
	}
	return problems
}

func (d *doctor) addNewcomers(s Shard) {
	for _, n := range s.Nodes {
		if n.Found == Newcomer && !slices.ContainsFunc(d.blanks, sameAddr(n)) {
			d.blanks = append(d.blanks, n)
		}
	}
}

func sameAddr(n Node) func(Node) bool { return func(other Node) bool { return other.Addr == n.Addr } }

// takeBlank returns the blank node that rates highest, and the step that brings it in, if it needs one.
func (d *doctor) takeBlank(rate func(Node) int) (Node, []Step) {
	n := slices.MaxFunc(d.blanks, func(a, b Node) int { return cmp.Compare(rate(a), rate(b)) })
	d.blanks = slices.DeleteFunc(d.blanks, sameAddr(n))
	if n.Found == Newcomer {
		return n, []Step{{Action: Meet, Addr: n.Addr}}
	}
	return n, nil
}

func forget(nodes ...Node) (steps []Step) {
	for _, n := range nodes {
		steps = append(steps, Step{Action: Forget, Other: n.ID})
	}
	return steps
}

// lostShard leaves a blank node for each of the lost shards that follow.
func (d *doctor) lostShard(s Shard, following int) Problem {
	// The source of a move takes these back.
	owned := setOf(s.Slots)
	for _, source := range d.Shards {
		if source.FrozenFor == s.ID {
			owned.Subtract(setOf(source.Frozen))
		}
	}
	p := Problem{
		What:  describeSlots(s.Slots) + " lost every node: " + describeNodes(s.Nodes) + ".",
		Cure:  "Forget those nodes. ",
		Loses: allKeys(s),
		Steps: forget(s.Nodes...),
	}
	if owned.Len() == 0 {
		return p
	}
	return d.rehouse(p, owned.Ranges(), s.Nodes, following)
}

// allKeys says what it loses to start a shard's slots empty.
func allKeys(s Shard) string {
	const loss = "every key in those slots"
	if slices.ContainsFunc(s.Nodes, func(n Node) bool { return n.Down() && !n.replaced() }) {
		return loss + ". If a node can still be started on its directory, do that instead; and be sure that none runs out of reach, or it would serve on"
	}
	return loss
}

// rehouse adds to a cure that slots go to a blank node, with replicas in place of the former
// nodes, or else to the masters. It makes no replicas of the last so many blank nodes.
func (d *doctor) rehouse(p Problem, ranges []slots.Range, former []Node, reserved int) Problem {
	if len(d.blanks) == 0 || len(former) == 0 && d.isSmall(ranges) {
		return d.shareOut(p, ranges)
	}
	wasHere := func(n Node) int { return rank(slices.ContainsFunc(former, sameAddr(n))) }
	heir, meet := d.takeBlank(func(n Node) int { return wasHere(n) + rank(len(former) > 0 && n.Addr == former[0].Addr) })
	p.Cure += "Give the slots to the blank node at " + heir.Addr
	p.Steps = append(p.Steps, meet...)
	p.Steps = append(p.Steps, d.equip(heir)...)
	p.Steps = append(p.Steps, Step{Action: AddSlots, Addr: heir.Addr, Slots: ranges})
	places := map[string]bool{}
	for _, n := range former {
		places[n.Addr] = true
	}
	for range min(len(places)-1, len(d.blanks)-reserved) {
		replica, meet := d.takeBlank(func(n Node) int { return 2*rank(n.Host != heir.Host) + wasHere(n) })
		p.Cure += ", and make " + replica.Addr + " its replica"
		p.Steps = append(append(p.Steps, meet...), Step{Action: Replicate, Addr: replica.Addr, Other: heir.Addr})
	}
	p.Cure += "."
	return p
}

// equip returns the step that gives an empty master the cluster's functions, if another master has kept them.
func (d *doctor) equip(heir Node) []Step {
	if len(d.masters) == 0 {
		return nil
	}
	return []Step{{Action: Equip, Addr: heir.Addr, Other: d.masters[0].Addr}}
}

// isSmall reports whether slots are too few to be worth a shard: under half of what the masters have on average.
func (d *doctor) isSmall(ranges []slots.Range) bool {
	return 2*setOf(ranges).Len()*len(d.masters) < d.SlotsServed
}

func (d *doctor) shareOut(p Problem, ranges []slots.Range) Problem {
	if len(d.masters) == 0 {
		return Problem{What: p.What, Cure: "Start a blank node with --join, to take the slots, and run this again."}
	}
	parts, total, seen := make([]slots.Set, len(d.masters)), setOf(ranges).Len(), 0
	for _, r := range ranges {
		for slot := r.First; slot <= r.Last; slot++ {
			parts[seen*len(parts)/total].Add(slots.Range{First: slot, Last: slot})
			seen++
		}
	}
	var addrs []string
	for i, master := range d.masters {
		if parts[i].Len() > 0 {
			addrs = append(addrs, master.Addr)
			p.Steps = append(p.Steps, Step{Action: AddSlots, Addr: master.Addr, Slots: parts[i].Ranges()})
		}
	}
	p.Cure += "Give the slots to " + strings.Join(addrs, ", ") + "."
	return p
}

// leaderless is for a shard that is not served, though some of its nodes run.
func (d *doctor) leaderless(s Shard) Problem {
	what := describeSlots(s.Slots) + " no master"
	if running := filter(s.Nodes, Node.mayRun); len(running) > 0 {
		return Problem{
			What: what + ": " + describeNodes(running) + ".",
			Cure: "Mend the network, or let the node start. If it is never to serve again, stop it and run this again.",
		}
	}
	if down := filter(s.Nodes, Node.Down); len(down) > 0 {
		what += ": " + describeNodes(down)
	}
	able := filter(s.Nodes, func(n Node) bool { return n.up() && n.SaveError == "" })
	if len(able) == 0 {
		return Problem{What: what + ". The nodes that run cannot write their disks.", Cure: "Free space, or repair the disks. The nodes come back by themselves."}
	}
	best := slices.MaxFunc(able, func(a, b Node) int {
		return cmp.Or(cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.Offset, b.Offset), cmp.Compare(a.Keys, b.Keys))
	})
	p := Problem{
		What:  what + ". Too few voters are left to elect one.",
		Cure:  fmt.Sprintf("Have %s take over, with the %d keys that it holds.", best.Addr, best.Keys),
		Loses: "any acknowledged write that " + best.Addr + " lacks, so older values may come back",
		Steps: []Step{{Action: TakeOver, Addr: best.Addr}},
	}
	// It has restarted, or is a spare that joined before it knew the master to be dead.
	if best.Generation == 0 && best.Keys == 0 {
		p.What, p.Cure = what+". No node that runs has a copy.", "Have "+best.Addr+" take over, empty."
		p.Loses, p.Steps = allKeys(s), append(p.Steps, d.equip(best)...)
	}
	d.masters = append(d.masters, best)
	return p
}

func (d *doctor) isFrozenFor(target Shard) bool {
	return slices.ContainsFunc(d.Shards, func(source Shard) bool { return source.FrozenFor == target.ID })
}

// stranded is for a shard that may wait in vain to hear whether a move of slots has arrived.
func (d *doctor) stranded(source Shard) []Problem {
	if source.FrozenFor == "" || !source.Served {
		return nil
	}
	master := source.Nodes[0].Addr
	p := Problem{
		What:  describeSlots(source.Frozen) + " been frozen on " + master + " for a move to a shard that is gone.",
		Cure:  "Have " + master + " take them back.",
		Loses: "every key in those slots, since the target may have taken writes",
	}
	if i := slices.IndexFunc(d.Shards, func(s Shard) bool { return s.ID == source.FrozenFor }); i >= 0 {
		target := d.Shards[i]
		if !target.lost() {
			return nil
		}
		if len(target.Slots) == 0 { // or else it has a cure of its own
			p.Cure, p.Steps = "Forget its nodes: "+describeNodes(target.Nodes)+". "+p.Cure, forget(target.Nodes...)
		}
	}
	p.Steps = append(p.Steps, Step{Action: AddSlots, Addr: master, Slots: source.Frozen})
	return []Problem{p}
}

// ailingNodes is for a shard that is served, or has no slots.
func (d *doctor) ailingNodes(s Shard) (problems []Problem) {
	master, copies := s.Nodes[0], len(filter(s.Nodes, Node.up))
	for _, n := range s.Nodes {
		p := Problem{What: "Node " + describeNodes([]Node{n}) + "."}
		switch wantsReplica := len(s.Slots) > 0; {
		case n.SaveError != "":
			p.What, p.Cure = "Node "+n.Addr+" cannot write its disk: "+n.SaveError, "Free space, or repair the disk. The node comes back by itself."
		case n.up():
			continue
		case n.mayRun():
			p.Cure = "Mend the network, or let the node start."
		case n.replaced():
			p.Cure, p.Steps = "Forget it.", forget(n)
			if n.Found == Newcomer && wantsReplica {
				p.Cure += " Make the blank node a replica of " + master.Addr + "."
				p.Steps = append(p.Steps, Step{Action: Meet, Addr: n.Addr}, Step{Action: Replicate, Addr: n.Addr, Other: master.Addr})
			}
		case wantsReplica && copies == 1 && len(d.blanks) > 0:
			replica, meet := d.takeBlank(func(n Node) int { return rank(n.Host != master.Host) })
			p.Cure = "Make the blank node at " + replica.Addr + " a replica of " + master.Addr + ", which has no other."
			p.Steps = slices.Concat(meet, []Step{{Action: Replicate, Addr: replica.Addr, Other: master.Addr}})
			copies++
		default:
			p.Cure = "Start it again, or a blank node with --join in its place. If it is gone for good: shoal cluster remove " + n.ID
		}
		problems = append(problems, p)
	}
	return problems
}

// describeSlots returns the subject and verb of a sentence, such as "Slots 0-9, 20 have".
func describeSlots(ranges []slots.Range) string {
	const shown = 4
	if len(ranges) == 1 && ranges[0].First == ranges[0].Last {
		return "Slot " + ranges[0].String() + " has"
	}
	var words []string
	for _, r := range ranges[:min(shown, len(ranges))] {
		words = append(words, r.String())
	}
	if len(ranges) > shown {
		words = append(words, strconv.Itoa(len(ranges)-shown)+" more ranges")
	}
	return "Slots " + strings.Join(words, ", ") + " have"
}

// describeNodes says what has become of nodes that are down.
func describeNodes(nodes []Node) string {
	var each []string
	for _, n := range nodes {
		each = append(each, fmt.Sprintf("%s (%.8s) %s", n.Addr, n.ID, [...]string{
			Nobody:   "does not answer",
			Itself:   "runs, but is cut off from the cluster",
			Mute:     "takes connections and does not answer",
			Another:  "has been replaced at its address",
			Newcomer: "has been replaced by a blank node that is in no cluster",
		}[n.Found]))
	}
	return strings.Join(each, "; ")
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}
