package store_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store"
)

func TestScriptCacheKeepsWhatIsUsed(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), nil)
	used, unused := c.do(`SCRIPT LOAD "return 1"`), c.do(`SCRIPT LOAD "return 2"`)
	for i := range 50 {
		c.exec([]byte("SCRIPT"), []byte("LOAD"), fmt.Appendf(nil, "return %d%s", i, strings.Repeat(" ", 400_000)))
		require.Equal(t, ":1", c.do("EVALSHA %s 0", used))
	}
	require.Equal(t, "[:0]", c.do("SCRIPT EXISTS %s", unused))
	stats := c.store.ScriptStats()
	require.EqualValues(t, 52, stats.Cached+stats.Evicted)
}

func TestScriptAtMaxMemory(t *testing.T) {
	c := connect(t, newStore(t, store.Options{MaxMemory: 32 << 20, Policy: "noeviction"}), nil)
	for i := 0; !strings.HasPrefix(c.do("SETRANGE filler%d 1000000 x", i), "-OOM"); i++ {
		continue
	}
	require.Contains(t, c.do(`EVAL "return redis.call('set','a',1)" 0`), "-OOM command not allowed")
	require.Contains(t, c.do(`EVAL "#!lua\nreturn 1" 0`), "-OOM command not allowed")
	require.Equal(t, "+OK", c.do(`EVAL "#!lua flags=allow-oom\nreturn redis.call('set','a',1)" 0`))
	require.Contains(t, c.do(`EVAL "redis.call('del','a') for i=1,1000 do redis.call('setrange',i,1e6,'x') end" 0`), "far past maxmemory")
}

func BenchmarkScript(b *testing.B) {
	for name, script := range map[string]string{
		"compare and set": "if redis.call('get',KEYS[1]) ~= ARGV[1] then return redis.call('set',KEYS[1],ARGV[1]) end",
		"1000 elements":   "local t={} for i=1,1000 do t[i]=i..ARGV[1] end return #t",
	} {
		b.Run(name, func(b *testing.B) {
			c := connect(b, newStore(b, store.Options{}), nil)
			args := c.split("EVALSHA " + c.do("SCRIPT LOAD %q", script) + " 1 key value")
			for b.Loop() {
				c.exec(args...)
			}
		})
	}
}

func BenchmarkFunction(b *testing.B) {
	c := connect(b, newStore(b, store.Options{}), nil)
	c.load("f", "", "if redis.call('get',keys[1]) ~= args[1] then return redis.call('set',keys[1],args[1]) end")
	args := c.split("FCALL f 1 key value")
	for b.Loop() {
		c.exec(args...)
	}
}
