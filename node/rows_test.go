package node

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/store"
)

// The client knows two things of commands by their names, since COMMAND does not tell them.
func TestClientAgreesWithTheRows(t *testing.T) {
	n, err := Start(Options{Directives: map[string]string{"port": "0"}, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer n.Close()
	c, err := client.New(client.Options{Addrs: []string{n.Addr()}})
	require.NoError(t, err)
	require.NoError(t, c.Close()) // so that it refuses each command for one reason or another, and runs none

	for _, cmd := range n.server.Commands.All() {
		name := cmd.Spec.Name
		_, err := c.Do(t.Context(), strings.Split(name, "|")...)
		require.Error(t, err, name)
		stateful := cmd.Is(command.Stateful) || name == "script|debug" // which is so only on Redis
		assert.Equal(t, stateful, strings.Contains(err.Error(), "a connection of its own"), name)

		takenForScript := strings.HasPrefix(name, "eval") || strings.HasPrefix(name, "fcall")
		assert.Equal(t, cmd.Spec.Flags&store.RunsScript != 0, takenForScript, name)
	}
}
