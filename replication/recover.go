package replication

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/recovery"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// This file is the one way back in: the loop that a local member runs when it hears from no leader.

// absenceTimeouts is for how many timeouts a master that is out of reach is waited for,
// before a shard that has lost its quorum starts empty.
const absenceTimeouts = 20

// startRecovery starts the recovery loop, unless it runs.
func (lm *localMember) startRecovery() {
	lm.recovering.Lock()
	defer lm.recovering.Unlock()
	if lm.recovering.stop != nil {
		return
	}
	ctx, cancel := context.WithCancel(lm.host.ctx)
	done := make(chan struct{})
	lm.recovering.stop = func() { cancel(); <-done }
	go func() {
		defer close(done)
		lm.recoveryLoop(ctx)
	}()
}

// stopRecovery ends the recovery loop, and any copy that it is taking.
func (lm *localMember) stopRecovery() {
	lm.recovering.Lock()
	defer lm.recovering.Unlock()
	if lm.recovering.stop != nil {
		lm.recovering.stop()
		lm.recovering.stop = nil
	}
}

func (lm *localMember) wake() { wait.Signal(lm.woken) }

func (lm *localMember) recoveryLoop(ctx context.Context) {
	since := time.Now() // when all was last well
	for ctx.Err() == nil {
		timeout := lm.host.electionTimeout()
		delay, stopped := lm.check(timeout)
		well := delay > 0
		if well {
			delay = wait.OnTick(delay)
		} else {
			lm.recoverOnce(ctx, time.Since(since) < absenceTimeouts*timeout)
			delay = min(timeout/25+time.Since(since)/10, timeout)
			if lm.saveError() != nil { // a try may cost the master a whole copy
				delay = min(timeout+time.Since(since)/4, absenceTimeouts*timeout/2)
			}
			delay += rand.N(delay) // so that two founders do not keep spoiling each other's round
		}
		select {
		case <-time.After(delay):
		case <-lm.woken:
		case <-stopped:
		case <-ctx.Done():
		}
		if well {
			since = time.Now()
		}
	}
}

// check returns how long the local member can be left alone, and what is closed if its member stops.
func (lm *localMember) check(timeout time.Duration) (time.Duration, <-chan struct{}) {
	lm.mu.Lock()
	defer lm.mu.Unlock()
	_, announced := lm.host.opts.Peers.Shard(lm.shard)
	if stream := lm.running.Load(); stream != nil {
		m := stream.member
		switch status := m.Status(); {
		case m.Err() != nil || announced > uint64(status.ID.Generation):
			lm.stop()
		case m.Timeout() != timeout:
			if err := lm.run(m.Restart(lm.options(true))); err != nil {
				lm.host.fail(err)
			}
			return time.Millisecond, nil
		case status.ID.Witness && lm.inOwnShard():
			return 0, nil // the node is to hold the data now
		case status.Leading:
			return timeout, m.Done()
		default:
			// An election needs a little more than the timeout.
			return timeout + timeout/4 - time.Since(status.Contact.At), m.Done()
		}
	}
	if lm.state == nil && !lm.inOwnShard() {
		return time.Hour, nil
	}
	return 0, nil
}

// recoverOnce asks the shard's nodes how things stand, and acts on the answers.
func (lm *localMember) recoverOnce(ctx context.Context, waitForAbsent bool) {
	self := lm.host.opts.Node
	nodes, announced := lm.host.opts.Peers.Shard(lm.shard)
	reports := lm.survey(ctx, nodes)
	if uint64(reports.Newest().Master.Generation) < announced {
		return // its master will be back, or an operator takes over
	}
	own := reports[self]
	if master, ok := reports.Master(); ok {
		isMember := own.Running && master.Serving.Has(own.ID)
		outgrewWitness := own.ID.Witness && lm.inOwnShard() // the node is to hold the data now
		switch {
		case isMember && !outgrewWitness: // all is well, and the master will call
		case lm.inOwnShard():
			err := lm.join(ctx, master.ID, isMember)
			if disk.Failed(err) {
				lm.noteDisk(err)
			} else if err != nil && ctx.Err() == nil {
				lm.logger.Warn("could not join the shard; trying again", "master", master.ID.Node, "error", err)
			}
		default:
			lm.retireWitness(own.ID)
		}
		return
	}
	if len(nodes) == 0 && !lm.inOwnShard() && !waitForAbsent {
		lm.retireWitness(own.ID) // the cluster has forgotten every node of its shard
		return
	}
	if decision, ok := reports.Decide(waitForAbsent); ok && decision.Node == self {
		if err := lm.proposeGeneration(ctx, reports, waitForAbsent); err != nil {
			lm.logger.Debug("did not bootstrap the next generation", "error", err)
		}
	}
}

func (lm *localMember) retireWitness(id roster.ID) {
	lm.mu.Lock()
	defer lm.mu.Unlock()
	if lm.state != nil && lm.state.ID == id {
		lm.drop()
		lm.removeFolders(roster.ID{})
	}
}

// survey collects the reports of nodes, and of all whom those reports name. It
// ends early on finding a master.
func (lm *localMember) survey(ctx context.Context, nodes []string) recovery.Reports {
	lm.mu.Lock()
	reports := recovery.Reports{lm.host.opts.Node: lm.report()}
	lm.mu.Unlock()
	poll := lm.host.newPoll(ctx, hello{Call: callReport, Shard: lm.shard})
	defer poll.close()
	for {
		poll.ask(slices.Concat(nodes, reports.Electors()))
		if _, found := reports.Master(); found || !poll.next(reports) {
			return reports
		}
	}
}

// proposeGeneration gathers votes, and bootstraps the next generation if it is still due.
// The voters have stopped by then, so their reports can no longer change.
func (lm *localMember) proposeGeneration(ctx context.Context, reports recovery.Reports, waitForAbsent bool) error {
	self, basis := lm.host.opts.Node, reports.Newest()
	lm.mu.Lock()
	given := lm.votes
	lm.mu.Unlock()
	own, err := lm.vote(self, basis)
	if err != nil {
		return err
	}
	votes := recovery.Reports{self: own}
	poll := lm.host.newPoll(ctx, hello{Call: callVote, Shard: lm.shard, SnapshotMeta: roster.SnapshotMeta{GroupState: basis}})
	defer poll.close()
	poll.ask(slices.DeleteFunc(reports.Electors(), func(node string) bool { _, heard := reports[node]; return !heard }))
	for more := true; more; {
		more = poll.next(votes)
	}
	decision, ok := votes.Decide(waitForAbsent)
	if !ok || decision.Node != self || decision.GroupState.Compare(basis) != 0 {
		return errors.New("the votes do not suffice")
	}
	if decision.Outwait && !wait.Sleep(ctx, lm.host.electionTimeout()) {
		return ctx.Err()
	}

	lm.mu.Lock()
	defer lm.mu.Unlock()
	if lm.votes != given {
		return errors.New("voted for another founder meanwhile")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	saved, _ := lm.file.Get()
	hasUnreadFiles := lm.state == nil && !saved.ID.Witness && lm.file.Folder(saved.ID).Exists()
	if hasUnreadFiles {
		return lm.reload() // a bootstrap would delete them, and they may be the last of the data
	}
	generation := basis.Master.Generation.After(1)
	lm.logger.Warn("the shard has lost its quorum; bootstrapping the next generation", "generation", generation.Number(), "data", decision.Data.String())
	return lm.bootstrap(generation, decision.Meta, decision.Data, false)
}

// reload reads the last identity's files again, so that the next survey counts them. It needs mu.
func (lm *localMember) reload() error {
	saved, _ := lm.file.Get()
	folder := lm.file.Folder(saved.ID)
	if lm.reloaded {
		err := fmt.Errorf("the shard's last copy may be the one in %s, which this node cannot use", folder)
		lm.host.fail(err)
		return err
	}
	if err := lm.load(); err != nil {
		lm.noteDisk(disk.WriteError{Err: err})
		return err
	}
	lm.reloaded = true
	return fmt.Errorf("the copy in %s had to be read first", folder)
}
