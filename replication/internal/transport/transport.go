// Package transport carries one member's Raft calls, and adds what the Raft library leaves
// out: the followers' progress, and elections that neither split nor wait. It holds every
// append and vote to the rules of package readlease.
package transport

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/raftlog"
	"github.com/shoal-cache/shoal/replication/internal/readlease"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

const (
	// MaxEntries is the most entries in one append.
	MaxEntries = 512
	// maxAppendBytes is where an append is split, so that one timeout suits them all.
	maxAppendBytes = 1 << 20
	// maxIdleLinks is how many connections to a peer are kept: entries, heartbeats, and renewals or votes.
	maxIdleLinks = 3
)

// ErrGone is what Dial returns when the node answers that the member runs no more.
var ErrGone = errors.New("no such member runs on that node")

// Options configures a Transport.
type Options struct {
	Self       roster.ID
	Log        *raftlog.Log
	Timeout    time.Duration
	Durability roster.Durability
	// ShortPromise is the least promise that this member asks for as leader. With 0 it is like a member
	// of the first release: its promises and its patience all last the whole Timeout.
	ShortPromise time.Duration
	// ReadsShortPromise reports whether a node understands an append that asks for one.
	ReadsShortPromise func(node string) bool
	// MaxVouch is the longest that this member vouches for.
	MaxVouch time.Duration
	// BreaksPromises is a defect for the simulation to find: the member makes promises, and does not keep them.
	BreaksPromises bool
	// Restarted says that the member may have made promises that it has forgotten.
	Restarted bool
	// Dial connects to exactly that identity.
	Dial func(ctx context.Context, to roster.ID) (net.Conn, error)
	// AwaitApplied returns when the entries up to index are applied, or soon anyway.
	AwaitApplied func(index uint64)
	// Changed is called when this leader is in touch again, or the leader is found, lost or changed.
	Changed func()
	// ReadsCover reports whether a witness's node understands a report on the replica.
	ReadsCover func(node string) bool
	// CoveredBy is what SaveCover last saved for a witness: the incarnation of a replica, or 0.
	CoveredBy uint64
	SaveCover func(replica uint64) error
}

// Transport implements raft.Transport and raft.WithPreVote.
type Transport struct {
	opts     Options
	ctx      context.Context
	began    time.Time
	raft     atomic.Pointer[raft.Raft]
	consumer chan raft.RPC
	// Progress is what this member, as leader, knows of the others.
	Progress *Progress
	promise  *readlease.Promise
	waitedAt atomic.Uint64 // how far the log was applied when keepUp last waited
	// handedOverIn is the last term whose master told this member to take over.
	handedOverIn atomic.Uint64

	following following
	renewal   renewal
	witness   witness

	mu struct {
		sync.Mutex
		peers map[raft.ServerID]*peer
	}
}

// New returns a Transport that runs until ctx ends.
func New(ctx context.Context, opts Options) *Transport {
	t := &Transport{opts: opts, ctx: ctx, began: time.Now(), consumer: make(chan raft.RPC), Progress: newProgress(opts.Self, opts.Log, opts.Timeout)}
	t.mu.peers = map[raft.ServerID]*peer{}
	t.following.at, t.witness.coveredBy = time.Now(), opts.CoveredBy
	t.promise = readlease.NewPromise(opts.Timeout, opts.Restarted)
	t.following.hungUp, t.renewal.demand = make(chan struct{}, 1), make(chan struct{}, 1)
	t.renewal.margin = min(opts.ShortPromise, opts.Timeout) * 3 / 5
	return t
}

// Bind gives the Transport the Raft instance that uses it.
func (t *Transport) Bind(r *raft.Raft) {
	t.raft.Store(r)
	go t.renewOnDemand(r)
	if t.opts.ShortPromise != 0 {
		go t.watchHangUps(r)
	}
}

// Promise returns the member's own.
func (t *Transport) Promise() *readlease.Promise { return t.promise }

// Leads reports whether this member is the leader of term.
func (t *Transport) Leads(term uint64) bool { return t.is(raft.Leader, term) }

func (t *Transport) is(state raft.RaftState, term uint64) bool {
	r := t.raft.Load()
	return r != nil && r.State() == state && r.CurrentTerm() == term
}

// Campaign starts an election at once. The caller vouches that nobody serves in term.
func (t *Transport) Campaign(term uint64) {
	_, _ = t.timeoutNow(t.header(t.opts.Self), term, make(chan raft.RPCResponse, 1))
}

// HandedOver reports whether the election for term was one that the master before had asked for.
func (t *Transport) HandedOver(term uint64) bool {
	asked := t.handedOverIn.Load()
	return asked != 0 && term == asked+1
}

// Consumer implements raft.Transport.
func (t *Transport) Consumer() <-chan raft.RPC { return t.consumer }

// LocalAddr implements raft.Transport.
func (t *Transport) LocalAddr() raft.ServerAddress { return raft.ServerAddress(t.opts.Self.String()) }

// EncodePeer implements raft.Transport.
func (*Transport) EncodePeer(_ raft.ServerID, addr raft.ServerAddress) []byte { return []byte(addr) }

// DecodePeer implements raft.Transport.
func (*Transport) DecodePeer(b []byte) raft.ServerAddress { return raft.ServerAddress(b) }

// SetHeartbeatHandler implements raft.Transport. The handler is not used, since
// it races with the follower's own timer.
func (*Transport) SetHeartbeatHandler(func(raft.RPC)) {}

// InstallSnapshot implements raft.Transport. The library calls it for a member
// that needs trimmed entries. Such a member is removed instead, and joins afresh.
func (t *Transport) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest,
	_ *raft.InstallSnapshotResponse, _ io.Reader,
) error {
	if p, err := t.peer(id); err == nil {
		t.Progress.failed(req.Term, p.id, ErrGone)
	}
	return errors.New("the member needs entries that were trimmed")
}

// peer is the calling side of the connections to one other member.
type peer struct {
	id   roster.ID
	idle chan *link
	// renewing says that a call to renew the lease is under way.
	renewing atomic.Bool
	pace     atomic.Pointer[pace]
}

type link struct {
	conn    net.Conn
	reader  *bufio.Reader
	in, out []byte
	parts   [][]byte // of the request that is being written
	release func() bool
}

// send writes a request. One goroutine may send while another receives.
func (l *link) send(req *request, deadline time.Time) error {
	l.parts = req.encode(l.parts[:0], frame.Begin(l.out[:0]))
	defer clear(l.parts) // or they would keep entries that the log has dropped
	l.out = l.parts[0]
	frame.Seal(l.out, l.parts[1:]...)
	l.conn.SetWriteDeadline(deadline)
	for _, part := range l.parts {
		if _, err := l.conn.Write(part); err != nil {
			return err
		}
	}
	return nil
}

func (l *link) receive(deadline time.Time) (resp response, err error) {
	l.conn.SetReadDeadline(deadline)
	if l.in, err = frame.Read(l.reader, l.in); err != nil {
		return resp, err
	}
	return parseResponse(l.in)
}

func (l *link) close() {
	l.release()
	_ = l.conn.Close()
}

func (t *Transport) peer(server raft.ServerID) (*peer, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if p := t.mu.peers[server]; p != nil {
		return p, nil
	}
	id, err := roster.ParseID(string(server))
	if err != nil {
		return nil, err
	}
	p := &peer{id: id, idle: make(chan *link, maxIdleLinks)}
	t.mu.peers[server] = p
	return p, nil
}

// Prune closes the idle connections to those who are no longer members.
func (t *Transport) Prune() {
	members := t.opts.Log.GroupState().Members
	t.mu.Lock()
	defer t.mu.Unlock()
	for server, p := range t.mu.peers {
		if members.Has(p.id) {
			continue
		}
		select {
		case l := <-p.idle:
			l.close()
		default:
			delete(t.mu.peers, server)
		}
	}
}

// call makes one round trip. Every request is safe to repeat, so a connection
// that broke while it was idle is replaced at once.
func (t *Transport) call(p *peer, req *request, timeout time.Duration) (response, error) {
	if err := t.ctx.Err(); err != nil {
		return response{}, err // a member that could not save must say nothing more
	}
	deadline := time.Now().Add(timeout)
	select {
	case l := <-p.idle:
		if resp, err := p.roundTrip(l, req, deadline); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			return resp, err
		}
	default:
	}
	ctx, cancel := context.WithTimeout(t.ctx, t.opts.Timeout)
	defer cancel()
	conn, err := t.opts.Dial(ctx, p.id)
	if err != nil {
		return response{}, err
	}
	l := &link{conn: conn, reader: bufio.NewReaderSize(conn, 256)}
	l.release = context.AfterFunc(t.ctx, func() { _ = conn.Close() })
	return p.roundTrip(l, req, deadline)
}

func (p *peer) roundTrip(l *link, req *request, deadline time.Time) (resp response, err error) {
	defer func() {
		if err == nil {
			select {
			case p.idle <- l:
				return
			default:
			}
		}
		l.close()
	}()
	if err := l.send(req, deadline); err != nil {
		return resp, err
	}
	return l.receive(deadline)
}
