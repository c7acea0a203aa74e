package replication

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/frame"
	"github.com/shoal-cache/shoal/replication/internal/member"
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
		if !well {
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
		switch {
		case isMember && (!own.ID.Witness || !lm.inOwnShard()):
		case lm.inOwnShard():
			if err := lm.join(ctx, master.ID, isMember); disk.Failed(err) {
				lm.noteDisk(err)
			} else if err != nil && ctx.Err() == nil {
				lm.logger.Warn("could not join the shard; trying again", "master", master.ID.Node, "error", err)
			}
		default:
			lm.retireWitness(own.ID)
		}
		return
	}
	if decision, ok := reports.Decide(waitForAbsent); ok && decision.Node == self {
		if err := lm.proposeGeneration(ctx, reports, waitForAbsent); err != nil {
			lm.logger.Debug("did not found the next generation", "error", err)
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

// proposeGeneration gathers votes, and bootstraps the next generation if the voters' frozen states still call for it.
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
	if saved, _ := lm.file.Get(); lm.state == nil && !saved.ID.Witness && lm.file.Folder(saved.ID).Exists() {
		return lm.reload() // bootstrapping would delete files that this process has only stopped using
	}
	generation := basis.Master.Generation.After(1)
	lm.logger.Warn("the shard has lost its quorum; founding the next generation", "generation", generation.Number(), "data", decision.Data.String())
	return lm.bootstrap(generation, decision.Meta, decision.Data != recovery.Empty, false)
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
	_, readsPieces := h.opts.Machine.(Piecewise)
	conn, _, err := h.call(ctx, master.Node, hello{Call: callJoin, Shard: lm.shard, From: id, ReadsPieces: readsPieces})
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
