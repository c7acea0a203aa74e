package redact

import (
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/protocol"
)

func TestUserDataIsHiddenWhileAskedFor(t *testing.T) {
	var log strings.Builder
	hiding := false
	logger := slog.New(Handler(slog.NewTextHandler(&log, nil), func() bool { return hiding })).With("shard", "a")
	say := func() string {
		log.Reset()
		replay := fmt.Errorf("xclaim: %w", protocol.Error("NOGROUP No such key 'ann'"))
		logger.Warn("trouble", "key", "ann", "text", "ann", "name", "ann", "error", replay, "because", io.EOF, "bytes", 7)
		return log.String()
	}
	assert.Equal(t, 4, strings.Count(say(), "ann"))
	hiding = true
	assert.Contains(t, say(), `shard=a key=*redacted* text=*redacted* name=*redacted* error="xclaim: NOGROUP *redacted*" because=EOF bytes=7`)
}
