package subscribe

import (
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

const (
	firstPause = 4 * time.Millisecond
	maxPause   = 256 * time.Millisecond
	tidyEvery  = time.Second
)

// batch is the topics that go in one command.
type batch struct {
	order *order
	slot  int
}

// run gives each topic a line, until the Set ends.
func (s *Set) run() {
	defer close(s.stopped)
	defer s.closeLines()
	tidy := time.NewTicker(tidyEvery)
	defer tidy.Stop()
	comings := s.config.Router.Comings()
	for pause := firstPause; ; {
		select {
		case <-s.changed:
		case <-tidy.C:
			s.closeIdleLines()
			if now := s.config.Router.Comings(); now != comings {
				comings = now
				s.suspectRelays()
			}
		case <-s.ctx.Done():
			return
		}
		if s.subscribeAll() {
			pause = firstPause
			continue
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-s.ctx.Done():
		}
		pause = min(2*pause, maxPause)
		signal(s.changed)
	}
}

// subscribeAll makes one attempt for each topic that has no line, and reports whether none needs another.
func (s *Set) subscribeAll() (complete bool) {
	sent, unfinished := s.sendBatches()
	for b, command := range sent {
		outcome := command.Wait(s.ctx)
		s.mu.Lock()
		switch {
		case outcome.Retry:
			s.trouble, unfinished[b.order] = outcome.Err, true
		case outcome.Err != nil:
			s.refuse(b.order, fmt.Errorf("shoal: %w", outcome.Err))
		case outcome.Refusal.Kind == resp.Error:
			s.refuse(b.order, s.config.Refused(outcome.Refusal))
		}
		s.mu.Unlock()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	complete = len(unfinished) == 0
	s.settleOrders(unfinished)
	return complete
}

// settleOrders goes by the topics, not by what was sent: a topic may have got its line from the
// command of an earlier order, whose caller gave up. It needs s.mu, and adds to unfinished.
func (s *Set) settleOrders(unfinished map[*order]bool) {
	for _, t := range s.topics {
		if !t.heard {
			unfinished[t.order] = true
		}
	}
	for _, t := range s.topics {
		if !unfinished[t.order] {
			t.order.settle(nil)
		}
	}
}

// sendBatches holds s.mu throughout, so that its commands and those of remove leave in the order of their decisions.
func (s *Set) sendBatches() (sent map[batch]route.Sent, unfinished map[*order]bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	commands := map[batch][]string{}
	for name, t := range s.topics {
		if t.line != nil {
			continue
		}
		// A publisher picks its node in the same way, so the first channel's messages need no relay.
		b := batch{t.order, slots.Of(t.order.names[0])}
		if s.config.Kind == ShardChannels {
			b.slot = slots.Of(name)
		}
		if commands[b] == nil {
			commands[b] = []string{s.config.Kind.subscribe}
		}
		commands[b] = append(commands[b], name)
	}
	sent, unfinished = map[batch]route.Sent{}, map[*order]bool{}
	for b, command := range commands {
		if line, err := s.lineFor(b); err != nil {
			s.trouble, unfinished[b.order] = err, true
		} else {
			sent[b] = line.Send(command...)
		}
	}
	return sent, unfinished
}

// lineFor needs s.mu.
func (s *Set) lineFor(b batch) (line *route.Line, err error) {
	sharded := s.config.Kind == ShardChannels
	addr := s.config.Router.Route(b.slot, sharded)
	if line = s.lines[addr]; line != nil {
		return line, nil
	}
	line, err = s.config.Router.Listen(addr, route.LineConfig{MasterOnly: sharded, OnPush: s.onPush, OnEnd: s.onEnd})
	if err == nil {
		s.lines[addr] = line
	}
	return line, err
}

// refuse fails an order's Add. If that has returned already, only Receive is left to tell of it. It needs s.mu.
func (s *Set) refuse(o *order, why error) {
	if o.done && o.err == nil {
		s.end(why)
	}
	s.cancel(o, why)
}

// suspectRelays follows a change among the nodes. What was published through a node that failed, or was
// cut off, may never have reached the node of a line. A shard channel's messages pass through one node only.
func (s *Set) suspectRelays() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.config.Kind == ShardChannels {
		return
	}
	for name, t := range s.topics {
		if t.line != nil {
			s.queue.addGap(name)
		}
	}
	s.announce()
}

func (s *Set) closeIdleLines() {
	s.mu.Lock()
	defer s.mu.Unlock()
	used := map[*route.Line]bool{}
	for _, t := range s.topics {
		used[t.line] = true
	}
	for addr, line := range s.lines {
		if !used[line] {
			delete(s.lines, addr)
			line.Close()
		}
	}
}

func (s *Set) closeLines() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, line := range s.lines {
		line.Close()
	}
	s.queue = queue{}
	clear(s.topics)
}
