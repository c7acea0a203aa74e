package member

import (
	"errors"
	"slices"
	"time"

	"github.com/hashicorp/raft"

	"github.com/shoal-cache/shoal/replication/internal/plan"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transport"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

const (
	// caughtUpLag is how many bytes a follower may be behind and count as caught up.
	caughtUpLag = 4 << 20
	// catchUpPause separates looks at a follower that is about to catch up.
	catchUpPause = 5 * time.Millisecond
)

// reconcile changes the membership, a step at a time, for as long as the term lasts.
func (m *Member) reconcile(t *term) {
	shunned := map[string]time.Time{} // nodes that would not start a witness, and until when
	for t.ctx.Err() == nil {
		stepped, catchingUp := m.reconcileOnce(t, shunned)
		if stepped {
			continue
		}
		pause := wait.OnTick(m.opts.Timeout / 5)
		if catchingUp {
			pause = catchUpPause
		}
		select {
		case <-time.After(pause):
		case <-t.reconcileNow:
		case <-t.ctx.Done():
		}
	}
}

// reconcileOnce reports whether it made a change, and else whether one is likely soon.
func (m *Member) reconcileOnce(t *term, shunned map[string]time.Time) (stepped, catchingUp bool) {
	t.reconciling.Lock()
	defer t.reconciling.Unlock()
	followers := m.transport.Progress.Followers(t.number)
	if len(followers) == 0 {
		return false, false
	}
	group := m.survey(followers, shunned)
	step := group.Next()
	if step.Action != plan.Nothing {
		err := m.carryOut(t, step, followers)
		if err != nil && step.Action == plan.Add {
			shunned[step.Member.Node] = time.Now().Add(2 * m.opts.Timeout)
			return true, false
		}
		return err == nil, false
	}
	catchingUp = slices.ContainsFunc(group.Followers, func(f plan.Member) bool {
		return !f.CaughtUp && !f.Down && !f.Gone && f.Silence < m.opts.Timeout/2
	})
	// A replica is in sync once it votes, or once it is clear that it will not.
	witnessDue := awaitsWitness(followers)
	for i, f := range followers {
		if !f.InSync && !witnessDue && group.Followers[i].CaughtUp {
			m.transport.Progress.SetInSync(f.ID)
			wait.Signal(m.nudged)
		}
	}
	return false, catchingUp
}

// awaitsWitness reports whether a witness has yet to get its vote.
func awaitsWitness(followers []transport.Follower) bool {
	return slices.ContainsFunc(followers, func(f transport.Follower) bool { return f.Witness && !f.Voter })
}

func (m *Member) survey(followers []transport.Follower, shunned map[string]time.Time) plan.Group {
	group := plan.Group{Leader: m.state.ID.Node, Timeout: m.opts.Timeout, Unchecked: m.opts.UncheckedRemovals}
	group.Places, group.Hosts = m.opts.Places()
	group.Hosts = slices.DeleteFunc(group.Hosts, func(node string) bool { return time.Now().Before(shunned[node]) })
	for _, f := range followers {
		group.Followers = append(group.Followers, plan.Member{
			Member: f.Member, Silence: time.Since(f.Heard), Down: f.Down, Gone: f.Gone,
			Match: f.Match, Lag: m.state.Log.BytesAfter(f.Match), CaughtUp: m.caughtUp(f),
		})
	}
	return group
}

func (m *Member) caughtUp(f transport.Follower) bool {
	if !m.inTouch(f) || f.Match < f.Target {
		return false
	}
	hasApplied := f.Witness || f.Applied >= f.Target // a witness has no keys to apply entries to
	return hasApplied && m.state.Log.BytesAfter(f.Match) < caughtUpLag
}

func (m *Member) inTouch(f transport.Follower) bool {
	return f.Target != 0 && !f.Down && !f.Gone && time.Since(f.Heard) < m.opts.Timeout
}

// FailoverReady reports whether the group would elect a new master, with every acknowledged
// write, if this one died now, or any one host or zone. If only the latter fails, it names that.
func (m *Member) FailoverReady(s Status) (ready bool, fatalLoss string) {
	var start uint64 // a witness cannot catch up a replica whose log ends before its own starts
	for _, f := range s.Followers {
		if f.Witness && f.Voter {
			start = max(start, f.Target)
		}
	}
	self := m.state.ID.Node
	voters := []plan.Voter{{Node: self, Live: true, CanServe: true}}
	for _, f := range s.Followers {
		if f.Voter {
			voters = append(voters, plan.Voter{Node: f.Node, Live: m.inTouch(f) && f.InSync, CanServe: !f.Witness && f.Match >= start})
		}
	}
	changing := !slices.Equal(s.Members, s.Applied.GroupState.Members)
	if !s.Serving || changing || !plan.Survives(voters, func(node string) bool { return node == self }) {
		return false, ""
	}
	places, _ := m.opts.Places()
	fatalLoss = plan.FatalLoss(voters, places)
	return fatalLoss == "", fatalLoss
}

func (m *Member) carryOut(t *term, step plan.Step, followers []transport.Follower) error {
	switch step.Action {
	case plan.Remove, plan.Demote:
		return m.remove(t, step)
	case plan.Add:
		return m.addWitness(t, step, followers)
	default:
		return m.change(t, step)
	}
}

func (m *Member) addWitness(t *term, step plan.Step, followers []transport.Follower) error {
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
	if err := m.opts.StartWitness(t.ctx, step.Member, m.state.Log.Applied(), durability); err != nil {
		m.opts.Logger.Debug("a node did not start a witness", "node", step.Member.Node, "error", err)
		return err
	}
	return m.change(t, step)
}

// remove is the only way in which a member is removed, or loses its vote. A voter that has just died still
// looks alive, so enough of those that would remain must first answer anew.
func (m *Member) remove(t *term, step plan.Step) error {
	began, last := time.Now(), m.state.Log.Last().Index
	wait.Signal(m.nudged) // it is answered sooner than the next heartbeat
	confirmed := m.awaitFollowers(t, func(followers []transport.Follower) bool {
		group := m.survey(followers, nil)
		return group.CommitsWithout(step.Member, func(f plan.Member) bool { return f.Silence <= time.Since(began) && f.Match >= last })
	})
	if !confirmed {
		return errors.New("too few of the shard's other voters answer to change its members")
	}
	return m.change(t, step)
}

// change needs t.reconciling. A removal must come by way of remove.
func (m *Member) change(t *term, step plan.Step) error {
	if !m.transport.Leads(t.number) {
		return ErrNotMaster
	}
	if stall := m.Stalled(); stall != nil {
		return stall.Err
	}
	must(!m.state.ID.Witness, "a witness changes no membership")
	must(step.Member != m.state.ID, "a master does not change its own place")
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
	wait.Signal(m.nudged)
	wait.Signal(t.reconcileNow)
	return nil
}
