package replication

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/transport"
)

// This file answers the calls of other Hosts.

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
