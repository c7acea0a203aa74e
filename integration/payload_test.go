package integration

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
	"github.com/shoal-cache/shoal/protocol/rdb"
)

// eachEntry reads one of the files that real servers have saved. It leaves out the types that Shoal lacks.
func eachEntry(t *testing.T, name string, visit func(e *rdb.Entry, payload []byte)) []byte {
	file, err := os.ReadFile(filepath.Join("..", "protocol", "rdb", "testdata", name+".rdb"))
	require.NoError(t, err)
	r := rdb.NewReader(bufio.NewReader(bytes.NewReader(file)))
	for e, err := r.Next(); !errors.Is(err, io.EOF); e, err = r.Next() {
		require.NoError(t, err)
		if e.Kind != rdb.Key {
			visit(e, nil)
		} else if e.Type != rdb.Other {
			payload, _, err := r.Payload(nil, len(file))
			require.NoError(t, err)
			visit(e, payload)
		}
	}
	return file
}

// valueIn shows all of a value, in a way that does not depend on the server.
func valueIn(n *harness.Node, key string) (words []string) {
	var flatten func(r harness.Reply)
	flatten = func(r harness.Reply) {
		for i := 0; i < len(r.Elems); i++ {
			if strings.HasPrefix(r.Elems[i].Str, "radix-tree") {
				i++
			} else {
				// Redis gives this as the first id of an empty stream that it has read in the oldest form.
				words = append(words, strings.ReplaceAll(r.Elems[i].Str, "18446744073709551615-18446744073709551615", "0-0"))
				flatten(r.Elems[i])
			}
		}
	}
	switch n.Do("TYPE", key).Str {
	case "string":
		return []string{n.Do("GET", key).Str}
	case "list":
		return n.Do("LRANGE", key, "0", "-1").Strings()
	case "set":
		return slices.Sorted(slices.Values(n.Do("SMEMBERS", key).Strings()))
	case "zset":
		return n.Do("ZRANGE", key, "0", "-1", "WITHSCORES").Strings()
	case "hash":
		for _, name := range slices.Sorted(slices.Values(n.Do("HKEYS", key).Strings())) {
			words = append(words, name, n.Do("HGET", key, name).Str, n.Do("HPEXPIRETIME", key, "FIELDS", "1", name).Elems[0].Str)
		}
	case "stream":
		flatten(n.Do("XINFO", "STREAM", key, "FULL"))
	}
	return words
}

func TestValuesCrossFromOldServersThroughShoalToRedis(t *testing.T) {
	t.Parallel()
	shoal, redis := harness.StartNode(t), harness.StartNode(t, harness.Redis(), harness.With("sanitize-dump-payload", "yes"))
	for _, name := range []string{"redis-8.8", "redis-7.4", "redis-7.0", "redis-6.2"} {
		eachEntry(t, name, func(e *rdb.Entry, payload []byte) {
			if e.Kind != rdb.Key {
				return
			}
			if string(e.Name) != "disputed-length" || name == "redis-8.8" { // Redis 8.8 misreads its forerunners' form of that
				redis.Do("RESTORE", "direct/"+string(e.Name), "0", string(payload), "REPLACE")
			}
			shoal.Do("RESTORE", "k", "0", string(payload), "REPLACE")
			redis.Do("RESTORE", "back", "0", shoal.Do("DUMP", "k").Str, "REPLACE")
			want := valueIn(redis, "direct/"+string(e.Name))
			require.NotEmpty(t, want)
			assert.Equal(t, want, valueIn(shoal, "k"), "%s of %s", e.Name, name)
			assert.Equal(t, want, valueIn(redis, "back"), "%s of %s", e.Name, name)
		})
	}
}

func TestServersLoadWhatIsWritten(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		server  harness.Option
		leftOut []string
	}{
		"redis-8.8":  {harness.Redis(), []string{"array", "vectors"}},
		"valkey-9.1": {harness.Valkey(t), []string{"timed-hash", "short-timed-hash", "disputed-length"}},
	} {
		var written bytes.Buffer
		w := rdb.NewWriter(&written)
		original := eachEntry(t, name, func(e *rdb.Entry, payload []byte) {
			if e.Kind != rdb.Key {
				require.NoError(t, w.Write(e, nil))
				return
			}
			_, value, err := rdb.ParsePayload(payload)
			require.NoError(t, err)
			if !slices.Contains(test.leftOut, string(e.Name)) {
				require.NoError(t, w.Write(e, value))
			}
		})
		require.NoError(t, w.Close())
		load := func(file []byte) []string {
			n := harness.NewNode(t, test.server, harness.With("enable-debug-command", "yes"))
			writeFile(t, filepath.Join(n.Dir, "dump.rdb"), string(file))
			n.Start()
			n.Do(append([]string{"DEL"}, test.leftOut...)...)
			require.EqualValues(t, 1, n.Do("FCALL", "one", "0").Int)
			return append(valueIn(n, "stream"), n.Do("DEBUG", "DIGEST").Str)
		}
		assert.Equal(t, load(original), load(written.Bytes()), name)
	}
}

func TestANodeSpeaksOfRedisFiles(t *testing.T) {
	t.Parallel()
	n := harness.NewNode(t, harness.With("dbfilename", "cache.rdb"))
	snapshot := writeFile(t, filepath.Join(n.Dir, "cache.rdb"), "REDIS0009")
	require.NoError(t, os.Mkdir(filepath.Join(n.Dir, "appendonlydir"), 0o700))
	n.Start()
	assert.Contains(t, n.Log(), "shoal import "+snapshot+" --addr "+n.Addr())
	assert.Contains(t, n.Log(), "append-only file of Redis")
}

// migrateTo returns a MIGRATE for some options and keys.
func migrateTo(addr string, rest ...string) []string {
	host, port, _ := net.SplitHostPort(addr)
	return append([]string{"MIGRATE", host, port, "", "0", "30000"}, rest...)
}

func TestMigrate(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, 1, harness.With("cluster-node-timeout", "5000"))
	redis := harness.StartNode(t, harness.Redis())
	tag := c.Tags()[0]
	shoal, other := c.MasterOf(tag), c.MasterOf(c.Tags()[1])
	failure := func(n *harness.Node, args []string) string {
		_, err := n.Try(args...)
		require.Error(t, err)
		return err.Error()
	}

	t.Run("there and back", func(t *testing.T) {
		keys := []string{"KEYS", tag + "missing"}
		for i := range 600 { // several batches, by their count and by their size
			keys = append(keys, tag+strconv.Itoa(i))
		}
		conn := shoal.Dial()
		for i, key := range keys[2:] {
			conn.Send("SET", key, strings.Repeat("v", 10*i), "EX", "1000")
		}
		require.NoError(t, conn.Flush())
		for range keys[2:] {
			_, err := conn.Receive()
			require.NoError(t, err)
		}
		require.Equal(t, "OK", shoal.Do(migrateTo(redis.Addr(), keys...)...).Str)
		assert.Zero(t, shoal.Do("DBSIZE").Int)
		assert.EqualValues(t, 600, redis.Do("DBSIZE").Int)
		assert.Equal(t, "NOKEY", shoal.Do(migrateTo(redis.Addr(), keys...)...).Str)
		c.WaitEqualData()

		require.Equal(t, "OK", redis.Do(migrateTo(shoal.Addr(), keys...)...).Str)
		assert.EqualValues(t, 5990, shoal.Do("STRLEN", tag+"599").Int)
		assert.InDelta(t, 900, shoal.Do("TTL", tag+"599").Int, 100)
		c.WaitEqualData()
		shoal.Do("FLUSHALL")
	})

	t.Run("what is refused stays", func(t *testing.T) {
		a, b := tag+"a", tag+"b"
		shoal.Do("MSET", a, "ours", b, "ours")
		redis.Do("SET", a, "theirs")
		redis.Do("ACL", "SETUSER", "mover", "on", ">secret", "~*", "+@all")
		assert.Contains(t, failure(shoal, migrateTo(redis.Addr(), "AUTH2", "mover", "wrong", "KEYS", a, b)), "replied with error: WRONGPASS")
		assert.Contains(t, failure(shoal, migrateTo(redis.Addr(), "KEYS", a, b)), "replied with error: BUSYKEY")
		assert.Equal(t, []string{"ours", ""}, shoal.Do("MGET", a, b).Strings())

		assert.Contains(t, failure(other, migrateTo(redis.Addr(), "KEYS", a)), "MOVED")
		assert.Contains(t, failure(c.ReplicaOf(tag), migrateTo(redis.Addr(), "KEYS", a)), "MOVED")
		assert.Contains(t, failure(shoal, migrateTo(other.Addr(), "KEYS", a)), "replied with error: MOVED")
		assert.Contains(t, failure(shoal, migrateTo(shoal.Addr(), "REPLACE", "KEYS", a)), "keeps changing")

		shoal.Do(migrateTo(redis.Addr(), "COPY", "REPLACE", "AUTH2", "mover", "secret", "KEYS", a)...)
		assert.Equal(t, "ours", redis.Do("GET", a).Str)
		assert.Equal(t, "ours", shoal.Do("GETDEL", a).Str)
		redis.Do("FLUSHALL")
	})

	// The target's pause holds the key on its way.
	for name, test := range map[string]struct{ write, want []string }{
		"a write meanwhile goes along":    {[]string{"RPUSH", tag, "second"}, []string{"first", "second"}},
		"a deletion meanwhile goes along": {[]string{"DEL", tag}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			shoal.Do("RPUSH", tag, "first")
			redis.Do("CLIENT", "PAUSE", "30000", "WRITE")
			conn := shoal.Dial()
			conn.Send(migrateTo(redis.Addr(), "KEYS", tag)...)
			require.NoError(t, conn.Flush())
			redis.WaitInfo("blocked_clients", "1")
			shoal.Do(test.write...)
			redis.Do("CLIENT", "UNPAUSE")
			_, err := conn.Receive()
			require.NoError(t, err)
			assert.Equal(t, test.want, valueIn(redis, tag))
			assert.Zero(t, shoal.Do("EXISTS", tag).Int)
			assert.Zero(t, shoal.InfoInt("total_watched_keys"))
			redis.Do("FLUSHALL")
		})
	}

	t.Run("a silent target", func(t *testing.T) {
		shoal.Do("SET", tag, "v")
		redis.Pause()
		assert.Contains(t, failure(shoal, []string{"MIGRATE", redis.IP, strconv.Itoa(redis.Port), tag, "0", "50"}), "IOERR")
		redis.Resume()
		assert.Equal(t, "v", shoal.Do("GETDEL", tag).Str)
	})

	t.Run("a failover meanwhile loses nothing", func(t *testing.T) {
		shoal.Do("SET", tag, "v")
		redis.Do("CLIENT", "PAUSE", "30000", "WRITE")
		conn, heir := shoal.Dial(), c.ReplicaOf(tag)
		conn.Send(migrateTo(redis.Addr(), "REPLACE", "KEYS", tag)...)
		require.NoError(t, conn.Flush())
		redis.WaitInfo("blocked_clients", "1")
		heir.Do("CLUSTER", "FAILOVER")
		heir.WaitInfo("role", "master")
		redis.Do("CLIENT", "UNPAUSE")
		_, err := conn.Receive()
		assert.Equal(t, "IOERR", harness.Code(err), "MOVED would say that the target has nothing")
		assert.Equal(t, "v", c.Do("GETDEL", tag).Str)
		redis.Do("FLUSHALL")
		c.WaitHealthy()
	})

	t.Run("redis-cli imports", func(t *testing.T) {
		data := harness.Dataset{Prefix: "imported", Keys: 200, ValueSize: 30}
		data.Write(t, redis)
		harness.RedisCLI(t, "--cluster", "import", shoal.Addr(), "--cluster-from", redis.Addr())
		assert.Zero(t, redis.Do("DBSIZE").Int)
		data.Check(t, c.Masters()...)
	})
}

func TestMigrateBetweenDatabases(t *testing.T) {
	t.Parallel()
	source, target := harness.StartNode(t), harness.StartNode(t)
	from, to := source.Dial(), target.Dial()
	ask(t, from, "SELECT 3")
	ask(t, from, "MSET a 1 b 2")
	assert.Equal(t, "OK", ask(t, from, "MIGRATE "+target.IP+" "+strconv.Itoa(target.Port)+" a 5 0").Str)
	ask(t, to, "SELECT 5")
	assert.Equal(t, []string{"1", ""}, ask(t, to, "MGET a b").Strings())
	assert.Equal(t, []string{"", "2"}, ask(t, from, "MGET a b").Strings())

	source.Do("MSET", "a", "1", "b", "2")
	source.Do(migrateTo(target.Addr(), "KEYS", "a", "b")...)
	assert.EqualValues(t, 2, target.Do("DBSIZE").Int)
	assert.Zero(t, source.Do("DBSIZE").Int)
}
