package transport

import (
	"net"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file keeps what a follower knows of its leader.

// Contact is what a follower knows of its leader.
type Contact struct {
	Leader roster.ID
	At     time.Time // of the last append, or of the start
	// HungUp says that the connection of that append has closed since.
	HungUp bool
	// Resigned says that the leader has told this member to take over.
	Resigned bool
	// InSync says that a leader has counted this member as a full replica.
	InSync bool
}

type following struct {
	hungUp chan struct{} // signalled when conn closes

	sync.Mutex
	leader roster.ID
	term   uint64
	at     time.Time
	conn   net.Conn // that the last append came on
	// refused is when the leader refused a connection, if it has since its last append.
	refused time.Time
	inSync  bool
	backed  time.Time // when this member last got a pre-vote
	floor   uint64
}

// heard notes an append, and reports whether it was news.
func (t *Transport) heard(in *caller, req *request) (news bool) {
	f, now := &t.following, time.Now()
	f.Lock()
	defer f.Unlock()
	wasOutOfTouch := f.conn == nil || now.Sub(f.at) > t.opts.Timeout/2
	becomesInSync := req.inSync && !f.inSync
	news = f.leader != in.id || wasOutOfTouch || becomesInSync
	f.leader, f.term, f.at, f.conn, f.refused = in.id, req.term, now, in.conn, time.Time{}
	f.inSync = f.inSync || req.inSync
	f.floor = max(f.floor, req.floor)
	return news
}

func (t *Transport) hangUp(conn net.Conn) {
	f := &t.following
	f.Lock()
	current := f.conn == conn
	if current {
		f.conn = nil
	}
	f.Unlock()
	if current {
		wait.Signal(f.hungUp)
		t.opts.Changed()
	}
}

// noteRefusal reports whether the leader has indeed sent nothing since its append at that time.
func (f *following) noteRefusal(lastHeard time.Time) bool {
	f.Lock()
	defer f.Unlock()
	if f.conn != nil || !f.at.Equal(lastHeard) {
		return false
	}
	f.refused = time.Now()
	return true
}

// leaderIsGone reports whether the leader of the present term has refused this member a connection, and sent nothing since.
func (t *Transport) leaderIsGone() bool {
	r, f := t.raft.Load(), &t.following
	f.Lock()
	defer f.Unlock()
	return r != nil && !f.refused.IsZero() && f.term == r.CurrentTerm()
}

func (f *following) noteBacked() {
	f.Lock()
	defer f.Unlock()
	f.backed = time.Now()
}

// sinceLastChance is how long ago this member became free to campaign, or got a pre-vote.
func (t *Transport) sinceLastChance() time.Duration {
	f := &t.following
	f.Lock()
	defer f.Unlock()
	sinceGivingUp := time.Since(f.at) - t.opts.Timeout // on the leader
	if sinceGivingUp < 0 && !f.refused.IsZero() {
		sinceGivingUp = time.Since(f.refused)
	}
	return min(sinceGivingUp, time.Since(t.promise.Until()), time.Since(f.backed))
}

// Contact returns what this member last heard from a leader.
func (t *Transport) Contact() Contact {
	f := &t.following
	f.Lock()
	defer f.Unlock()
	resigned := f.term != 0 && f.term == t.handedOverIn.Load()
	return Contact{Leader: f.leader, At: f.at, HungUp: f.conn == nil, Resigned: resigned, InSync: f.inSync}
}

// Floor returns an index up to which no other member needs this one's entries.
func (t *Transport) Floor() uint64 {
	if r := t.raft.Load(); r != nil && r.State() == raft.Leader {
		floor, _ := t.Progress.advice(t.opts.Self)
		return floor
	}
	t.following.Lock()
	defer t.following.Unlock()
	return t.following.floor
}
