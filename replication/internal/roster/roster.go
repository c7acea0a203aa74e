// Package roster names the members of a Raft group and the few things about a
// group that must outlive its log. It does no I/O.
package roster

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/raft"
)

// Generation tells apart the successive Raft groups of one shard; a higher one
// replaces a lower. The upper half counts and the lower half is random, so that
// two founders who cannot hear each other still do not tie.
type Generation uint64

// After returns a generation that is steps later than g.
func (g Generation) After(steps uint64) Generation {
	return Generation((g.Number()+steps)<<32 | uint64(rand.Uint32()))
}

// Number is the counting half of g.
func (g Generation) Number() uint64 { return uint64(g >> 32) }

// ID is a Raft identity. Whoever may have forgotten part of its log takes a new one.
type ID struct {
	Shard       string     `json:"shard"`
	Generation  Generation `json:"generation"`
	Node        string     `json:"node"`
	Incarnation uint64     `json:"incarnation"`
	Witness     bool       `json:"witness,omitempty"`
}

// NewID returns an identity that was never used before.
func NewID(shard string, generation Generation, node string, witness bool) ID {
	return ID{Shard: shard, Generation: generation, Node: node, Incarnation: rand.Uint64(), Witness: witness}
}

// String is both the Raft id and the Raft address of the member.
func (id ID) String() string {
	return fmt.Sprintf("%s/%x/%s/%x/%t", id.Shard, uint64(id.Generation), id.Node, id.Incarnation, id.Witness)
}

// Server returns id as the Raft library names it.
func (id ID) Server() (raft.ServerID, raft.ServerAddress) {
	s := id.String()
	return raft.ServerID(s), raft.ServerAddress(s)
}

// ParseID reverses ID.String.
func ParseID(s string) (ID, error) {
	if parts := strings.Split(s, "/"); len(parts) == 5 {
		generation, err1 := strconv.ParseUint(parts[1], 16, 64)
		incarnation, err2 := strconv.ParseUint(parts[3], 16, 64)
		if err1 == nil && err2 == nil {
			return ID{parts[0], Generation(generation), parts[2], incarnation, parts[4] == "true"}, nil
		}
	}
	return ID{}, fmt.Errorf("%q is not a member's identity", s)
}

// Member is one place in a group.
type Member struct {
	ID
	Voter bool `json:"voter"`
}

// Members is a group's membership.
type Members []Member

// FromRaft converts a Raft configuration.
func FromRaft(c raft.Configuration) (Members, error) {
	members := make(Members, len(c.Servers))
	for i, server := range c.Servers {
		id, err := ParseID(string(server.ID))
		if err != nil {
			return nil, err
		}
		members[i] = Member{ID: id, Voter: server.Suffrage == raft.Voter}
	}
	return members, nil
}

// Raft reverses FromRaft.
func (ms Members) Raft() raft.Configuration {
	var c raft.Configuration
	for _, m := range ms {
		server := raft.Server{Suffrage: raft.Nonvoter}
		server.ID, server.Address = m.Server()
		if m.Voter {
			server.Suffrage = raft.Voter
		}
		c.Servers = append(c.Servers, server)
	}
	return c
}

// Has reports whether id is a member.
func (ms Members) Has(id ID) bool {
	return slices.ContainsFunc(ms, func(m Member) bool { return m.ID == id })
}

// Votes reports whether id is a voter.
func (ms Members) Votes(id ID) bool { return slices.Contains(ms, Member{ID: id, Voter: true}) }

// Voters returns the members that vote.
func (ms Members) Voters() Members {
	return slices.DeleteFunc(slices.Clone(ms), func(m Member) bool { return !m.Voter })
}

// Quorum is the size of a majority of the voters.
func (ms Members) Quorum() int { return len(ms.Voters())/2 + 1 }

// GroupState is what a log says about its group up to some entry.
type GroupState struct {
	Term    uint64  `json:"term"`  // of that entry
	Index   uint64  `json:"index"` // of the last entry that changed any of these fields
	Members Members `json:"members"`
	Master  ID      `json:"master"` // the last member that began to serve
	Meta    []byte  `json:"meta,omitempty"`
}

// Compare orders the group states of one shard by how recent a log they come from.
func (f GroupState) Compare(other GroupState) int {
	return cmp.Or(
		cmp.Compare(f.Master.Generation, other.Master.Generation),
		Position{f.Term, f.Index}.Compare(Position{other.Term, other.Index}))
}

// Position is a place in a log.
type Position struct {
	Term  uint64 `json:"term"`
	Index uint64 `json:"index"`
}

// Compare orders positions as Raft does when it votes.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Term, other.Term), cmp.Compare(p.Index, other.Index))
}

// SnapshotMeta stands for a whole log up to a committed entry. With the data as of
// that entry, it is all that a member needs to start.
type SnapshotMeta struct {
	Index      uint64     `json:"index"`
	Seq        uint64     `json:"seq"` // of the last record
	GroupState GroupState `json:"facts"`
}

// Durability says how much of its log a member puts on disk. Higher is safer.
type Durability uint8

// The durabilities, weakest first.
const (
	MemoryOnly Durability = iota
	SyncNever
	SyncEverySecond
	SyncAlways
)
