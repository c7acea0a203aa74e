package node

import (
	"cmp"
	"errors"
	"log/slog"
	"net"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/certs"
	"github.com/shoal-cache/shoal/node/internal/config"
)

// Check reports everything that would keep Start from accepting the settings, users, secrets and
// TLS files, one fault a line. It opens no port and writes no file. opts.Logger, if there is one,
// is told of what has no effect.
func Check(opts Options) error {
	cfg, err := config.Load(opts.ConfigFile, opts.Directives)
	n := &Node{config: config.NewLive(cfg), logger: cmp.Or(opts.Logger, slog.New(slog.DiscardHandler))}
	n.warnOfSettings()
	if err := certs.CheckDates(cfg.TLS); err != nil {
		n.logger.Warn("TLS handshakes will fail", "error", err)
	}
	_, announceErr := announcedIP(cfg)
	return errors.Join(err, checkUsers(*cfg, n.logger), certs.Check(cfg.TLS), checkPeerPort(cfg), announceErr)
}

// loadConfig returns the settings, or all their faults, before the node has touched anything.
func loadConfig(opts Options) (*config.Config, error) {
	cfg, err := config.Load(opts.ConfigFile, opts.Directives)
	return cfg, errors.Join(err, checkUsers(*cfg, slog.New(slog.DiscardHandler)), certs.Check(cfg.TLS))
}

// checkUsers reads the users with the commands of a node that is put together in memory, and never started.
func checkUsers(cfg config.Config, logger *slog.Logger) error {
	if cfg.ACLFile == "" && len(cfg.Users) == 0 {
		return nil
	}
	cfg.ClusterEnabled, cfg.AppendOnly, cfg.ClusterAnnounceIP = false, false, ""
	n := &Node{config: config.NewLive(&cfg), logger: logger}
	_, _, err := n.assemble(false)
	if err == nil {
		err = n.server.Auth.Open()
	}
	return errors.Join(err, n.release())
}

// checkPeerPort foresees the verdict of guardPeers, as far as the addresses tell without listening.
func checkPeerPort(cfg *config.Config) error {
	exposed := slices.ContainsFunc(cfg.Bind, func(address string) bool {
		ip := net.ParseIP(address)
		return address == "*" || address == "::*" || ip != nil && !ip.IsLoopback()
	})
	if cfg.ClusterEnabled && exposed && lacksPeerSecret(cfg) {
		return errOpenPeerPort
	}
	return nil
}
