package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// This file tests the ways out: shoal backup, shoal export and redis-cli --rdb.

const outLibrary = "#!lua name=kept\nredis.register_function('answer', function() return 42 end)"

// everyType writes a value of each type, some of them large enough to go in patches.
func everyType() (commands [][]string) {
	for line := range strings.Lines(`SET text hello PXAT 99999999999999
HSET hash a 1 b 2
HPEXPIREAT hash 9999999999998 FIELDS 1 a
SADD set a b
ZADD zset 1.5 a -inf b
XADD stream 1-1 f v
XADD stream 2-1 f w
XGROUP CREATE stream workers 0
XCLAIM stream workers ann 0 1-1 TIME 5 FORCE JUSTID
PFADD visitors a b c
SETRANGE bits 200000 end`) {
		commands = append(commands, strings.Fields(line))
	}
	list, hash := []string{"RPUSH", "list"}, []string{"HSET", "wide"}
	for i := range 5000 {
		list, hash = append(list, "element-"+strconv.Itoa(i)), append(hash, "field-"+strconv.Itoa(i), strconv.Itoa(i))
	}
	return append(commands, list, hash)
}

func sendAll(t *testing.T, conn *harness.Conn, commands ...[]string) {
	t.Helper()
	for _, command := range commands {
		_, err := conn.Do(command...)
		require.NoError(t, err, "%.40q", command)
	}
}

// contentsOf returns a digest of each key in some databases of Redis servers.
func contentsOf(t *testing.T, databases []int, servers ...*harness.Node) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, n := range servers {
		conn := n.Dial()
		for _, database := range databases {
			sendAll(t, conn, []string{"SELECT", strconv.Itoa(database)})
			keys, err := conn.Do("KEYS", "*")
			require.NoError(t, err)
			digests, err := conn.Do(append([]string{"DEBUG", "DIGEST-VALUE"}, keys.Strings()...)...)
			require.NoError(t, err)
			for i, key := range keys.Strings() {
				name := fmt.Sprint(database, " ", key)
				require.NotContains(t, all, name)
				all[name] = digests.Elems[i].Str
			}
		}
		conn.Close()
	}
	return all
}

func redisWith(t *testing.T, options ...harness.Option) *harness.Node {
	return harness.StartNode(t, append(options, harness.Redis(), harness.With("enable-debug-command", "yes"))...)
}

func redisFrom(t *testing.T, file string) *harness.Node {
	n := harness.NewNode(t, harness.Redis(), harness.With("enable-debug-command", "yes"))
	require.NoError(t, os.Link(file, filepath.Join(n.Dir, "dump.rdb")))
	n.Start()
	n.WaitInfo("loading", "0")
	return n
}

// startTool runs a command of the shoal binary against a node.
func startTool(t *testing.T, addr string, args ...string) *importing {
	return &importing{Process: harness.Spawn(t, slices.Concat([]string{harness.Binary(t)}, args, []string{"--addr", addr})...), t: t}
}

// The cluster and a Redis take the same writes. Whatever leaves the cluster must equal that Redis.
func TestWaysOut(t *testing.T) {
	t.Parallel()
	c, model := harness.StartCluster(t, 2, 1, harness.Proxied(), harness.With("cluster-node-timeout", "2000")), redisWith(t)
	seed, databases := c.Nodes[1], []int{0, 3}
	onBoth := func(database int, commands ...[]string) {
		t.Helper()
		for _, conn := range []*harness.Conn{seed.DialProxy(), model.Dial()} {
			sendAll(t, conn, append([][]string{{"SELECT", strconv.Itoa(database)}}, commands...)...)
			conn.Close()
		}
	}
	small, bigSlot := harness.Dataset{Prefix: "s:", Keys: 500, ValueSize: 20}, harness.Dataset{Prefix: "{big}", Keys: 600, ValueSize: 5000}
	for _, data := range []harness.Dataset{small, bigSlot} {
		data.Write(t, c.Masters()...)
		data.Write(t, model)
	}
	onBoth(0, append(everyType(), []string{"FUNCTION", "LOAD", outLibrary})...)

	t.Run("export to a cluster", func(t *testing.T) {
		target := harness.StartCluster(t, 3, 0, harness.Redis(), harness.With("enable-debug-command", "yes"))
		url := urlOf(target.Nodes[0])
		assert.Contains(t, startTool(t, seed.Addr(), "export", url).exits(0), "Exported")
		assert.Contains(t, startTool(t, seed.Addr(), "export", url, "--verify").exits(0), "are the same")
		assert.Equal(t, contentsOf(t, []int{0}, model), contentsOf(t, []int{0}, target.Nodes...))
		for _, n := range target.Nodes {
			assert.EqualValues(t, 42, n.Do("FCALL", "answer", "0").Int)
		}
		assert.Contains(t, startTool(t, seed.Addr(), "export", url).exits(1), "--merge")
		onBoth(3, []string{"SET", "text", "numbered"})
		assert.Contains(t, startTool(t, seed.Addr(), "export", url, "--merge").exits(1), "database 3")
		assert.Contains(t, startTool(t, seed.Addr(), "export", url, "--verify").exits(1), "database 3")
	})
	onBoth(3, everyType()...)

	checkFiles := func(t *testing.T, files []string) {
		var servers []*harness.Node
		for _, file := range files {
			servers = append(servers, redisFrom(t, file))
			assert.EqualValues(t, 42, servers[len(servers)-1].Do("FCALL", "answer", "0").Int)
		}
		assert.Equal(t, contentsOf(t, databases, model), contentsOf(t, databases, servers...))
	}

	t.Run("redis-cli", func(t *testing.T) {
		files := []string{filepath.Join(t.TempDir(), "master.rdb"), filepath.Join(t.TempDir(), "replica.rdb")}
		c.WaitEqualData()
		cli(t, c.Nodes[0], "--rdb", files[0])
		cli(t, c.Nodes[3], "--rdb", files[1])
		checkFiles(t, files)
		cli(t, seed, "--functions-rdb", files[0]+".functions")
		functions := redisFrom(t, files[0]+".functions")
		assert.EqualValues(t, 42, functions.Do("FCALL", "answer", "0").Int)
		assert.Empty(t, contentsOf(t, databases, functions))
	})

	t.Run("backup", func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "new")
		list := func(pattern string) []string {
			names, err := filepath.Glob(filepath.Join(dir, pattern))
			require.NoError(t, err)
			return names
		}
		assert.Contains(t, startTool(t, seed.ProxyAddr(), "backup", dir).exits(1), "use the ordinary port")
		assert.Contains(t, startTool(t, seed.Addr(), "backup", dir, "--fast").exits(0), "Backed up")
		good := list("[^.]*")
		require.Len(t, good, 3)

		// A script that never ends holds the next backups up, once they have begun their files.
		stuck := c.Nodes[0].Dial()
		stuck.Send("EVAL", "while true do end", "1", harness.TagIn(1))
		require.NoError(t, stuck.Flush())
		for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
			p := startTool(t, seed.Addr(), "backup", dir)
			harness.Wait(t, "files to be begun", func() error { return harness.Unless(len(list("*.partial")) == 2, "%s", p.Output()) })
			assert.Contains(t, startTool(t, seed.Addr(), "backup", dir).exits(1), "another backup")
			p.Signal(signal)
			assert.NotZero(t, p.Wait())
			assert.Equal(t, good, list("[^.]*"))
		}
		harness.Wait(t, "the script to be killed", func() error { // nothing above has waited for it to start
			_, err := c.Nodes[0].Try("SCRIPT", "KILL")
			return err
		})

		onBoth(0, []string{"SET", "later", "1"})
		assert.Contains(t, startTool(t, seed.Addr(), "backup", dir, "--fast").exits(0), "Backed up")
		assert.Empty(t, list("*.partial"))
		require.Len(t, list("*.rdb"), 2)
		checkFiles(t, list("*.rdb"))
	})

	t.Run("export that follows", func(t *testing.T) {
		const password = "never-shown"
		target := redisWith(t, harness.With("maxmemory", "2mb"))
		url := "redis://out:" + password + "@" + target.Addr()
		refused := startTool(t, seed.Addr(), "export", url)
		assert.Contains(t, refused.exits(1), "WRONGPASS")
		target.Do("ACL", "SETUSER", "out", "on", ">"+password, "~*", "+@all")
		assert.Contains(t, startTool(t, seed.Addr(), "export", url).exits(1), "--allow-eviction")
		target.Do("CONFIG", "SET", "maxmemory", "0")
		for _, n := range []*harness.Node{target, model} {
			n.Do("SET", "{s:}foreign", "stays")
		}
		p := startTool(t, seed.Addr(), "export", url, "--follow", "--merge")
		p.await("safe to switch")

		// The export hears of none of these writes from the masters that it was reading.
		p.Signal(syscall.SIGSTOP)
		c.Nodes[0].Kill()
		c.Nodes[2].WaitInfo("role", "master")
		c.Nodes[2].Do("CLUSTER", "MIGRATION", "IMPORT", "9000", "9400")
		harness.Wait(t, "the slots to move", func() error {
			topology, err := c.Nodes[2].Topology()
			return harness.Unless(err == nil && topology.Myself().Owns(9400), "%v", topology)
		})
		for i := range small.Keys / 2 {
			onBoth(0, []string{"DEL", small.Key(i)})
		}
		onBoth(3, []string{"FLUSHDB"}, []string{"SET", "after", "the flush"})
		p.Signal(syscall.SIGCONT)
		p.await("Copying those slots again")

		onBoth(0, []string{"LPOP", "list"}, []string{"RENAME", "wide", "{wide}r"}, []string{"PERSIST", "text"}, []string{"DEL", "set"},
			[]string{"FUNCTION", "LOAD", "REPLACE", strings.Replace(outLibrary, "42", "43", 1)})
		assert.Contains(t, p.interrupt(), "Exported")
		assert.Equal(t, contentsOf(t, databases, model), contentsOf(t, databases, target))
		assert.EqualValues(t, 43, target.Do("FCALL", "answer", "0").Int)
		assert.EqualValues(t, 9999999999998, target.Do("HPEXPIRETIME", "hash", "FIELDS", "1", "a").Elems[0].Int)
		assert.NotContains(t, p.Output()+refused.Output(), password)
	})
}

func TestExportAndMigrateOverTLS(t *testing.T) {
	t.Parallel()
	dir, authority := t.TempDir(), harness.Certify(t, "authority", nil)
	own, ca := harness.SavePEM(t, filepath.Join(dir, "node.pem"), harness.Certify(t, "node", authority)), harness.SavePEM(t, filepath.Join(dir, "ca.pem"), authority)
	start := func(options ...harness.Option) (n *harness.Node, tlsAddr string) {
		port := strconv.Itoa(harness.Ports(t, 1))
		return harness.StartNode(t, append(options, harness.With("tls-port", port), harness.With("tls-cluster", "yes"),
			harness.With("tls-cert-file", own), harness.With("tls-key-file", own), harness.With("tls-ca-cert-file", ca))...), "127.0.0.1:" + port
	}
	redis, to := start(harness.Redis())
	n, from := start()
	n.Do("MSET", "exported", "1", "migrated", "2")
	n.Do(migrateTo(to, "KEYS", "migrated")...)

	export := func(url string, flags ...string) *importing {
		return startTool(t, from, append([]string{"export", url, "--tls", "--cacert", ca, "--cert", own, "--key", own, "--merge"}, flags...)...)
	}
	assert.Contains(t, export("redis://"+to).exits(1), "may need TLS")
	assert.Contains(t, export("rediss://"+to).exits(1), "unknown authority")
	export("rediss://"+to, "--target-cacert", ca, "--target-cert", own, "--target-key", own).exits(0)
	assert.Equal(t, []string{"1", "2"}, redis.Do("MGET", "exported", "migrated").Strings())

	plain, _ := start(harness.Clustered())
	assert.Regexp(t, "announces itself as .*may need TLS", startTool(t, plain.Addr(), "backup", dir).exits(1))
}

func TestExportMakesUpForARestartAndStopsAtEvictions(t *testing.T) {
	t.Parallel()
	n, redis := harness.StartNode(t), harness.StartNode(t, harness.Redis(), harness.With("maxmemory", "3mb"), harness.With("maxmemory-policy", "allkeys-lru"))
	n.Do("SET", "early", "1")
	p := startTool(t, n.Addr(), "export", urlOf(redis), "--follow")
	p.await("safe to switch")
	redis.Restart()
	p.await("Copying everything again")
	p.await("safe to switch")
	assert.Equal(t, "1", redis.Do("GET", "early").Str)

	harness.Dataset{Prefix: "k", Keys: 500, ValueSize: 10_000}.Write(t, n)
	p.Signal(syscall.SIGINT)
	assert.Contains(t, p.exits(1), "has evicted keys")
	assert.Contains(t, startTool(t, n.Addr(), "export", urlOf(redis), "--merge", "--allow-eviction").exits(0), "Exported 501 keys")
}

func TestTheFirstReleaseIsNeitherSourceNorTarget(t *testing.T) {
	t.Parallel()
	long(t)
	old, redis := harness.StartNode(t, harness.UseBinary(harness.ReleaseBinary(t, harness.Releases[0]))), harness.StartNode(t, harness.Redis())
	old.Do("SET", "old", "1")
	redis.Do("SET", "new", "1")
	for _, args := range [][]string{
		{"import", urlOf(redis), "--merge"}, {"export", urlOf(redis), "--merge"}, {"export", urlOf(redis), "--verify"}, {"backup", t.TempDir()},
	} {
		assert.Contains(t, startTool(t, old.Addr(), args...).exits(1), "upgrade every node first")
	}
	_, err := redis.Try(migrateTo(old.Addr(), "KEYS", "new")...)
	require.Error(t, err)
	assert.Equal(t, []string{"old"}, old.Do("KEYS", "*").Strings())
	assert.Equal(t, []string{"new"}, redis.Do("KEYS", "*").Strings())
}
