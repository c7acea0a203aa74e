// Package web serves http-port: health checks, metrics and the dashboard. Nothing here changes the cluster.
package web

import (
	"crypto/tls"
	"embed"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/capacity"
	"github.com/shoal-cache/shoal/node/internal/charts"
	"github.com/shoal-cache/shoal/node/internal/overview"
)

//go:embed assets
var assets embed.FS

// Options are the parts of the node that the routes use.
type Options struct {
	Surveyor *overview.Surveyor
	Info     func() overview.Info
	Sources  Sources
	Charts   *charts.Keeper
	Capacity *capacity.Gatherer
	// MayRun reports whether a login may run a command. An empty one is the default user's, if that has no password.
	MayRun func(user, password, command string) bool
	// Certified reports whether a TLS connection may look. The probes are open to all.
	Certified func(*tls.ConnectionState) bool
	// Protected reports whether protected mode is on.
	Protected func() bool
}

// Handler returns the routes.
func Handler(opts Options) http.Handler {
	pages, _ := fs.Sub(assets, "assets") // the name is valid
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", opts.afterWait(opts.ready))
	mux.HandleFunc("GET /readyz/node", opts.nodeReady)
	mux.Handle("GET /metrics", opts.guard(metrics(opts.Info, opts.Sources)))
	mux.Handle("GET /api/cluster", opts.guard(http.HandlerFunc(opts.cluster)))
	mux.Handle("GET /api/events", opts.guard(http.HandlerFunc(opts.events)))
	mux.Handle("GET /api/charts", opts.guard(http.HandlerFunc(opts.charts)))
	mux.Handle("GET /api/keys", opts.guard(opts.keys()))
	mux.Handle("GET /api/sizing", opts.guard(http.HandlerFunc(opts.sizing)))
	mux.Handle("GET /", opts.guard(http.FileServerFS(pages)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", "default-src 'self'; frame-ancestors 'none'")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

// ready needs no login, so it names nodes, hosts and zones only to those who may look.
func (opts Options) ready(w http.ResponseWriter, r *http.Request) {
	health := opts.Surveyor.Health()
	switch {
	case health.Safe:
		fmt.Fprintln(w, "ready")
	case opts.access(r) == http.StatusOK:
		http.Error(w, "not ready:\n"+strings.Join(health.Warnings, "\n"), http.StatusServiceUnavailable)
	default:
		http.Error(w, "not ready: losing a "+weakest(health)+` is not safe now; "shoal status" says why`, http.StatusServiceUnavailable)
	}
}

// weakest returns the kind of loss that would hurt: host, zone or node.
func weakest(health overview.Overview) string {
	for _, shard := range health.Shards {
		if kind, _, named := strings.Cut(shard.FatalLoss, " "); named {
			return kind
		}
	}
	return "node"
}

func (opts Options) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if opts.lacksCertificate(r) {
			http.Error(w, "Show a client certificate, as tls-auth-clients demands.", http.StatusForbidden)
			return
		}
		switch opts.access(r) {
		case http.StatusForbidden:
			http.Error(w, "Shoal is in protected mode and has no password, so it answers on localhost only. Set requirepass.", http.StatusForbidden)
		case http.StatusOK:
			next.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="Shoal", charset="UTF-8"`)
			http.Error(w, "Log in as the user default, or another that may run INFO.", http.StatusUnauthorized)
		}
	})
}

// access returns the status that a request to look has earned.
func (opts Options) access(r *http.Request) int {
	open := opts.MayRun("", "", "info")
	switch {
	case opts.lacksCertificate(r), open && opts.Protected() && !local(r):
		return http.StatusForbidden
	case opts.allows(r, "info"):
		return http.StatusOK
	}
	return http.StatusUnauthorized
}

// allows reports whether a request's login may run a command, or anybody may.
func (opts Options) allows(r *http.Request, command string) bool {
	user, password, given := r.BasicAuth()
	return opts.MayRun("", "", command) || given && opts.MayRun(user, password, command)
}

func (opts Options) lacksCertificate(r *http.Request) bool {
	return r.TLS != nil && !opts.Certified(r.TLS)
}

// local also checks the name that was asked for, since any web site can point its own at 127.0.0.1.
func local(r *http.Request) bool {
	remote, err := netip.ParseAddrPort(r.RemoteAddr)
	name := (&url.URL{Host: r.Host}).Hostname()
	return err == nil && remote.Addr().IsLoopback() && (strings.EqualFold(name, "localhost") || net.ParseIP(name) != nil)
}
