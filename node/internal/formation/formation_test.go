package formation

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/gossip"
)

func blankNode(id, host string) Node {
	return Node{Node: gossip.Node{ID: id, IP: host, Shard: "shard of " + id}, Blank: true}
}

// peer is one node of a simulated start, with the records that have reached it.
type peer struct {
	id      string
	knows   map[string]Node
	reached map[int]bool // seeds
}

func (p peer) learn(from peer) {
	for id, n := range from.knows {
		if old, ok := p.knows[id]; !ok || n.Revision > old.Revision {
			p.knows[id] = n
		}
	}
}

func (p peer) step(seeds int) (planned bool) {
	s := State{Self: p.id, Masters: 2, SeedQuorum: 2*len(p.reached) > seeds}
	for _, id := range slices.Sorted(maps.Keys(p.knows)) {
		s.Nodes, s.Formed = append(s.Nodes, p.knows[id]), s.Formed || p.knows[id].Plan != nil
	}
	self := p.knows[p.id]
	step := s.Next()
	if step.Action == Back {
		self.Backs = step.Target
	} else if step.Plan != nil {
		self.Plan = step.Plan
	}
	self.Revision++
	p.knows[p.id] = self
	return step.Action == DrawUp
}

// Six nodes, of which two suffice, call their seeds and each other in any order.
func TestNodesNeverDrawUpTwoPlans(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		seeds := 1 + random.IntN(4)
		var peers []peer
		for _, n := range random.Perm(6) {
			id := strconv.Itoa(n)
			peers = append(peers, peer{id, map[string]Node{id: blankNode(id, id)}, map[int]bool{}})
		}
		plans := 0
		for turn := 0; turn < 100 || plans == 0; turn++ {
			require.Less(t, turn, 10_000, "seed %d: no plan", seed)
			p, i := peers[random.IntN(len(peers))], random.IntN(len(peers))
			if _, known := p.knows[peers[i].id]; known || i < seeds {
				peers[i].learn(p)
				p.learn(peers[i])
				if i < seeds {
					p.reached[i] = true
				}
			}
			for range 2 {
				if p.step(seeds) {
					plans++
				}
			}
		}
		require.Equal(t, 1, plans, "seed %d", seed)
	}
}

func TestLayoutKeepsAShardsNodesApart(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		masters, replicas := 1+random.IntN(5), 1+random.IntN(2)
		places := replicas + 1 + random.IntN(3)
		var nodes []Node
		placeOf := map[string]int{}
		for i, number := range random.Perm(masters * (1 + replicas)) {
			n := blankNode(strconv.Itoa(i), strconv.Itoa(number%places))
			if seed%2 == 0 {
				n.IP, n.Zone = strconv.Itoa(i), n.IP
			}
			nodes, placeOf[n.ID] = append(nodes, n), number%places
		}
		plan := ids(layOut(nodes, masters, replicas))
		require.ElementsMatch(t, slices.Collect(maps.Keys(placeOf)), slices.Concat(plan...), "seed %d", seed)
		require.Len(t, plan, masters)
		for _, shard := range plan {
			used := map[int]bool{}
			for _, id := range shard {
				used[placeOf[id]] = true
			}
			require.Len(t, used, 1+replicas, "seed %d: %v with %v", seed, plan, placeOf)
		}
	}
}

// stateOf reads nodes such as "id host/zone shard flag...". A node with no shard is blank.
func stateOf(lines ...string) State {
	s := State{Masters: 2, Replicas: 1, Timeout: time.Second, Formed: true}
	for i, line := range lines {
		words := strings.Fields(line)
		n := blankNode(words[0], "")
		n.IP, n.Zone, _ = strings.Cut(words[1], "/")
		n.Port = i
		if len(words) > 2 {
			n.Shard, n.Blank = words[2], false
		}
		has := func(flag string) bool { return slices.Contains(words, flag) }
		n.Serves, n.Failed, n.Spare, n.Loading = has("master"), has("failed"), has("spare"), has("loading")
		s.Nodes = append(s.Nodes, n)
	}
	return s
}

func TestSparesComeAndGo(t *testing.T) {
	const grace = 20 * time.Second
	standIn := func(shard string, after time.Duration) Step {
		return Step{Action: StandIn, Target: shard, After: after}
	}
	for name, c := range map[string]struct {
		nodes []string // with the node "me"
		want  Step
	}{
		"a whole shard":            {[]string{"m 1 A master", "r 2 A", "me 3"}, Step{}},
		"too few members":          {[]string{"m 1 A master", "me 3"}, standIn("A", 0)},
		"a failed replica":         {[]string{"m 1 A master", "r 2 A failed", "me 3"}, standIn("A", grace)},
		"another zone goes first":  {[]string{"m 1/x A master", "b 2/x", "me 3/y"}, standIn("A", 0)},
		"another host goes first":  {[]string{"m 1 A master", "me 1", "b 2"}, standIn("A", grace)},
		"two spares trade":         {[]string{"m 1 A master", "n 2 B master", "b 3", "me 2"}, standIn("A", 0)},
		"surplus":                  {[]string{"m 1 A master", "r 2 A", "me 3 A spare"}, Step{Action: Release, Target: "m", After: grace}},
		"an operator's replica":    {[]string{"m 1 A master", "r 2 A", "me 3 A"}, Step{}},
		"a spare that is master":   {[]string{"m 1 A", "r 2 A", "me 3 A spare master"}, Step{}},
		"the other is not in sync": {[]string{"m 1 A master", "r 2 A loading", "me 3 A spare"}, Step{}},
		"the others share a host":  {[]string{"m 1 A master", "r 1 A", "me 3 A spare"}, Step{}},
		"the others are in a zone": {[]string{"m 1/x A master", "r 2/x A", "me 3/y A spare"}, Step{}},
	} {
		s := stateOf(c.nodes...)
		s.Self = "me"
		assert.Equal(t, c.want, s.Next(), name)
	}

	s := stateOf("m 1 A master", "r 2 A failed", "me 2")
	s.Self, s.Nodes[2].Port = "me", s.Nodes[1].Port
	assert.Equal(t, standIn("A", 0), s.Next(), "it has the failed node's address")
}

func TestAWaitStartsAgainAfterABreak(t *testing.T) {
	var timer Timer
	step := Step{Action: StandIn, Target: "A", After: 10 * time.Second}
	assert.Equal(t, 10*time.Second, timer.Remaining(step, time.Unix(0, 0)))
	assert.Equal(t, time.Second, timer.Remaining(step, time.Unix(9, 0)))
	timer.Remaining(Step{}, time.Unix(9, 0))
	assert.Equal(t, 10*time.Second, timer.Remaining(step, time.Unix(10, 0)))
	assert.Zero(t, timer.Remaining(step, time.Unix(21, 0)))
}
