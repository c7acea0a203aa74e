// Package proxy makes a cluster look like one standalone Redis to the clients of a proxy port.
//
// The node that a client connects to is its entry node. It checks the ACL, runs the commands that
// concern the connection, and forwards the others to the owners of their slots. There each client
// has a session of its own, at the far end of a stream. All streams to one node share a few connections.
//
// Invariants:
//   - Replies keep the order of their requests, and one client's commands on a key take effect in that order.
//   - A request is sent again only if it was certainly not applied, or changes nothing.
//   - A client that waits or does not read holds up its own streams and no others.
package proxy

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/grants"
	"github.com/shoal-cache/shoal/node/internal/mux"
	"github.com/shoal-cache/shoal/node/internal/proxy/internal/copies"
	"github.com/shoal-cache/shoal/store"
)

// Peers are the other nodes of the cluster.
type Peers interface {
	// Others returns the ids of those that have not failed.
	Others() []string
	Dial(ctx context.Context, node, service string) (net.Conn, error)
	Handle(service string, serve func(net.Conn))
}

// Options are the parts of the node that a Proxy uses.
type Options struct {
	Config     *config.Live
	Cluster    state.Source
	Peers      Peers
	Dispatcher *dispatch.Dispatcher
	Commands   *command.Table
	Auth       *auth.Service
	Store      *store.Store
	Grants     *grants.Table
	Logger     *slog.Logger
	// Serve takes the stream of a client whose requests this node is to run. It must not block.
	Serve func(*mux.Stream)
}

// Proxy is a node's part in the proxy ports of its cluster: it is the entry node for its own,
// and an owner for all.
type Proxy struct {
	opts     Options
	links    *links
	routes   atomic.Pointer[routes]
	handlers map[*command.Command]*handler
	named    named

	copies *copies.Cache // nil until Start

	forwarded, resent, local atomic.Int64
}

// named are the commands that a Session looks for.
type named struct {
	multi, exec, discard, watch, reset, selectDB *command.Command
	eval, evalRO, evalSHA, evalSHARO, scriptLoad *command.Command
}

// New returns a Proxy, which must be started and closed.
func New(opts Options) *Proxy {
	p := &Proxy{opts: opts}
	p.links = newLinks(p)
	return p
}

// Start lets other nodes forward requests. All commands must be known by now.
func (p *Proxy) Start() {
	find := p.opts.Commands.Named
	p.named = named{
		multi: find("multi"), exec: find("exec"), discard: find("discard"), watch: find("watch"), reset: find("reset"), selectDB: find("select"),
		eval: find("eval"), evalRO: find("eval_ro"), evalSHA: find("evalsha"), evalSHARO: find("evalsha_ro"), scriptLoad: find("script|load"),
	}
	p.handlers = handlersFor(p.opts.Commands)
	p.copies = p.newCopies()
	p.opts.Peers.Handle(forward.Service, p.links.serve)
	p.opts.Peers.Handle(grants.Service, p.opts.Grants.Serve)
}

// Close ends the connections to and from other nodes.
func (p *Proxy) Close() {
	p.links.close()
	if p.copies != nil {
		p.copies.Close()
	}
}

// waitLimit is how long a request waits for a master that will take it.
func (p *Proxy) waitLimit() time.Duration { return max(5*time.Second, 2*p.opts.Cluster.HoldLimit()) }

// Family has no commands, but tells INFO what this node has done as an entry node.
func (p *Proxy) Family() command.Family {
	info := func(i *command.Info) {
		i.Int("proxy_forwarded_requests", p.forwarded.Load())
		i.Int("proxy_local_reads", p.local.Load())
		i.Int("proxy_resent_requests", p.resent.Load())
	}
	reset := func() {
		p.forwarded.Store(0)
		p.resent.Store(0)
		p.local.Store(0)
	}
	return command.Family{Info: []command.Section{{Title: "Stats", Write: info}}, ResetStats: reset}
}
