package integration

import (
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// mayImport lists every top-level folder with the others that its code may import.
var mayImport = map[string][]string{
	"slots":       nil,
	"protocol":    nil,
	"store":       {"slots", "protocol"},
	"replication": nil,
	"gossip":      {"slots"},
	"node":        {"slots", "protocol", "store", "replication", "gossip"},
	"client":      {"slots", "protocol"},
	"cmd":         {"slots", "protocol", "store", "node", "client"},
	"integration": {"node", "client"}, // what users import
	"scripts":     nil,
	"docs":        nil,
}

// mayBeUnsafe is the one package that manages memory, and those that pass a buffer to a raw system call.
var mayBeUnsafe = []string{"store/internal/arena", "node/internal/conn", "node/internal/pages", "gossip/internal/link", "replication/internal/groupcommit"}

func TestTopLevelFoldersAreTheKnownOnes(t *testing.T) {
	t.Parallel()
	entries, err := os.ReadDir(harness.Root(t))
	require.NoError(t, err)
	for _, entry := range entries {
		if _, known := mayImport[entry.Name()]; entry.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			assert.True(t, known, "%s is a new top-level folder", entry.Name())
		}
	}
}

func TestImportsRunOneWay(t *testing.T) {
	t.Parallel()
	const module = "github.com/shoal-cache/shoal/"
	folder := func(path string) string {
		top, _, _ := strings.Cut(strings.TrimPrefix(path, module), "/")
		return top
	}
	for _, system := range []string{"linux", "darwin"} {
		cmd := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, "./...")
		cmd.Dir, cmd.Env = harness.Root(t), append(os.Environ(), "GOOS="+system)
		out, err := cmd.Output()
		require.NoError(t, err)
		require.Contains(t, string(out), module+"cmd/shoal ")
		for line := range strings.Lines(string(out)) {
			paths := strings.Fields(line)
			from := folder(paths[0])
			if paths[0] == module+"node/internal/sim" { // only tests import it, and it runs the Go client too
				paths = slices.DeleteFunc(paths, func(path string) bool { return path == module+"client" })
			}
			for _, path := range paths[1:] {
				if to := folder(path); strings.HasPrefix(path, module) && to != from {
					assert.True(t, slices.Contains(mayImport[from], to), "%s must not import %s", paths[0], path)
				}
				if path == "unsafe" {
					assert.Contains(t, mayBeUnsafe, strings.TrimPrefix(paths[0], module))
				}
				assert.NotEqual(t, "C", path, "%s uses cgo", paths[0])
			}
		}
	}
}
