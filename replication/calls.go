package replication

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/recovery"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transport"
)

// This file is what Hosts say to each other. A connection opens with a hello and
// its answer; after callRaft and callJoin it goes on in those calls' own frames.

const peerVersion = 1

type call string

const (
	callRaft     call = "raft"
	callReport   call = "report"
	callVote     call = "vote"
	callJoin     call = "join"
	callWitness  call = "witness"
	callHandOver call = "handover"
	callLeave    call = "leave"
)

type hello struct {
	Version      int                 `json:"version"`
	Call         call                `json:"call"`
	Node         string              `json:"node"`
	Shard        string              `json:"shard"`
	From         roster.ID           `json:"from,omitzero"`
	To           roster.ID           `json:"to,omitzero"`
	SnapshotMeta roster.SnapshotMeta `json:"marker,omitzero"`
	Durability   roster.Durability   `json:"durability,omitzero"`
	// CanWait is for callLeave: the caller would rather stay than leave its shard unable to fail over.
	CanWait bool `json:"can_wait,omitempty"`
	// ReadsPieces is for callJoin: the caller reads version 2 of a copy.
	ReadsPieces bool `json:"reads_pieces,omitempty"`
	// Features is for callJoin: those of the caller's machine.
	Features []string `json:"features,omitempty"`
}

type answer struct {
	Error  string          `json:"error,omitempty"`
	Gone   bool            `json:"gone,omitempty"`
	Report recovery.Report `json:"report,omitzero"`
}

func answerTo(err error) answer {
	if err == nil {
		return answer{}
	}
	return answer{Error: err.Error(), Gone: errors.Is(err, transport.ErrGone)}
}

func readAnswer(r io.Reader) (answer, error) {
	a, err := frame.ReadJSON[answer](r)
	switch {
	case a.Gone:
		err = transport.ErrGone
	case a.Error != "":
		err = errors.New(a.Error)
	}
	return a, err
}

// call opens a connection to a node, and returns it with the answer to its hello.
func (h *Host) call(ctx context.Context, node string, req hello) (net.Conn, answer, error) {
	// A node that is there picks up at once, but its answer may wait for several syncs.
	ctx, cancel := context.WithTimeout(ctx, 4*h.electionTimeout())
	defer cancel()
	dialing, stopDialing := context.WithTimeout(ctx, 2*h.electionTimeout())
	defer stopDialing()
	conn, err := h.opts.Peers.Dial(dialing, node)
	if err != nil {
		return nil, answer{}, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	req.Version, req.Node = peerVersion, h.opts.Node
	var a answer
	if err = frame.WriteJSON(conn, req); err == nil {
		a, err = readAnswer(conn)
	}
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, a, err
	}
	return conn, a, nil
}

// ask makes a call that ends with its answer.
func (h *Host) ask(ctx context.Context, node string, req hello) (answer, error) {
	conn, a, err := h.call(ctx, node, req)
	if err == nil {
		_ = conn.Close()
	}
	return a, err
}

func (h *Host) dialMember(ctx context.Context, from, to roster.ID) (net.Conn, error) {
	conn, _, err := h.call(ctx, to.Node, hello{Call: callRaft, Shard: to.Shard, From: from, To: to})
	return conn, err
}

func (h *Host) startWitness(ctx context.Context, id roster.ID, at roster.SnapshotMeta, d roster.Durability) error {
	_, err := h.ask(ctx, id.Node, hello{Call: callWitness, Shard: id.Shard, To: id, SnapshotMeta: at, Durability: d})
	return err
}

// Serve answers a connection that another Host has dialled, and closes it.
func (h *Host) Serve(conn net.Conn) {
	defer func() { _ = conn.Close() }()
	if !h.beginServing() {
		return
	}
	defer h.serving.Done()
	defer context.AfterFunc(h.ctx, func() { _ = conn.Close() })()
	stream := h.withIdleLimit(conn)
	req, err := frame.ReadJSON[hello](stream)
	if err != nil {
		return
	}
	if a, due := h.dispatch(conn, &req); due {
		_ = frame.WriteJSON(stream, a)
	}
}

func (h *Host) beginServing() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.ctx.Err() != nil {
		return false
	}
	h.serving.Add(1)
	return true
}

// dispatch carries out a call, and returns its last answer if one is due.
func (h *Host) dispatch(conn net.Conn, req *hello) (a answer, due bool) {
	if req.Version != peerVersion {
		return answerTo(fmt.Errorf("this node speaks version %d of the replication protocol, not %d", peerVersion, req.Version)), true
	}
	// The id becomes part of file names.
	if id, err := hex.DecodeString(req.Shard); err != nil || len(id) != 20 {
		return answerTo(fmt.Errorf("%q is not a shard id", req.Shard)), true
	}
	lm := h.localMember(req.Shard)
	if req.Call == callReport {
		lm.awaitLease()
	}
	lm.mu.Lock() // waits out a change of identity
	stream, report := lm.running.Load(), lm.report()
	lm.mu.Unlock()

	var err error
	switch req.Call {
	case callReport:
		return answer{Report: report}, true
	case callVote:
		if report, err = lm.vote(req.Node, req.SnapshotMeta.GroupState); err == nil {
			return answer{Report: report}, true
		}
	case callWitness:
		err = lm.hostWitness(req.To, req.SnapshotMeta, req.Durability)
	case callRaft:
		if !report.Running || report.ID != req.To || req.From.Generation != req.To.Generation {
			return answerTo(transport.ErrGone), true
		}
		if conn.SetDeadline(time.Time{}) == nil && frame.WriteJSON(conn, answer{}) == nil {
			stream.member.Serve(conn, req.From)
		}
		return answer{}, false
	default:
		err = ErrNotMaster
		if report.Running {
			err = h.asMaster(conn, stream, req)
		}
	}
	return answerTo(err), true
}

func (h *Host) asMaster(conn net.Conn, stream *Stream, req *hello) error {
	switch req.Call {
	case callHandOver:
		return stream.member.HandOver(func(node string) bool { return node == req.Node })
	case callLeave:
		return stream.member.Dismiss(req.Node, req.CanWait)
	case callJoin:
		err := h.admit(conn, stream, req)
		if err != nil {
			h.opts.Logger.Warn("a node could not join the shard", "node", req.Node, "error", err)
		}
		return err
	default:
		return fmt.Errorf("unknown call %q", req.Call)
	}
}

func (h *Host) admit(conn net.Conn, stream *Stream, req *hello) error {
	if machine, ok := h.opts.Machine.(Versioned); ok {
		release, err := machine.Confine(req.Features)
		if err != nil {
			return err
		}
		defer release()
		defer h.publish() // so that the Status names the new replica by then
	}
	link := h.withIdleLimit(conn)
	if err := frame.WriteJSON(link, answer{}); err != nil {
		return err
	}
	err := stream.member.Admit(req.From, req.ReadsPieces, link, func() error {
		if _, err := readAnswer(link); err != nil {
			return fmt.Errorf("the replica did not start on its copy: %w", err)
		}
		h.copiesSent.Add(1)
		return nil
	})
	if _, linkBroke := errors.AsType[writeError](err); linkBroke {
		// A replica that gives up says why before it hangs up.
		if a, _ := readAnswer(idleLimited{conn, h.electionTimeout() / 5}); a.Error != "" {
			return fmt.Errorf("the replica says: %s", a.Error)
		}
	}
	return err
}

// writeError is a failure to write to a peer.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// idleLimited fails a read or write that makes no progress for a while.
type idleLimited struct {
	conn  net.Conn
	limit time.Duration
}

func (h *Host) withIdleLimit(conn net.Conn) io.ReadWriter {
	return idleLimited{conn, max(10*h.electionTimeout(), 5*time.Second)}
}

func (c idleLimited) Read(p []byte) (int, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(c.limit)); err != nil {
		return 0, err
	}
	return c.conn.Read(p)
}

func (c idleLimited) Write(p []byte) (int, error) {
	if err := c.conn.SetWriteDeadline(time.Now().Add(c.limit)); err != nil {
		return 0, writeError{err}
	}
	n, err := c.conn.Write(p)
	if err != nil {
		return n, writeError{err}
	}
	return n, nil
}

// poll puts one question to several nodes at once, each for up to a timeout.
type poll struct {
	host    *Host
	ctx     context.Context
	close   context.CancelFunc
	req     hello
	asked   map[string]bool
	pending int
	replies chan reply
}

type reply struct {
	node   string
	report recovery.Report
	err    error
}

func (h *Host) newPoll(ctx context.Context, req hello) *poll {
	p := &poll{host: h, req: req, asked: map[string]bool{h.opts.Node: true}, replies: make(chan reply)}
	p.ctx, p.close = context.WithCancel(ctx)
	return p
}

func (p *poll) ask(nodes []string) {
	for _, node := range nodes {
		if p.asked[node] {
			continue
		}
		p.asked[node] = true
		p.pending++
		go func() {
			ctx, cancel := context.WithTimeout(p.ctx, p.host.electionTimeout())
			defer cancel()
			a, err := p.host.ask(ctx, node, p.req)
			select {
			case p.replies <- reply{node, a.Report, err}:
			case <-p.ctx.Done():
			}
		}()
	}
}

// next waits for one more node, and reports whether there was one to wait for.
func (p *poll) next(into recovery.Reports) bool {
	if p.pending == 0 {
		return false
	}
	p.pending--
	select {
	case r := <-p.replies:
		if r.err == nil {
			into[r.node] = r.report
		}
		return true
	case <-p.ctx.Done():
		return false
	}
}
