package transport

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// Serve answers the calls that member from makes on conn, until either end closes.
func (t *Transport) Serve(conn net.Conn, from roster.ID) {
	defer context.AfterFunc(t.ctx, func() { _ = conn.Close() })()
	defer t.hangUp(conn)
	in := caller{conn: conn, id: from, header: t.header(from), done: make(chan raft.RPCResponse, 1)}
	reader := bufio.NewReaderSize(conn, 16<<10)
	var out []byte
	for {
		payload, err := frame.Read(reader, nil) // the log keeps the entries in it
		if err != nil {
			return
		}
		req, err := parseRequest(payload)
		if err != nil {
			return
		}
		resp, err := t.answer(&in, &req)
		if err != nil {
			return
		}
		out = resp.append(frame.Begin(out[:0]))
		frame.Seal(out)
		if _, err := conn.Write(out); err != nil {
			return
		}
	}
}

type caller struct {
	conn   net.Conn
	id     roster.ID
	header raft.RPCHeader
	done   chan raft.RPCResponse
}

func (*Transport) header(id roster.ID) raft.RPCHeader {
	name := []byte(id.String())
	return raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: name, Addr: name}
}

func (t *Transport) answer(in *caller, req *request) (response, error) {
	switch req.call {
	case callAppend:
		return t.answerAppend(in, req)
	case callPreVote:
		return t.preVote(in.id, req), nil
	case callVote:
		if !t.promise.AllowsVote(req.transfer) {
			return response{}, nil
		}
		header := in.header
		header.ID = nil // see preVote
		resp, err := deliver[raft.RequestVoteResponse](t, in.done, raft.RPC{Command: &raft.RequestVoteRequest{
			RPCHeader: header, Term: req.term, LastLogIndex: req.last.Index, LastLogTerm: req.last.Term,
			// Without this flag the library gives no vote until its leader has been silent for a timeout.
			LeadershipTransfer: req.transfer || t.leaderIsGone(),
		}})
		// Since the first check it may have acknowledged an append, or vouched as the master.
		return response{term: resp.Term, ok: resp.Granted && t.promise.AllowsVote(req.transfer)}, err
	case callTimeoutNow:
		if !in.id.Witness { // a witness leads only after the master has failed
			t.handedOverIn.Store(req.term)
			// The master will send clients here before this node serves. From now on they must be held, not sent back.
			t.opts.Changed()
		}
		return t.timeoutNow(in.header, req.term, in.done)
	}
	return response{}, fmt.Errorf("unknown call %d", req.call)
}

// preVote says whether this member would vote for a candidate. Unlike the library
// it does not ask whether the candidate is a voter: this member may lack the very
// entry that promoted it, and the two would then refuse each other for ever.
func (t *Transport) preVote(candidate roster.ID, req *request) response {
	r := t.raft.Load()
	if r == nil {
		return response{}
	}
	leader, _ := r.LeaderWithID()
	term := r.CurrentTerm()
	followsAnother := leader != "" && string(leader) != candidate.String() && !t.leaderIsGone()
	isBehind := req.term < term || req.last.Compare(t.opts.Log.Last()) < 0
	if t.promise.Binds() || followsAnother || isBehind || t.outranks(candidate, req.last) {
		return response{term: term}
	}
	return response{term: req.term, ok: true}
}

// outranks breaks the tie between two candidates with equal logs, who would
// otherwise grant each other's pre-vote and split the vote. It yields after half
// a timeout without a pre-vote, in case the better candidate is the one that cannot be heard.
func (t *Transport) outranks(candidate roster.ID, last roster.Position) bool {
	self := t.opts.Self
	better := !self.Witness && (candidate.Witness || self.Node < candidate.Node)
	if !better || last != t.opts.Log.Last() {
		return false
	}
	mayStand := t.opts.Log.GroupState().Members.Votes(self)
	return mayStand && t.sinceLastChance() < t.opts.Timeout/2
}

func (t *Transport) timeoutNow(header raft.RPCHeader, term uint64, done chan raft.RPCResponse) (response, error) {
	if r := t.raft.Load(); r == nil || r.CurrentTerm() != term {
		return response{}, nil
	}
	t.promise.Waive(term)
	_, err := deliver[raft.TimeoutNowResponse](t, done, raft.RPC{Command: &raft.TimeoutNowRequest{RPCHeader: header}})
	return response{ok: true}, err
}

func (t *Transport) answerAppend(in *caller, req *request) (response, error) {
	promise := t.makePromise(req)
	isWitness := t.opts.Self.Witness
	hasTurn := isWitness && t.takeTurn(req)
	if hasTurn {
		defer t.witness.turn.Unlock()
		if err := t.beforeAppend(req); err != nil {
			return response{}, err
		}
	}
	resp, err := deliver[raft.AppendEntriesResponse](t, in.done, raft.RPC{Command: &raft.AppendEntriesRequest{
		RPCHeader: in.header, Term: req.term, PrevLogEntry: req.last.Index, PrevLogTerm: req.last.Term,
		Entries: req.entries, LeaderCommitIndex: req.commit,
	}})
	if resp.Success && err == nil {
		if req.await > 0 {
			t.opts.AwaitApplied(req.await)
		}
		if t.heard(in, req) {
			t.opts.Changed()
		}
		if hasTurn {
			err = t.afterAppend(req)
		} else if !isWitness && len(req.entries) > 0 {
			t.keepUp(min(req.commit, req.last.Index))
		}
	}
	return response{
		term: resp.Term, ok: resp.Success, lastIndex: resp.LastLog, noBackoff: resp.NoRetryBackoff,
		applied: t.opts.Log.Applied().Index, promise: promise, durability: t.opts.Durability,
	}, err
}

// makePromise binds this member as an append asks, and returns for how long. It comes before the library sees the
// append. A vote that the library gives after that is checked against the promise again, before it is sent.
func (t *Transport) makePromise(req *request) time.Duration {
	length := t.opts.Timeout
	if t.opts.ShortPromise != 0 {
		length = t.promise.Length(req.promise)
	}
	r := t.raft.Load()
	isOutdated := r != nil && req.term < r.CurrentTerm() // the library will refuse it
	if !isOutdated && !t.opts.BreaksPromises {
		t.promise.Renew(length)
	}
	return length
}

// keepUp holds back a replica's answer while much of its log waits to be applied. Otherwise a master that writes
// faster than the replica applies would fill its memory. An apply that stands still is waited for only once.
func (t *Transport) keepUp(committed uint64) {
	const maxUnapplied = 2 << 20
	log := t.opts.Log
	consumed := log.Consumed()
	if log.BytesAfter(consumed) > maxUnapplied && t.waitedAt.Swap(consumed) != consumed {
		t.opts.AwaitApplied(committed)
	}
}

// deliver hands a call to the Raft library and waits for its answer.
func deliver[R any](t *Transport, done chan raft.RPCResponse, rpc raft.RPC) (resp R, err error) {
	rpc.RespChan = done
	select {
	case t.consumer <- rpc:
	case <-t.ctx.Done():
		return resp, t.ctx.Err()
	}
	// The library answers every call that it takes.
	answer := <-done
	if answer.Error != nil {
		return resp, answer.Error
	}
	// A member whose vote or log did not reach the disk has been stopped, and must not answer.
	return *answer.Response.(*R), t.ctx.Err()
}
