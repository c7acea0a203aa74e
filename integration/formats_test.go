package integration

import (
	"flag"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var record = flag.String("record", "", "write this build's data directory to testdata/`NAME`, for a new version of a format")

// newestFormat is the number in the name of the latest recording.
const newestFormat = 3

// keepsakes writes every type, both small and large, and says how to read each back. Lines that are
// added for a later recording must depend on its format.
func keepsakes(prefix string, format int) (all []struct{ write, read, want string }) {
	add := func(write, read, want string) {
		all = append(all, struct{ write, read, want string }{strings.ReplaceAll(write, "KEY", prefix), strings.ReplaceAll(read, "KEY", prefix), want})
	}
	long := strings.Repeat("x", 300) // too long to be packed
	add("SET KEY:string hello PXAT 99999999999999", "PEXPIRETIME KEY:string", "99999999999999")
	add("APPEND KEY:string !", "GET KEY:string", "hello!")
	add("SETBIT KEY:bits 100 1", "BITPOS KEY:bits 1", "100")
	add("PFADD KEY:hll a b c", "PFCOUNT KEY:hll", "3")
	add("GEOADD KEY:geo 13.4 52.5 berlin", "GEOHASH KEY:geo berlin", "u33d8vmddt0")
	for size, item := range map[string]string{"small": "x", "large": long} {
		add("HSET KEY:hash:"+size+" f "+item, "HGET KEY:hash:"+size+" f", item)
		add("HPEXPIREAT KEY:hash:"+size+" 9999999999999 FIELDS 1 f", "HPEXPIRETIME KEY:hash:"+size+" FIELDS 1 f", "9999999999999")
		add("RPUSH KEY:list:"+size+" "+strings.Repeat(item+" ", 40)+"last", "LRANGE KEY:list:"+size+" 39 -1", item+" last")
		add("SADD KEY:set:"+size+" "+item, "SMEMBERS KEY:set:"+size, item)
		add("ZADD KEY:zset:"+size+" 1.5 "+item, "ZRANGE KEY:zset:"+size+" 0 -1 WITHSCORES", item+" 1.5")
	}
	add("XADD KEY:stream 1-1 f v", "XRANGE KEY:stream - +", "1-1 f v")
	add("XGROUP CREATE KEY:stream group 0", "XLEN KEY:stream", "1")
	add("XREADGROUP GROUP group reader STREAMS KEY:stream >", "XPENDING KEY:stream group", "1 1-1 1-1 reader 1")
	if format >= 2 && prefix == "snapshot" {
		huge := strings.Repeat("y", 29_000) // goes in patches
		add("SET KEY:string:huge "+huge, "GET KEY:string:huge", huge)
		add("HSET KEY:hash:huge f "+huge, "HGET KEY:hash:huge f", huge)
		add("RPUSH KEY:list:huge "+huge, "LINDEX KEY:list:huge 0", huge)
		add("SADD KEY:set:huge "+huge, "SMEMBERS KEY:set:huge", huge)
		add("ZADD KEY:zset:huge 2 "+huge, "ZRANGE KEY:zset:huge 0 -1 WITHSCORES", huge+" 2")
		add("XADD KEY:stream:huge 1-1 f "+huge, "XRANGE KEY:stream:huge - +", "1-1 f "+huge)
		add("XGROUP CREATE KEY:stream:huge group 0", "XLEN KEY:stream:huge", "1")
		add("XREADGROUP GROUP group reader STREAMS KEY:stream:huge >", "XPENDING KEY:stream:huge group", "1 1-1 1-1 reader 1")
	}
	return all
}

// eachKeepsake visits the keepsakes of each database that a format has, with a client that has selected it.
func eachKeepsake(t *testing.T, n *harness.Node, prefix string, format int, visit func(p plain, write, read, want string)) {
	p, databases := plainClient(t, n), []string{"0"}
	if format >= 3 {
		databases = append(databases, "1")
	}
	for _, database := range databases {
		p.must("SELECT", database)
		for _, k := range keepsakes(prefix, format) {
			visit(p, k.write, k.read, k.want)
		}
	}
}

func flatten(r harness.Reply) string {
	if r.Elems == nil {
		return r.Str
	}
	var words []string
	for _, e := range r.Elems {
		words = append(words, flatten(e))
	}
	return strings.Join(words, " ")
}

// recordDirectory leaves one set of keepsakes in a snapshot, and another in the log after it.
func recordDirectory(t *testing.T, to string) {
	c := harness.StartCluster(t, 1, 1, harness.Proxied(), harness.With("appendonly", "yes"))
	master, replica := c.Nodes[0], c.Nodes[1]
	keep := func(p plain, write, _, _ string) { p.must(strings.Fields(write)...) }
	eachKeepsake(t, master, "snapshot", newestFormat, keep)
	c.WaitEqualData()
	gone := master.ID()
	master.Kill()
	replica.Do("CLUSTER", "FAILOVER", "TAKEOVER") // a new generation begins with a snapshot
	replica.Do("CLUSTER", "FORGET", gone)
	eachKeepsake(t, replica, "log", newestFormat, keep)
	replica.Term()
	require.NoError(t, os.CopyFS(to, os.DirFS(replica.Dir)))
	require.NoError(t, os.Remove(filepath.Join(to, "shoal.lock")))
}

func TestDirectoriesOfEveryReleaseOpen(t *testing.T) {
	t.Parallel()
	if *record != "" {
		recordDirectory(t, filepath.Join("testdata", *record))
	}
	dirs, err := filepath.Glob("testdata/format-*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			n := harness.NewNode(t, harness.Clustered(), harness.Proxied(), harness.With("appendonly", "yes"))
			require.NoError(t, os.CopyFS(n.Dir, os.DirFS(dir)))
			n.Start()
			nodes, err := os.ReadFile(filepath.Join(dir, "shoal-nodes.json"))
			require.NoError(t, err)
			assert.Contains(t, string(nodes), n.ID())
			format, err := strconv.Atoi(strings.TrimPrefix(filepath.Base(dir), "format-"))
			require.NoError(t, err)
			for _, prefix := range []string{"snapshot", "log"} {
				eachKeepsake(t, n, prefix, format, func(p plain, _, read, want string) {
					assert.Equal(t, want, flatten(p.must(strings.Fields(read)...)), read)
				})
			}
		})
	}
}
