package node

import (
	"fmt"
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
