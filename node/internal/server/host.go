package server

import (
	"context"
	"log/slog"

	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const (
	// Unless script-max-memory is set, scripts get a part of maxmemory, within these bounds.
	scriptShare     = 4
	minScriptMemory = 16 << 20
	maxScriptMemory = 256 << 20
)

// host is a Conn as its scripts see it.
type host struct{ *Conn }

func (h host) Resolve(args [][]byte) (flags store.Flags, run func(*protocol.Writer) error, err error) {
	cmd, refusal := h.server.commands.resolve(args, nil)
	switch {
	case cmd == nil:
		return 0, nil, nil
	case refusal != "":
		return 0, nil, refusal
	case cmd.gated || !cmd.lockFree():
		flags = store.NoScript
	}
	return flags | cmd.spec.Flags, func(out *protocol.Writer) error { return h.runInto(out, cmd, args) }, nil
}

func (h host) Permits(args [][]byte) bool {
	cmd, _ := h.server.commands.resolve(args, nil)
	user := h.user()
	return user != nil && user.Check(cmd.spec, args) == nil
}

func (h host) Impatient() bool {
	select {
	case <-h.server.stop:
		return true
	default:
		return h.server.opts.Gate.Wanted()
	}
}

func (h host) ScriptMemory() int64 {
	switch cfg := h.server.opts.Config.Current(); {
	case cfg.ScriptMaxMemory > 0:
		return cfg.ScriptMaxMemory
	case cfg.MaxMemory > 0:
		return min(max(cfg.MaxMemory/scriptShare, minScriptMemory), maxScriptMemory)
	}
	return maxScriptMemory
}

// Spent hears of a part of the running command's arguments that the store has finished with.
func (h host) Spent(part []byte) {
	if h.txn != nil {
		giveBack(part) // it is the transaction's copy
	} else {
		h.ws.spend(part)
	}
}

func (h host) Log(level slog.Level, message string, attrs ...slog.Attr) {
	h.server.opts.Logger.LogAttrs(context.Background(), level, message, attrs...)
}

// redirected tells a tracking client that the key of a script which this node refuses is
// stale. rueidislock gives up on a script after 20 ms, and tries again only on such a notice.
func (c *Conn) redirected(r *request) {
	if t := c.tracker.Load(); t != nil && r.key != nil && r.cmd.spec.Group == "scripting" {
		c.notifier(t)(r.key, tracking.Cause{})
	}
}
