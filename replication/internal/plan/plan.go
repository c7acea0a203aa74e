// Package plan decides a leader's next change of membership. It does no I/O.
//
// Two voters survive no failure, so a group passes through that state only on
// its way to one of these:
//   - the master alone votes;
//   - the master, one replica and a witness vote;
//   - three or more data members vote.
//
// A replica on a drained node has no vote, if the group comes to one of the last two without it.
package plan

import (
	"cmp"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// MaxLag is how many bytes of log are kept for a member before it is removed.
const MaxLag = 64 << 20

// Place is where a node runs.
type Place struct {
	Node, Host, Zone string
	// Master says that the node serves slots. Promise 1 covers losing all replicas
	// at once only if none of them hosts a witness.
	Master bool
	// Drained says that it is to have no vote that another node could have.
	Drained bool
}

// Member is a follower as its leader sees it.
type Member struct {
	roster.Member
	Silence  time.Duration // since its last answer
	Down     bool          // its node refuses connections
	Gone     bool          // it will never catch up
	Match    uint64        // it has the entries up to here
	Lag      uint64        // in bytes
	CaughtUp bool
}

// Group is all that a decision rests on.
type Group struct {
	Leader    string // its node
	Followers []Member
	Timeout   time.Duration
	// Places has the live nodes and the members'; Hosts names those that may host a witness.
	Places map[string]Place
	Hosts  []string
	// Unchecked leaves out the check of removals, on purpose, to show that a test notices.
	Unchecked bool
}

// Action is a kind of change.
type Action uint8

// The changes of membership.
const (
	Nothing Action = iota
	Remove
	Promote
	Demote
	Add // as a non-voter. Next adds only witnesses, and names only their node.
)

// Step is one change.
type Step struct {
	Action Action
	Member roster.ID
	Why    string
}

// Next returns the next change, if any is due.
func (g Group) Next() Step {
	var replicas, witnesses []Member
	for _, m := range g.Followers {
		if why := g.lost(m); why != "" && g.commitsWithout(m) {
			return Step{Remove, m.ID, why}
		}
		if m.Witness {
			witnesses = append(witnesses, m)
		} else {
			replicas = append(replicas, m)
		}
	}
	// Best first; of two equals, the one that votes already.
	slices.SortStableFunc(witnesses, func(a, b Member) int {
		return cmp.Or(g.score(b.Node)-g.score(a.Node), rank(b.Voter)-rank(a.Voter))
	})
	replicas, excused := g.excuseDrained(replicas, witnesses)
	if step := g.arrange(replicas, witnesses); step.Action != Nothing {
		return step
	}
	// The others come first, so that the group never has fewer than three voters on the way.
	standIns := count(slices.Concat(replicas, witnesses), func(m Member) bool { return m.Voter && m.CaughtUp })
	for _, m := range excused {
		if m.Voter && standIns >= 2 {
			return Step{Demote, m.ID, "its host is drained"}
		}
	}
	return Step{}
}

// excuseDrained sets the replicas on drained nodes apart, if the shard could fail over without them.
func (g Group) excuseDrained(replicas, witnesses []Member) (needed, excused []Member) {
	for _, m := range replicas {
		if g.Places[m.Node].Drained {
			excused = append(excused, m)
		} else {
			needed = append(needed, m)
		}
	}
	if len(excused) == 0 {
		return replicas, nil
	}
	host, _ := g.bestHost()
	hasPlaceForWitness := g.score(host) > drainedScore || len(witnesses) > 0 && g.score(witnesses[0].Node) > drainedScore
	voting := count(needed, func(m Member) bool { return m.Voter })
	if voting >= 2 || voting == 1 && hasPlaceForWitness {
		return needed, excused
	}
	return replicas, nil
}

// arrange returns the next step towards three voters or more, or the master alone. The best witness comes first.
func (g Group) arrange(replicas, witnesses []Member) Step {
	voting := count(replicas, func(m Member) bool { return m.Voter })
	ready := count(replicas, func(m Member) bool { return m.Voter || m.CaughtUp })

	// Two voters survive no failure, so a replica gets its vote only if a third voter is in sight.
	witnessIsReady := len(witnesses) > 0 && witnesses[0].CaughtUp
	if ready >= 2 || witnessIsReady {
		for _, m := range replicas {
			if !m.Voter && m.CaughtUp {
				return g.promoteReplica(m, replicas, witnesses)
			}
		}
	}
	if len(replicas) == 0 || voting >= 2 {
		return g.dropWitness(witnesses)
	}
	if len(witnesses) > 0 {
		switch best := witnesses[0]; {
		case best.Voter && voting == 0:
			return Step{Demote, best.ID, "no replica votes"}
		case best.Voter && len(witnesses) > 1:
			return g.dropWitness(witnesses[1:])
		case !best.Voter && voting == 1 && best.CaughtUp:
			return Step{Promote, best.ID, "it has caught up"}
		case !best.Voter:
			return Step{}
		}
	}
	if host, ok := g.bestHost(); ok {
		if len(witnesses) == 0 || g.score(host) > g.score(witnesses[0].Node) {
			return Step{Add, roster.ID{Node: host}, "it is the best place"}
		}
	}
	if i := slices.IndexFunc(replicas, func(m Member) bool { return m.Voter }); i >= 0 && len(witnesses) == 0 {
		return Step{Demote, replicas[i].ID, "no node can host a witness"}
	}
	return Step{}
}

// promoteReplica first removes a replica that is away, if the witness would otherwise
// be dropped for its sake: the group would be left with three voters, of whom one is dead.
func (g Group) promoteReplica(m Member, replicas, witnesses []Member) Step {
	for _, other := range replicas {
		away := other.Down || other.Silence >= g.Timeout/2
		if other.Voter && away && len(witnesses) > 0 && g.commitsWithout(other) {
			return Step{Remove, other.ID, "another replica takes its place"}
		}
	}
	return Step{Promote, m.ID, "it has caught up"}
}

// lost says why m should be removed, if it should. A silent replica is kept for
// long, since it can take over if the master dies; a witness is cheap to replace.
func (g Group) lost(m Member) string {
	downAfter, silentAfter := 4*g.Timeout, 20*g.Timeout
	switch {
	case m.Voter && g.voters() == 2:
		downAfter, silentAfter = 0, g.Timeout/2 // before the leader steps down for want of it
	case m.Witness:
		downAfter, silentAfter = g.Timeout/2, 2*g.Timeout
	}
	switch {
	case m.Gone:
		return "it has stopped or lost its log"
	case m.Lag > MaxLag:
		return "it is too far behind"
	case m.Down && m.Silence >= downAfter:
		return "its node is down"
	case m.Silence >= silentAfter:
		return "it does not answer"
	}
	return ""
}

func (g Group) voters() int { return 1 + count(g.Followers, func(m Member) bool { return m.Voter }) }

// commitsWithout is CommitsWithout for the members that have been heard lately.
func (g Group) commitsWithout(gone Member) bool {
	return g.CommitsWithout(gone.ID, func(m Member) bool { return m.Silence < g.Timeout })
}

// CommitsWithout reports whether the voters that would remain can commit a member's removal, as far
// as they pass for live. Raft acts on a removal at once, so one that cannot commit stops the group.
func (g Group) CommitsWithout(gone roster.ID, passes func(Member) bool) bool {
	remaining, live := 1, 1 // the leader
	for _, m := range g.Followers {
		if m.ID == gone && !m.Voter {
			return true // no quorum changes
		}
		if m.Voter && m.ID != gone {
			remaining++
			live += rank(!m.Gone && !m.Down && passes(m))
		}
	}
	return live > remaining/2 || g.Unchecked
}

func (g Group) dropWitness(witnesses []Member) Step {
	if len(witnesses) == 0 || !g.commitsWithout(witnesses[0]) {
		return Step{}
	}
	return Step{Remove, witnesses[0].ID, "it is not needed"}
}

// drainedScore makes a drained node the last resort, as the host of a witness.
const drainedScore = 0

// score rates a node as the host of this group's witness.
func (g Group) score(node string) int {
	if !slices.Contains(g.Hosts, node) {
		return -1
	}
	place, ownHost, ownZone := g.Places[node], true, true
	if place.Drained {
		return drainedScore
	}
	apart := func(member string) {
		other := g.Places[member]
		ownHost = ownHost && place.Host != other.Host
		ownZone = ownZone && place.Zone != other.Zone
	}
	apart(g.Leader)
	for _, m := range g.Followers {
		if !m.Witness {
			apart(m.Node)
		}
	}
	return drainedScore + 1 + 4*rank(ownZone) + 2*rank(ownHost) + rank(place.Master)
}

// bestHost picks among the nodes that have no member yet. Of equals it takes the
// next id after the leader's, which spreads the witnesses evenly.
func (g Group) bestHost() (string, bool) {
	free := slices.DeleteFunc(slices.Clone(g.Hosts), func(node string) bool {
		return node == g.Leader || slices.ContainsFunc(g.Followers, func(m Member) bool { return m.Node == node })
	})
	if len(free) == 0 {
		return "", false
	}
	return slices.MinFunc(free, func(a, b string) int {
		return cmp.Or(g.score(b)-g.score(a), rank(a < g.Leader)-rank(b < g.Leader), cmp.Compare(a, b))
	}), true
}

func count(members []Member, match func(Member) bool) (n int) {
	for _, m := range members {
		n += rank(match(m))
	}
	return n
}

func rank(b bool) int {
	if b {
		return 1
	}
	return 0
}
