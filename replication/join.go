package replication

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/member"
	"github.com/shoal-cache/shoal/replication/internal/roster"
)

// This file takes a node into a shard that has a master, and out of it again.

// join takes a new identity and a new copy from the master.
func (lm *localMember) join(ctx context.Context, master roster.ID, isWitness bool) error {
	h := lm.host
	if isWitness {
		if _, err := h.ask(ctx, master.Node, hello{Call: callLeave, Shard: lm.shard}); err != nil {
			return fmt.Errorf("the shard still needs this node as its witness: %w", err)
		}
	}
	// Find out before the copy, and before the old one is given up, whether the disk will take a new identity.
	if err := lm.file.Update(func(*disk.HardState) {}); err != nil {
		return err
	}
	lm.mu.Lock()
	lm.drop()
	lm.mu.Unlock()
	id := roster.NewID(lm.shard, master.Generation, h.opts.Node, false)
	req := hello{Call: callJoin, Shard: lm.shard, From: id}
	_, req.ReadsPieces = h.opts.Machine.(Piecewise)
	if machine, ok := h.opts.Machine.(Versioned); ok {
		req.Features = machine.Features()
	}
	conn, _, err := h.call(ctx, master.Node, req)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	began, stream := time.Now(), h.withIdleLimit(conn)
	in := bufio.NewReaderSize(stream, 256<<10)
	if _, err := in.Peek(1); err != nil {
		return err
	}
	progress := h.transfers.Begin(Transfer{Kind: "copy", Incoming: true, Node: master.Node})
	defer progress.End()
	received, err := member.Receive(lm.file, id, h.opts.Machine, roster.Durability(h.opts.Durability), in, progress)
	if err != nil {
		_ = frame.WriteJSON(stream, answerTo(err)) // for the master's log
		saved, _ := lm.file.Get()
		if errors.Is(err, syscall.ENOSPC) {
			saved.ID = roster.ID{} // the old copy may be what fills the disk, and the shard has a better one
		}
		lm.removeFolders(saved.ID)
		return fmt.Errorf("receiving the copy: %w", err)
	}
	if err := lm.adopt(received); err != nil {
		_ = frame.WriteJSON(stream, answerTo(err)) // for the master's log
		return err
	}
	h.copiesReceived.Add(1)
	if err := frame.WriteJSON(stream, answer{}); err != nil {
		return err
	}
	if _, err := readAnswer(in); err != nil {
		return err
	}
	lm.logger.Info("joined the shard as a replica", "master", master.Node, "took", time.Since(began).Round(time.Millisecond))
	return nil
}

func (lm *localMember) adopt(received member.Received) error {
	lm.mu.Lock()
	defer lm.mu.Unlock()
	state, err := received.Adopt()
	if err != nil {
		return err
	}
	return lm.start(state, false)
}

// sayGoodbye has the master remove this replica now, rather than once it misses it.
func (lm *localMember) sayGoodbye() {
	h := lm.host
	if master := h.Status().Master; master != "" && master != h.opts.Node {
		ctx, cancel := context.WithTimeout(h.ctx, h.electionTimeout())
		defer cancel()
		_, _ = h.ask(ctx, master, hello{Call: callLeave, Shard: lm.shard})
	}
}
