package triage

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/slots"
)

// shard has nodes such as "a1", which is on host a. A suffix says that it is down, and what is at its address.
func shard(first, last int, nodes string) Shard {
	findings := map[string]Finding{"dead": Nobody, "cut": Itself, "paused": Mute, "replaced": Another, "new": Newcomer}
	s := Shard{ID: nodes[:2]}
	if last > 0 {
		s.Slots = []slots.Range{{First: first, Last: last}}
	}
	for _, word := range strings.Fields(nodes) {
		name, finding, down := strings.Cut(word, "-")
		n := Node{ID: "id" + word, Addr: name, Host: name[:1], State: "online", Found: findings[finding]}
		if down {
			n.State = "down"
		}
		s.Nodes = append(s.Nodes, n)
	}
	s.Served = s.Nodes[0].up()
	return s
}

func blank(node string) Shard { return shard(0, 0, node) }

func TestDiagnose(t *testing.T) {
	const last = slots.Count - 1
	second := func(nodes string, more ...Shard) []Shard {
		return append([]Shard{shard(0, 99, "a1 b1"), shard(100, last, nodes)}, more...)
	}
	frozen := func(shards []Shard, target string) []Shard {
		shards[0].Frozen, shards[0].FrozenFor = []slots.Range{{First: 90, Last: 99}}, target
		return shards
	}
	behind := second("b2-dead c2 c3")
	behind[1].Nodes[1].Generation, behind[1].Nodes[2].Generation, behind[1].Nodes[2].Offset = 1, 1, 7
	for name, c := range map[string]struct {
		shards []Shard
		want   string // each problem's steps, with a ! if they lose data
	}{
		"all is well": {second("b2 c2", blank("d1")), ""},
		"a lost shard goes to those that replaced its nodes": {
			second("b2-replaced c2-replaced", blank("b3"), blank("c2"), blank("b2")),
			"[! forget idb2-replaced, forget idc2-replaced, equip b2 a1, add b2 [100-16383], replicate c2 b2]",
		},
		"even if they are in no cluster": {
			second("b2-new c2-new"), "[! forget idb2-new, forget idc2-new, meet b2, equip b2 a1, add b2 [100-16383], meet c2, replicate c2 b2]",
		},
		"or else to the masters": {
			[]Shard{shard(0, 9, "a1-dead"), shard(10, 99, "b1"), shard(100, last, "c1")}, "[! forget ida1-dead, add b1 [0-4], add c1 [5-9]]",
		},
		"masters come before replicas": {
			[]Shard{shard(0, 99, "a1-dead b1-dead"), shard(100, last, "b2-dead c2-dead"), blank("d1"), blank("d2")},
			"[! forget ida1-dead, forget idb1-dead, add d1 [0-99]][! forget idb2-dead, forget idc2-dead, add d2 [100-16383]]",
		},
		"a shard that is cut off is not lost":       {second("b2-cut c2-dead", blank("d1")), "[]"},
		"nor is one that is paused":                 {second("b2-paused c2"), "[]"},
		"the longest copy takes over":               {behind, "[! takeover c3]"},
		"a spare that has no copy yet starts empty": {second("b2-replaced c2-replaced c2"), "[! takeover c2, equip c2 a1]"},
		"and may then take lost slots": {
			[]Shard{shard(0, 9, "a1-dead"), shard(10, last, "b2-dead c2")}, "[! takeover c2][! forget ida1-dead, add c2 [0-9]]",
		},
		"a few slots without an owner":     {[]Shard{shard(5, last, "a1 b1"), blank("d1")}, "[! add a1 [0-4]]"},
		"a shard's worth of them":          {[]Shard{shard(8000, last, "a1 b1"), blank("d1")}, "[! equip d1 a1, add d1 [0-7999]]"},
		"a cluster that has not formed":    {[]Shard{blank("a1"), blank("b1")}, "[]"},
		"a replica that is down":           {second("b2 c2-dead"), "[]"},
		"with a blank node at hand":        {second("b2 c2-dead", blank("b3"), blank("d1")), "[replicate d1 b2]"},
		"one that a stranger has replaced": {second("b2 c2-new"), "[forget idc2-new, meet c2, replicate c2 b2]"},
		"a move that is under way":         {frozen(second("b2 c2"), "b2"), ""},
		"one to a forgotten shard":         {frozen(second("b2 c2"), "gone"), "[! add a1 [90-99]]"},
		"one to a dead spare":              {frozen(second("b2 c2", blank("d1-dead")), "d1"), "[! forget idd1-dead, add a1 [90-99]]"},
	} {
		cluster := Cluster{Shards: c.shards}
		for _, s := range c.shards {
			if s.Served {
				cluster.SlotsServed += setOf(s.Slots).Len()
			}
		}
		var got strings.Builder
		for _, p := range cluster.Diagnose() {
			var steps []string
			for _, s := range p.Steps {
				verb := [...]string{Meet: "meet", Forget: "forget", AddSlots: "add", Equip: "equip", Replicate: "replicate", TakeOver: "takeover"}[s.Action]
				steps = append(steps, strings.Join(strings.Fields(strings.TrimSuffix(fmt.Sprintln(verb, s.Addr, s.Other, s.Slots), "[]\n")), " "))
			}
			fmt.Fprintf(&got, "[%s%s]", strings.Repeat("! ", rank(p.Loses != "")), strings.Join(steps, ", "))
		}
		assert.Equal(t, c.want, got.String(), name)
	}
}

func TestWhatRemainsOnADrainedHost(t *testing.T) {
	c := Cluster{Shards: []Shard{shard(0, 9, "a1 b1"), shard(10, 19, "b2 c2"), shard(20, 29, "c3 a3"), shard(30, 39, "c4 a4 b4")}}
	c.Shards[1].Voters, c.Shards[2].Voters, c.Shards[3].Voters = []string{"idc2", "ida1"}, []string{"ida3", "idb2"}, []string{"ida4", "idb4"}
	assert.NoError(t, c.CheckDrain("a"))
	c.Drained = []string{"a"}
	assert.Equal(t, Remains{
		Leaving: []string{"a1 is a master", "a1 is the witness of b2", "a4 votes as a replica of c4"},
		Staying: []string{"a3 keeps its vote while it runs, as c3 could not fail over without it"},
	}, c.RemainsOn("a"))

	assert.ErrorContains(t, c.CheckDrain("c"), "the master at c3 has no replica on a host that stays")
	c.Shards = append(c.Shards, blank("d1"))
	assert.NoError(t, c.CheckDrain("c"), "a spare stands in")
}

func TestAShardIsNotRemovedWhileItGrows(t *testing.T) {
	c, going := Cluster{GrowTo: 2, Shards: []Shard{shard(0, 99, "a1 b1"), blank("c1")}}, map[string]bool{"idc1": true}
	assert.NoError(t, c.CheckRemoval(going), "a spare")
	c.Shards[1].Growing = true
	assert.Empty(t, c.blanks())
	assert.ErrorContains(t, c.CheckRemoval(going), "shoal config set cluster-masters 1")
	assert.NoError(t, c.CheckRemoval(map[string]bool{"idb1": true}), "a node of another shard")
	c.GrowTo = 1
	assert.NoError(t, c.CheckRemoval(going), "it will take nothing")
	c.Shards[1].Slots = []slots.Range{{First: 100, Last: 101}}
	assert.ErrorContains(t, c.CheckRemoval(going), "still taking its share")
	c.GrowTo, c.Shards[1].Slots, c.Shards[1].Nodes[0].State = 2, nil, "down"
	assert.NoError(t, c.CheckRemoval(going), "it is dead")
}
