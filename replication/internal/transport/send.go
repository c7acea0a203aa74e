package transport

import (
	"errors"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/entry"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

const (
	// witnessDelay holds entries for the witness back while a replica keeps up.
	// They then go many at a time, and without the records that the replica has.
	witnessDelay = 40 * time.Millisecond
	// retryDelay separates tries of a call that must get through.
	retryDelay = 10 * time.Millisecond
	// witnessHoldBack lets a replica campaign first.
	witnessHoldBack = 40 * time.Millisecond
)

var (
	errPromised = errors.New("promised the leader not to campaign yet")
	errDeposed  = errors.New("no longer the leader of that term")
)

// AppendEntries implements raft.Transport.
func (t *Transport) AppendEntries(id raft.ServerID, _ raft.ServerAddress, args *raft.AppendEntriesRequest,
	out *raft.AppendEntriesResponse,
) error {
	p, err := t.peer(id)
	if err != nil {
		return err
	}
	return t.appendTo(p, args, out)
}

func (t *Transport) appendTo(p *peer, args *raft.AppendEntriesRequest, out *raft.AppendEntriesResponse) (err error) {
	req := appendRequest(args)
	var resp response
	if args.PrevLogEntry == 0 && len(args.Entries) == 0 {
		resp, err = t.heartbeat(p, &req)
	} else {
		resp, err = t.sendEntries(p, &req, args)
	}
	*out = resp.forLibrary()
	return err
}

func appendRequest(args *raft.AppendEntriesRequest) request {
	return request{call: callAppend, term: args.Term, last: roster.Position{Term: args.PrevLogTerm, Index: args.PrevLogEntry}}
}

func (r *response) forLibrary() raft.AppendEntriesResponse {
	return raft.AppendEntriesResponse{Term: r.term, LastLog: r.lastIndex, Success: r.ok, NoRetryBackoff: r.noBackoff}
}

func (t *Transport) sendEntries(p *peer, req *request, args *raft.AppendEntriesRequest) (response, error) {
	entries := args.Entries
	if p.id.Witness && len(entries) > 0 {
		// A full batch has waited long enough, unless the witness would stand in for the replica with its end.
		canGo := len(entries) == MaxEntries && t.Progress.replicaHas(entries[MaxEntries-1].Index)
		if !canGo && t.Progress.replicaHas(args.PrevLogEntry) {
			wait.Sleep(t.ctx, witnessDelay)
		}
		entries = hollow(entries, t.Progress.dataFloor())
	}
	for {
		entries = t.pack(p, req, entries, args.LeaderCommitIndex)
		resp, err := t.insist(p, req)
		if err != nil || !resp.ok || len(entries) == 0 {
			return resp, err
		}
		last := req.entries[len(req.entries)-1]
		req.last = roster.Position{Term: last.Term, Index: last.Index}
	}
}

// pack puts as many entries in req as one append takes, and returns the rest.
func (t *Transport) pack(p *peer, req *request, entries []*raft.Log, commit uint64) []*raft.Log {
	n, size := 0, 0
	for ; n < len(entries) && size < maxAppendBytes; n++ {
		size += len(entries[n].Data)
	}
	req.entries = entries[:n]
	// The library would let a follower commit a stale tail beyond these entries.
	req.commit = min(commit, req.last.Index+uint64(n))
	if n > 0 && !p.id.Witness {
		if kind, _, _ := entry.Open(req.entries[n-1]); kind == entry.Nudge {
			req.await = min(req.commit, t.opts.Log.Applied().Index)
		}
	}
	return entries[n:]
}

func (t *Transport) appendTimeout() time.Duration { return 4 * t.opts.Timeout }

// hollow strips the records from the entries up to floor.
func hollow(entries []*raft.Log, floor uint64) []*raft.Log {
	var empty []byte
	var emptyTerm uint64
	for _, l := range entries { // the library made these copies for this call alone
		if kind, _, _ := entry.Open(l); l.Index <= floor && (kind == entry.Records || kind == entry.Fragment) {
			if l.Term != emptyTerm {
				empty, emptyTerm = entry.Header(nil, entry.Hollow, l.Term), l.Term
			}
			l.Data = empty
		}
	}
	return entries
}

// insist retries for as long as it makes sense, because after an error the
// library backs off for up to ten seconds, also once the member is back.
func (t *Transport) insist(p *peer, req *request) (response, error) {
	for delay := retryDelay; ; delay = min(2*delay, t.opts.Timeout/5) {
		resp, err := t.append(p, req, t.appendTimeout())
		if err == nil || !wait.Sleep(t.ctx, delay) || !t.Leads(req.term) || !t.opts.Log.GroupState().Members.Has(p.id) {
			return resp, err
		}
	}
}

// advise fills in what an append says besides the library's part.
func (t *Transport) advise(p *peer, req *request) {
	req.floor, req.inSync = t.Progress.advice(p.id)
	req.promise = t.promiseToAsk(p.id)
	if p.id.Witness && t.opts.ReadsCover(p.id.Node) {
		req.cover = t.Progress.cover()
	}
}

func (t *Transport) append(p *peer, req *request, timeout time.Duration) (response, error) {
	t.advise(p, req)
	sent := time.Now()
	resp, err := t.call(p, req, timeout)
	t.note(p, req, &resp, sent, err)
	return resp, err
}

// note tells Progress how an append went.
func (t *Transport) note(p *peer, req *request, resp *response, sent time.Time, err error) {
	switch {
	case err != nil:
		t.Progress.failed(req.term, p.id, err)
	case resp.ok && t.Progress.acked(p.id, req, resp, sent):
		t.opts.Changed()
	}
}

// RequestPreVote implements raft.WithPreVote.
func (t *Transport) RequestPreVote(id raft.ServerID, _ raft.ServerAddress, args *raft.RequestPreVoteRequest,
	out *raft.RequestPreVoteResponse,
) error {
	p, err := t.peer(id)
	if err != nil {
		return err
	}
	req := request{call: callPreVote, term: args.Term, last: roster.Position{Term: args.LastLogTerm, Index: args.LastLogIndex}}
	resp := t.askPreVote(p, req, func() bool { return t.is(raft.Candidate, args.Term-1) })
	*out = raft.RequestPreVoteResponse{Term: resp.term, Granted: resp.ok}
	return nil
}

// askPreVote waits until this member's own promise is over, and asks a voter. The voters' timers run out a
// little apart, and one refusal would cost a whole further timeout, so it asks again for as long as this member stands.
func (t *Transport) askPreVote(p *peer, req request, stands func() bool) response {
	giveUp := time.Now().Add(2 * t.opts.Timeout)
	pause := max(0, time.Until(t.promise.Until()))
	if t.opts.Self.Witness {
		pause += witnessHoldBack
	}
	for delay := retryDelay / 2; wait.Sleep(t.ctx, pause) && stands() && time.Now().Before(giveUp); delay += time.Millisecond {
		if !t.promise.Binds() {
			if resp, err := t.call(p, &req, t.opts.Timeout); err == nil && (resp.ok || resp.term > req.term) {
				if resp.ok {
					t.following.noteBacked()
				}
				return resp
			}
		}
		pause = delay
	}
	return response{term: req.term}
}

// RequestVote implements raft.Transport.
func (t *Transport) RequestVote(id raft.ServerID, _ raft.ServerAddress, args *raft.RequestVoteRequest,
	out *raft.RequestVoteResponse,
) error {
	p, err := t.peer(id)
	if err != nil {
		return err
	}
	req := request{
		call: callVote, term: args.Term, last: roster.Position{Term: args.LastLogTerm, Index: args.LastLogIndex},
		transfer: args.LeadershipTransfer && t.promise.Waived(args.Term),
	}
	if !t.promise.AllowsVote(req.transfer) {
		return errPromised
	}
	resp, err := t.call(p, &req, t.opts.Timeout)
	// A waived election has one chance, and the next costs a whole timeout. So it asks
	// again a voter that did not answer, which may just be restarting with a new timeout.
	for delay := retryDelay; err != nil && req.transfer; delay = min(2*delay, t.opts.Timeout/5) {
		if !wait.Sleep(t.ctx, delay) || !t.is(raft.Candidate, args.Term) {
			break
		}
		resp, err = t.call(p, &req, t.opts.Timeout)
	}
	*out = raft.RequestVoteResponse{Term: resp.term, Granted: resp.ok}
	return err
}

// TimeoutNow implements raft.Transport. The library calls it only in its own handover, which is not used.
func (*Transport) TimeoutNow(raft.ServerID, raft.ServerAddress, *raft.TimeoutNowRequest, *raft.TimeoutNowResponse) error {
	return errors.ErrUnsupported
}

// TellToCampaign has another member start an election that waits for no promise.
// The caller vouches that it has stopped serving, and will never serve in term again.
func (t *Transport) TellToCampaign(to roster.ID, term uint64) error {
	id, _ := to.Server()
	p, err := t.peer(id)
	if err != nil {
		return err
	}
	resp, err := t.call(p, &request{call: callTimeoutNow, term: term}, t.opts.Timeout)
	if err == nil && !resp.ok {
		return errors.New("the successor refused")
	}
	return err
}
