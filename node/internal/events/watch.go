package events

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
)

// This file runs what troubles.go and changes.go decide: it follows the cluster's state, and calls on peers.

const (
	// lookPause bounds how often the state is looked at, and so how late a time can be.
	lookPause = 10 * time.Millisecond
	// pendingPause is the pause between looks while a trouble waits to be recorded.
	pendingPause = 100 * time.Millisecond
	// rollCallService is one that every release offers. A roll call dials it, and hangs up.
	rollCallService = "overview"
)

// keepsLog reports whether a node is known to record its own events.
func keepsLog(t *gossip.Topology, node string) bool {
	n, _ := t.Node(node)
	return slices.Contains(n.Features, Feature) || t.Understands(node, Feature)
}

// turn returns how many nodes that keep a log come before this one, in recording what all of them can see.
func turn(t *gossip.Topology) (ahead int) {
	for _, n := range t.Nodes() {
		if n.ID < t.Self().ID && t.Health(n.ID) != gossip.Failed && keepsLog(t, n.ID) {
			ahead++
		}
	}
	return ahead
}

func (l *Log) watch(ctx context.Context, doubts chan<- []doubt) {
	troubles, changes := new(troubles), newChanges(time.Now())
	for before := l.cluster.State(); ctx.Err() == nil; sleep(ctx, lookPause) {
		after, now := l.cluster.State(), time.Now()
		if wasReset(before, after) {
			l.forget()
		} else {
			l.Record(changes.between(before, after, now)...)
		}
		found := troubles.look(after, l.current(), now, l.cluster.HoldLimit()/2)
		l.Record(found.certain...)
		if found.returned {
			signal(l.unsent) // one of the two has missed something
		}
		if len(found.doubts) > 0 {
			select {
			case doubts <- found.doubts:
			default: // they come up again
			}
		}
		var again <-chan time.Time
		if found.pending {
			again = time.After(pendingPause)
		}
		select {
		case <-after.Changed():
		case <-l.unwatched:
		case <-again:
		case <-ctx.Done():
		}
		before = after
	}
}

// wasReset reports whether the node has left its cluster, by CLUSTER RESET.
func wasReset(before, after *state.State) bool {
	wasMember := len(before.Topology.Nodes()) > 1
	return wasMember && len(after.Topology.Nodes()) == 1 && !after.Topology.Formed()
}

// settle records the doubts that a roll call bears out.
func (l *Log) settle(ctx context.Context, doubts <-chan []doubt) {
	wasCutOff := false
	for {
		var open []doubt
		select {
		case open = <-doubts:
		case <-ctx.Done():
			return
		}
		began, roll := time.Now(), l.callRoll(ctx)
		if ctx.Err() != nil {
			return
		}
		if wasCutOff && !roll.cutOff() {
			wasCutOff = false // the doubts rest on old news, and come up again if they last
			continue
		}
		for _, d := range open {
			if e, ok := d.judge(roll); ok {
				l.Record(e)
			}
		}
		if roll.cutOff() && !wasCutOff {
			detail := fmt.Sprintf("reaches only %d of %d nodes, and cannot tell whether the silent ones run", roll.count(answers), len(roll))
			l.Record(eventOf(l.cluster.State().Topology.Self(), CutOff, once(CutOff, l.cluster.ID(), began), began, detail))
		}
		wasCutOff = roll.cutOff()
	}
}

// callRoll finds out how each node takes a call.
func (l *Log) callRoll(ctx context.Context) rollCall {
	ctx, cancel := context.WithTimeout(ctx, tradeWait)
	defer cancel()
	nodes := l.cluster.State().Topology.Nodes()
	responses := make([]response, len(nodes))
	var calls sync.WaitGroup
	for i, n := range nodes {
		calls.Go(func() { responses[i] = l.call(ctx, n.ID) })
	}
	calls.Wait()
	roll := rollCall{}
	for i, n := range nodes {
		roll[n.ID] = responses[i]
	}
	return roll
}

func (l *Log) call(ctx context.Context, node string) response {
	if node == l.cluster.ID() {
		return answers
	}
	conn, err := l.bus.Dial(ctx, node, rollCallService)
	switch {
	case err == nil:
		conn.Close()
		return answers
	case errors.Is(err, syscall.ECONNREFUSED):
		return refuses
	}
	return silent
}
