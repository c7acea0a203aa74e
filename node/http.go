package node

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/shoal-cache/shoal/node/internal/charts"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/descriptors"
	"github.com/shoal-cache/shoal/node/internal/overview"
	"github.com/shoal-cache/shoal/node/internal/server"
	"github.com/shoal-cache/shoal/node/internal/web"
)

// info is INFO on the ordinary port, but with all databases.
func (n *Node) info() overview.Info {
	return overview.ParseInfo(n.server.Commands.InfoText("all") + n.server.Commands.InfoTextFor(true, "keyspace"))
}

func (n *Node) newSurveyor(cfg *config.Config) *overview.Surveyor {
	opts := overview.Options{Cluster: n.cluster.Observer, Bus: n.cluster.Bus, Info: n.info, HotKeys: n.server.Meters.Watcher.Survey}
	opts.InForce, opts.Wanted = n.everywhere().InForce, n.everywhere().Wanted
	if len(cfg.Join) > 0 {
		opts.Joins, opts.Replicas = true, cfg.ClusterReplicas
	}
	opts.Events, opts.Commands = n.events, n.server.Commands
	return overview.New(opts)
}

// serveHTTP serves http-port, if it is set. A node whose clients must use TLS does not take their passwords without.
func (n *Node) serveHTTP(cfg *config.Config, surveyor *overview.Surveyor) error {
	if cfg.HTTPPort == 0 {
		charts.KeepNone(n.cluster.Bus)
		return nil
	}
	listeners, err := server.Listen(n.platform.Network, cfg.Bind, cfg.HTTPPort)
	if err != nil {
		return fmt.Errorf("http-port: %w", err)
	}
	history := charts.Start(surveyor.Health, n.cluster.Bus, n.historyPlace(cfg))
	n.closers = append(n.closers, history.Close)
	const timeout = 10 * time.Second
	s := &http.Server{
		Handler: web.Handler(web.Options{
			Surveyor: surveyor, Info: n.info, MayRun: n.server.Auth.MayRun, Capacity: n.capacity,
			Certified: n.certs.Certified,
			Charts:    history,
			Sources:   web.Sources{Cluster: n.cluster.Observer, Events: n.events, Commands: n.server.Commands, Syncs: &n.syncs, Certs: n.certs},
			Protected: func() bool { return n.config.Current().ProtectedMode },
		}),
		ReadTimeout: timeout, WriteTimeout: timeout, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10,
		ConnState: web.LimitConnections(descriptors.HTTPConnections),
		ErrorLog:  slog.NewLogLogger(n.logger.Handler(), slog.LevelDebug),
	}
	for _, l := range listeners {
		if cfg.Port == 0 && cfg.TLS.Port != 0 {
			l = tls.NewListener(l, n.certs.HTTPConfig())
		}
		go func() { _ = s.Serve(l) }() // it ends with Close
	}
	n.closers = append(n.closers, s.Close)
	return nil
}
