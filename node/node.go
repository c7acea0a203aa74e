// Package node runs one Shoal node inside a Go program. The shoal binary's serve
// command is this package and a signal handler.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/admin"
	"github.com/shoal-cache/shoal/node/internal/capacity"
	"github.com/shoal-cache/shoal/node/internal/certs"
	"github.com/shoal-cache/shoal/node/internal/cluster"
	"github.com/shoal-cache/shoal/node/internal/commands/settings"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/events"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/hotkeys"
	"github.com/shoal-cache/shoal/node/internal/latency"
	"github.com/shoal-cache/shoal/node/internal/migration"
	"github.com/shoal-cache/shoal/node/internal/overview"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/node/internal/redact"
	"github.com/shoal-cache/shoal/node/internal/server"
	"github.com/shoal-cache/shoal/store"
)

// Options says how to start a node. The zero Options starts one that owns all
// slots, on 127.0.0.1:6379.
type Options struct {
	// ConfigFile is the path of a file in redis.conf's format, if there is one.
	ConfigFile string
	// Directives are settings by name, such as "port" or "join", written as in
	// the file, whose own they override. Port "0" picks a free one.
	Directives map[string]string
	// Logger takes the node's log, in place of loglevel and logfile.
	Logger *slog.Logger
	// OwnsProcess says that the program runs little but this node, which then
	// steers the garbage collector, and by default fits its container's memory limit.
	OwnsProcess bool
	// Platform is for Shoal's own simulation. Other programs leave it alone.
	Platform platform.Platform
}

// Node is a running node. Its methods are safe for concurrent use.
type Node struct {
	addr     string
	platform platform.Platform
	config   *config.Live
	logger   *slog.Logger
	certs    *certs.Source // nil without TLS
	gate     gate.Gate
	store    *store.Store
	cluster  *cluster.Cluster
	server   *server.Server
	events   *events.Log
	syncs    latency.Buckets // how long each fsync of replication took
	capacity *capacity.Gatherer
	// closers release what Start took. They run last to first.
	closers []func() error

	stopOnce sync.Once
	stopping chan error // the failure that stops the node, or nil
	done     chan struct{}
	err      error // set before done is closed
}

// Start starts a node, and returns once it has loaded its data and accepts clients.
func Start(opts Options) (*Node, error) {
	cfg, err := loadConfig(opts)
	if err != nil {
		return nil, err
	}
	if opts.OwnsProcess {
		limitToContainer(cfg)
	}
	n := &Node{platform: opts.Platform, logger: opts.Logger, stopping: make(chan error, 1), done: make(chan struct{})}
	if err := n.start(cfg, opts.OwnsProcess); err != nil {
		return nil, errors.Join(err, n.release())
	}
	go n.run()
	return n, nil
}

func (n *Node) start(cfg *config.Config, ownsProcess bool) error {
	if err := n.lockDir(cfg); err != nil {
		return err
	}
	ports, err := listen(n.platform.Network, cfg)
	if err != nil {
		return err
	}
	n.closers = append(n.closers, ports.close)
	n.addr, n.config = ports.addr(), config.NewLive(cfg)
	if err := n.openLog(); err != nil {
		return err
	}
	n.hideUserData()
	n.warnOfSettings()
	n.warnOfRedisFiles()
	if err := n.serveProfiles(cfg.PprofPort); err != nil {
		return err
	}
	if n.certs, err = certs.Open(n.config, n.logger); err != nil {
		return err
	}
	mover, surveyor, err := n.assemble(ownsProcess)
	if err != nil {
		return err
	}
	n.everywhere().FollowSettings()
	if err := n.guardPeers(ports.peers); err != nil {
		return err
	}
	if err := n.cluster.Start(ports.peers, ports.probes); err != nil {
		return err
	}
	n.events.Start()
	if n.cluster.Standalone() {
		if err := mover.AddMissingSlots(context.Background()); err != nil {
			return err
		}
	}
	if show := n.platform.OnStart; show != nil {
		show(platform.Probe{Gate: &n.gate, Store: n.store, Replication: n.cluster.Replication})
	}
	n.config.OnChange(func(cfg *config.Config) { n.cluster.SetTimeout(cfg.ClusterNodeTimeout) })
	if err := n.openUsers(); err != nil {
		return err
	}
	if err := n.serveHTTP(cfg, surveyor); err != nil {
		return err
	}
	n.server.Serve(withTLS(ports.clients, ports.secure, n.certs), withTLS(ports.proxy, ports.secureProxy, n.certs)...)
	n.logger.Info("ready to accept connections", "addr", n.addr, "id", n.ID(), "version", settings.Version())
	return nil
}

// assemble puts the node's parts together. They use no socket yet.
func (n *Node) assemble(ownsProcess bool) (*migration.Mover, *overview.Surveyor, error) {
	cfg := n.config.Current()
	n.openStore()

	opts, err := clusterOptions(n.config, n.platform)
	if err != nil {
		return nil, nil, err
	}
	opts.Keyspace, opts.State.Gate, opts.Logger, opts.OnFailure = keyspace{n.store, &n.platform}, &n.gate, n.logger, n.stop
	opts.State.OnView = func(before, after *gate.View) { n.server.ViewChanged(before, after) }
	opts.Gossip.Features = []string{hotkeys.Feature, events.Feature}
	opts.Replication.OnSync = func(took time.Duration) { n.syncs.Add(took, 1) }
	if n.cluster, err = cluster.New(opts); err != nil {
		return nil, nil, err
	}
	n.store.SetReaders(func(feature string, inUse bool) bool { return n.cluster.State().ReplicasUnderstand(feature, inUse) })
	n.server = server.New(server.Options{
		Config: n.config, Store: n.store, Gate: &n.gate, Router: n.cluster.Router, Peers: hotKeyPeers{n.cluster.Bus}, Relay: n.cluster.Bus,
		Logger: n.logger, Shutdown: func() { n.stop(nil) }, Descriptors: n.shareDescriptors(cfg),
		Cluster: n.cluster.Router, Forward: n.cluster.Bus,
	})
	n.server.Commands.Add(n.everywhere().Family())
	n.openEvents(cfg)
	n.followAnnouncement(opts.Gossip.IP)
	n.governMemory(ownsProcess)
	answerForHotKeys(n.cluster.Bus, n.server.Meters.Watcher)
	mover := migration.New(n.cluster.Observer, n.cluster.Slots, n.cluster.Bus, n.store, &n.gate, n.logger, n.platform)
	n.cluster.Placer.Mover = mover
	surveyor := n.newSurveyor(cfg)
	n.capacity = capacity.New(n.cluster.Observer, n.cluster.Bus, n.store)
	n.server.Commands.Add(admin.Family(admin.Parts{
		Store: n.store, Mover: mover, Sender: n.server.NewSender(n.dialServer), Surveyor: surveyor, Capacity: n.capacity,
		Cluster: n.cluster.Observer, Slots: n.cluster.Slots, Members: n.cluster.Members, Failover: n.cluster.Failover, Placer: n.cluster.Placer,
	}))
	n.closers = append(n.closers, n.cluster.Close, n.events.Close, func() error { mover.Close(); n.server.Close(); return nil })
	return mover, surveyor, nil
}

// Addr returns the host:port on which the node listens for clients.
func (n *Node) Addr() string { return n.addr }

// ID returns the node's id, as CLUSTER MYID does.
func (n *Node) ID() string { return n.cluster.ID() }

// Close stops the node, and returns Err. A master first hands its shard over to a replica.
func (n *Node) Close() error {
	n.stop(nil)
	<-n.done
	return n.err
}

// Done is closed once the node has stopped: on Close, on SHUTDOWN, or because it cannot go on.
func (n *Node) Done() <-chan struct{} { return n.done }

// Err says what went wrong in a node that has stopped. It is nil otherwise.
func (n *Node) Err() error {
	select {
	case <-n.done:
		return n.err
	default:
		return nil
	}
}

var errKilled = errors.New("it was killed")

func (n *Node) stop(failure error) { n.stopOnce.Do(func() { n.stopping <- failure }) }

func (n *Node) run() {
	defer close(n.done)
	var failure error
	select {
	case failure = <-n.stopping:
	case <-n.platform.Killed:
		failure = errKilled
	}
	if n.config.Current().HideUserData {
		failure = redact.Error(failure) // the program is likely to log it
	}
	if failure != nil {
		n.logger.Error("the node cannot go on, and stops", "error", failure)
		n.err = fmt.Errorf("the node stopped: %w", failure)
	} else if n.logger.Info("stopping"); n.cluster.Failover.Leave() {
		n.linger()
	}
	if !errors.Is(failure, errKilled) {
		n.events.NoteStop(failure)
	}
	n.err = errors.Join(n.err, n.release())
}

// linger redirects clients until they have found the new master. One that met a
// closed connection instead could not tell whether its write was applied.
func (n *Node) linger() {
	const quiet, limit = 200 * time.Millisecond, 2 * time.Second
	began := time.Now()
	for time.Sleep(quiet); time.Since(n.server.Conns.LastCommand()) < quiet && time.Since(began) < limit; {
		time.Sleep(quiet / 4)
	}
}

func (n *Node) release() (err error) {
	for i := len(n.closers) - 1; i >= 0; i-- {
		err = errors.Join(err, n.closers[i]())
	}
	return err
}
