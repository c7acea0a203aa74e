package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestFollowDoesNotBuildOnTheTargetsOwnKeys(t *testing.T) {
	t.Parallel()
	redis, n := harness.StartNode(t, harness.Redis()), harness.StartNode(t)
	doAll(t, n.Dial(), "SET count 100", "SET {a}again 100", "SET user text", "SADD {a}own x", "SADD {b}own y")
	doAll(t, redis.Dial(), "SADD {a}set 1", "SET loaded 5")
	follow := startImport(t, urlOf(redis), n, "--follow", "--merge")
	follow.await(caughtUp)
	doAll(t, redis.Dial(), "INCR count", "INCR count", "INCR loaded", "HSET user name ann",
		"SUNIONSTORE {a}near {a}set {a}own", "SUNIONSTORE {a}far {a}set {b}own",
		"SET {a}gone 1", "DEL {a}gone {a}own", "SET {a}gone 1", "UNLINK {a}gone {b}own",
		"MULTI", "INCR {a}again", "DEL {a}again", "INCR {a}again", "INCR {a}again", "EXEC")
	awaitFollowed(t, redis, follow)
	startImport(t, urlOf(redis), n, "--verify", "--merge").exits(0)

	redis.Do("FLUSHALL")
	follow.interrupt()
	assert.ElementsMatch(t, []string{"{a}own", "{b}own"}, n.Do("KEYS", "*").Strings(), "the source has only named them")
}

func TestFollowDropsWhatASkippedKeyHasReplaced(t *testing.T) {
	t.Parallel()
	redis, n := harness.StartNode(t, harness.Redis()), harness.StartNode(t)
	doAll(t, redis.Dial(), "ARSET {a}1 0 v", "ARSET {a}2 0 v", "MSET {a}copied old {a}near old {b}far old restored old kept old")
	follow := startImport(t, urlOf(redis), n, "--follow", "--skip-unsupported")
	follow.await(caughtUp)
	redis.Do("RESTORE", "restored", "0", redis.Do("DUMP", "{a}1").Str, "REPLACE")
	doAll(t, redis.Dial(), "COPY {a}1 {a}copied REPLACE", "RENAME {a}1 {a}near", "RENAME {a}2 {b}far", "RENAME kept kept")
	follow.interrupt()
	assert.Equal(t, []string{"kept"}, n.Do("KEYS", "*").Strings())
}

func TestASentinelIsNotTakenForAnEmptyRedis(t *testing.T) {
	t.Parallel()
	// Redis runs as a Sentinel under this name, and then needs a file to write to.
	program, conf := filepath.Join(t.TempDir(), "redis-sentinel"), filepath.Join(t.TempDir(), "sentinel.conf")
	require.NoError(t, os.Symlink(harness.Tool(t, "redis-server"), program))
	require.NoError(t, os.WriteFile(conf, nil, 0o600))
	sentinel, n := harness.StartNode(t, harness.Redis(), harness.UseBinary(program), harness.FromFile(conf)), harness.StartNode(t)
	for _, args := range [][]string{{"import"}, {"import", "--verify"}, {"export"}} {
		assert.Contains(t, startTool(t, n.Addr(), append(args, urlOf(sentinel))...).exits(1), "it is a Sentinel")
	}
}

func TestAReplicaWithoutItsMasterIsNotSafeToSwitchFrom(t *testing.T) {
	t.Parallel()
	master, n := harness.StartNode(t, harness.Redis()), harness.StartNode(t)
	replica := harness.StartNode(t, harness.Redis(), harness.With("replicaof", fmt.Sprint(master.IP, " ", master.Port)))
	replica.WaitInfo("master_link_status", "up")
	follow := startImport(t, urlOf(replica), n, "--follow")
	follow.await(caughtUp)

	replica.Do("CONFIG", "SET", "masterauth", "wrong")
	doAll(t, master.Dial(), "CLIENT KILL TYPE replica", "SET late 1")
	follow.await("lost its master. Do not switch yet")
	replica.Do("CONFIG", "SET", "masterauth", "")
	follow.await(caughtUp)
	follow.interrupt()
	assert.Equal(t, "1", n.Do("GET", "late").Str)
}

// A master drops the link of such a user at each acknowledgement.
func TestFollowNeedsTheRightToAcknowledge(t *testing.T) {
	t.Parallel()
	redis, n := harness.StartNode(t, harness.Redis()), harness.StartNode(t)
	redis.Do("ACL", "SETUSER", "default", "-replconf")
	follow := startImport(t, urlOf(redis), n, "--follow")
	follow.await("'replconf'")
	assert.Contains(t, follow.exits(1), "--follow needs replication")
}

func TestDeadlinesOfFieldsComeFromValkeyAndGoBack(t *testing.T) {
	t.Parallel()
	valkey, n := harness.StartNode(t, harness.Valkey(t), harness.With("rdbcompression", "no")), harness.StartNode(t)
	const beyondRedis = "9000000000000000"
	fill := func(prefix string) {
		valkey.Do("HSET", prefix+"large", "padding", strings.Repeat("x", 200_000))
		doAll(t, valkey.Dial(), "HSET "+prefix+"small a 1 b 2 c 3", "HEXPIRE "+prefix+"small 1000 FIELDS 1 a",
			"HPEXPIREAT "+prefix+"small "+beyondRedis+" FIELDS 1 b", "HSETEX "+prefix+"large PXAT "+beyondRedis+" FIELDS 1 a 1")
	}
	fill("loaded:")
	follow := startImport(t, urlOf(valkey), n, "--follow")
	follow.await(caughtUp)
	fill("followed:")
	follow.interrupt()
	startImport(t, urlOf(valkey), n, "--verify").exits(0)

	valkey.Do("FLUSHALL")
	startTool(t, n.Addr(), "export", urlOf(valkey)).exits(0)
	startTool(t, n.Addr(), "export", urlOf(valkey), "--verify").exits(0)
}
