package integration

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// copyDir gives a stopped node a copy of a running node's directory.
func copyDir(t *testing.T, to, from *harness.Node) {
	t.Helper()
	harness.Wait(t, "a copy during which no file is renamed", func() error {
		to.Wipe()
		return os.CopyFS(to.Dir, os.DirFS(from.Dir))
	})
}

func TestCopiesOfRunningMastersAreRefused(t *testing.T) {
	t.Parallel()
	options := []harness.Option{harness.Clustered(), harness.With("appendonly", "yes"), harness.With("masterauth", "sesame")}
	c, _, nothingLost := busyCluster(t, options...)
	masters := c.Masters()
	before := terms(masters...)
	var copies []*harness.Node
	for _, master := range masters {
		twin := harness.NewNode(t, options...)
		copyDir(t, twin, master)
		copies = append(copies, twin)
	}
	for _, twin := range copies {
		twin.Launch()
	}
	for i, twin := range copies {
		original := masters[i]
		require.Equal(t, 1, twin.WaitExit())
		assert.Contains(t, twin.Log(), "id, "+original.ID()+", answers at "+original.Addr())
		harness.Wait(t, "the original's log", func() error {
			return harness.Unless(strings.Contains(original.Log(), `copy of that node's directory?" node=`+original.ID()), "%s", original.Log())
		})
	}
	nothingLost()
	assert.Equal(t, before, terms(masters...))
}

func TestACopyOfAReleasedNodeIsRefused(t *testing.T) {
	t.Parallel()
	original := harness.StartCluster(t, 1, 0, harness.UseBinary(harness.ReleaseBinary(t, harness.Releases[0]))).Nodes[0]
	twin := harness.NewNode(t, harness.Clustered())
	copyDir(t, twin, original)
	twin.Launch()
	require.Equal(t, 1, twin.WaitExit())
	assert.Contains(t, twin.Log(), "answers at "+original.Addr())
}
