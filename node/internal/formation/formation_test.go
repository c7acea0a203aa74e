package formation

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/slots"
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
	if step.Back != "" {
		self.Backs = step.Back
	} else if step.Plan != nil {
		self.Plan = step.Plan
	}
	self.Revision++
	p.knows[p.id] = self
	return step.Plan != nil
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
		plan := layOut(nodes, masters, replicas)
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

func TestPlanIsCarriedOutMastersFirst(t *testing.T) {
	s := State{Masters: 2, Replicas: 1, Formed: true}
	for _, id := range []string{"a", "b", "c", "d", "spare"} {
		s.Nodes = append(s.Nodes, blankNode(id, id))
	}
	s.Nodes[0].Plan = [][]string{{"a", "c"}, {"b", "d"}}
	next := func(self string) Step { s.Self = self; return s.Next() }

	assert.Equal(t, Step{Claim: slots.Range{First: 8192, Last: 16383}, Epoch: 2}, next("b"))
	assert.Zero(t, next("d"))
	s.Nodes[1].Blank, s.Nodes[1].Serves = false, true
	assert.Equal(t, Step{Join: "shard of b"}, next("d"))
	assert.Zero(t, next("spare"), "the place is kept for the planned replica")
	s.Nodes[3].Failed = true
	assert.Equal(t, Step{Join: "shard of b"}, next("spare"))
}

func TestLaterNodesTakeOneVacancyEachAwayFromTheirHost(t *testing.T) {
	s := State{Masters: 2, Replicas: 1, Formed: true}
	for i, host := range []string{"x", "y", "x", "y", "z"} {
		n := blankNode(strconv.Itoa(i), host)
		n.Blank, n.Serves = i >= 2, i < 2
		s.Nodes = append(s.Nodes, n)
	}
	var joins []string
	for _, n := range s.Nodes[2:] {
		s.Self = n.ID
		joins = append(joins, fmt.Sprint(n.ID, ": ", s.Next().Join))
	}
	assert.Equal(t, []string{"2: shard of 1", "3: shard of 0", "4: "}, joins)
}
