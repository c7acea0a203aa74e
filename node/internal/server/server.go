// Package server puts together the part of a node that faces clients. It accepts their sockets for
// package conn, gives package dispatch its families of commands, and runs the housekeeping of both.
package server

import (
	"context"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/commands/basic"
	"github.com/shoal-cache/shoal/node/internal/commands/caching"
	"github.com/shoal-cache/shoal/node/internal/commands/catalog"
	"github.com/shoal-cache/shoal/node/internal/commands/channels"
	"github.com/shoal-cache/shoal/node/internal/commands/clients"
	"github.com/shoal-cache/shoal/node/internal/commands/scripts"
	"github.com/shoal-cache/shoal/node/internal/commands/sentinel"
	"github.com/shoal-cache/shoal/node/internal/commands/settings"
	"github.com/shoal-cache/shoal/node/internal/commands/slowlog"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/conn"
	"github.com/shoal-cache/shoal/node/internal/descriptors"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/feed"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/grants"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
	"github.com/shoal-cache/shoal/node/internal/meter"
	"github.com/shoal-cache/shoal/node/internal/migrate"
	"github.com/shoal-cache/shoal/node/internal/monitor"
	"github.com/shoal-cache/shoal/node/internal/proxy"
	"github.com/shoal-cache/shoal/node/internal/pubsub"
	"github.com/shoal-cache/shoal/node/internal/stats"
	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/store"
)

const (
	// tick is the period of housekeeping.
	tick = 100 * time.Millisecond
	// closeGrace is how long Close waits for replies to be released and read.
	closeGrace = 5 * time.Second
)

// Options are the parts of the node that a Server uses.
type Options struct {
	Config *config.Live
	Store  *store.Store
	Gate   *gate.Gate
	Router dispatch.Router // may be nil if the View always allows everything
	Peers  hotkeys.Peers   // may be nil if there are none
	Relay  pubsub.Peers    // the same
	// Cluster and Forward serve the proxy ports. Both may be nil if there are none.
	Cluster state.Source
	Forward proxy.Peers
	Logger  *slog.Logger
	// Descriptors bounds the clients' sockets, unless it is nil.
	Descriptors *descriptors.Share
	// Shutdown is called for SHUTDOWN. It must begin to stop the node, and not wait.
	Shutdown func()
}

// Server serves a node's clients.
type Server struct {
	// Commands takes further families until Serve.
	Commands *command.Table
	Auth     *auth.Service
	Meters   *meter.Meters
	Conns    *conn.Set

	opts       Options
	dispatcher *dispatch.Dispatcher
	stats      *stats.Counters
	slow       *slowlog.Recorder
	broker     *channels.Broker
	tracking   tracking.Table
	proxy      *proxy.Proxy // nil outside a cluster
	grants     *grants.Table
	feeds      *feed.Hub
	sentinel   *sentinel.Sentinel

	maintainers sync.WaitGroup // housekeeping goroutines
	acceptors   sync.WaitGroup
	serving     sync.WaitGroup // one for each connection
	stop        chan struct{}
	closeOnce   sync.Once
	greeting    atomic.Int64 // clients in their TLS handshake

	mu        sync.Mutex
	listeners []net.Listener
}

// New returns a Server that knows the store's commands and its own. Nothing else
// may use the store meanwhile.
func New(opts Options) *Server {
	table, hub, wideHub, monitors := new(command.Table), new(pubsub.Hub), new(pubsub.Hub), new(monitor.Feed)
	s := &Server{
		Commands: table,
		Auth:     &auth.Service{Config: opts.Config, Commands: table, Logger: opts.Logger},
		Meters:   meter.New(opts.Store, opts.Gate, opts.Peers, opts.Logger),
		opts:     opts,
		stats:    &stats.Counters{Commands: table},
		slow:     slowlog.New(opts.Config, table),
		grants:   grants.New(opts.Store, opts.Gate),
		feeds:    &feed.Hub{Config: opts.Config, Store: opts.Store, Gate: opts.Gate, Cluster: opts.Cluster, Logger: opts.Logger},
		stop:     make(chan struct{}),
	}
	s.dispatcher = dispatch.New(dispatch.Options{
		Config: opts.Config, Store: opts.Store, Gate: opts.Gate, Router: opts.Router, Logger: opts.Logger, Commands: table,
		Auth: s.Auth, Hub: hub, WideHub: wideHub, Stats: s.stats, Monitors: monitors, Slow: s.slow.NoteSlow, Closing: s.stop,
	})
	s.Conns = conn.NewSet(conn.Options{Config: opts.Config, Dispatcher: s.dispatcher, Stats: s.stats, Logger: opts.Logger})
	s.Auth.Callers = s.Conns
	s.broker = channels.New(channels.Parts{
		Config: opts.Config, Store: opts.Store, Hub: hub, WideHub: wideHub, Callers: s.Conns, Peers: opts.Relay, Cluster: opts.Cluster,
	})
	opts.Store.OnLeaseEnd(s.dispatcher.Parked.Changed)
	opts.Store.Observe(observer{s})
	opts.Store.ObserveUnits(s.tracking.Broadcasting, s.tracking.Broadcast)
	opts.Config.OnChange(func(cfg *config.Config) { s.tracking.SetMaxKeys(cfg.TrackingTableMaxKeys) })
	opts.Config.OnChange(func(cfg *config.Config) { opts.Store.SetBusyAfter(cfg.BusyReplyThreshold) })

	table.AddStored(store.Commands()...)
	table.Add(
		s.Conns.Family(), s.stats.Family(),
		basic.Family(basic.Parts{Auth: s.Auth, Gate: opts.Gate, Clustered: opts.Config.Current().ClusterEnabled}),
		settings.Family(settings.Parts{
			Config: opts.Config, Store: opts.Store, Commands: table, Auth: s.Auth, Logger: opts.Logger, Shutdown: opts.Shutdown,
		}),
		clients.Family(clients.Parts{Callers: s.Conns, Auth: s.Auth}),
		caching.Family(caching.Parts{Table: &s.tracking, Callers: s.Conns}),
		scripts.Family(opts.Store), s.feeds.Family(),
		catalog.Family(table), s.Auth.Family(), s.broker.Family(), s.slow.Family(), s.Meters.Family(), monitors.Family(), s.leaseFamily(),
	)
	if opts.Cluster != nil {
		s.sentinel = &sentinel.Sentinel{Parts: sentinel.Parts{Config: opts.Config, Cluster: opts.Cluster, Announce: s.broker.Announce}}
		table.Add(s.sentinel.Family())
	}
	if opts.Cluster != nil && opts.Config.Current().ClusterEnabled {
		s.proxy = proxy.New(proxy.Options{
			Config: opts.Config, Cluster: opts.Cluster, Peers: opts.Forward, Dispatcher: s.dispatcher,
			Commands: table, Auth: s.Auth, Store: opts.Store, Grants: s.grants, Logger: opts.Logger, Serve: s.admitForwarded,
		})
		table.Add(s.proxy.Family())
	}
	return s
}

// leaseFamily shows the store's fill leases in INFO.
func (s *Server) leaseFamily() command.Family {
	return command.Family{Info: []command.Section{{Title: "Leases", Write: s.infoLeases}}}
}

func (s *Server) infoLeases(i *command.Info) {
	stats := s.opts.Store.Stats()
	i.Int("leases_held", stats.LeasesHeld)
	i.Int("leases_granted", stats.LeasesGranted)
	i.Int("leases_filled", stats.LeasesFilled)
	i.Int("leases_lapsed", stats.LeasesLapsed)
	i.Int("leases_voided", stats.LeasesVoided)
}

// Serve begins to accept clients, and returns. Auth must be open. It takes over the listeners of the ordinary and the proxy ports.
func (s *Server) Serve(ordinary []net.Listener, proxied ...net.Listener) {
	if s.opts.Descriptors != nil {
		s.fitClients(time.Now())
		s.everyTick(s.fitClients)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.proxy != nil {
		s.proxy.Start()
		s.everyTick(s.grants.Sweep)
	}
	s.listeners = slices.Concat(ordinary, proxied)
	for _, l := range ordinary {
		s.acceptors.Go(func() { s.accept(l, s.openOrdinary) })
	}
	for _, l := range proxied {
		s.acceptors.Go(func() { s.accept(l, s.openProxied) })
	}
	s.maintainers.Go(func() { s.Conns.WatchMemory(s.stop) })
	s.everyTick(s.Conns.Census)
	s.everyTick(s.sweep)
	s.everyTick(s.maintainStore)
	s.everyTick(s.Meters.Watcher.Check)
}

// StopAccepting closes the listeners. Connected clients are served on.
func (s *Server) StopAccepting() {
	s.mu.Lock()
	for _, l := range s.listeners {
		l.Close()
	}
	s.listeners = nil
	s.mu.Unlock()
	s.acceptors.Wait()
}

// Close runs no more commands, sends the replies that are owed, and disconnects
// every client. It gives up on replies that are still pending or unread after
// closeGrace. When it returns, the Server no longer uses the store.
func (s *Server) Close() {
	s.closeOnce.Do(func() {
		s.StopAccepting()
		s.mu.Lock()
		close(s.stop)
		s.mu.Unlock()
		s.Conns.Quit()
		giveUp := time.AfterFunc(closeGrace, s.Conns.GiveUp)
		defer giveUp.Stop()
		s.serving.Wait()
		if s.proxy != nil {
			s.proxy.Close()
		}
		s.grants.Close()
		s.broker.Close()
		s.maintainers.Wait()
	})
}

// NewSender returns what MIGRATE sends keys with.
func (s *Server) NewSender(dial func(ctx context.Context, addr string) (net.Conn, error)) *migrate.Sender {
	return migrate.New(migrate.Options{Dispatcher: s.dispatcher, Store: s.opts.Store, Dial: dial, Clustered: s.opts.Config.Current().ClusterEnabled})
}
