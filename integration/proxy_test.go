package integration

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// plain is a client that knows nothing of clusters.
type plain struct {
	t *testing.T
	*harness.Conn
}

func plainClient(t *testing.T, entry *harness.Node) plain { return plain{t, entry.DialProxy()} }

// say sends a command and returns the text of its reply.
func (p plain) say(command string) string { return p.sayWords(strings.Fields(command)...) }

func (p plain) sayWords(args ...string) string {
	p.Send(args...)
	return nextReply(p.Conn)
}

// converse takes lines of "command => start of the reply", and sends them as one pipeline.
func (p plain) converse(script string) {
	p.t.Helper()
	lines := strings.Split(strings.TrimSpace(script), "\n")
	for _, line := range lines {
		command, _, _ := strings.Cut(line, "=>")
		p.Send(strings.Fields(command)...)
	}
	for _, line := range lines {
		_, want, _ := strings.Cut(line, "=>")
		want, isStart := strings.CutSuffix(strings.TrimSpace(want), "...")
		got := nextReply(p.Conn)
		if isStart {
			got = got[:min(len(got), len(want))]
		}
		assert.Equal(p.t, want, got, strings.TrimSpace(line))
	}
}

func (p plain) must(args ...string) harness.Reply {
	p.t.Helper()
	reply, err := p.Do(args...)
	require.NoError(p.t, err)
	return reply
}

// block sends a command, and waits until it is blocked at its owner.
func (p plain) block(entry *harness.Node, command string) {
	p.t.Helper()
	before := entry.InfoInt("blocked_clients")
	p.Send(strings.Fields(command)...)
	require.NoError(p.t, p.Flush())
	entry.WaitInfo("blocked_clients", strconv.FormatInt(before+1, 10))
}

// scanAll calls between before each step but the first.
func (p plain) scanAll(between func()) (keys []string) {
	for cursor := "0"; ; between() {
		reply := p.must("SCAN", cursor, "COUNT", "50")
		if cursor, keys = reply.Elems[0].Str, append(keys, reply.Elems[1].Strings()...); cursor == "0" {
			return slices.Compact(slices.Sorted(slices.Values(keys)))
		}
	}
}

func (p plain) fill(format string, count int) (keys []string) {
	args := []string{"MSET"}
	for i := range count {
		keys = append(keys, fmt.Sprintf(format, i))
		args = append(args, keys[i], "v")
	}
	p.must(args...)
	return slices.Sorted(slices.Values(keys))
}

// The keys a, b and c lie on three shards.
func TestAProxyPortIsOneStandaloneRedis(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1, harness.Proxied())
	master, replica := c.Nodes[0], c.Nodes[4]
	scenario := func(name string, run func(t *testing.T, p, other plain)) {
		t.Run(name, func(t *testing.T) {
			p := plainClient(t, replica)
			p.must("FLUSHALL")
			run(t, p, plainClient(t, master))
		})
	}

	scenario("it says so", func(t *testing.T, p, _ plain) {
		p.converse(`
			ROLE => master 0
			CLUSTER SLOTS => ERR This instance has cluster support disabled
			READONLY => ERR This instance has cluster support disabled
			MSET a 1 b 2 c 3 => OK
			EXPIRE b 100 => 1`)
		hello := p.must("HELLO", "3")
		assert.Equal(t, []string{"standalone", "master"}, []string{hello.Field("mode").Str, hello.Field("role").Str})
		info := harness.Fields(p.must("INFO").Str)
		assert.Equal(t, []string{"standalone", "master", "0"}, []string{info["redis_mode"], info["role"], info["cluster_enabled"]})
		assert.Contains(t, info["db0"], "keys=3,expires=1,")
		assert.True(t, strings.HasSuffix(replica.ProxyAddr(), ":"+info["tcp_port"]))
		_, err := replica.Try("GET", "a")
		assert.Equal(t, "MOVED", harness.Code(err), "the ordinary port is as it was")
	})

	scenario("commands on separate keys are split", func(_ *testing.T, p, other plain) {
		p.converse(`
			MSET a 1 b 2 c 3 {a}x 4 => OK
			MGET c {a}x a b => 3 4 1 2
			EXISTS a b nothing a => 3
			TOUCH a b nothing => 2
			MSET a 1 b => ERR wrong number of arguments for 'mset' command
			MSETNX a 1 b 2 => CROSSSLOT Keys in request don't hash to the same slot. Database 0 is spread over shards. Give the keys one {hash tag}, or SELECT...
			RENAME a {a}y => OK
			DBSIZE => 4
			KEYS {a}y => {a}y
			DEL b nothing {a}y => 2
			UNLINK {a}x b => 1
			RANDOMKEY => c`)
		other.converse(`
			GET c => 3
			FLUSHDB NOW => ERR syntax error
			FLUSHDB => OK
			RANDOMKEY =>
			DBSIZE => 0`)
	})

	scenario("a waiter for a lease gives way", func(t *testing.T, p, other plain) {
		own, others := p.must("LEASE.GET", "a", "HOLD", "100000").Elems[2].Str, other.must("LEASE.GET", "b", "HOLD", "100000").Elems[2].Str
		behind := func(waiter, command, want string) {
			t.Helper()
			replica.WaitInfo("blocked_clients", "0")
			p.block(replica, waiter)
			assert.Contains(t, p.say(command), "busy", waiter)
			assert.Equal(t, want, nextReply(p.Conn), command)
		}
		behind("LEASE.GET a WAIT 100000", "PING", "PONG")
		behind("LEASE.GET b WAIT 100000 YIELD", "EXISTS c", "0")
		behind("LEASE.GET b WAIT 100000", "LEASE.EXTEND b "+others+" 100000", "1")
		p.converse(strings.Repeat("LEASE.GET a WAIT 100000 => busy...\n", 20) + "LEASE.SET a " + own + " kept => 1")

		p.block(replica, "LEASE.GET b WAIT 100000")
		p.Send("GET", "a")
		require.NoError(t, p.Flush())
		other.converse("LEASE.SET b " + others + " awaited => 1")
		assert.Contains(t, nextReply(p.Conn), "hit awaited")
		assert.Equal(t, "kept", nextReply(p.Conn))
	})

	scenario("functions are on every shard, and keep to one slot", func(t *testing.T, p, other plain) {
		p.must("MSET", "a", "1", "b", "2", "c", "3")
		other.must("SELECT", "1")
		other.must("FUNCTION", "LOAD", library("get"))
		p.converse(`
			FCALL get 1 a => 1
			FCALL get 1 b => 2
			FCALL get 1 c => 3`)
		other.converse(`
			SET a other => OK
			FCALL get 1 a => other`)
		const crossing = "#!lua flags=allow-cross-slot-keys\nreturn redis.call('get','f')" // b and f are on one shard
		assert.Contains(t, p.sayWords("EVAL", crossing, "1", "b"), "CROSSSLOT")
		p.must("FUNCTION", "FLUSH")
	})

	scenario("in a numbered database any keys go together", func(t *testing.T, p, other plain) {
		p.converse(`
			SET a zero => OK
			SELECT 2 => OK
			MSETNX a 1 b 2 => 1
			MULTI => OK
			RENAME a c => QUEUED
			DBSIZE => QUEUED
			SELECT 0 => QUEUED
			EXEC => OK 2 OK
			MGET a b c => zero
			FLUSHDB => OK
			SELECT 16 => ERR DB index is out of range
			SELECT 2 => OK
			MGET a b c => 2 1
			SWAPDB 0 2 => ERR...`)
		assert.Equal(t, "2", p.sayWords("EVAL", "return #redis.call('keys', '*')", "0"))
		assert.Contains(t, other.say("INFO keyspace"), "db2:keys=2,")
		p.block(replica, "BRPOP urgent later 0")
		other.converse("RPUSH later wrong => 1\nSELECT 2 => OK\nRPUSH later right => 1")
		assert.Equal(t, "later right", nextReply(p.Conn))
		p.converse("RESET => RESET\nLLEN later => 1\nFLUSHALL => OK")
		other.converse("DBSIZE => 0")
	})

	scenario("a long pipeline keeps its order", func(t *testing.T, p, _ plain) {
		large := strings.Repeat("v", 3<<20)
		p.must("MSET", "large", large, "a", "0")
		for i := range 3000 {
			if p.Send("INCR", strconv.Itoa(i%7)); i%500 == 0 {
				p.Send("GET", "large")
				p.Send("PING")
			}
		}
		for i := range 3000 {
			if require.Equal(t, strconv.Itoa(i/7+1), nextReply(p.Conn)); i%500 == 0 {
				require.True(t, nextReply(p.Conn) == large)
				require.Equal(t, "PONG", nextReply(p.Conn))
			}
		}
	})

	scenario("a client that does not read holds up no other", func(t *testing.T, p, _ plain) {
		p.must("SET", "a", strings.Repeat("v", 1<<20))
		before := replica.InfoInt("proxy_forwarded_requests")
		for range 100 {
			p.Send("GET", "a")
		}
		require.NoError(t, p.Flush())
		replica.WaitInfo("proxy_forwarded_requests", strconv.FormatInt(before+100, 10))
		plainClient(t, replica).converse("STRLEN a => 1048576")
		assert.Less(t, replica.InfoInt("mem_clients_normal"), int64(20<<20), "the replies wait at their owner, unmade")
		for range 100 {
			require.Len(t, nextReply(p.Conn), 1<<20)
		}
	})

	scenario("transactions", func(_ *testing.T, p, other plain) {
		p.converse(`
			MULTI => OK
			INCR a => QUEUED
			PING => QUEUED
			INCR {a}b => QUEUED
			EXEC => 1 PONG 1
			MULTI => OK
			INCR a => QUEUED
			INCR b => QUEUED
			EXEC => CROSSSLOT Keys in request don't hash to the same slot. A transaction in database 0...
			MULTI => OK
			INCR a => QUEUED
			NONSENSE => ERR unknown command...
			EXEC => EXECABORT...
			WATCH a b => CROSSSLOT...
			WATCH a => OK
			GET a => 1`)
		other.converse("INCR a => 2")
		p.converse(`
			MULTI => OK
			INCR a => QUEUED
			EXEC =>
			WATCH a => OK
			MULTI => OK
			INCR a => QUEUED
			EXEC => 3
			WATCH a => OK
			UNWATCH => OK
			INCR a => 4
			MULTI => OK
			INCR a => QUEUED
			EXEC => 5`)
		other.converse("CONFIG SET proxy-split-multi yes => OK")
		defer other.converse("CONFIG SET proxy-split-multi no => OK")
		p.converse(`
			MULTI => OK
			MSET a 1 b 2 => QUEUED
			DBSIZE => QUEUED
			INCR c => QUEUED
			MGET c b a => QUEUED
			EXEC => OK 3 1 1 2 1
			WATCH a => OK
			MULTI => OK
			INCR b => QUEUED
			EXEC => CROSSSLOT Keys in request don't hash to the same slot. A transaction with WATCH...`)
	})

	scenario("scripts", func(t *testing.T, p, other plain) {
		const source, digest = "return redis.call('incr', KEYS[1])", "2bab3b661081db58bd2341920e0ba7cf5dc77b25"
		assert.Equal(t, "1", p.sayWords("EVAL", source, "1", "a"))
		p.converse("EVALSHA " + digest + " 1 b => 1\nSCRIPT FLUSH => OK\nEVALSHA " + digest + " 1 a => NOSCRIPT...")
		assert.Equal(t, digest, p.sayWords("SCRIPT", "LOAD", source))
		other.converse("SCRIPT EXISTS " + digest + " => 1\nEVALSHA " + digest + " 1 c => 1")
		for _, scattered := range []string{"return redis.call('keys', '*')", "return redis.call('get', 'b')"} {
			assert.Contains(t, p.sayWords("EVAL", scattered, "1", "a"), "SELECT a database above 0")
			assert.Contains(t, p.sayWords("EVAL", scattered, "0"), "SELECT a database above 0")
		}
		forged := "redis.call('incr', KEYS[1]) return redis.error_reply('TRYAGAIN forged')"
		assert.Equal(t, "ERR The script has written, and then failed with: TRYAGAIN forged", p.sayWords("EVAL", forged, "1", "once"))
		p.converse("GET once => 1")
	})

	scenario("blocking commands", func(t *testing.T, p, other plain) {
		p.converse("BLPOP a 0.01 =>")
		p.block(replica, "BLPOP a 0")
		other.converse("RPUSH a job => 1")
		assert.Equal(t, "a job", nextReply(p.Conn))

		id, neighbor := p.say("CLIENT ID"), plainClient(t, replica)
		for mode, want := range map[string]string{"ERROR": "UNBLOCKED client unblocked via CLIENT UNBLOCK", "TIMEOUT": ""} {
			p.block(replica, "BLPOP a 0")
			neighbor.converse("CLIENT UNBLOCK " + id + " " + mode + " => 1")
			assert.Equal(t, want, nextReply(p.Conn))
		}
		p.block(replica, "BLPOP a 0")
		p.Close()
		c.MasterOf("a").WaitInfo("total_blocking_keys", "0")
		other.converse("RPUSH a job => 1\nLLEN a => 1\nWAIT 1 0 => 1")
	})

	scenario("one CLIENT UNBLOCK ends a WAIT on all shards", func(t *testing.T, p, _ plain) {
		id, neighbor := p.say("CLIENT ID"), plainClient(t, replica)
		for mode, want := range map[string]string{"ERROR": "UNBLOCKED client unblocked via CLIENT UNBLOCK", "TIMEOUT": "0"} {
			p.block(replica, "WAIT 2 0")
			neighbor.converse("CLIENT UNBLOCK " + id + " " + mode + " => 1")
			assert.Equal(t, want, nextReply(p.Conn))
		}
	})

	scenario("a pause holds a transaction that writes", func(t *testing.T, p, other plain) {
		replica.Do("CLIENT", "PAUSE", "100000", "WRITE")
		defer replica.Do("CLIENT", "UNPAUSE")
		p.converse("MULTI => OK\nGET a => QUEUED\nEXEC =>\nMULTI => OK\nINCR a => QUEUED")
		p.block(replica, "EXEC")
		other.converse("SET a 5 => OK")
		replica.Do("CLIENT", "UNPAUSE")
		assert.Equal(t, "6", nextReply(p.Conn))
	})

	scenario("what only the owner refuses", func(t *testing.T, p, _ plain) {
		owner := c.MasterOf("a")
		owner.Do("CONFIG", "SET", "maxmemory-policy", "noeviction", "maxmemory", "1")
		p.converse("MULTI => OK\nGET a => QUEUED\nINCR a => QUEUED\nEXEC => EXECABORT Transaction discarded because of: OOM...")
		owner.Do("CONFIG", "SET", "maxmemory", "0", "proto-max-bulk-len", "1mb")
		defer owner.Do("CONFIG", "SET", "proto-max-bulk-len", "512mb")
		large := strings.Repeat("v", 8<<20)
		assert.Equal(t, "ERR Protocol error: invalid bulk length", p.sayWords("SET", "a", large))
		p.converse("INCR a => 1\nMULTI => OK")
		assert.Equal(t, "QUEUED", p.sayWords("SET", "a", large))
		p.converse("EXEC => EXECABORT Transaction discarded because of: Protocol error: invalid bulk length\nGET a => 1")
	})

	scenario("a script cannot flush one shard for all", func(t *testing.T, p, _ plain) {
		p.converse("MSET a 1 b 2 c 3 => OK\nSELECT 1 => OK")
		assert.Contains(t, p.sayWords("EVAL", "return redis.call('flushall')", "0"), "every shard")
		assert.Equal(t, "OK", p.sayWords("EVAL", "return redis.call('flushdb')", "0"))
		p.converse("SELECT 0 => OK\nDBSIZE => 3")
	})

	scenario("a function that runs long is found on any shard", func(t *testing.T, p, other plain) {
		other.converse("CONFIG SET busy-reply-threshold 1 => OK")
		defer other.converse("CONFIG SET busy-reply-threshold 5000 => OK\nFUNCTION FLUSH => OK")
		other.must("FUNCTION", "LOAD", "#!lua name=slow\nredis.register_function('spin', function() while true do end end)")
		for _, key := range []string{"a", "b"} {
			p.Send("FCALL", "spin", "1", key)
			require.NoError(t, p.Flush())
			harness.Wait(t, "the function to be busy", func() error {
				got := other.say("GET " + key)
				return harness.Unless(strings.HasPrefix(got, "BUSY"), "%s", got)
			})
			assert.Contains(t, other.say("FUNCTION STATS"), "FCALL spin 1 "+key)
			other.converse("MULTI => OK\nGET " + key + " => QUEUED\nEXEC => EXECABORT Transaction discarded because of: BUSY...\nFUNCTION KILL => OK")
			assert.Contains(t, nextReply(p.Conn), "killed")
		}
	})

	scenario("tracking", func(t *testing.T, p, other plain) {
		p.must("HELLO", "3")
		p.converse("CLIENT TRACKING ON OPTIN => OK\nGET a =>\nCLIENT CACHING YES => OK\nGET b =>")
		other.converse("SET a 1 => OK\nSET b 1 => OK")
		assert.Equal(t, "invalidate b", nextReply(p.Conn))
		p.converse("CLIENT TRACKING OFF => OK\nCLIENT TRACKING ON BCAST PREFIX user: => OK")
		for i := range 6 {
			other.must("SET", "user:"+strconv.Itoa(i), "v")
			assert.Equal(t, "invalidate user:"+strconv.Itoa(i), nextReply(p.Conn))
		}
	})

	scenario("hot keys", func(t *testing.T, p, other plain) { hotKeysAreCopied(t, c, replica, p, other) })

	scenario("users", func(t *testing.T, p, other plain) {
		other.converse("ACL SETUSER app on >secret ~{a}* +@all -set => OK")
		p.converse(`
			AUTH app secret => OK
			INCR {a}n => 1
			INCR b => NOPERM...
			SET {a}n 5 => NOPERM...`)
		assert.Contains(t, p.sayWords("EVAL", "return redis.call('set', KEYS[1], 5)", "1", "{a}n"), "ACL failure in script")
		replica.Do("ACL", "SETUSER", "app", "+set") // only the entry node's rules count
		assert.Equal(t, "OK", p.sayWords("EVAL", "return redis.call('set', KEYS[1], 5)", "1", "{a}n"))
		p.converse("MULTI => OK\nINCR {a}n => QUEUED")
		replica.Do("ACL", "SETUSER", "app", "-multi")
		p.converse("EXEC => 6")
	})

	scenario("subscribers are those of the whole cluster", func(t *testing.T, p, other plain) {
		ordinary := plain{t, c.Nodes[5].Dial()}
		ordinary.converse("SUBSCRIBE news => subscribe news 1")
		p.converse("SUBSCRIBE news => subscribe news 1\nPSUBSCRIBE n* => psubscribe n* 2\nSSUBSCRIBE a => ssubscribe a 1\nSSUBSCRIBE c => ssubscribe c 2")
		harness.Wait(t, "the ordinary port's subscriber to be counted", func() error {
			got := other.say("PUBSUB NUMSUB news")
			return harness.Unless(got == "news 2", "%s", got)
		})
		other.converse(`
			PUBSUB CHANNELS => news
			PUBSUB NUMPAT => 1
			PUBSUB SHARDCHANNELS => a c
			PUBLISH news hello => 3`)
		assert.Equal(t, "message news hello", nextReply(ordinary.Conn))
		assert.Equal(t, []string{"message news hello", "pmessage n* news hello"}, []string{nextReply(p.Conn), nextReply(p.Conn)})
		other.converse("SPUBLISH a one => 1")
		assert.Equal(t, "smessage a one", nextReply(p.Conn))
		c.Do("SPUBLISH", "c", "two")
		assert.Equal(t, "smessage c two", nextReply(p.Conn))
		other.converse("MULTI => OK\nSET a 1 => QUEUED\nSPUBLISH a queued => QUEUED\nEXEC => OK 1")
		assert.Equal(t, "smessage a queued", nextReply(p.Conn))
		p.converse("SUNSUBSCRIBE a => sunsubscribe a 1")
		other.converse("PUBSUB SHARDNUMSUB a c => a 0 c 1")

		other.converse("MULTI => OK\nSET a 1 => QUEUED\nPUBLISH news queued => QUEUED\nEXEC => OK 3")
		assert.Equal(t, "message news queued", nextReply(ordinary.Conn))
		other.sayWords("EVAL", "return redis.call('publish', 'news', 'scripted')", "0")
		assert.Equal(t, "message news scripted", nextReply(ordinary.Conn))
	})

	scenario("each keyspace event comes once", func(t *testing.T, p, other plain) {
		other.converse("CONFIG SET notify-keyspace-events EA => OK")
		defer other.must("CONFIG", "SET", "notify-keyspace-events", "")
		p.converse("PSUBSCRIBE __keyevent@0__:* => psubscribe __keyevent@0__:* 1")
		for _, key := range []string{"a", "b", "c", "a"} {
			other.must("SET", key, "v")
			c.WaitEqualData() // a replica has had its chance to tell of it too
			assert.Equal(t, "pmessage __keyevent@0__:* __keyevent@0__:set "+key, nextReply(p.Conn))
		}
	})

	scenario("it answers for a Sentinel", func(t *testing.T, p, _ plain) {
		address := strings.Replace(replica.ProxyAddr(), ":", " ", 1)
		p.converse("SENTINEL get-master-addr-by-name anything => " + address + "\nSENTINEL replicas anything =>")
		listed := p.must("SENTINEL", "MASTERS").Elems[0]
		assert.Equal(t, "mymaster "+address, listed.Field("name").Str+" "+listed.Field("ip").Str+" "+listed.Field("port").Str)
		assert.Len(t, p.must("SENTINEL", "SENTINELS", "anything").Elems, 5)
	})

	scenario("a scan outlasts moves and a failover", func(t *testing.T, p, _ plain) {
		keys := append(p.fill("key:%d", 600), p.fill("{a}:%d", 600)...)
		slices.Sort(keys)
		assert.Equal(t, keys, slices.Sorted(slices.Values(p.must("KEYS", "*").Strings())))
		steps := 0
		assert.Equal(t, keys, p.scanAll(func() {
			switch steps++; steps {
			case 2:
				mustShoalCluster(t, master, "move", "9000-9999", "--to", master.ID())
			case 18: // within the slot of {a}
				c.ReplicaOf("a").Do("CLUSTER", "FAILOVER")
			}
		}))
		assert.Greater(t, steps, 18)
	})

	scenario("a killed master goes unnoticed", func(t *testing.T, p, other plain) {
		c.WaitHealthy()
		worker, watcher, tracker := plainClient(t, replica), plainClient(t, replica), plainClient(t, replica)
		p.converse("SET a 1 => OK")
		worker.block(replica, "BLPOP {a}jobs 0")
		watcher.converse("WATCH a => OK\nMULTI => OK\nINCR a => QUEUED")
		tracker.must("HELLO", "3")
		tracker.converse("CLIENT TRACKING ON => OK\nGET a => 1")

		listener, lost := plainClient(t, replica), c.MasterOf("a")
		listener.must("SENTINEL", "MASTERS")
		listener.converse("SSUBSCRIBE a => ssubscribe a 1\nSUBSCRIBE +switch-master => subscribe +switch-master 1")

		// It enters by the node that will be lost, and must learn of the others from it.
		stock := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: "mymaster", SentinelAddrs: []string{lost.ProxyAddr()}})
		defer stock.Close()
		require.Equal(t, "1", stock.Get(t.Context(), "a").Val())

		lost.Kill()
		assert.Equal(t, "invalidate", nextReply(tracker.Conn), "so the entry node has seen the link end")
		p.converse("INCR a => 2\nMGET a b => 2\nRPUSH {a}jobs first => 1")
		assert.Equal(t, "{a}jobs first", nextReply(worker.Conn))
		watcher.converse("EXEC =>\nGET a => 2")
		other.converse("GET a => 2\nSPUBLISH a again => 1")
		assert.Equal(t, "get a: 2", stock.Get(t.Context(), "a").String())
		addresses := strings.ReplaceAll(lost.ProxyAddr()+" "+replica.ProxyAddr(), ":", " ")
		for unheard := []string{"smessage a again", "message +switch-master mymaster " + addresses}; len(unheard) > 0; {
			reply, err := listener.Receive()
			require.NoError(t, err)
			unheard = slices.DeleteFunc(unheard, func(want string) bool { return want == strings.Join(reply.Strings(), " ") })
		}
	})
}

func TestACommandForAllNodesReachesOneThatHasJustRestarted(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 2, harness.Proxied())
	conn, replica := c.Masters()[0].DialProxy(), c.Replicas()[0]
	replica.Kill()
	_, err := conn.Do("CONFIG", "SET", "proxy-split-multi", "yes")
	require.Error(t, err)

	replica.Start()
	c.WaitHealthy()
	_, err = conn.Do("CONFIG", "SET", "proxy-split-multi", "yes")
	require.NoError(t, err)
	assert.Equal(t, "yes", replica.Do("CONFIG", "GET", "proxy-split-multi").Elems[1].Str)
}
