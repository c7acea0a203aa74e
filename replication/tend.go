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

// This file is the one way back in: the loop that a seat runs when it hears from no leader.

// patience is for how many timeouts a master that is out of reach is waited for,
// before a shard that has lost its quorum starts empty.
const patience = 20

// tend starts the seat's loop, unless it runs.
func (s *seat) tend() {
	s.tending.Lock()
	defer s.tending.Unlock()
	if s.tending.stop != nil {
		return
	}
	ctx, cancel := context.WithCancel(s.host.ctx)
	done := make(chan struct{})
	s.tending.stop = func() { cancel(); <-done }
	go func() {
		defer close(done)
		s.loop(ctx)
	}()
}

// pause ends the seat's loop, and any copy that it is taking.
func (s *seat) pause() {
	s.tending.Lock()
	defer s.tending.Unlock()
	if s.tending.stop != nil {
		s.tending.stop()
		s.tending.stop = nil
	}
}

func (s *seat) wake() { wait.Signal(s.woken) }

func (s *seat) loop(ctx context.Context) {
	since := time.Now() // when all was last well
	for ctx.Err() == nil {
		timeout := s.host.electionTimeout()
		delay, stopped := s.check(timeout)
		well := delay > 0
		if !well {
			s.seek(ctx, time.Since(since) < patience*timeout)
			delay = min(timeout/25+time.Since(since)/10, timeout)
			if s.saveError() != nil { // a try may cost the master a whole copy
				delay = min(timeout+time.Since(since)/4, patience*timeout/2)
			}
			delay += rand.N(delay) // so that two founders do not keep spoiling each other's round
		}
		select {
		case <-time.After(delay):
		case <-s.woken:
		case <-stopped:
		case <-ctx.Done():
		}
		if well {
			since = time.Now()
		}
	}
}

// check returns how long the seat can be left alone, and what is closed if its member stops.
func (s *seat) check(timeout time.Duration) (time.Duration, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, announced := s.host.opts.Peers.Shard(s.shard)
	if stream := s.running.Load(); stream != nil {
		m := stream.member
		switch status := m.Status(); {
		case m.Err() != nil || announced > uint64(status.ID.Generation):
			s.stop()
		case m.Timeout() != timeout:
			if err := s.run(m.Restart(s.options(true))); err != nil {
				s.host.fail(err)
			}
			return time.Millisecond, nil
		case status.ID.Witness && s.isHome():
			return 0, nil // the node is to hold the data now
		case status.Leading:
			return timeout, m.Done()
		default:
			// An election needs a little more than the timeout.
			return timeout + timeout/4 - time.Since(status.Contact.At), m.Done()
		}
	}
	if s.state == nil && !s.isHome() {
		return time.Hour, nil
	}
	return 0, nil
}

// seek asks the shard's nodes how things stand, and acts on the answers.
func (s *seat) seek(ctx context.Context, patient bool) {
	self := s.host.opts.Node
	nodes, announced := s.host.opts.Peers.Shard(s.shard)
	reports := s.survey(ctx, nodes)
	if uint64(reports.Newest().Master.Generation) < announced {
		return // its master will be back, or an operator takes over
	}
	own := reports[self]
	if master, ok := reports.Master(); ok {
		isMember := own.Running && master.Serving.Has(own.ID)
		switch {
		case isMember && (!own.ID.Witness || !s.isHome()):
		case s.isHome():
			if err := s.join(ctx, master.ID, isMember); disk.Failed(err) {
				s.noteDisk(err)
			} else if err != nil && ctx.Err() == nil {
				s.logger.Warn("could not join the shard; trying again", "master", master.ID.Node, "error", err)
			}
		default:
			s.retireWitness(own.ID)
		}
		return
	}
	if founding, ok := reports.Founder(patient); ok && founding.Node == self {
		if err := s.campaign(ctx, reports, patient); err != nil {
			s.logger.Debug("did not found the next generation", "error", err)
		}
	}
}

func (s *seat) retireWitness(id roster.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state != nil && s.state.ID == id {
		s.drop()
		s.removeFolders(roster.ID{})
	}
}

// survey collects the reports of nodes, and of all whom those reports name. It
// ends early on finding a master.
func (s *seat) survey(ctx context.Context, nodes []string) recovery.Reports {
	s.mu.Lock()
	reports := recovery.Reports{s.host.opts.Node: s.report()}
	s.mu.Unlock()
	poll := s.host.newPoll(ctx, hello{Call: callReport, Shard: s.shard})
	defer poll.close()
	for {
		poll.ask(slices.Concat(nodes, reports.Electors()))
		if _, found := reports.Master(); found || !poll.next(reports) {
			return reports
		}
	}
}

// campaign gathers votes, and founds the next generation if the voters' frozen states still call for it.
func (s *seat) campaign(ctx context.Context, reports recovery.Reports, patient bool) error {
	self, basis := s.host.opts.Node, reports.Newest()
	s.mu.Lock()
	given := s.votes
	s.mu.Unlock()
	own, err := s.vote(self, basis)
	if err != nil {
		return err
	}
	votes := recovery.Reports{self: own}
	poll := s.host.newPoll(ctx, hello{Call: callVote, Shard: s.shard, Marker: roster.Marker{Facts: basis}})
	defer poll.close()
	poll.ask(slices.DeleteFunc(reports.Electors(), func(node string) bool { _, heard := reports[node]; return !heard }))
	for more := true; more; {
		more = poll.next(votes)
	}
	founding, ok := votes.Founder(patient)
	if !ok || founding.Node != self || founding.Facts.Compare(basis) != 0 {
		return errors.New("the votes do not suffice")
	}
	if founding.Outwait && !wait.Sleep(ctx, s.host.electionTimeout()) {
		return ctx.Err()
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.votes != given {
		return errors.New("voted for another founder meanwhile")
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if saved, _ := s.record.Get(); s.state == nil && !saved.ID.Witness && s.record.Folder(saved.ID).Exists() {
		return s.reload() // founding would delete files that this process has only stopped using
	}
	generation := basis.Master.Generation.After(1)
	s.logger.Warn("the shard has lost its quorum; founding the next generation", "generation", generation.Number(), "data", founding.Data.String())
	return s.found(generation, founding.Meta, founding.Data != recovery.Empty, false)
}

// reload reads the last identity's files again, so that the next survey counts them. It needs mu.
func (s *seat) reload() error {
	saved, _ := s.record.Get()
	folder := s.record.Folder(saved.ID)
	if s.reloaded {
		err := fmt.Errorf("the shard's last copy may be the one in %s, which this node cannot use", folder)
		s.host.fail(err)
		return err
	}
	if err := s.load(); err != nil {
		s.noteDisk(disk.WriteError{Err: err})
		return err
	}
	s.reloaded = true
	return fmt.Errorf("the copy in %s had to be read first", folder)
}

// join takes a new identity and a new copy from the master.
func (s *seat) join(ctx context.Context, master roster.ID, isWitness bool) error {
	h := s.host
	if isWitness {
		if _, err := h.ask(ctx, master.Node, hello{Call: callLeave, Shard: s.shard}); err != nil {
			return fmt.Errorf("the shard still needs this node as its witness: %w", err)
		}
	}
	// Find out before the copy, and before the old one is given up, whether the disk will take a new identity.
	if err := s.record.Update(func(*disk.Record) {}); err != nil {
		return err
	}
	s.mu.Lock()
	s.drop()
	s.mu.Unlock()
	id := roster.NewID(s.shard, master.Generation, h.opts.Node, false)
	_, readsPieces := h.opts.Machine.(Piecewise)
	conn, _, err := h.call(ctx, master.Node, hello{Call: callJoin, Shard: s.shard, From: id, ReadsPieces: readsPieces})
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	began, stream := time.Now(), h.copyStream(conn)
	in := bufio.NewReaderSize(stream, 256<<10)
	if _, err := in.Peek(1); err != nil {
		return err
	}
	progress := h.transfers.Begin(Transfer{Kind: "copy", Incoming: true, Node: master.Node})
	defer progress.End()
	received, err := member.Receive(s.record, id, h.opts.Machine, roster.Durability(h.opts.Durability), in, progress)
	if err != nil {
		_ = frame.WriteJSON(stream, answerTo(err)) // for the master's log
		saved, _ := s.record.Get()
		if errors.Is(err, syscall.ENOSPC) {
			saved.ID = roster.ID{} // the old copy may be what fills the disk, and the shard has a better one
		}
		s.removeFolders(saved.ID)
		return fmt.Errorf("receiving the copy: %w", err)
	}
	if err := s.adopt(received); err != nil {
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
	s.logger.Info("joined the shard as a replica", "master", master.Node, "took", time.Since(began).Round(time.Millisecond))
	return nil
}

func (s *seat) adopt(received member.Received) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	state, err := received.Adopt()
	if err != nil {
		return err
	}
	return s.start(state, false)
}

// sayGoodbye has the master remove this replica now, rather than once it misses it.
func (s *seat) sayGoodbye() {
	h := s.host
	if master := h.Status().Master; master != "" && master != h.opts.Node {
		ctx, cancel := context.WithTimeout(h.ctx, h.electionTimeout())
		defer cancel()
		_, _ = h.ask(ctx, master, hello{Call: callLeave, Shard: s.shard})
	}
}
