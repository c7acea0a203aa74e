package node

import (
	"fmt"
	"io"
	"log/slog"
	"os"

	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/logging"
	"github.com/shoal-cache/shoal/node/internal/redact"
)

// openLog follows loglevel, logfile and log-format, unless the program has brought its own logger.
func (n *Node) openLog() error {
	if n.logger != nil {
		return nil
	}
	var out io.Writer = os.Stdout
	if path := n.config.Current().LogFile; path != "" {
		file, err := logging.Open(path)
		if err != nil {
			return fmt.Errorf("logfile: %w", err)
		}
		out, n.closers = file, append(n.closers, file.Close)
	}
	level := new(slog.LevelVar)
	n.config.OnChange(func(cfg *config.Config) { level.Set(cfg.Level()) })
	n.logger = slog.New(logging.Handler(out, level, func() bool { return n.config.Current().LogFormat == "json" }))
	return nil
}

// hideUserData has the log follow hide-user-data-from-log, also if it is the program's own.
func (n *Node) hideUserData() {
	n.logger = slog.New(redact.Handler(n.logger.Handler(), func() bool { return n.config.Current().HideUserData }))
}

// warnOfSettings says what may not do what was meant. It names a directive without effect when that is first given.
func (n *Node) warnOfSettings() {
	named := 0
	n.config.OnChange(func(cfg *config.Config) {
		if len(cfg.Ignored) > named {
			n.logger.Warn("these directives have no effect in Shoal", "directives", cfg.Ignored[named:])
			named = len(cfg.Ignored)
		}
	})
	for _, err := range n.config.Current().PassedOver {
		n.logger.Warn("a directive has a bad value, and is passed over", "error", err)
	}
	for _, file := range n.config.Current().PaddedSecrets() {
		n.logger.Warn("a secret begins or ends with a blank, which counts as part of it", "file", file)
	}
	if n.config.Current().Unsaved {
		n.logger.Warn("save has no effect: Shoal writes no RDB files, so this node keeps NO DATA ON DISK; set appendonly yes to keep it")
	}
}
