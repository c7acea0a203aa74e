package transport

import (
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/raftlog"
	"github.com/shoal-cache/shoal/replication/internal/readlease"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

const (
	// distant is the round trip from which more entries in flight are worth their cost.
	distant = 500 * time.Microsecond
	// distanceStep is how far one answer can raise the round trip. A busy host delays
	// most answers but not all, and so does not pass for a distant one.
	distanceStep = 2 * time.Microsecond
)

// Follower is what a leader knows of another member in its term.
type Follower struct {
	roster.Member
	Match      uint64    // it has the entries up to here
	Applied    uint64    // and has applied them up to here
	Target     uint64    // what the leader had applied when it first answered; 0 before
	Heard      time.Time // its last answer, or when the leader began to call it
	Moved      time.Time // when Match last rose
	Down       bool      // its node has refused or dropped connections since Heard
	Gone       bool      // it will never catch up
	InSync     bool
	Durability roster.Durability

	promised readlease.Expiry
	touched  readlease.Expiry // as if it had promised a whole timeout
	// slowest is the longest that it has lately taken to answer.
	slowest  time.Duration
	departed bool // no longer a member, by an entry that may not have committed
}

// Progress tracks a leader's followers, and from them its lease.
type Progress struct {
	self    roster.ID
	log     *raftlog.Log
	timeout time.Duration
	// touch is what the lease would be if every promise lasted a whole timeout. It proves nothing,
	// but tells a lease that was left to lapse from a majority that is lost. Both are updated under mu.
	lease, touch *readlease.Lease
	// roundTrip is about the least time in which a replica has lately answered.
	roundTrip atomic.Int64

	mu struct {
		sync.Mutex
		term      uint64
		members   roster.Members
		followers []*Follower
		watch     chan struct{}
	}
}

func newProgress(self roster.ID, log *raftlog.Log, timeout time.Duration) *Progress {
	p := &Progress{self: self, log: log, timeout: timeout, lease: readlease.New(), touch: readlease.New()}
	p.SetMembers(log.GroupState().Members)
	return p
}

// InTouch reports whether a quorum has answered within about a timeout before now.
func (p *Progress) InTouch(now time.Time) bool { return p.touch.Holds(now) }

// LeaseLeft returns for how long after now a quorum's promises hold in any case, up to most.
func (p *Progress) LeaseLeft(now time.Time, most time.Duration) time.Duration {
	return p.lease.Left(now, most)
}

// Distant reports whether even the nearest replica is far enough for entries to overlap.
func (p *Progress) Distant() bool { return time.Duration(p.roundTrip.Load()) >= distant }

// SetMembers must be called before a new membership takes effect.
func (p *Progress) SetMembers(members roster.Members) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mu.members = members
	for _, f := range p.mu.followers {
		f.departed, f.Voter = !members.Has(f.ID), members.Votes(f.ID)
	}
	p.addFollowers()
}

func (p *Progress) addFollowers() {
	now := time.Now()
	for _, m := range p.mu.members {
		if m.ID != p.self && p.find(m.ID) == nil {
			p.mu.followers = append(p.mu.followers, &Follower{Member: m, Heard: now})
		}
	}
	p.updateLease()
}

// DropDeparted forgets those whose removal has committed. Until then the log is kept for them.
func (p *Progress) DropDeparted() {
	committed := p.log.Applied().GroupState.Members
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mu.followers = slices.DeleteFunc(p.mu.followers, func(f *Follower) bool { return f.departed && !committed.Has(f.ID) })
}

func (p *Progress) find(id roster.ID) *Follower {
	for _, f := range p.mu.followers {
		if f.Incarnation == id.Incarnation && f.ID == id {
			return f
		}
	}
	return nil
}

// enter starts afresh if term is new, and reports whether it is the current one.
func (p *Progress) enter(term uint64) bool {
	if term > p.mu.term {
		p.mu.term, p.mu.followers = term, nil
		p.addFollowers()
	}
	return term == p.mu.term
}

// updateLease reports whether the leader is in touch again.
func (p *Progress) updateLease() (regained bool) {
	promises, touches := make([]readlease.Expiry, 0, 8), make([]readlease.Expiry, 0, 8) // on the stack
	for _, f := range p.mu.followers {
		if f.Voter {
			promises, touches = append(promises, f.promised), append(touches, f.touched)
		}
	}
	p.lease.Update(promises)
	return p.touch.Update(touches)
}

// acked notes a successful append, and reports whether it has brought the leader in touch again.
func (p *Progress) acked(id roster.ID, req *request, resp *response, sent time.Time) bool {
	now := time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.enter(req.term) {
		return false
	}
	f := p.find(id)
	if f == nil {
		return false
	}
	if match := req.last.Index + uint64(len(req.entries)); match > f.Match {
		f.Match, f.Moved = match, now
	}
	if !f.Witness {
		p.roundTrip.Store(min(int64(now.Sub(sent)), p.roundTrip.Load()+int64(distanceStep)))
	}
	if f.Target == 0 {
		f.Target = p.log.Applied().Index
	}
	f.Applied, f.Heard, f.Down, f.Durability = max(f.Applied, resp.applied), now, false, resp.durability
	f.promised = max(f.promised, p.lease.Count(sent, resp.promise))
	inTouchFor := resp.promise
	if req.promise != 0 {
		inTouchFor = max(inTouchFor, p.timeout)
	}
	f.touched = max(f.touched, p.touch.Count(sent, inTouchFor))
	f.slowest = max(now.Sub(sent), f.slowest-f.slowest/4)
	defer p.signal()
	return p.updateLease()
}

func (p *Progress) failed(term uint64, id roster.ID, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.enter(term) {
		return
	}
	if f := p.find(id); f != nil {
		f.Gone = f.Gone || errors.Is(err, ErrGone)
		f.Down = f.Down || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, io.EOF)
		p.signal()
	}
}

func (p *Progress) signal() {
	if p.mu.watch != nil {
		close(p.mu.watch)
		p.mu.watch = nil
	}
}

// Watch returns a channel that is closed at the next answer or failure of any follower.
func (p *Progress) Watch() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.mu.watch == nil {
		p.mu.watch = make(chan struct{})
	}
	return p.mu.watch
}

// Followers returns the other members, as the leader of term knows them.
func (p *Progress) Followers(term uint64) []Follower {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.enter(term)
	var followers []Follower
	for _, f := range p.mu.followers {
		if !f.departed {
			followers = append(followers, *f)
		}
	}
	return followers
}

// SetInSync has the next append tell id that it is a full replica.
func (p *Progress) SetInSync(id roster.ID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.find(id); f != nil {
		f.InSync = true
	}
}

// Lag returns the lag of the follower that is furthest behind.
func (p *Progress) Lag() raftlog.Lag {
	p.mu.Lock()
	defer p.mu.Unlock()
	var worst raftlog.Lag
	for _, f := range p.mu.followers {
		if n := p.log.BytesAfter(f.Match); n > worst.Bytes && !f.departed {
			worst = raftlog.Lag{Bytes: n, Moved: f.Moved}
		}
	}
	return worst
}

// advice returns what an append tells id: up to where it may trim, and whether it is in sync.
func (p *Progress) advice(id roster.ID) (floor uint64, inSync bool) {
	floor = p.log.Needed() // first: a pin is released only once its member is a follower
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.mu.followers {
		floor = min(floor, f.Match)
		inSync = inSync || f.InSync && f.ID == id
	}
	return floor, inSync
}

// slowest returns the longest that id has lately taken to answer.
func (p *Progress) slowest(id roster.ID) time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if f := p.find(id); f != nil {
		return f.slowest
	}
	return 0
}

// dataFloor is the index up to which every data member, present or joining, has the records.
func (p *Progress) dataFloor() uint64 {
	floor := p.log.Passed()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.mu.followers {
		if !f.Witness {
			floor = min(floor, f.Match)
		}
	}
	return floor
}

// replicaHas reports whether a voting replica has the entries up to index.
func (p *Progress) replicaHas(index uint64) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.ContainsFunc(p.mu.followers, func(f *Follower) bool {
		return f.Voter && !f.Witness && !f.Down && f.Match >= index
	})
}

// cover reports on the voting replica. A group that keeps its witness has only one.
func (p *Progress) cover() cover {
	// Until its own first entry is in its log, a replica that was elected cannot prove itself as the
	// last master. The witness must stay covered by it, since its node may be about to die as the master's did.
	if !p.self.Witness && p.log.GroupState().Master != p.self {
		return cover{replica: p.self.Incarnation, match: p.log.Last().Index}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, f := range p.mu.followers {
		if f.Voter && !f.Witness {
			return cover{replica: f.Incarnation, match: f.Match}
		}
	}
	return cover{}
}
