package store_test

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const noMemory = "-OOM command not allowed when the system gives no more memory."

// alone runs the test again in a process of its own, and reports whether this is that process.
func alone(t *testing.T) bool {
	const mark = "SHOAL_TEST_ALONE"
	if os.Getenv(mark) != "" {
		return true
	}
	t.Parallel()
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$", "-test.timeout=1m")
	child.Env = append(os.Environ(), mark+"=1")
	output, err := child.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return false
}

// refuseMappings leaves the process only the address space that a Store keeps free for Go.
func refuseMappings(t *testing.T) (allow func()) {
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	pages, err := strconv.Atoi(strings.Fields(string(statm))[0])
	require.NoError(t, err)
	var before unix.Rlimit
	require.NoError(t, unix.Getrlimit(unix.RLIMIT_AS, &before))
	require.NoError(t, unix.Setrlimit(unix.RLIMIT_AS, &unix.Rlimit{Cur: uint64(pages*os.Getpagesize() + 256<<20), Max: before.Max}))
	return func() { require.NoError(t, unix.Setrlimit(unix.RLIMIT_AS, &before)) }
}

func TestALargeValueWithoutMemoryChangesNothing(t *testing.T) {
	if !alone(t) {
		return
	}
	log, replica := new(journal), newStore(t, store.Options{})
	c := connect(t, newStore(t, store.Options{}), log)
	large := strings.Repeat("v", 2<<20)
	c.call("SET", "large", large)
	c.call("SET", "small", "v")
	c.call("ZADD", "object", "1", value200)
	_, dump, _ := strings.Cut(strings.TrimSuffix(c.call("DUMP", "large"), "\r\n"), "\r\n")
	image, _ := c.store.DumpSlot(slots.Of([]byte("large")), nil)
	sent := c.store.CopySlot(slots.Of([]byte("large")), store.CopyOptions{})
	piece, _ := sent.Next(nil)
	sent.Close()
	c.env.Journal = nil
	allow := refuseMappings(t)
	for i := 0; c.do("SETRANGE filler%d 1100000 v", i) != noMemory; i++ {
		require.Less(t, i, 100)
	}
	c.env.Journal = log
	digest, used, records := c.store.Digest(0), c.store.Stats().UsedMemory, len(log.records)
	for _, args := range [][]string{
		{"SET", "new", large}, {"SET", "small", large, "GET"}, {"SET", "object", large}, {"APPEND", "small", large},
		{"SETRANGE", "large", "9000000", "v"}, {"SETBIT", "small", "90000000", "1"}, {"MSET", "small", "w", "new", large},
		{"RENAME", "large", "object"}, {"COPY", "large", "new"}, {"BITOP", "NOT", "small", "large"},
		{"RESTORE", "object", "0", dump, "REPLACE"}, {"EVAL", "return redis.pcall('copy','large','new')", "0"},
	} {
		assert.Equal(t, noMemory+"\r\n", c.call(args...), args[:2])
	}
	assert.Equal(t, digest, c.store.Digest(0))
	assert.Equal(t, used, c.store.Stats().UsedMemory)
	assert.Len(t, log.records, records)

	assert.ErrorContains(t, replica.Apply(1, log.records[0]), "OOM")
	assert.ErrorContains(t, replica.LoadSlot(slots.Of([]byte("large")), image, 1), "OOM")
	assert.ErrorContains(t, replica.LoadPiece(slots.Of([]byte("large")), piece, store.Piece{}), "OOM")
	_, err := replica.PutPiece(slots.Of([]byte("large")), piece, store.Env{})
	assert.ErrorContains(t, err, "OOM")
	assert.Zero(t, replica.Len())

	c.do("DEL filler0")
	assert.Equal(t, ":1100001", c.do("SETRANGE new 1100000 v"))
	allow()
	assert.Equal(t, "+OK\r\n", c.call("SET", "object", large))
}

func TestSmallWritesWithoutMemoryAreWholeOrRefused(t *testing.T) {
	if !alone(t) {
		return
	}
	log, replica := new(journal), newStore(t, store.Options{})
	c := connect(t, newStore(t, store.Options{}), log)
	patched := connect(t, newStore(t, store.Options{}), nil)
	patched.call("SET", "{t}string", strings.Repeat("v", 100_000))
	piece, _ := send(t, patched.store, 0).Next(nil)
	allow := refuseMappings(t)
	count := 0
	for ; c.do("RPUSH {a}%d a b %s", count, value200) == ":3"; count++ {
		require.Less(t, count, 100_000)
	}
	assert.Equal(t, noMemory, c.do("RPUSH {a}0 c"))
	assert.Equal(t, `"a"`, c.do("LPOP {a}0"))
	assert.Equal(t, ":1", c.do("PEXPIRE {a}1 1"))
	c.env.Now += 10
	c.maintain()
	assert.Equal(t, count-1, c.store.Len())
	for i := 2; i < count/2; i++ {
		require.Equal(t, ":1", c.do("DEL {a}%d", i))
	}
	assert.Equal(t, ":3", c.do("RPUSH {a}0 c"), "deletes make room")

	var err error
	for i := 0; i < len(log.records) && err == nil; i++ {
		connect(t, replica, nil).do("SET other%d %s", i, value200)
		err = replica.Apply(uint64(i+1), log.records[i])
	}
	assert.ErrorContains(t, err, "OOM")
	assert.ErrorContains(t, replica.LoadPiece(taggedSlot, piece, store.Piece{}), "OOM")

	for i := 0; c.do("SET more%d %s", i, value200) == "+OK"; i++ {
		continue
	}
	allow()
	c.maintain()
	assert.Equal(t, "+OK", c.do("SET last %s", value200))
	assert.Equal(t, fmt.Sprintf(`["a" "b" %q]`, value200), c.do("LRANGE {a}%d 0 -1", count-1))
	replica.Reset()
	for replica.Maintain(store.Env{Replica: true}) {
		continue
	}
	log.feed(t, replica, 0)
	assert.Equal(t, c.store.Digest(0), replica.Digest(0))
}
