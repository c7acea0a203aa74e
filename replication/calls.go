package replication

import (
	"context"
	"errors"
	"io"
	"net"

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
