package transport

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"
)

// maxUnanswered bounds the appends of one pipeline that wait for their answers.
const maxUnanswered = 8

var errBehind = errors.New("the replica is too far behind for a pipeline")

// pipeline sends appends to a distant replica without waiting for the answers to earlier ones.
//
// After an error the library would sit still until the next entry. So an append
// that cannot be written ahead, or whose connection breaks, is sent in its turn
// as an ordinary call.
type pipeline struct {
	transport *Transport
	peer      *peer
	ctx       context.Context
	cancel    context.CancelFunc

	link     atomic.Pointer[link] // nil until an ordinary call has left one idle
	queue    chan *flight
	answered chan raft.AppendFuture
}

// flight is one append. It implements raft.AppendFuture, which the library reads only once it is answered.
type flight struct {
	args *raft.AppendEntriesRequest
	out  *raft.AppendEntriesResponse
	req  request
	sent time.Time
	link *link // that it was written to, if any
	err  error
	// done is closed when the library has the answer to an append that was not written ahead.
	done chan struct{}
}

func (f *flight) Error() error                          { return f.err }
func (f *flight) Start() time.Time                      { return f.sent }
func (f *flight) Request() *raft.AppendEntriesRequest   { return f.args }
func (f *flight) Response() *raft.AppendEntriesResponse { return f.out }

// AppendEntriesPipeline implements raft.Transport. The library asks after each append that succeeds.
func (t *Transport) AppendEntriesPipeline(id raft.ServerID, _ raft.ServerAddress) (raft.AppendPipeline, error) {
	if !t.Progress.Distant() {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	peer, err := t.peer(id)
	if err != nil || peer.id.Witness {
		return nil, raft.ErrPipelineReplicationNotSupported
	}
	p := &pipeline{transport: t, peer: peer, queue: make(chan *flight, maxUnanswered), answered: make(chan raft.AppendFuture)}
	p.ctx, p.cancel = context.WithCancel(t.ctx)
	go p.collect()
	return p, nil
}

func (p *pipeline) Consumer() <-chan raft.AppendFuture { return p.answered }

func (p *pipeline) Close() error {
	p.cancel()
	return nil
}

func (p *pipeline) AppendEntries(args *raft.AppendEntriesRequest, out *raft.AppendEntriesResponse) (raft.AppendFuture, error) {
	t, f := p.transport, &flight{args: args, out: out, req: appendRequest(args), sent: time.Now()}
	rest := t.pack(p.peer, &f.req, args.Entries, args.LeaderCommitIndex)
	behind := len(args.Entries) == MaxEntries
	if l := p.link.Load(); l != nil && len(rest) == 0 && !behind {
		t.advise(p.peer, &f.req)
		f.link = l
		if l.send(&f.req, f.sent.Add(t.appendTimeout())) != nil {
			l.close() // collect meets the error too
		}
	} else {
		f.done = make(chan struct{})
	}
	select {
	case p.queue <- f:
	case <-p.ctx.Done():
		return nil, raft.ErrPipelineShutdown
	}
	if f.done == nil {
		return f, nil
	}
	select {
	case <-f.done: // later appends must not overtake this one
	case <-p.ctx.Done():
		return nil, raft.ErrPipelineShutdown
	}
	if behind {
		// A pipeline gets one append for each new entry; ordinary calls go on until the replica has all.
		// The library has every answer by now, so it goes on from an entry that is not trimmed.
		return nil, errBehind
	}
	return f, nil
}

// collect answers the appends in order, until one is refused.
func (p *pipeline) collect() {
	defer func() { p.drop(p.link.Load()) }()
	defer p.cancel()
	for ok := true; ok; {
		var f *flight
		select {
		case f = <-p.queue:
		case <-p.ctx.Done():
			return
		}
		p.answer(f)
		ok = f.out.Success
		select {
		case p.answered <- f:
		case <-p.ctx.Done():
			return
		}
		if f.done != nil {
			close(f.done)
		}
	}
}

func (p *pipeline) answer(f *flight) {
	t := p.transport
	if f.link != nil {
		if resp, err := f.link.receive(time.Now().Add(t.appendTimeout())); err == nil {
			t.note(p.peer, &f.req, &resp, f.sent, nil)
			*f.out = resp.forLibrary()
			return
		}
		p.drop(f.link) // whether the replica is down, the call below finds out
	}
	f.err = t.appendTo(p.peer, f.args, f.out)
	// Only behind an append that was not written ahead is the queue sure to be empty.
	if f.link == nil && p.link.Load() == nil {
		select {
		case l := <-p.peer.idle:
			p.link.Store(l)
		default:
		}
	}
}

func (p *pipeline) drop(l *link) {
	if l != nil {
		p.link.CompareAndSwap(l, nil)
		l.close()
	}
}
