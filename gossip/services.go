package gossip

import (
	"context"
	"errors"
	"fmt"
	"net"
	"syscall"

	"github.com/shoal-cache/shoal/gossip/internal/link"
)

// This file connects the services of one node with those of another.

var errNoSuchService = errors.New("this node does not offer that to the caller")

// Handle has serve take the connections that peers dial for a service. It must close them.
func (g *Gossip) Handle(service string, serve func(net.Conn)) {
	g.services.Store(service, link.Handler(func(conn net.Conn, _ string) { serve(conn) }))
}

// listen greets callers from now on. They are served once Serve has been called.
func (g *Gossip) listen(listeners []net.Listener) {
	server := link.Server{
		Self: g.dialer.Self, Guard: g.guard.Load, Route: g.route,
		Vet: g.vetCaller, OnInquiry: g.noteInquiry, OnRefusal: g.noteRefusedCaller,
	}
	for _, l := range listeners {
		if addr, ok := l.Addr().(*net.TCPAddr); ok && addr.IP.IsUnspecified() {
			g.wildcard.Store(true)
		}
		g.tasks.Go(func() { server.Serve(g.ctx, l) })
	}
}

func (g *Gossip) route(ctx context.Context, service, from string, named bool) (link.Handler, error) {
	if service == serviceRecords {
		return g.serveRecords, nil // at once, so that a node that is loading its data can be asked who it is
	}
	if !g.awaitServing(ctx) {
		return nil, ctx.Err()
	}
	r := g.Topology().records
	_, forgotten := r.Forgotten[from]
	if _, known := r.Nodes[from]; forgotten && !known {
		return nil, errForgotten
	}
	handler, offered := g.services.Load(service)
	if !offered || !named {
		return nil, errNoSuchService
	}
	return handler.(link.Handler), nil
}

// awaitServing reports whether Serve was called before ctx ended.
func (g *Gossip) awaitServing(ctx context.Context) bool {
	select {
	case <-g.serving:
		return true
	case <-ctx.Done():
		return false
	}
}

// Dial connects to a service of the node with exactly that id.
func (g *Gossip) Dial(ctx context.Context, node, service string) (net.Conn, error) {
	n, _ := g.Topology().Node(node)
	addr, err := n.busAddr()
	if err != nil {
		// As for a closed port, the caller need not wait to learn that nobody will answer.
		return nil, fmt.Errorf("%w: the address of node %s is not known", syscall.ECONNREFUSED, node)
	}
	conn, peer, err := g.dial(ctx, addr.String(), node, service)
	if err == nil && g.isMistaken(peer) {
		g.visit(node, correct)
	}
	return conn, err
}

// dial calls the node at addr, which must have the id to unless that is empty.
func (g *Gossip) dial(ctx context.Context, addr, to, service string) (net.Conn, link.Answer, error) {
	conn, peer, err := g.dialer.Dial(ctx, addr, to, service)
	if to != "" { // only the cluster's own nodes have a say
		g.countVerdict(to, err)
	}
	return conn, peer, err
}
