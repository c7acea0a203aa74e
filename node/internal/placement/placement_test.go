package placement

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/formation"
	"github.com/shoal-cache/shoal/slots"
)

// cluster has a shard for each text, such as "a1 b2": its master is on host a1 in zone a, its replica on b2.
// The id of a node is its shard's number and its host, such as "0@a1".
func cluster(shards ...string) formation.State {
	s := formation.State{Replicas: 1, Slots: map[string][]slots.Range{}}
	for i, share := range slots.Split(len(shards)) {
		shard := fmt.Sprint(i)
		s.Slots[shard] = []slots.Range{share}
		for j, host := range strings.Fields(shards[i]) {
			record := gossip.Node{ID: shard + "@" + host, IP: host, Port: 10*i + j, Zone: host[:1], Shard: shard}
			s.Nodes = append(s.Nodes, formation.Node{Node: record, Serves: j == 0, Places: true})
		}
	}
	return s
}

func find(s formation.State, id string) *formation.Node {
	return &s.Nodes[slices.IndexFunc(s.Nodes, func(n formation.Node) bool { return n.ID == id })]
}

func carryOut(s formation.State, h Handover) {
	find(s, h.From).Serves, find(s, h.To).Serves = false, true
}

func TestSpread(t *testing.T) {
	restarted := []string{"a b", "b c", "a c"}
	for name, c := range map[string]struct {
		shards []string
		node   string
		change func(*formation.Node)
		want   string
	}{
		"an even cluster stays":          {shards: []string{"a b", "b c", "c a"}},
		"so does one as even as it gets": {shards: []string{"a b", "a b", "b a"}},
		"after a rolling restart":        {shards: restarted, want: "2@c"},
		"by way of a third host":         {shards: []string{"a b", "a", "b c"}, want: "0@b 2@c"},
		"both ways between two zones":    {shards: []string{"a1 b2", "a1 b1", "b1 a2", "b1 a1"}, want: "0@b2 2@a2"},
		"zones come before hosts":        {shards: []string{"a1 b1", "a2", "a3", "b1"}, want: "0@b1"},
		"around a node that is down":     {restarted, "2@c", func(n *formation.Node) { n.Failed = true }, "0@b 1@c"},
		"around one that keeps its role": {restarted, "2@a", func(n *formation.Node) { n.KeepsRole = true }, "0@b 1@c"},
		"around an older version":        {restarted, "2@c", func(n *formation.Node) { n.Places = false }, "0@b 1@c"},
		"off a drained host":             {[]string{"a b", "b c"}, "0@a", func(n *formation.Node) { n.Drained, n.KeepsRole = true, true }, "0@b 1@c"},
		"never onto one":                 {[]string{"a b", "a"}, "0@b", func(n *formation.Node) { n.Drained = true }, ""},
		"around a handover that failed":  {restarted, "2@a", func(n *formation.Node) { n.PassedOver = []string{"2@c"} }, "0@b 1@c"},
		"a surplus spare steps down":     {[]string{"a b c"}, "0@a", func(n *formation.Node) { n.Spare = true }, "0@b"},
	} {
		s := cluster(c.shards...)
		if c.change != nil {
			c.change(find(s, c.node))
		}
		var heirs []string
		for _, h := range Spread(s) {
			heirs = append(heirs, h.To)
		}
		assert.Equal(t, c.want, strings.Join(heirs, " "), name)
	}
}

func TestOnlyItsOwnMasterCountsOnAnotherTry(t *testing.T) {
	s := cluster("a b c", "d e", "d")
	master := find(s, "0@a")
	master.Drained, s.Self = true, master.ID
	other := Handover{"1@d", "1@e"}

	master.PassedOver = []string{"0@b"}
	assert.Equal(t, []Handover{{"0@a", "0@c"}, other}, SpreadOrRetry(s))
	for _, passedOver := range [][]string{{"0@b", "0@c"}, {"0@c", "0@b"}} {
		master.PassedOver = passedOver
		assert.Equal(t, []Handover{other, {"0@a", passedOver[0]}}, SpreadOrRetry(s))
		assert.Equal(t, []Handover{other}, Spread(s))
	}
	master.Drained = false
	assert.Equal(t, []Handover{other}, SpreadOrRetry(s), "it would gain nothing")
}

// best tries every choice of masters. It returns the least pairs in one zone, pairs on one host, and handovers.
func best(rest [][]formation.Node, chosen []formation.Node) (least []int) {
	if len(rest) > 0 {
		for _, n := range rest[0] {
			if score := best(rest[1:], append(chosen, n)); least == nil || slices.Compare(score, least) < 0 {
				least = score
			}
		}
		return least
	}
	least = make([]int, 3)
	for i, a := range chosen {
		for _, b := range chosen[:i] {
			if a.Zone == b.Zone {
				least[0]++
			}
			if a.IP == b.IP {
				least[1]++
			}
		}
		if !a.Serves {
			least[2]++
		}
	}
	return least
}

func TestSpreadReachesTheBestLayoutByTheFewestHandoversInAnyOrder(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		hosts := []string{"a1", "b1", "a2", "c1", "b2", "a3"}[:2+random.IntN(5)]
		texts := make([]string, 1+random.IntN(6))
		for i := range texts {
			for _, host := range random.Perm(len(hosts))[:1+random.IntN(min(3, len(hosts)))] {
				texts[i] += hosts[host] + " "
			}
		}
		s := cluster(texts...)
		shards := make([][]formation.Node, len(texts))
		for _, n := range s.Nodes {
			shards[n.Shard[0]-'0'] = append(shards[n.Shard[0]-'0'], n)
		}
		want := best(shards, nil)
		for left := want[2]; left > 0; left-- {
			handovers := Spread(s)
			require.Len(t, handovers, left, "%q", texts)
			carryOut(s, handovers[random.IntN(left)])
		}
		require.Empty(t, Spread(s), "%q", texts)
		masters := slices.DeleteFunc(s.Nodes, func(n formation.Node) bool { return !n.Serves })
		require.Equal(t, want[:2], best(nil, masters)[:2], "%q", texts)
	}
}

func BenchmarkSpreadOf1000Nodes(b *testing.B) {
	random, texts := rand.New(rand.NewPCG(0, 0)), make([]string, 500)
	for i := range texts {
		texts[i] = fmt.Sprintf("%c%d %c%d", 'a'+i%3, random.IntN(80), 'a'+(i+1)%3, random.IntN(80))
	}
	s := cluster(texts...)
	for b.Loop() {
		Spread(s)
	}
}

func TestHandoversWaitForCalmButNotForEachOther(t *testing.T) {
	s, p, now := cluster("a b", "a b", "b c"), Pacer{Period: Calm}, time.Now()
	untilDue := func() (waited time.Duration) {
		for ; !p.Due(s, Spread(s), now) && waited < 2*Calm; waited += time.Second {
			now = now.Add(time.Second)
		}
		return waited
	}
	assert.Equal(t, Calm, untilDue())
	find(s, "0@b").Boot++
	assert.Equal(t, Calm, untilDue(), "after a restart")
	find(s, "0@b").Loading = true
	assert.Equal(t, 2*Calm, untilDue(), "not during a copy")
	find(s, "0@b").Loading = false
	assert.Equal(t, Calm, untilDue(), "after a copy")

	first := Spread(s)[0]
	find(s, first.To).Electing = true
	assert.False(t, p.Due(s, Spread(s), now))
	find(s, first.To).Electing = false
	carryOut(s, first)
	assert.Zero(t, untilDue(), "the second handover")
	carryOut(s, Handover{From: first.To, To: first.From})
	assert.Equal(t, Calm, untilDue(), "after a failover")
}

func TestANodeThatNeverSettlesHoldsUpNoOtherShardForGood(t *testing.T) {
	s, p, now := cluster("a b", "a c"), Pacer{Period: Calm}, time.Now()
	find(s, "0@b").Electing = true
	var waited time.Duration
	for !p.Due(s, Spread(s), now.Add(waited)) && waited < time.Hour {
		waited += time.Second
	}
	assert.Equal(t, (patience+1)*Calm, waited)
}

func TestShareLeavesTheShardsEven(t *testing.T) {
	owned := map[string][]slots.Range{"0": {{Last: slots.Count - 1}}}
	for shards := 2; shards <= 7; shards++ {
		id := fmt.Sprint(shards)
		share := Share(owned, id)
		for other, ranges := range owned {
			var set slots.Set
			for _, r := range ranges {
				set.Add(r)
			}
			set.Subtract(&share)
			owned[other] = set.Ranges()
			assert.InDelta(t, slots.Count/shards, set.Len(), 1)
		}
		owned[id] = share.Ranges()
		assert.Equal(t, slots.Count/shards, share.Len())
		assert.Zero(t, Share(owned, id))
	}
	rest := Share(map[string][]slots.Range{"full": {{Last: 16000}}, "small": {{First: 16001, Last: 16283}}, "new": {{First: 16284, Last: 16383}}}, "new")
	assert.Equal(t, []slots.Range{{First: 16001 - (slots.Count/3 - 100), Last: 16000}}, rest.Ranges())
}

func TestOnlyReplacedNodesAreForgotten(t *testing.T) {
	s := cluster("a b", "b c")
	seenBy := func(self string) []Retirement {
		s.Self = self
		return Retirements(s, Calm)
	}
	dead := find(s, "0@b")
	dead.Failed = true
	assert.Empty(t, seenBy("0@a"))

	s.Nodes = append(s.Nodes, formation.Node{Node: gossip.Node{ID: "spare", IP: "d", Shard: "0", Spare: true, Loading: true}})
	assert.Empty(t, seenBy("0@a"), "the spare has no copy yet")
	find(s, "spare").Loading = false
	assert.Equal(t, []Retirement{{"0@b", time.Hour, true}}, seenBy("0@a"))
	find(s, "0@b").Places = false
	assert.Empty(t, seenBy("0@a"), "an older version could not come back")

	s.Nodes = append(s.Nodes, formation.Node{Node: gossip.Node{ID: "heir", IP: "b", Port: dead.Port, Shard: "own"}, Blank: true})
	assert.Equal(t, []Retirement{{"0@b", 10 * time.Second, true}}, seenBy("0@a"))
	assert.Empty(t, seenBy("1@b"))
	assert.Empty(t, seenBy("heir"))

	find(s, "0@b").Shard = "blank"
	assert.Equal(t, []Retirement{{"0@b", 10 * time.Second, false}}, seenBy("heir"))
	s.Slots["blank"], s.Slots["0"] = s.Slots["0"], nil
	assert.Empty(t, seenBy("heir"), "only an operator gives up slots")
}
