package member

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/plan"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
	"github.com/shoal-cache/shoal/replication/internal/transport"
)

// caughtUpLag is how many bytes a follower may be behind and count as caught up.
const caughtUpLag = 4 << 20

// steer changes the membership, a step at a time, for as long as the term lasts.
func (m *Member) steer(t *term) {
	shunned := map[string]time.Time{} // nodes that would not start a witness, and until when
	for t.ctx.Err() == nil {
		stepped, settling := m.steerOnce(t, shunned)
		if stepped {
			continue
		}
		wait := m.opts.Timeout / 5
		if settling {
			wait = 5 * time.Millisecond
		}
		select {
		case <-time.After(wait):
		case <-t.steer:
		case <-t.ctx.Done():
		}
	}
}

// steerOnce reports whether it made a change, and else whether one is likely soon.
func (m *Member) steerOnce(t *term, shunned map[string]time.Time) (stepped, settling bool) {
	t.steering.Lock()
	defer t.steering.Unlock()
	followers := m.transport.Progress.Followers(t.number)
	if len(followers) == 0 {
		return false, false
	}
	group := m.survey(followers, shunned)
	step := group.Next()
	if step.Action != plan.Nothing {
		err := m.take(t, step, followers)
		if err != nil && step.Action == plan.Add {
			shunned[step.Member.Node] = time.Now().Add(2 * m.opts.Timeout)
			return true, false
		}
		return err == nil, false
	}
	settling = slices.ContainsFunc(group.Followers, func(f plan.Member) bool {
		return !f.CaughtUp && !f.Down && !f.Gone && f.Silence < m.opts.Timeout/2
	})
	// A replica is in sync once it votes, or once it is clear that it will not.
	witnessDue := slices.ContainsFunc(followers, func(f transport.Follower) bool { return f.Witness && !f.Voter })
	for i, f := range followers {
		if !f.InSync && !witnessDue && group.Followers[i].CaughtUp {
			m.transport.Progress.SetInSync(f.ID)
			signal(m.nudged)
		}
	}
	return false, settling
}

func (m *Member) survey(followers []transport.Follower, shunned map[string]time.Time) plan.Group {
	group := plan.Group{Leader: m.state.ID.Node, Timeout: m.opts.Timeout}
	group.Places, group.Hosts = m.opts.Places()
	group.Hosts = slices.DeleteFunc(group.Hosts, func(node string) bool { return time.Now().Before(shunned[node]) })
	for _, f := range followers {
		group.Followers = append(group.Followers, plan.Member{
			Member: f.Member, Silence: time.Since(f.Heard), Down: f.Down, Gone: f.Gone,
			Lag: m.state.Log.BytesAfter(f.Match), CaughtUp: m.caughtUp(f),
		})
	}
	return group
}

func (m *Member) caughtUp(f transport.Follower) bool {
	return m.inTouch(f) && f.Match >= f.Target && (f.Witness || f.Applied >= f.Target) &&
		m.state.Log.BytesAfter(f.Match) < caughtUpLag
}

func (m *Member) inTouch(f transport.Follower) bool {
	return f.Target != 0 && !f.Down && !f.Gone && time.Since(f.Heard) < m.opts.Timeout
}

// FailoverReady reports whether the group would elect a new master, with every
// acknowledged write, if this one died now.
func (m *Member) FailoverReady(s Status) bool {
	var start uint64 // a witness cannot catch up a replica whose log ends before its own starts
	for _, f := range s.Followers {
		if f.Witness && f.Voter {
			start = max(start, f.Target)
		}
	}
	live, replica := 0, false
	for _, f := range s.Followers {
		if f.Voter && m.inTouch(f) && f.InSync {
			live++
			replica = replica || !f.Witness && f.Match >= start
		}
	}
	return s.Serving && replica && live >= s.Members.Quorum() && slices.Equal(s.Members, s.Applied.Facts.Members)
}

func (m *Member) take(t *term, step plan.Step, followers []transport.Follower) error {
	if step.Action != plan.Add {
		return m.change(t, step)
	}
	// A witness is as durable as the most durable member, whom it may have to elect after a restart.
	durability := m.state.Durability
	for _, f := range followers {
		if !f.Witness {
			durability = max(durability, f.Durability)
		}
	}
	step.Member = roster.NewID(m.state.ID.Shard, m.state.ID.Generation, step.Member.Node, true)
	pin, _ := m.state.Log.Pin()
	defer pin.Release()
	ctx, cancel := context.WithTimeout(t.ctx, m.opts.Timeout)
	defer cancel()
	if err := m.opts.StartWitness(ctx, step.Member, m.state.Log.Applied(), durability); err != nil {
		m.opts.Logger.Debug("a node did not start a witness", "node", step.Member.Node, "error", err)
		return err
	}
	return m.change(t, step)
}

func (m *Member) change(t *term, step plan.Step) error {
	if !m.transport.Leads(t.number) {
		return ErrNotMaster
	}
	id, addr := step.Member.Server()
	verb, submit := "added", func() raft.Future { return m.raft.AddNonvoter(id, addr, 0, 0) }
	switch step.Action {
	case plan.Remove:
		verb, submit = "removed", func() raft.Future { return m.raft.RemoveServer(id, 0, 0) }
	case plan.Promote:
		verb, submit = "promoted", func() raft.Future { return m.raft.AddVoter(id, addr, 0, 0) }
	case plan.Demote:
		verb, submit = "demoted", func() raft.Future { return m.raft.DemoteVoter(id, 0, 0) }
	case plan.Nothing, plan.Add:
	}
	if err := await(t.ctx, submit); err != nil {
		return err
	}
	kind := "replica"
	if step.Member.Witness {
		kind = "witness"
	}
	m.opts.Logger.Info(verb+" a "+kind, "node", step.Member.Node, "because", step.Why)
	m.setRecording(0)
	signal(m.nudged)
	signal(t.steer)
	return nil
}

// Dismiss removes whatever member runs on a node, which has said that it stops.
func (m *Member) Dismiss(node string) error {
	t := m.term.Load()
	if t == nil {
		return ErrNotMaster
	}
	t.steering.Lock()
	defer t.steering.Unlock()
	return m.dismiss(t, node)
}

func (m *Member) dismiss(t *term, node string) error {
	for _, f := range m.transport.Progress.Followers(t.number) {
		if f.Node == node {
			return m.change(t, plan.Step{Action: plan.Remove, Member: f.ID, Why: "its node has given up that identity"})
		}
	}
	return nil
}

// Admit sends a joining replica its copy, waits in started until it runs, and
// adds it as a non-voter.
func (m *Member) Admit(id roster.ID, w io.Writer, started func() error) error {
	t := m.term.Load()
	if t == nil || id.Generation != m.state.ID.Generation {
		return ErrNotMaster
	}
	if id.Witness || id.Node == m.state.ID.Node {
		return errors.New("that identity cannot be a replica")
	}
	// The old identity's removal commits first, so the copy's marker is newer than all it knew.
	if err := m.Dismiss(id.Node); err != nil {
		return err
	}
	m.setRecording(+1)
	defer m.setRecording(-1)
	pin, from := m.state.Log.Pin()
	defer pin.Release()
	if _, err := transfer.Send(t.ctx, w, m.state.machine, m.state.Log, pin, from); err != nil {
		return fmt.Errorf("sending the copy: %w", err)
	}
	if err := started(); err != nil {
		return err
	}
	t.steering.Lock()
	defer t.steering.Unlock()
	if err := m.dismiss(t, id.Node); err != nil {
		return err
	}
	return m.change(t, plan.Step{Action: plan.Add, Member: id, Why: "it has its copy"})
}
