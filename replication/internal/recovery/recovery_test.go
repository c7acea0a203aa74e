package recovery

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// The group is the master m, the replica r and the witness w.
var (
	ids = map[string]roster.ID{
		"m": {Generation: 1, Node: "m"}, "r": {Generation: 1, Node: "r", Incarnation: 7}, "w": {Generation: 1, Node: "w", Witness: true},
	}
	group = roster.GroupState{Term: 2, Index: 5, Master: ids["m"], Members: roster.Members{
		{ID: ids["m"], Voter: true}, {ID: ids["r"], Voter: true}, {ID: ids["w"], Voter: true},
	}}
)

// forgetful is a memory-only node that has restarted.
func forgetful(node string) Report {
	return Report{ID: ids[node], GroupState: group, Willing: node != "w", ReadsCover: true}
}

func running(node string, last uint64) Report {
	r := forgetful(node)
	r.Running, r.Intact, r.HasData, r.Last = true, true, node != "w", roster.Position{Term: 2, Index: last}
	return r
}

// afterPowerCut is a durable node after a power cut.
func afterPowerCut(node string, last uint64) Report {
	r := running(node, last)
	r.Running, r.Intact, r.Durability = false, false, roster.SyncEverySecond
	return r
}

// released is a node of the first release.
func released(r Report) Report {
	r.ReadsCover = false
	return r
}

// before is a member that has yet to hear that the witness votes.
func before(r Report) Report {
	r.GroupState.Index, r.GroupState.Members = 4, roster.Members{{ID: ids["m"], Voter: true}, {ID: ids["r"], Voter: true}, {ID: ids["w"]}}
	return r
}

func copyless(r Report) Report {
	r.HasData = false
	return r
}

func votedFor(r Report, founder string) Report {
	r.Running, r.RecoveryVotes = false, []string{founder}
	return r
}

// covered is a witness that has restarted, and had never stood in for r.
func covered() Report {
	w := forgetful("w")
	w.CoveredBy = ids["r"].Incarnation
	return w
}

// changing is the master, with an entry that nobody else has, which leaves just these voters.
func changing(m Report, voters ...string) Report {
	m.GroupState.Index, m.GroupState.Members = 10, nil
	for _, node := range voters {
		m.GroupState.Members = append(m.GroupState.Members, roster.Member{ID: ids[node], Voter: true})
	}
	if m.Intact {
		m.Memberships = []roster.Members{group.Members, m.GroupState.Members}
	}
	return m
}

func heard(reports ...Report) Reports {
	rs := Reports{}
	for _, r := range reports {
		rs[r.ID.Node] = r
	}
	return rs
}

func TestDecide(t *testing.T) {
	const wait = "wait"
	for name, c := range map[string]struct {
		reports             Reports
		waiting, notWaiting string
	}{
		"the others can elect":               {heard(forgetful("m"), running("r", 9), running("w", 9)), wait, wait},
		"they may be able to":                {heard(forgetful("m"), running("r", 9)), wait, wait},
		"a minority":                         {heard(forgetful("m")), wait, wait},
		"only the master survives":           {heard(running("m", 9), forgetful("r"), forgetful("w")), "m 1 false", "m 1 false"},
		"and the witness is away":            {heard(running("m", 9), forgetful("r")), "m 1 true", "m 1 true"},
		"it is cut off":                      {heard(running("m", 9)), wait, wait},
		"it can be elected":                  {heard(running("m", 9), running("w", 9)), wait, wait},
		"only the replica does":              {heard(forgetful("m"), running("r", 9), forgetful("w")), "r 0 false", "r 0 false"},
		"nobody does":                        {heard(forgetful("m"), forgetful("r"), forgetful("w")), "m 0 false", "m 0 false"},
		"the master is not heard":            {heard(forgetful("r"), forgetful("w")), wait, "r 0 true"},
		"a power cut":                        {heard(afterPowerCut("m", 7), afterPowerCut("r", 9), afterPowerCut("w", 9)), "r 2 false", "r 2 false"},
		"a disk is still away":               {heard(afterPowerCut("m", 7), afterPowerCut("w", 9)), wait, wait},
		"the only disk is away":              {heard(copyless(afterPowerCut("r", 0)), afterPowerCut("w", 9)), wait, wait},
		"the witness is covered":             {heard(forgetful("m"), running("r", 9), covered()), "r 1 false", "r 1 false"},
		"and the master is away":             {heard(running("r", 9), covered()), wait, "r 1 true"},
		"or the replica is":                  {heard(forgetful("m"), covered()), wait, "m 0 true"},
		"or has restarted too":               {heard(forgetful("m"), forgetful("r"), covered()), "m 0 false", "m 0 false"},
		"or a change was begun":              {heard(changing(forgetful("m"), "m", "r"), running("r", 9), covered()), "r 1 false", "r 1 false"},
		"an old replica would not bootstrap": {heard(forgetful("m"), released(running("r", 9)), covered()), "r 0 false", "r 0 false"},
		"a change died with the master":      {heard(changing(forgetful("m"), "m", "r"), running("r", 9), running("w", 9)), wait, wait},
		"a promotion did":                    {heard(forgetful("m"), before(running("r", 9)), before(running("w", 9))), "r 0 false", "r 0 false"},
		"a removal is stuck":                 {heard(changing(running("m", 10), "m", "w")), wait, wait},
		"until the replica votes":            {heard(changing(running("m", 10), "m", "w"), forgetful("r")), "m 1 true", "m 1 true"},
		"the witness is slow to vote":        {heard(forgetful("m"), votedFor(running("r", 9), "r")), wait, "r 0 true"},
		"a founder is not heard":             {heard(forgetful("m"), votedFor(forgetful("w"), "r")), wait, wait},
	} {
		t.Run(name, func(t *testing.T) {
			for waitForAbsent, want := range map[bool]string{true: c.waiting, false: c.notWaiting} {
				got := wait
				if f, ok := c.reports.Decide(waitForAbsent); ok {
					got = fmt.Sprintf("%s %d %t", f.Node, f.Data, f.Outwait)
				}
				assert.Equal(t, want, got, "node, data and outwait, if waitForAbsent is %t", waitForAbsent)
			}
		})
	}
}

func TestMasterOfAnOlderGenerationDoesNotCount(t *testing.T) {
	master, newer := running("m", 9), forgetful("r")
	master.Serving = group.Members
	_, found := heard(master, newer).Master()
	assert.True(t, found)
	newer.GroupState.Master.Generation++
	_, found = heard(master, newer).Master()
	assert.False(t, found)
}

func TestFoundingNeverLeavesTwoGroupsOrKeepsAStaleCopy(t *testing.T) {
	kept := 0
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		// The master has every entry, and an entry has committed if another voter has it too.
		last := map[string]uint64{"m": 9, "r": 6 + random.Uint64N(4), "w": 6 + random.Uint64N(4)}
		rs, mayRun := Reports{}, 0
		for _, node := range []string{"m", "r", "w"} {
			switch random.IntN(4) {
			case 0:
				mayRun++ // unheard
			case 1:
				rs[node] = running(node, last[node])
				mayRun++
			case 2:
				rs[node] = votedFor(running(node, last[node]), []string{"m", "r"}[random.IntN(2)])
			case 3:
				rs[node] = forgetful(node)
				if node == "w" && last["w"] <= last["r"] && random.IntN(2) == 0 {
					rs[node] = covered()
				}
			}
		}
		f, ok := rs.Decide(random.IntN(2) == 0)
		if !ok {
			continue
		}
		if f.Data != Complete { // otherwise the founder's own vote stops the old group
			require.Less(t, mayRun, 2, "seed %d: the old group may yet commit", seed)
		}
		require.GreaterOrEqual(t, len(rs), 2, "seed %d", seed)
		require.Equal(t, len(rs) < 3, f.Outwait, "seed %d", seed)
		require.NotEqual(t, "w", f.Node, "seed %d", seed)
		if f.Data != Empty {
			kept++
			require.GreaterOrEqual(t, rs[f.Node].Last.Index, max(last["r"], last["w"]), "seed %d: an acknowledged write is missing", seed)
		}
	}
	assert.Greater(t, kept, 100)
}
