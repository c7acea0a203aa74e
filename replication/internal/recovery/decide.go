package recovery

import (
	"cmp"
	"slices"

	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// This file decides whether the next generation is due, who bootstraps it, and whether it keeps the data.
//
// Take a memory-only shard with the master M, the replica R and the witness W. A prime marks a restart.
//
//	M' R  W    Nothing is due: R and W elect R.
//	M  R' W'   M bootstraps, with all its data: nobody can have written without it.
//	M' R  W'   R bootstraps. It keeps its data if W proves that it never stood in for R.
//	           Otherwise M and W may have acknowledged writes that R lacks, so the shard starts empty.
//	M' R' W    The shard starts empty.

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
	// Outwait says that some voter was not heard, and may hold a lease.
	Outwait bool
}

// Decide decides whether the next generation is due. While patient, it does not
// give up on a master, or on data, that is merely out of reach.
func (rs Reports) Decide(waitForAbsent bool) (Decision, bool) {
	group := rs.Newest()
	voters := group.Members.Voters()
	t, canElect := rs.count(voters), rs.canElect()
	if t.heard == len(voters) && !canElect {
		t.stopped = t.heard // those that still run do so in vain, and stop when they vote
	}
	if t.heard-t.stopped >= t.quorum || !rs.heardEveryFounder() {
		return Decision{}, false
	}
	found := func(r Report, data Data, meta []byte) (Decision, bool) {
		unheard := slices.ContainsFunc(rs.electorate(), func(v roster.Member) bool { return !rs.heard(v) })
		return Decision{Node: r.ID.Node, Data: data, GroupState: group, Meta: meta, Outwait: unheard}, true
	}
	master, masterHeard := rs[group.Master.Node]
	waitsForMaster := waitForAbsent && !masterHeard

	for _, r := range t.willing {
		if !r.HasData || !r.Intact {
			continue
		}
		if r.ID == group.Master && (t.heard >= t.quorum || rs.blockAll(r.Memberships)) {
			return found(r, Complete, group.Meta)
		}
		if t.lost() && t.noneIsAheadOf(r) && r.GroupState.Compare(group) == 0 {
			return found(r, Complete, group.Meta)
		}
	}
	if r, ok := rs.coveringReplica(group); ok && !waitsForMaster {
		return found(r, Complete, r.GroupState.Meta) // any newer meta has not committed
	}
	if !t.lost() || canElect || len(t.willing) == 0 {
		return Decision{}, false
	}

	if waitsForMaster || waitForAbsent && rs.coveringReplicaIsUnheard(group) {
		return Decision{}, false
	}

	best := t.willing[0]
	durable := best.Durability != roster.MemoryOnly
	switch {
	case durable && !t.allData:
		return Decision{}, false // a disk that is away may have more
	case durable && best.HasData && master.Durability != roster.MemoryOnly:
		return found(best, MostComplete, group.Meta)
	}
	return found(best, Empty, group.Meta)
}

// tally sums up the reports of a membership's voters.
type tally struct {
	quorum int
	// So many voters leave no quorum among the rest, and include one of every quorum.
	blocking int

	heard, stopped int  // of those heard, how many run no more
	allData        bool // every voter that is no witness was heard
	intact         []Report
	// willing holds those who could bootstrap: the longest copy first; of equals, the last master, then the lowest id.
	willing []Report
}

func (rs Reports) count(voters roster.Members) tally {
	t := tally{quorum: voters.Quorum(), blocking: len(voters) - voters.Quorum() + 1, allData: true}
	for _, v := range voters {
		if !rs.heard(v) {
			t.allData = t.allData && v.Witness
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
			if voter := rs[v.Node]; voter.ID == v.ID && voter.Running && voter.Last.Compare(candidate.Last) <= 0 {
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
// It goes by the replica's own group state, since the master may have saved newer ones as it died.
// Those cannot have committed: of three voters, or of any membership that is one change away,
// every quorum includes the replica or the witness. And the replica has all that either took.
func (rs Reports) coveringReplica(newest roster.GroupState) (Report, bool) {
	for _, r := range rs {
		voters := r.GroupState.Members.Voters()
		usable := r.ReadsCover && r.Willing && r.Intact && r.HasData && r.ID.Generation == newest.Master.Generation
		if usable && len(voters) == 3 && voters.Has(r.ID) && rs.isCovered(voters, r.ID) {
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
