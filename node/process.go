package node

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"

	"github.com/shoal-cache/shoal/node/internal/config"
)

// lockDir keeps every other node out of the directory.
func (n *Node) lockDir(cfg *config.Config) error {
	if !keepsFiles(cfg) || n.platform.Disk != nil {
		return nil
	}
	if err := os.MkdirAll(cfg.Dir, 0o700); err != nil {
		return fmt.Errorf("dir: %w", err)
	}
	lock := flock.New(filepath.Join(cfg.Dir, "shoal.lock"))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return fmt.Errorf("dir: %w", err)
	case !locked:
		return fmt.Errorf("another node is using the directory %s: give each node its own with --dir", cfg.Dir)
	}
	n.closers = append(n.closers, lock.Unlock)
	return nil
}

// openLog follows loglevel and logfile, unless the program has brought its own logger.
func (n *Node) openLog() error {
	if n.logger != nil {
		return nil
	}
	out := os.Stdout
	if path := n.config.Current().LogFile; path != "" {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
		if err != nil {
			return fmt.Errorf("logfile: %w", err)
		}
		out, n.closers = file, append(n.closers, file.Close)
	}
	level := new(slog.LevelVar)
	n.config.OnChange(func(cfg *config.Config) { level.Set(cfg.Level()) })
	n.logger = slog.New(slog.NewTextHandler(out, &slog.HandlerOptions{Level: level}))
	return nil
}

// serveProfiles offers Go's profiles on loopback, if port is set.
func (n *Node) serveProfiles(port int) error {
	if port == 0 {
		return nil
	}
	l, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(port)))
	if err != nil {
		return fmt.Errorf("pprof-port: %w", err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	s := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = s.Serve(l) }() // it ends with Close
	n.closers = append(n.closers, s.Close)
	return nil
}
