package store_test

import (
	"log/slog"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Host is declared in an internal package, where it looks free to change. But programs implement
// it, so it can neither gain a method nor lose one. This file stops compiling if it does.
type releasedHost interface {
	Resolve(args [][]byte) (flags store.Flags, run func(out *protocol.Writer) error, err error)
	Permits(args [][]byte) bool
	Impatient() bool
	ScriptMemory() int64
	Log(level slog.Level, message string, attrs ...slog.Attr)
}

var (
	_ store.Host   = releasedHost(nil)
	_ releasedHost = store.Host(nil)
)
