package sim

import (
	"context"
	"log/slog"
)

// untilKilled returns a logger that falls silent when its process is killed. The process's
// goroutines still wind down after that, and complain of every call that fails.
func untilKilled(logger *slog.Logger, killed <-chan struct{}) *slog.Logger {
	return slog.New(mortalHandler{logger.Handler(), killed})
}

type mortalHandler struct {
	slog.Handler
	killed <-chan struct{}
}

func (h mortalHandler) Enabled(ctx context.Context, level slog.Level) bool {
	select {
	case <-h.killed:
		return false
	default:
		return h.Handler.Enabled(ctx, level)
	}
}

func (h mortalHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return mortalHandler{h.Handler.WithAttrs(attrs), h.killed}
}
