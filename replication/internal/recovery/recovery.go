// Package recovery decides what a node does when it hears from no leader of its
// shard: join one, wait, or found the next generation. It does no I/O.
//
// A generation is founded with the votes of a majority of the newest membership.
// Each voter stops its Raft instance and remembers the founder. A later founder also
// needs the vote of every founder that its voters remember, so two can never both succeed.
//
// Votes are asked for when the old group can never commit again. The last master,
// who loses nothing by it, also asks when the voters that it hears cannot elect it.
// If every quorum includes it, its own vote is enough.
package recovery

import (
	"cmp"
	"slices"

	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// Report is one node's account of its place in a shard.
type Report struct {
	ID         roster.ID         `json:"id"` // its last identity; zero if it never had one
	Facts      roster.Facts      `json:"facts"`
	Pledges    []string          `json:"pledges,omitempty"`
	Durability roster.Durability `json:"durability"`
	// Running says that ID's Raft instance runs.
	Running bool `json:"running"`
	// Intact says that the node has all of ID's log, which ends at Last.
	Intact bool            `json:"intact"`
	Last   roster.Position `json:"last"`
	// HasCopy says that it has the data up to Last, even if that is not all that ID once had.
	HasCopy bool `json:"has_copy"`
	// Indispensable says that ID is the last master, and that every quorum includes it.
	Indispensable bool `json:"indispensable,omitempty"`
	// Willing says that the node still wants to hold the shard's data.
	Willing bool `json:"willing"`
	// Serving lists the members, if the node is the master and has its lease.
	Serving roster.Members `json:"serving,omitempty"`
}

// Reports holds the reports of the nodes that answered, by node.
type Reports map[string]Report

// Newest returns the facts of the most recent log.
func (rs Reports) Newest() (newest roster.Facts) {
	for _, r := range rs {
		if r.Facts.Compare(newest) > 0 {
			newest = r.Facts
		}
	}
	return newest
}

// Master returns the report of a serving master, unless a newer generation is known.
func (rs Reports) Master() (Report, bool) {
	generation := rs.Newest().Master.Generation
	for _, r := range rs {
		if r.Serving != nil && r.ID.Generation == generation {
			return r, true
		}
	}
	return Report{}, false
}

// Electors returns the nodes whose votes a founder asks for.
func (rs Reports) Electors() []string {
	newest := rs.Newest()
	var nodes []string
	for _, v := range newest.Members.Voters() {
		nodes = append(append(nodes, v.Node), rs.pledges(v)...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (rs Reports) pledges(voter roster.Member) []string {
	if r := rs[voter.Node]; r.ID.Generation == voter.Generation {
		return r.Pledges
	}
	return nil
}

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

// Founding says who founds the next generation, and how.
type Founding struct {
	Node  string
	Data  Data
	Facts roster.Facts
	// Outwait says that some voter was not heard, and may hold a lease.
	Outwait bool
}

// Founder decides whether the next generation is due. While patient, it does not
// give up the data of a master that is merely out of reach.
func (rs Reports) Founder(patient bool) (Founding, bool) {
	facts := rs.Newest()
	voters := facts.Members.Voters()
	// So many voters leave no quorum among the rest, and include one of every quorum.
	blocking := len(voters) - voters.Quorum() + 1

	var heard, stopped int
	var intact, willing []Report
	allData := true
	for _, v := range voters {
		r := rs[v.Node]
		if r.ID == (roster.ID{}) {
			allData = allData && v.Witness
			continue
		}
		heard++
		if r.ID != v.ID || !r.Running {
			stopped++
		}
		if r.ID == v.ID && r.Intact {
			intact = append(intact, r)
		}
		if r.Willing && !v.Witness {
			r.HasCopy, r.Intact = r.HasCopy && r.ID == v.ID, r.Intact && r.ID == v.ID
			willing = append(willing, r)
		}
		for _, founder := range rs.pledges(v) {
			if _, ok := rs[founder]; !ok {
				return Founding{}, false // it may have founded one already
			}
		}
	}
	master, masterHeard := rs[facts.Master.Node]
	enough := heard >= voters.Quorum() || master.ID == facts.Master && master.Indispensable
	if !enough || heard-stopped >= voters.Quorum() || len(willing) == 0 {
		return Founding{}, false
	}
	lost := heard >= voters.Quorum() && stopped >= blocking

	// The longest copy first; of equals, the last master, then the lowest id.
	slices.SortFunc(willing, func(a, b Report) int {
		return cmp.Or(ahead(a.HasCopy, b.HasCopy), b.Last.Compare(a.Last),
			ahead(a.ID == facts.Master, b.ID == facts.Master), cmp.Compare(a.ID.Node, b.ID.Node))
	})
	found := func(r Report, data Data) (Founding, bool) {
		return Founding{Node: r.ID.Node, Data: data, Facts: facts, Outwait: heard < len(voters)}, true
	}
	for _, r := range willing {
		longest := !slices.ContainsFunc(intact, func(other Report) bool { return other.Last.Compare(r.Last) > 0 })
		if r.HasCopy && r.Intact && (r.ID == facts.Master || lost && len(intact) >= blocking && longest && r.Facts.Compare(facts) == 0) {
			return found(r, Complete)
		}
	}
	best := willing[0]
	durable := best.Durability != roster.MemoryOnly
	switch {
	case !lost, durable && !allData, patient && !masterHeard:
		return Founding{}, false
	case durable && best.HasCopy && master.Durability != roster.MemoryOnly:
		return found(best, MostComplete)
	}
	return found(best, Empty)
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
