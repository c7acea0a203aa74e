package member

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/plan"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
	"github.com/shoal-cache/shoal/replication/internal/transport"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file makes the changes of membership that other nodes ask for.

// Dismiss removes whatever member runs on a node, which has asked for that. If the node
// can wait, it is refused unless the shard is left with three voters.
func (m *Member) Dismiss(node string, canWait bool) error {
	t := m.term.Load()
	if t == nil {
		return ErrNotMaster
	}
	t.reconciling.Lock()
	defer t.reconciling.Unlock()
	m.replaceVote(t, node)
	staying := slices.DeleteFunc(m.state.Log.GroupState().Members.Voters(), func(v roster.Member) bool { return v.Node == node })
	if canWait && len(staying) < 3 {
		return errors.New("no witness could take over its vote")
	}
	return m.dismiss(t, node)
}

// replaceVote gives a new witness its vote while the node that is leaving still has its own, if
// the shard will need one. Otherwise a planned change would pass through two voters, who survive no failure.
func (m *Member) replaceVote(t *term, leaving string) {
	isLeaving := func(f transport.Follower) bool { return f.Node == leaving }
	for deadline := time.Now().Add(3 * m.opts.Timeout); time.Now().Before(deadline) && t.ctx.Err() == nil; {
		followers := m.transport.Progress.Followers(t.number)
		if i := slices.IndexFunc(followers, isLeaving); i < 0 || !followers[i].Voter || !m.inTouch(followers[i]) {
			return
		}
		staying := slices.DeleteFunc(followers, isLeaving)
		step := m.survey(staying, map[string]time.Time{leaving: deadline}).Next()
		switch {
		case step.Action == plan.Add, step.Action == plan.Promote && step.Member.Witness:
			if m.carryOut(t, step, staying) != nil {
				return
			}
		case step.Action == plan.Nothing && awaitsWitness(staying):
			wait.Sleep(t.ctx, catchUpPause)
		default:
			return
		}
	}
}

func (m *Member) dismiss(t *term, node string) error {
	for _, f := range m.transport.Progress.Followers(t.number) {
		if f.Node == node {
			return m.remove(t, plan.Step{Action: plan.Remove, Member: f.ID, Why: "its node has given up that identity"})
		}
	}
	return nil
}

// Admit sends a joining replica its copy, in pieces if it reads those. It waits in
// started until the replica runs, and adds it as a non-voter.
func (m *Member) Admit(id roster.ID, readsPieces bool, w io.Writer, started func() error) error {
	t := m.term.Load()
	if t == nil || id.Generation != m.state.ID.Generation {
		return ErrNotMaster
	}
	if stall := m.Stalled(); stall != nil {
		return stall.Err
	}
	if id.Witness || id.Node == m.state.ID.Node {
		return errors.New("that identity cannot be a replica")
	}
	// The old identity's removal commits first, so the copy's snapshot metadata is newer than all it knew.
	t.reconciling.Lock()
	err := m.dismiss(t, id.Node)
	t.reconciling.Unlock()
	if err != nil {
		return err
	}
	m.setRecording(+1)
	defer m.setRecording(-1)
	pin, from := m.state.Log.Pin()
	defer pin.Release()
	progress := m.opts.Transfers.Begin(transfer.Status{Kind: "copy", Node: id.Node})
	defer progress.End()
	source := transfer.Source{Machine: m.state.machine, Log: m.state.Log, Pin: pin, From: from, Whole: !readsPieces, Progress: progress}
	if _, err := transfer.Send(t.ctx, w, source); errors.Is(err, context.Canceled) {
		return ErrNotMaster
	} else if err != nil {
		return fmt.Errorf("sending the copy: %w", err)
	}
	if err := started(); err != nil {
		return err
	}
	t.reconciling.Lock()
	defer t.reconciling.Unlock()
	if err := m.dismiss(t, id.Node); err != nil {
		return err
	}
	return m.change(t, plan.Step{Action: plan.Add, Member: id, Why: "it has its copy"})
}
