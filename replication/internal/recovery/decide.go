package recovery

import (
	"cmp"
	"slices"

	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// This file decides whether the next generation is due, who bootstraps it, and whether it keeps the data.
//
// The rule is that a shard may forget, but never goes back. Data that might lack an acknowledged
// write would bring an old value back to life, so it is kept only with proof that it lacks none.
// The one exception is a durable shard after a power cut, which keeps its most complete disk.
//
// Take a memory-only shard with the master M, the replica R and the witness W. A client sets k to 1,
// which all three store. Then R stalls, and the client sets k to 2, which commits on M and W alone:
// W has stood in for R. Now some of them restart, which a prime marks, and so lose their logs.
//
//	M' R  W    Nothing is due. R and W are a quorum, and W gives R the second write.
//	M  R' W'   M bootstraps, with k = 2: nobody can have written without the last master.
//	M' R  W'   R bootstraps, empty. It holds k = 1, and nobody is left who knows better.
//	M' R' W    The shard starts empty, since a witness holds no keys.
//
// Had R never stalled, W would have saved that R has all that it has. In the third case R
// would then keep its data, with k = 2.

// Data says what the next generation starts with.
type Data uint8

const (
	// Empty forgets everything, since any copy might be out of date.
	Empty Data = iota
	// Complete keeps a copy that has every acknowledged write.
	Complete
	// MostComplete keeps the best copy on disk, after a power cut.
	MostComplete
)

func (d Data) String() string {
	return [...]string{"none", "every acknowledged write", "the most complete copy on disk"}[d]
}

// Decision says who bootstraps the next generation, and how.
type Decision struct {
	Node       string
	Data       Data
	GroupState roster.GroupState // the newest
	Meta       []byte            // to start with
	// Outwait says that some voter was not heard, and may hold a lease. The founder waits a timeout for that to end.
	Outwait bool
}

// Decide reports whether the next generation is due, and how it begins. With waitForAbsent
// it does not give up on a master, or on data, that is merely out of reach.
func (rs Reports) Decide(waitForAbsent bool) (Decision, bool) {
	group := rs.Newest()
	voters := group.Members.Voters()
	t, canElect := rs.count(voters), rs.canElect()
	if t.heard == len(voters) && !canElect {
		t.stopped = t.heard // those that still run do so in vain, and stop when they vote
	}
	quorumRuns := t.heard-t.stopped >= t.quorum
	if quorumRuns || !rs.heardEveryFounder() {
		return Decision{}, false
	}

	// First look for proof that some node has every acknowledged write.
	for _, r := range t.willing {
		if rs.provesItself(r, t) {
			return rs.choose(r, Complete, group.Meta), true
		}
	}
	master, masterHeard := rs[group.Master.Node]
	if waitForAbsent && !masterHeard {
		return Decision{}, false // it may be alive, with all the data
	}
	if r, ok := rs.coveringReplica(group); ok {
		return rs.choose(r, Complete, r.GroupState.Meta), true // any newer meta has not committed
	}

	// There is none, so going on may lose writes. Wait while there is any other hope.
	switch {
	case !t.lost(), canElect:
		return Decision{}, false // the old group may yet commit
	case len(t.willing) == 0:
		return Decision{}, false // no node that was heard wants the shard
	case waitForAbsent && rs.coveringReplicaIsUnheard(group):
		return Decision{}, false // it may be alive, with all the data
	case waitForAbsent && rs.witnessIsUnheard(group) && t.willing[0].Intact:
		return Decision{}, false // it may prove that this copy lacks nothing
	}
	best := t.willing[0]
	if best.Durability == roster.MemoryOnly {
		return rs.choose(best, Empty, group.Meta), true
	}
	if !t.heardAllData {
		return Decision{}, false // a disk that is away may have more
	}
	// A memory-only master may have acknowledged any number of writes that reached no disk.
	if !best.HasData || master.Durability == roster.MemoryOnly {
		return rs.choose(best, Empty, group.Meta), true
	}
	return rs.choose(best, MostComplete, group.Meta), true
}

// provesItself reports whether r's own log shows that it has every acknowledged write,
// and enough voters were heard for it to go on.
func (rs Reports) provesItself(r Report, t tally) bool {
	if !r.HasData || !r.Intact {
		return false
	}
	group := rs.Newest()
	// Every write went through the last master. Its voters need only keep another from being elected.
	noRivalPossible := t.heard >= t.quorum || rs.blockAll(r.Memberships)
	if r.ID == group.Master && noRivalPossible {
		return true
	}
	knowsNewestGroup := r.GroupState.Compare(group) == 0
	return t.lost() && knowsNewestGroup && t.noneIsAheadOf(r)
}

func (rs Reports) choose(founder Report, data Data, meta []byte) Decision {
	unheard := slices.ContainsFunc(rs.electorate(), func(v roster.Member) bool { return !rs.heard(v) })
	return Decision{Node: founder.ID.Node, Data: data, GroupState: rs.Newest(), Meta: meta, Outwait: unheard}
}

// tally sums up the reports of a membership's voters.
type tally struct {
	quorum int
	// So many voters leave no quorum among the rest, and include one of every quorum.
	blocking int

	heard, stopped int  // of those heard, how many run no more
	heardAllData   bool // every voter that is no witness was heard
	intact         []Report
	// willing holds those who could bootstrap: the longest copy first; of equals, the last master, then the lowest id.
	willing []Report
}

func (rs Reports) count(voters roster.Members) tally {
	t := tally{quorum: voters.Quorum(), blocking: len(voters) - voters.Quorum() + 1, heardAllData: true}
	for _, v := range voters {
		if !rs.heard(v) {
			t.heardAllData = t.heardAllData && v.Witness
			continue
		}
		t.heard++
		r := rs[v.Node]
		if r.ID != v.ID { // the node has taken another identity since
			r.Running, r.Intact, r.HasData = false, false, false
		}
		if !r.Running {
			t.stopped++
		}
		if r.Intact {
			t.intact = append(t.intact, r)
		}
		if r.Willing && !v.Witness {
			t.willing = append(t.willing, r)
		}
	}
	master := rs.Newest().Master
	slices.SortFunc(t.willing, func(a, b Report) int {
		return cmp.Or(ahead(a.HasData, b.HasData), b.Last.Compare(a.Last),
			ahead(a.ID == master, b.ID == master), cmp.Compare(a.ID.Node, b.ID.Node))
	})
	return t
}

// lost reports whether a majority was heard, and the group can never commit again.
func (t tally) lost() bool { return t.heard >= t.quorum && t.stopped >= t.blocking }

// noneIsAheadOf reports whether r has every committed entry: each is in one of the intact logs, and r's is the longest.
func (t tally) noneIsAheadOf(r Report) bool {
	longer := func(other Report) bool { return other.Last.Compare(r.Last) > 0 }
	return len(t.intact) >= t.blocking && !slices.ContainsFunc(t.intact, longer)
}

// canElect reports whether some running member would win an election. Each goes by the membership
// in its own log. That is not the newest, if a master saved a change and died before it sent it.
func (rs Reports) canElect() bool {
	generation := rs.Newest().Master.Generation
	for _, candidate := range rs {
		members, votes := candidate.GroupState.Members, 0
		if !candidate.Running || candidate.ID.Generation != generation || !members.Votes(candidate.ID) {
			continue
		}
		for _, v := range members.Voters() {
			voter := rs[v.Node]
			stillVotes := voter.ID == v.ID && voter.Running
			if stillVotes && voter.Last.Compare(candidate.Last) <= 0 {
				votes++
			}
		}
		if votes >= members.Quorum() {
			return true
		}
	}
	return false
}

// heardEveryFounder reports whether all who got a vote have answered. One who has not may have bootstrapped already.
func (rs Reports) heardEveryFounder() bool {
	for _, v := range rs.electorate() {
		for _, founder := range rs.recoveryVotes(v) {
			if _, answered := rs[founder]; !answered {
				return false
			}
		}
	}
	return true
}

// blockAll reports whether the voters that were heard include one of every quorum, in each of the memberships.
func (rs Reports) blockAll(memberships []roster.Members) bool {
	for _, members := range memberships {
		if t := rs.count(members.Voters()); t.heard < t.blocking {
			return false
		}
	}
	return len(memberships) > 0
}

// coveringReplica returns a replica that has every committed entry, by the word of its witness.
//
// It goes by the replica's own group state, since the master may have saved a newer one as it died.
// That cannot have committed: of three voters, or of any membership that is one change away,
// every quorum includes the replica or the witness. And the replica has all that either took.
func (rs Reports) coveringReplica(newest roster.GroupState) (Report, bool) {
	for _, r := range rs {
		voters := r.GroupState.Members.Voters()
		wouldBootstrap := r.Willing && r.ReadsCover
		isWhole := r.Intact && r.HasData && r.ID.Generation == newest.Master.Generation
		isOneOfThree := len(voters) == 3 && voters.Has(r.ID)
		if wouldBootstrap && isWhole && isOneOfThree && rs.isCovered(voters, r.ID) {
			return r, true
		}
	}
	return Report{}, false
}

// isCovered reports whether a witness among the voters says that replica has all that it has.
func (rs Reports) isCovered(voters roster.Members, replica roster.ID) bool {
	return slices.ContainsFunc(voters, func(v roster.Member) bool {
		report := rs[v.Node]
		return v.Witness && report.ID == v.ID && report.CoveredBy != 0 && report.CoveredBy == replica.Incarnation
	})
}

// coveringReplicaIsUnheard reports whether a voter that has not answered may still have every committed entry.
func (rs Reports) coveringReplicaIsUnheard(newest roster.GroupState) bool {
	voters := newest.Members.Voters()
	return slices.ContainsFunc(voters, func(v roster.Member) bool { return !rs.heard(v) && rs.isCovered(voters, v.ID) })
}

// witnessIsUnheard reports whether a voting witness has not answered.
func (rs Reports) witnessIsUnheard(newest roster.GroupState) bool {
	return slices.ContainsFunc(newest.Members.Voters(), func(v roster.Member) bool { return v.Witness && !rs.heard(v) })
}

// ahead orders true before false.
func ahead(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}
