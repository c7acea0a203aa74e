package formation

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/slots"
)

// readyToGrow is one shard on the hosts a and b, and two spares on a and c.
func readyToGrow() State {
	s := State{Replicas: 1, Masters: 5, GrowTo: 2, Timeout: time.Second, Formed: true, Slots: map[string][]slots.Range{"s": slots.Split(1)}}
	s.Nodes = []Node{
		{Node: gossip.Node{ID: "master", IP: "a", Shard: "s"}, Serves: true}, {Node: gossip.Node{ID: "replica", IP: "b", Shard: "s"}},
		blankNode("near", "a"), blankNode("far", "c"),
	}
	for i := range s.Nodes {
		s.Nodes[i].Port, s.Nodes[i].Joins, s.Nodes[i].Places = i, true, true
	}
	return s
}

func stepOf(s State, node string) Step {
	s.Self = node
	return s.Next()
}

func TestSparesFoundAShardInTurn(t *testing.T) {
	s := readyToGrow()
	assert.Equal(t, Step{Action: Found, After: 4 * time.Second}, stepOf(s, "far"))
	assert.Equal(t, Step{Action: Found, After: 8 * time.Second}, stepOf(s, "near"))
	far := &s.Nodes[3]
	far.Blank, far.Serves, far.Growing = false, true, true
	assert.Equal(t, Step{Action: Join, Target: far.Shard}, stepOf(s, "near"))

	assert.True(t, s.IsMajority([]string{"master", "replica"}))
	assert.False(t, s.IsMajority([]string{"master", "near", "far"}))
}

func TestWhatKeepsAClusterFromGrowing(t *testing.T) {
	const master, replica, near = 0, 1, 2
	for name, change := range map[string]func(*State){
		"only the directive asks":          func(s *State) { s.GrowTo = 0 },
		"it is large enough":               func(s *State) { s.GrowTo = 1 },
		"too few spares":                   func(s *State) { s.Replicas = 2; s.Nodes[near].Blank, s.Nodes[near].Shard = false, "s" },
		"a spare that would not join":      func(s *State) { s.Nodes[near].Joins = false },
		"a spare on a drained host":        func(s *State) { s.Nodes[near].Drained = true },
		"a shard needs a spare":            func(s *State) { s.Nodes[replica].Failed = true },
		"slots are not served":             func(s *State) { s.Nodes[master].Electing = true },
		"an older version":                 func(s *State) { s.Nodes[replica].Places = false },
		"another founder":                  func(s *State) { s.Nodes[near].Founding = true },
		"one that is out of reach":         func(s *State) { s.Nodes = append(s.Nodes, Node{Node: gossip.Node{Founding: true}, Failed: true}) },
		"a new shard that is out of reach": func(s *State) { s.Nodes = append(s.Nodes, Node{Growing: true, Failed: true}) },
	} {
		s := readyToGrow()
		change(&s)
		assert.NotEqual(t, Found, stepOf(s, "far").Action, name)
	}
}

func TestASpareStandsInForADrainedNode(t *testing.T) {
	s := readyToGrow()
	s.Nodes[1].Drained = true
	assert.Equal(t, Step{Action: StandIn, Target: "s"}, stepOf(s, "far"))
	far := &s.Nodes[3]
	far.Blank, far.Spare, far.Shard = false, true, "s"
	assert.Equal(t, Nothing, stepOf(s, "far").Action)
	s.Nodes[1].Drained = false
	assert.Equal(t, Release, stepOf(s, "far").Action)
}
