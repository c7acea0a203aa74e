// Package recovery decides what a node does when it hears from no leader of its
// shard: join one, wait, or bootstrap the next generation. It does no I/O.
//
// One node, the founder, bootstraps a generation with the votes of a majority of the newest membership.
// Each voter stops its Raft instance and remembers the founder. A later founder also
// needs the vote of every founder that its voters remember, so two can never both succeed.
//
// Votes are asked for when the old group can never commit again. The last master,
// who loses nothing by it, also asks when the voters that it hears cannot elect it.
// It needs only so many votes that every quorum includes one: as one of two voters, its own.
package recovery

import (
	"slices"

	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// Report is one node's account of its place in a shard.
type Report struct {
	ID            roster.ID         `json:"id"` // its last identity; zero if it never had one
	GroupState    roster.GroupState `json:"facts"`
	RecoveryVotes []string          `json:"pledges,omitempty"`
	Durability    roster.Durability `json:"durability"`
	// Running says that ID's Raft instance runs.
	Running bool `json:"running"`
	// Intact says that the node has all of ID's log, which ends at Last.
	Intact bool            `json:"intact"`
	Last   roster.Position `json:"last"`
	// HasData says that it has the data up to Last, even if that is not all that ID once had.
	HasData bool `json:"has_copy"`
	// Memberships is set if ID is the last master, and intact: the last membership that it
	// knows to have committed, and any later one. Each of them may be the one in force.
	Memberships []roster.Members `json:"memberships,omitempty"`
	// CoveredBy is set for a witness that never stood in for the replica with this incarnation.
	CoveredBy uint64 `json:"covered_by,omitempty"`
	// ReadsCover says that the node knows what follows from CoveredBy. One of the first release
	// does not, and if it were named as the founder for that reason, nobody would bootstrap.
	ReadsCover bool `json:"reads_cover,omitempty"`
	// Willing says that the node still wants to hold the shard's data.
	Willing bool `json:"willing"`
	// Serving lists the members, if the node is the master and has its lease.
	Serving roster.Members `json:"serving,omitempty"`
}

// Reports holds the reports of the nodes that answered, by node.
type Reports map[string]Report

// Newest returns the group state of the most recent log.
func (rs Reports) Newest() (newest roster.GroupState) {
	for _, r := range rs {
		if r.GroupState.Compare(newest) > 0 {
			newest = r.GroupState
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

// electorate returns the voters of the newest membership, and of the older ones that a bootstrap may rest on.
func (rs Reports) electorate() roster.Members {
	newest := rs.Newest()
	all := newest.Members
	for _, r := range rs {
		if r.Intact && r.HasData && r.ID.Generation == newest.Master.Generation {
			all = slices.Concat(all, r.GroupState.Members, slices.Concat(r.Memberships...))
		}
	}
	return all.Voters()
}

// Electors returns the nodes whose votes a founder asks for.
func (rs Reports) Electors() []string {
	var nodes []string
	for _, v := range rs.electorate() {
		nodes = append(append(nodes, v.Node), rs.recoveryVotes(v)...)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (rs Reports) recoveryVotes(voter roster.Member) []string {
	if r := rs[voter.Node]; r.ID.Generation == voter.Generation {
		return r.RecoveryVotes
	}
	return nil
}

// heard reports whether a voter's node has answered, and remembers being in the shard.
func (rs Reports) heard(voter roster.Member) bool { return rs[voter.Node].ID != roster.ID{} }
