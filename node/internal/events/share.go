package events

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
)

// This file makes the nodes' logs the same. A node sends what it records to all others at once.
// For what that misses, it trades with one other now and then, and soon after a node has come back.

const (
	service     = "events"
	wireVersion = 1
	// tradeWait is how long a silent node is waited for.
	tradeWait = 700 * time.Millisecond
	// sendPause is the least time between two rounds, so that a burst of events shares one.
	sendPause = 200 * time.Millisecond
	// tradeEvery is the pause between trades when nothing happens.
	tradeEvery = 10 * time.Second
	// wholeTrades is how many of the nodes that are sent an event may answer with their whole log.
	wholeTrades = 5
)

// message is a request and a reply alike.
type message struct {
	Version int    `json:"version"`
	From    string `json:"from"`   // the sender's id
	Digest  uint64 `json:"digest"` // of the sender's log
	// Events is in a request what the other may lack. In a reply it is the whole log, if the digests differ.
	Events []Event `json:"events,omitempty"`
	// Brief asks for a reply without Events.
	Brief bool `json:"brief,omitempty"`
}

func (l *Log) answer(request message) message {
	if !l.heeds(request) {
		return message{Version: wireVersion}
	}
	reply := message{Version: wireVersion, From: l.cluster.ID()}
	l.merge(request.Events)
	own := l.current()
	if reply.Digest = own.digest; own.digest != request.Digest && !request.Brief {
		reply.Events = own.events
	}
	return reply
}

// heeds reports whether a message is from a node of this cluster. One that this node has left by a reset goes on calling it.
func (l *Log) heeds(m message) bool {
	_, known := l.cluster.State().Topology.Node(m.From)
	return known && m.Version == wireVersion
}

// trade offers a node some events, takes all that it has, and gives it what it still lacks.
func (l *Log) trade(ctx context.Context, node string, offered []Event) {
	ask := func(events []Event) (theirs []Event, differs bool) {
		request := message{Version: wireVersion, From: l.cluster.ID(), Digest: l.current().digest, Events: events}
		reply, err := bus.Ask[message](ctx, l.bus, node, service, request)
		if err != nil || !l.heeds(reply) {
			return nil, false // a later trade makes up for it
		}
		l.merge(reply.Events)
		return reply.Events, reply.Digest != request.Digest
	}
	if theirs, differs := ask(offered); differs {
		if missing := l.current().missingFrom(theirs); len(missing) > 0 {
			ask(missing)
		}
	}
}

func (l *Log) tell(ctx context.Context, node string, events []Event) {
	// If it fails, a later trade makes up for it.
	_, _ = bus.Ask[message](ctx, l.bus, node, service, message{Version: wireVersion, From: l.cluster.ID(), Events: events, Brief: true})
}

func (l *Log) tradeWith(ctx context.Context, nodes []string, offered []Event) {
	ctx, cancel := context.WithTimeout(ctx, tradeWait)
	defer cancel()
	var trades sync.WaitGroup
	for i, drawn := range rand.Perm(len(nodes)) {
		if node := nodes[drawn]; i < wholeTrades || len(offered) == 0 {
			trades.Go(func() { l.trade(ctx, node, offered) })
		} else {
			trades.Go(func() { l.tell(ctx, node, offered) })
		}
	}
	trades.Wait()
}

// peers returns the other nodes that keep a log, and have not failed.
func (l *Log) peers() []string {
	topology := l.cluster.State().Topology
	return slices.DeleteFunc(l.bus.Others(), func(node string) bool { return !keepsLog(topology, node) })
}

func (l *Log) takeUnsent() (events []Event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	events, l.mu.unsent = l.mu.unsent, nil
	return events
}

func (l *Log) keepShared(ctx context.Context) {
	for {
		select {
		case <-l.unsent:
		case <-time.After(tradeEvery):
		case <-ctx.Done():
			return
		}
		peers, unsent := l.peers(), l.takeUnsent()
		if len(unsent) == 0 && len(peers) > 0 {
			peers = []string{peers[rand.IntN(len(peers))]}
		}
		// A round that has begun is finished, or the last events of a node that stops would stay with it.
		l.tradeWith(context.WithoutCancel(ctx), peers, unsent)
		sleep(ctx, sendPause)
	}
}
