package integration

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var durable = harness.With("appendonly", "yes")

// filesOf returns a node's files whose names match a pattern, in order of their paths.
func filesOf(t *testing.T, n *harness.Node, pattern string) (paths []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(n.Dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if ok, _ := filepath.Match(pattern, entry.Name()); ok {
				paths = append(paths, path)
			}
		}
		return nil // a running node may delete what we are about to visit
	}))
	return paths
}

func sizeOf(paths ...string) (total int64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func largest(t *testing.T, paths []string) (found string) {
	t.Helper()
	require.NotEmpty(t, paths)
	for _, path := range paths {
		if sizeOf(path) >= sizeOf(found) {
			found = path
		}
	}
	return found
}

func rewrite(t *testing.T, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, change(data), 0o600))
}

func flipMiddle(data []byte) []byte {
	data[len(data)/2] ^= 1
	return data
}

// waitServing waits until a restarted node has loaded its data.
func waitServing(t *testing.T, n *harness.Node) {
	t.Helper()
	harness.Wait(t, n.Addr()+" to serve", func() error {
		_, err := n.Try("GET", "k")
		return err
	})
}

func TestStandaloneNodeKeepsItsDataOnDisk(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t, durable)
	waitServing(t, n)
	sample.Write(t, n)
	n.Do("MSET", "a", "1", "b", "2") // of two slots
	for _, stop := range []func(){n.Kill, n.Term} {
		stop()
		n.Start()
		waitServing(t, n)
		sample.Check(t, n)
		assert.Equal(t, []string{"1", "2"}, n.Do("MGET", "a", "b").Strings())
	}
}

func TestLogIsCompactedIntoASnapshot(t *testing.T) {
	t.Parallel()
	long(t)
	n := harness.StartCluster(t, 1, 0, durable).Nodes[0]
	sample.Write(t, n)
	churn := harness.Dataset{Prefix: "churn:", Keys: 500, ValueSize: 10 << 10}
	for churn.Version = range 80 { // of 5 MB each
		churn.Write(t, n)
	}
	harness.Wait(t, "compaction", func() error {
		size := sizeOf(filesOf(t, n, "*")...)
		return harness.Unless(size < 150<<20, "the directory holds %d MB", size>>20)
	})
	n.Restart()
	waitServing(t, n)
	sample.Check(t, n)
	churn.Check(t, n)

	n.Kill()
	snapshot := largest(t, filesOf(t, n, "snapshot"))
	for _, path := range []string{snapshot, largest(t, filesOf(t, n, "*.log"))} {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Contains(t, strings.ToLower(string(data[:min(len(data), 100)])), "version", path)
	}
	rewrite(t, snapshot, flipMiddle)
	requireRefusesToStart(t, n, snapshot)
}

func requireRefusesToStart(t *testing.T, n *harness.Node, mention string) {
	t.Helper()
	before := len(n.Log())
	n.Launch()
	require.Equal(t, 1, n.WaitExit())
	require.Contains(t, n.Log()[before:], mention)
}

func TestTornTailIsCut(t *testing.T) {
	t.Parallel()
	for name, tear := range map[string]func([]byte) []byte{
		"cut short":       func(data []byte) []byte { return data[:len(data)-5000] },
		"zeroed":          func(data []byte) []byte { clear(data[len(data)-5000:]); return data },
		"a page is lost":  func(data []byte) []byte { clear(data[(len(data)-9000)/512*512:][:4096]); return data },
		"zeros follow it": func(data []byte) []byte { return append(data, make([]byte, 4096)...) },
	} {
		t.Run(name, func(t *testing.T) {
			n := harness.StartCluster(t, 1, 0, durable).Nodes[0]
			sample.Write(t, n)
			last := strings.Repeat("v", 10_000)
			n.Do("SET", "last", last)
			n.Kill()
			logs := filesOf(t, n, "*.log")
			rewrite(t, logs[len(logs)-1], tear)

			n.Start()
			waitServing(t, n)
			sample.Check(t, n)
			assert.Contains(t, []string{"", last}, n.Do("GET", "last").Str, "whole or absent")

			// What is written after the cut is not lost behind it.
			n.Do("SET", "after", "v")
			n.Restart()
			waitServing(t, n)
			assert.Equal(t, "v", n.Do("GET", "after").Str)
		})
	}
}

func TestDamagedFileIsNamedAndLeftAlone(t *testing.T) {
	t.Parallel()
	n := harness.StartCluster(t, 1, 0, durable).Nodes[0]
	sample.Write(t, n)
	for _, key := range []string{"a", "b", "c"} {
		n.Do("SET", key, "so that the middle of the log is not its last entry")
	}
	n.Kill()
	// A member file holds its record twice, and either will do.
	flipRecords := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte("vote_term"), []byte("vote_turn")) }
	for pattern, flip := range map[string]func([]byte) []byte{"*.log": flipMiddle, "*.member": flipRecords} {
		path := largest(t, filesOf(t, n, pattern))
		sound, err := os.ReadFile(path)
		require.NoError(t, err)
		rewrite(t, path, flip)
		requireRefusesToStart(t, n, path)
		rewrite(t, path, func(damaged []byte) []byte {
			assert.Equal(t, flip(slices.Clone(sound)), damaged)
			return sound
		})
	}
	n.Start()
	waitServing(t, n)
	sample.Check(t, n)
}

// fullDisk lets no file grow past about a megabyte.
var fullDisk = harness.Under("sh", "-c", `ulimit -f 2048 && exec "$@"`, "sh")

func TestFullDiskIsReportedAndLosesNothingAcknowledged(t *testing.T) {
	t.Parallel()
	limited := harness.StartCluster(t, 1, 0, durable, fullDisk).Nodes[0]
	data := harness.Dataset{Prefix: "k:", ValueSize: 10 << 10}
	conn := limited.Dial()
	var refusal error
	for ; ; data.Keys++ {
		require.Less(t, data.Keys, 1000, "more was acknowledged than the disk can hold")
		if _, refusal = conn.Do("SET", data.Key(data.Keys), data.Value(data.Keys)); refusal != nil {
			break
		}
	}
	require.Equal(t, "TIMEOUT", harness.Code(refusal), "the write is queued, and commits if the disk recovers: %v", refusal)
	_, err := conn.Do("SET", "refused", "v")
	assert.Equal(t, "MISCONF", harness.Code(err))
	assert.Equal(t, data.Value(0), limited.Do("GET", data.Key(0)).Str)
	assert.Equal(t, "0", limited.Info("disk_ok"))
	assert.Equal(t, "err", limited.Info("aof_last_write_status"))
	assert.Contains(t, limited.Log(), "file too large")
	limited.Kill()

	n := harness.NewNode(t, harness.Clustered(), durable)
	n.Dir = limited.Dir
	n.Start()
	waitServing(t, n)
	data.Check(t, n)
	assert.True(t, n.Do("GET", "refused").Null)
}

func TestMasterWithAFullDiskGivesWay(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, 1, durable)
	master := c.Nodes[0]
	master.Configure(fullDisk)
	c.Start()
	c.Form()
	key := c.Tags()[0]
	counter, replica := c.Count(key), c.ReplicaOf(key)
	harness.Wait(t, "the disk to fill", func() error {
		_, err := master.Try("SET", key+"filler", strings.Repeat("v", 100<<10))
		return harness.Unless(err != nil, "it still takes writes")
	})
	counter.Finish()
	assert.Equal(t, "master", replica.Info("role"))
	assert.Equal(t, "slave", master.Info("role"), "it runs on")
	assert.Contains(t, master.Log(), "file too large")
}

func TestTwoNodesCannotShareADirectory(t *testing.T) {
	t.Parallel()
	for name, option := range map[string]harness.Option{"cluster": harness.Clustered(), "standalone on disk": durable} {
		t.Run(name, func(t *testing.T) {
			first, second := harness.StartNode(t, option), harness.NewNode(t, option)
			id := first.ID()
			second.Dir = first.Dir
			requireRefusesToStart(t, second, first.Dir)
			assert.Equal(t, id, first.ID())

			first.Kill()
			second.Start()
		})
	}
}
