package plan

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/roster"
)

const timeout = time.Second

// follower returns a healthy member. Nodes whose names start with w are witnesses.
func follower(node string, voter bool) Member {
	return Member{Member: roster.Member{ID: roster.ID{Node: node, Witness: node[0] == 'w'}, Voter: voter}, CaughtUp: true}
}

// reconcile takes steps until none is due, and returns who is left, voters in capitals.
func reconcile(t *testing.T, g *Group) string {
	t.Helper()
	for steps := 0; ; steps++ {
		require.Less(t, steps, 20, "it never converges: %+v", g)
		step := g.Next()
		i := slices.IndexFunc(g.Followers, func(m Member) bool { return m.ID == step.Member })
		switch step.Action {
		case Add:
			g.Followers = append(g.Followers, follower(step.Member.Node, false))
		case Remove:
			g.Followers = slices.Delete(g.Followers, i, i+1)
		case Promote, Demote:
			g.Followers[i].Voter = step.Action == Promote
			require.False(t, g.Places[step.Member.Node].Drained && g.voters() < 3, "a drain leaves three voters")
		case Nothing:
			var names []string
			for _, m := range g.Followers {
				if names = append(names, m.Node); m.Voter {
					names[len(names)-1] = strings.ToUpper(m.Node)
				}
			}
			return strings.Join(slices.Sorted(slices.Values(names)), " ")
		}
	}
}

func TestGroupConverges(t *testing.T) {
	with := func(m Member, change func(*Member)) Member { change(&m); return m }
	down := func(m *Member) { m.Down, m.CaughtUp, m.Silence = true, false, 4*timeout }
	silent := func(m *Member) { m.CaughtUp, m.Silence = false, 4*timeout }
	replica, witness := follower("r1", true), follower("w1", true)
	for name, c := range map[string]struct {
		followers []Member
		hosts     []string
		want      string
	}{
		"a first replica gets a witness":   {[]Member{follower("r1", false)}, []string{"w1"}, "R1 W1"},
		"with no third node it has no say": {[]Member{replica}, nil, "r1"},
		"a second replica needs none":      {[]Member{replica, witness, follower("r2", false)}, []string{"w1"}, "R1 R2"},
		"a dead replica takes it along":    {[]Member{with(replica, down), witness}, []string{"w1"}, ""},
		"so does one too far behind":       {[]Member{with(replica, func(m *Member) { m.Lag = MaxLag + 1 }), witness}, []string{"w1"}, ""},
		"a silent replica is kept":         {[]Member{with(replica, silent), witness}, []string{"w1"}, "R1 W1"},
		"a silent witness is replaced":     {[]Member{replica, with(witness, silent)}, []string{"w2"}, "R1 W2"},
		"a leaving witness is replaced":    {[]Member{replica, witness}, []string{"w2"}, "R1 W2"},
		"and gives way to a new one":       {[]Member{with(replica, silent), witness, follower("r2", false)}, []string{"w1"}, "R2 W1"},
		"no change that cannot commit":     {[]Member{with(replica, down), with(witness, down)}, []string{"w1"}, "R1 W1"},
	} {
		t.Run(name, func(t *testing.T) {
			assert.Equal(t, c.want, reconcile(t, &Group{Leader: "m", Timeout: timeout, Followers: c.followers, Hosts: c.hosts}))
		})
	}
}

func TestWitnessMovesToTheBestPlace(t *testing.T) {
	g := Group{Leader: "m", Timeout: timeout, Followers: []Member{follower("r", false)}, Places: map[string]Place{
		"m": {Host: "a", Zone: "east"}, "r": {Host: "b", Zone: "west"},
		"w1": {Host: "a", Zone: "east"},
		"w2": {Host: "a", Zone: "east", Master: true},
		"w3": {Host: "c", Zone: "east"},
		"w4": {Host: "d", Zone: "north"},
	}}
	for _, better := range []string{"w1", "w2", "w3", "w4"} {
		g.Hosts = append(g.Hosts, better)
		assert.Equal(t, "R "+strings.ToUpper(better), reconcile(t, &g))
	}
}

func TestDrainedNodesVoteOnlyIfNoOtherCould(t *testing.T) {
	for name, c := range map[string]struct{ followers, hosts, drained, want string }{
		"a witness moves":                 {"r1 w1", "w1 w2", "w1", "R1 W2"},
		"unless it has nowhere to go":     {"r1 w1", "w1", "w1", "R1 W1"},
		"an only replica keeps its vote":  {"r1 w1", "w1", "r1", "R1 W1"},
		"a witness takes that of another": {"r1 r2", "w1", "r2", "R1 W1 r2"},
		"but not on a drained node":       {"r1 r2", "w1", "r2 w1", "R1 R2"},
		"two replicas need no third":      {"r1 r2 r3", "", "r3", "R1 R2 r3"},
		"all replicas are drained":        {"r1 r2", "w1", "r1 r2", "R1 R2"},
	} {
		t.Run(name, func(t *testing.T) {
			g := &Group{Leader: "m", Timeout: timeout, Hosts: strings.Fields(c.hosts), Places: map[string]Place{}}
			for _, node := range strings.Fields(c.followers) {
				g.Followers = append(g.Followers, follower(node, true))
			}
			for _, node := range strings.Fields(c.drained) {
				g.Places[node] = Place{Drained: true}
			}
			assert.Equal(t, c.want, reconcile(t, g))
			clear(g.Places)
			assert.NotContains(t, reconcile(t, g), "r", "every replica votes again")
		})
	}
}

func TestHealthyGroupNeverRestsAtTwoVoters(t *testing.T) {
	for seed := range uint64(2000) {
		random := rand.New(rand.NewPCG(seed, 0))
		coin := func() bool { return random.IntN(2) == 0 }
		g := Group{Leader: "m", Timeout: timeout, Places: map[string]Place{}}
		for _, node := range []string{"r1", "r2", "r3", "w1", "w2", "w3"} {
			g.Places[node] = Place{Host: []string{"", "other"}[random.IntN(2)], Master: coin()}
			if coin() {
				g.Followers = append(g.Followers, follower(node, coin()))
			}
			if node[0] == 'w' && coin() {
				g.Hosts = append(g.Hosts, node)
			}
		}
		left := reconcile(t, &g)
		shape := strings.Map(func(r rune) rune {
			if strings.ContainsRune("RWrw", r) {
				return r
			}
			return -1
		}, left)
		allowed := []string{"", "RW", "RR", "RRR"}
		if len(g.Hosts) == 0 {
			allowed = append(allowed, "r")
		}
		require.Contains(t, allowed, shape, "seed %d leaves %s", seed, left)
	}
}

func TestRemovalNeedsAQuorumOfThoseWhoRemain(t *testing.T) {
	g := Group{Followers: []Member{follower("r1", true), follower("w1", true), follower("r2", false)}}
	commits := func(gone int, live ...string) bool {
		return g.CommitsWithout(g.Followers[gone].ID, func(m Member) bool { return slices.Contains(live, m.Node) })
	}
	assert.True(t, commits(0, "w1"))
	assert.False(t, commits(0, "r1", "r2"), "the answers of the one who leaves, and of one with no vote, do not count")
	assert.True(t, commits(2), "one with no vote changes no quorum")
	g.Followers[1].Down = true
	assert.False(t, commits(0, "w1"))
}
