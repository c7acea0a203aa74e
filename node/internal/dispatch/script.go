package dispatch

import (
	"context"
	"log/slog"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/pages"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const (
	// Unless script-max-memory is set, scripts get a part of maxmemory, within these bounds.
	scriptShare     = 4
	minScriptMemory = 16 << 20
	maxScriptMemory = 256 << 20
)

// host is a Session as the store and its scripts see it.
type host struct{ s *Session }

func (h host) Resolve(args [][]byte) (flags store.Flags, run func(*protocol.Writer) error, err error) {
	cmd, refusal := h.s.d.opts.Commands.Resolve(args, nil)
	switch {
	case cmd == nil:
		return 0, nil, nil
	case refusal != "":
		return 0, nil, refusal
	case !cmd.Is(command.LockFree):
		flags = store.NoScript
	}
	return flags | cmd.Spec.Flags, func(out *protocol.Writer) error { return h.run(out, cmd, args) }, nil
}

// run runs one of the node's commands for a script, which must be able to reach its keys.
func (h host) run(out *protocol.Writer, cmd *command.Command, args [][]byte) error {
	for _, i := range cmd.Spec.KeyIndexes(nil, args) {
		if err := h.s.caller.Store.Reach(args[i]); err != nil {
			return err
		}
	}
	return h.s.runInto(out, cmd, args)
}

func (h host) Permits(args [][]byte) bool {
	opts := &h.s.d.opts
	cmd, _ := opts.Commands.Resolve(args, nil)
	user := opts.Auth.User(h.s.caller)
	return user != nil && user.Check(cmd.Spec, cmd.Channels, args, h.s.caller.Store.Database()) == nil
}

func (h host) Impatient() bool {
	select {
	case <-h.s.d.opts.Closing:
		return true
	default:
		return h.s.d.opts.Gate.Wanted()
	}
}

func (h host) ScriptMemory() int64 {
	switch cfg := h.s.d.opts.Config.Current(); {
	case cfg.ScriptMaxMemory > 0:
		return cfg.ScriptMaxMemory
	case cfg.MaxMemory > 0:
		return min(max(cfg.MaxMemory/scriptShare, minScriptMemory), maxScriptMemory)
	}
	return maxScriptMemory
}

// Spent hears of a part of the running command's arguments that the store has finished with.
func (h host) Spent(part []byte) {
	if h.s.txn != nil {
		pages.GiveBack(part) // it is the transaction's copy
	} else {
		h.s.caller.Spend(part)
	}
}

func (h host) Log(level slog.Level, message string, attrs ...slog.Attr) {
	h.s.d.opts.Logger.LogAttrs(context.Background(), level, message, attrs...)
}

// vetCall is asked before each command that a script or an import runs.
func (s *Session) vetCall(args [][]byte) error {
	opts := &s.d.opts
	if s.forwarded != nil && command.Is(args[0], "flushall") {
		return errScriptFlush
	}
	if user := opts.Auth.User(s.caller); user != nil && user.Unrestricted && !opts.Monitors.Any() && !s.scoped() {
		return nil
	}
	origin, within := "lua", auth.InScript
	if outer := s.caller.LastCommand.Load(); outer != nil && outer.Group == "import" {
		origin, within = "import", auth.TopLevel
	}
	cmd, refusal := opts.Commands.Resolve(args, nil)
	if refusal == "" {
		refusal = opts.Auth.Forbidden(s.caller, cmd, args, s.caller.Store.Database(), within)
	}
	if refusal == "" && s.scoped() {
		refusal = s.checkScope(cmd, args)
	}
	if refusal != "" {
		return refusal
	}
	opts.Monitors.Show(cmd, args, s.caller.Store.Database(), origin)
	return nil
}
