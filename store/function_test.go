package store_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store"
)

// load loads a library whose one function has its name. before is the code that comes first.
func (c *client) load(name, before, body string) string {
	return c.do("FUNCTION LOAD REPLACE %q", fmt.Sprintf("#!lua name=%s\n%s redis.register_function('%[1]s', function(keys, args) %[3]s end)", name, before, body))
}

func TestLibrariesReachReplicasAndCopies(t *testing.T) {
	log := new(journal)
	master := connect(t, newStore(t, store.Options{}), log)
	for _, name := range []string{"kept", "replaced", "deleted"} {
		master.load(name, "", "return 1")
	}
	master.load("replaced", "", "return 2")
	master.do("FUNCTION DELETE deleted")
	master.do("FLUSHALL")
	records := len(log.records)
	require.Contains(t, master.load("failed", "x=1", ""), "-ERR")
	require.Len(t, log.records, records)

	for name, fill := range map[string]func(*store.Store){
		"records": func(s *store.Store) { log.feed(t, s, 0) },
		"an image": func(s *store.Store) {
			image, seq := master.store.DumpSlot(0, nil)
			require.NoError(t, s.LoadSlot(0, image, seq))
			log.feed(t, s, 0) // it has them all, and must skip them
			require.NoError(t, s.LoadSlot(0, nil, seq), "as when a founder empties a slot")
		},
		"pieces": func(s *store.Store) {
			sending := master.store.CopySlot(0, store.CopyOptions{Whole: true})
			defer sending.Close()
			data, piece := sending.Next(nil)
			require.NoError(t, s.LoadPiece(0, data, piece))
		},
	} {
		other := connect(t, newStore(t, store.Options{}), nil)
		fill(other.store)
		assert.Equal(t, master.do("FUNCTION LIST WITHCODE"), other.do("FUNCTION LIST WITHCODE"), name)
		assert.Equal(t, ":2", other.do("FCALL replaced 0"), name)
		assert.Equal(t, master.store.Stats().UsedMemory, other.store.Stats().UsedMemory, name)
		other.store.Reset()
		assert.Equal(t, "[]", other.do("FUNCTION LIST"), name)
		assert.Zero(t, other.store.ScriptStats().InstanceBytes, name)
	}
}

func TestRepliesWaitForTheLibrariesThatTheySaw(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), new(journal))
	c.load("f", "", "return 1")
	require.Equal(t, store.Result{Seq: 1, Wrote: true}, c.result)
	for _, line := range []string{"FCALL f 1 a", "FCALL other 1 a", "FUNCTION LIST", "FUNCTION DUMP", "FUNCTION DELETE other"} {
		c.do(line)
		assert.Equal(t, store.Result{Seq: 1}, c.result, line)
	}
}

func TestMergedLibrariesReplaceTheirRivals(t *testing.T) {
	source, target := connect(t, newStore(t, store.Options{}), nil), connect(t, newStore(t, store.Options{}), new(journal))
	source.load("a", "redis.register_function('b', function() return 'new' end)", "return 'new'")
	for _, name := range []string{"a", "b", "c"} {
		target.load(name, "", "return 'old'")
	}
	dump, _ := source.store.DumpLibraries()
	for range 2 {
		seq, err := target.store.MergeLibraries(dump, target.env)
		require.NoError(t, err)
		require.EqualValues(t, 4, seq, "the second time there is nothing to write")
	}
	assert.Equal(t, `"new" "new" "old"`, target.do("FCALL a 0")+" "+target.do("FCALL b 0")+" "+target.do("FCALL c 0"))
	for cut := 3; cut < len(dump); cut++ {
		_, err := target.store.MergeLibraries(dump[:cut], target.env)
		require.Error(t, err, cut)
	}
}

func TestLibraryVariablesLastAcrossConcurrentCalls(t *testing.T) {
	s := newStore(t, store.Options{})
	connect(t, s, nil).load("count", "local n=0", "n=n+1 return n")
	var callers sync.WaitGroup
	for key := range 4 {
		callers.Go(func() {
			c := connect(t, s, nil)
			c.env.Slots = allSlots() // or each call would lock them all
			c.session.Select(key % 2)
			for range 500 {
				c.do("FCALL count 1 %d", key)
			}
		})
	}
	callers.Wait()
	require.Equal(t, ":2001", connect(t, s, nil).do("FCALL count 0"))
}

func TestLibrariesAreBounded(t *testing.T) {
	t.Parallel()
	c := connect(t, newStore(t, store.Options{}), nil)
	assert.Contains(t, c.load("long", strings.Repeat(" ", 512<<10), ""), "cannot be longer than")
	assert.Contains(t, c.load("endless", "while true do end", ""), "FUNCTION LOAD timeout")

	const large = "local s=('x'):rep(12e6)"
	assert.Equal(t, `"a" "b"`, c.load("a", large, "return #s")+" "+c.load("b", large, "return #s"))
	assert.Contains(t, c.load("c", large, "return #s"), "cannot take more than 32 MB")
	assert.Equal(t, `"b"`, c.load("b", large, "return -#s"), "what it replaces does not count")
	assert.Greater(t, c.store.Memory().Used, int64(24e6))
	c.do("FUNCTION FLUSH")

	c.load("hoard", "local kept={}", "kept[#kept+1]=('x'):rep(5e5) return #kept")
	calls := 0
	for calls < 100 && strings.HasPrefix(c.do("FCALL hoard 0"), ":") {
		calls++
	}
	assert.InDelta(t, 35, calls, 4, "16 MB is 33 of them")
	assert.Equal(t, ":1", c.do("FCALL hoard 0"))
}

func TestScriptStats(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), nil)
	c.do(`EVAL "return 1" 0`)
	c.load("a", "redis.register_function('b', function() end) local s=('x'):rep(1e6)", "return #s")
	stats := c.store.ScriptStats()
	assert.Equal(t, []int64{1, 1, 2, 0}, []int64{stats.Cached, stats.Libraries, stats.Functions, stats.InstanceBytes})
	assert.Positive(t, stats.CachedBytes)
	assert.Positive(t, stats.LibraryBytes)
	c.do("FCALL a 0")
	assert.Greater(t, c.store.ScriptStats().InstanceBytes, int64(1e6))
	c.do("FUNCTION FLUSH")
	c.do("SCRIPT FLUSH")
	stats = c.store.ScriptStats()
	stats.EvalBytes = 0 // the whole process's
	assert.Zero(t, stats)
}

func TestFunctionAtMaxMemory(t *testing.T) {
	c := connect(t, newStore(t, store.Options{Policy: "noeviction"}), nil)
	c.load("plain", `local function forward(_, args) return redis.call(unpack(args)) end
		redis.register_function{function_name='reads', callback=forward, flags={'no-writes'}}
		redis.register_function{function_name='forces', callback=forward, flags={'allow-oom'}}`, "return 1")
	require.NoError(t, c.store.Configure(store.Options{MaxMemory: 1 << 10, Policy: "noeviction"}))
	assert.Contains(t, c.do("FCALL plain 0"), "-OOM")
	assert.Contains(t, c.load("other", "", ""), "-OOM")
	assert.Equal(t, "+OK", c.do("FCALL forces 0 SET a 1"))
	assert.Equal(t, `"1"`, c.do("FCALL reads 0 GET a"))
	assert.Equal(t, "+OK", c.do("FUNCTION FLUSH"))
}
