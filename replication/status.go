package replication

import (
	"context"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/journal"
	"github.com/shoal-cache/shoal/replication/internal/member"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
)

// Role is what a node may do with its machine.
type Role uint8

const (
	// Unready means that the machine may be neither read nor written.
	Unready Role = iota
	// Replica means that it holds committed records only, though perhaps not the latest.
	Replica
	// Master means that it may be read and written while the Stream is leased.
	Master
)

// Status is a node's view of its own shard.
type Status struct {
	Shard  string
	Role   Role
	Stream *Stream // set for a Master
	// Master is the node that leads the shard, as far as this one has heard lately.
	// It is empty during an election.
	Master string
	// InSync says that this replica is in touch with its master, and is all it can be: a voter if possible.
	InSync bool
	// Generation and Term order the shard's masters. GenerationNumber is for people.
	Generation, GenerationNumber, Term uint64
	// Offset is the index of the last applied entry.
	Offset   uint64
	Meta     []byte
	LogBytes uint64
	// LastHeard is when a replica last heard from a leader.
	LastHeard time.Time

	// HandedOver says that this master took over because the one before asked it to.
	HandedOver bool

	// Followers and FailoverReady are set on a master.
	Followers []Follower
	// FailoverReady says that if the master died now, a replica would take over with every acknowledged write.
	// In a cluster of three hosts or more that holds for the loss of any host too, and likewise for zones.
	FailoverReady bool
	// FatalLoss names a host or zone whose loss the shard would not survive, such as "zone east".
	FatalLoss string

	// SaveError says why the node cannot write the shard's files. It then does not vote, or if no
	// other member does, it takes no writes.
	SaveError error
}

// Follower is a replica or witness as its master sees it.
type Follower struct {
	Node           string
	Witness, Voter bool
	InSync         bool
	Down           bool // it refuses connections, or is silent
	Offset         uint64
	LastHeard      time.Time
}

// Lag returns how many entries a follower has yet to apply. The last may only tell it what has committed, and is not counted.
func (s Status) Lag(f Follower) uint64 { return s.Offset - min(f.Offset+1, s.Offset) }

// Status returns the present view of the node's own shard.
func (h *Host) Status() Status {
	lm := h.own.Load()
	if lm == nil {
		return Status{}
	}
	stream := lm.running.Load()
	if stream == nil {
		return Status{Shard: lm.shard, SaveError: lm.saveError()}
	}
	m := stream.member.Status()
	timeout := stream.member.Timeout()
	status := Status{
		Shard: lm.shard, Generation: uint64(m.ID.Generation), GenerationNumber: m.ID.Generation.Number(), Term: m.Term,
		Offset: m.Applied.Index, Meta: m.Applied.GroupState.Meta, LogBytes: m.LogBytes, LastHeard: m.Contact.At,
	}
	status.SaveError = stream.SaveError()
	switch {
	case m.ID.Witness:
		return Status{Shard: lm.shard}
	case m.Serving:
		status.Role, status.Stream, status.Master = Master, stream, h.opts.Node
		status.HandedOver = m.HandedOver
		status.FailoverReady, status.FatalLoss = stream.member.FailoverReady(m)
		for _, f := range m.Followers {
			status.Followers = append(status.Followers, Follower{
				Node: f.Node, Witness: f.Witness, Voter: f.Voter, InSync: f.InSync, Offset: f.Applied, LastHeard: f.Heard,
				Down: f.Down || f.Gone || time.Since(f.Heard) > timeout,
			})
		}
		return status
	case m.Readable:
		status.Role = Replica
	}
	leaderLeft := m.Contact.HungUp || m.Contact.Resigned
	hearsLeader := !m.Leading && !leaderLeft && time.Since(m.Contact.At) < timeout/2
	if hearsLeader && !m.Contact.Leader.Witness { // a witness that leads serves nobody
		status.Master, status.InSync = m.Contact.Leader.Node, m.Readable
	}
	return status
}

func (h *Host) publish() {
	h.publishing.Lock()
	defer h.publishing.Unlock()
	h.opts.OnChange(h.Status())
}

// Stats counts what a Host has done since it opened, and does for other shards.
type Stats struct {
	CopiesSent, CopiesReceived uint64
	// Witnesses is how many witnesses it runs, WitnessVotes how many of them vote.
	Witnesses, WitnessVotes int
	// WitnessesCovered is how many of them can prove that the replica has all that they have.
	WitnessesCovered int
	WitnessLogBytes  uint64
}

// Stats returns the present counts.
func (h *Host) Stats() Stats {
	stats := Stats{CopiesSent: h.copiesSent.Load(), CopiesReceived: h.copiesReceived.Load()}
	for _, lm := range h.localMembers() {
		stream := lm.running.Load()
		if stream == nil {
			continue
		}
		if m := stream.member.Status(); m.ID.Witness && m.Members.Has(m.ID) {
			stats.Witnesses++
			stats.WitnessLogBytes += m.LogBytes
			if m.Members.Votes(m.ID) {
				stats.WitnessVotes++
			}
			if saved, _ := lm.file.Get(); saved.CoveredBy != 0 {
				stats.WitnessesCovered++
			}
		}
	}
	return stats
}

// Transfer says how far a copy or a snapshot has come.
type Transfer = transfer.Status

// Transfers returns those under way, oldest first.
func (h *Host) Transfers() []Transfer { return h.transfers.List() }

type (
	// Fate is what is known of a record that was appended to a Stream.
	Fate journal.Fate
	// Waiter is told when a record's fate is no longer Pending. Its Settled must not block.
	Waiter interface{ journal.Waiter }
)

// The fates of a record.
const (
	Pending   = Fate(journal.Pending)   // it may yet commit
	Committed = Fate(journal.Committed) // it is safe, with every one before it
	Void      = Fate(journal.Void)      // it never took effect and never will
	Unknown   = Fate(journal.Unknown)   // it may or may not take effect
)

// Stream carries a master's records to its group. Sequence number 0 stands for
// no record, and is always committed.
type Stream struct{ member *member.Member }

// Recording reports whether records must be appended: a memory-only master with
// no replica needs none, unless it withholds some. Ask while the part that is written is locked.
func (s *Stream) Recording() bool { return s.member.Recording() }

// Append copies one atomic record into the stream, and returns its sequence
// number. Call it while the parts that were written are locked.
func (s *Stream) Append(record []byte) uint64 { return s.member.Journal().Append(record) }

// Draft is Append for a record that is too long to be built elsewhere first. add copies
// its bytes, bit by bit, and end appends it and returns its sequence number.
func (s *Stream) Draft() (add func([]byte), end func() uint64) {
	d := s.member.Journal().Draft()
	return d.Add, d.End
}

// Leased reports whether the shard can have no other master at now. With Options.ShortPromise
// the lease is kept up while this is asked, and may lapse otherwise.
func (s *Stream) Leased(now time.Time) bool { return s.member.Leased(now) }

// InTouch reports whether a majority has answered this master within about Options.Timeout before now. That is no
// proof against another master. It says that a lease which has lapsed is worth AwaitLease. OnChange tells when it is true again.
func (s *Stream) InTouch(now time.Time) bool { return s.member.InTouch(now) }

// AwaitLease has a lease that has lapsed renewed, which takes a round trip. It returns when
// the Stream is Leased, when it is not InTouch, or when ctx ends.
func (s *Stream) AwaitLease(ctx context.Context) { s.member.AwaitLease(ctx) }

// Vouch returns for how long after now the shard will have no other master, whatever becomes of this one:
// at most Options.MaxVouch, and 0 without a lease. Others may rely on that. When OnChange then ends the role
// of master or brings a new meta, it must Withhold until they no longer rely on what has changed.
func (s *Stream) Vouch(now time.Time) time.Duration { return s.member.Vouch(now) }

// Withhold keeps the records that are appended from now on from leaving the node, and so from committing,
// until release is called. HandOver and SetMeta wait for that too. It must be within Options.MaxVouch.
func (s *Stream) Withhold() (release func()) { return s.member.Journal().Withhold() }

// Fate says what became of record seq.
func (s *Stream) Fate(seq uint64) Fate { return Fate(s.member.Journal().Fate(seq)) }

// Notify calls w.Settled once, when record seq is no longer Pending. If that is
// so already, it returns false and calls nothing.
func (s *Stream) Notify(seq uint64, w Waiter) bool { return s.member.Journal().Notify(seq, w) }

// Room returns nil if more may be appended, else a channel that is closed when
// it is worth asking again.
func (s *Stream) Room() <-chan struct{} {
	if stall := s.member.Stalled(); stall != nil {
		return stall.Over
	}
	return s.member.Journal().Room()
}

// SaveError says why there is no Room, if that is because the shard's only voter cannot write to its disk.
func (s *Stream) SaveError() error {
	if stall := s.member.Stalled(); stall != nil {
		return stall.Err
	}
	return nil
}
