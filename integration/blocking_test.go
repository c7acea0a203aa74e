package integration

import (
	"context"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// blockOn sends a command on a new connection, and waits until the node has parked it.
func blockOn(t *testing.T, n *harness.Node, command string) *harness.Conn {
	t.Helper()
	conn, before := n.Dial(), n.InfoInt("blocked_clients")
	conn.Send(strings.Fields(command)...)
	require.NoError(t, conn.Flush())
	n.WaitInfo("blocked_clients", strconv.FormatInt(before+1, 10))
	return conn
}

// nextReply returns the strings of the next reply, or the error's text, with spaces between.
func nextReply(conn *harness.Conn) string {
	var flatten func(r harness.Reply) string
	flatten = func(r harness.Reply) string {
		texts := []string{r.Str}
		for _, e := range r.Elems {
			texts = append(texts, flatten(e))
		}
		return strings.TrimSpace(strings.Join(texts, " "))
	}
	reply, err := conn.Receive()
	if err != nil {
		return err.Error()
	}
	return flatten(reply)
}

func TestBlockingPops(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t)
	do := func(command string) harness.Reply { return n.Do(strings.Fields(command)...) }

	t.Run("every form is woken, and not by a value of another type", func(t *testing.T) {
		const pushList, pushSorted = "RPUSH q a b c", "ZADD q 1 a 2 b 3 c"
		for _, c := range []struct{ wait, push, want string }{
			{"BLPOP other q 0", pushList, "q a"},
			{"BRPOP q q 0", pushList, "q c"},
			{"BLMPOP 0 2 other q RIGHT COUNT 2", pushList, "q c b"},
			{"BLMOVE q done LEFT RIGHT 0", pushList, "a"},
			{"BRPOPLPUSH q done 0", pushList, "c"},
			{"BZPOPMIN other q 0", pushSorted, "q a 1"},
			{"BZPOPMAX q 0", pushSorted, "q c 3"},
			{"BZMPOP 0 2 other q MIN COUNT 2", pushSorted, "q a 1 b 2"},
		} {
			do("DEL q other")
			conn := blockOn(t, n, c.wait)
			do("MSET other text q text")
			do("DEL q")
			do(c.push)
			assert.Equal(t, c.want, nextReply(conn), c.wait)
		}
		assert.Equal(t, []string{"c", "a"}, do("LRANGE done 0 -1").Strings())
	})

	t.Run("clients are served in order, and one that left takes nothing", func(t *testing.T) {
		first, gone, second := blockOn(t, n, "BLPOP line 0"), blockOn(t, n, "BLPOP line 0"), blockOn(t, n, "BLPOP line 0")
		gone.Close()
		n.WaitInfo("blocked_clients", "2")
		do("RPUSH line 1 2 3")
		assert.Equal(t, []string{"line 1", "line 2"}, []string{nextReply(first), nextReply(second)})
		assert.Equal(t, []string{"3"}, do("LRANGE line 0 -1").Strings())
	})

	t.Run("a move wakes the next, and one that fails loses nothing", func(t *testing.T) {
		do("SET text x")
		failing, mover, last := blockOn(t, n, "BRPOPLPUSH in text 0"), blockOn(t, n, "BRPOPLPUSH in out 0"), blockOn(t, n, "BLPOP out 0")
		do("RPUSH unsorted 7")
		do("SORT unsorted STORE in")
		assert.Contains(t, nextReply(failing), "WRONGTYPE")
		assert.Equal(t, []string{"7", "out 7"}, []string{nextReply(mover), nextReply(last)})
	})

	t.Run("time runs out, and a transaction never waits", func(t *testing.T) {
		assert.True(t, do("BZPOPMIN none 0.01").Null)
		assert.True(t, do("BLMOVE none done LEFT LEFT 0.01").Null)
		conn := n.Dial()
		conn.Send("MULTI")
		conn.Send("BLPOP", "none", "0")
		conn.Send("BRPOPLPUSH", "none", "done", "0")
		require.Equal(t, "OK QUEUED QUEUED", nextReply(conn)+" "+nextReply(conn)+" "+nextReply(conn))
		reply, err := conn.Do("EXEC")
		require.NoError(t, err)
		assert.Equal(t, []harness.Reply{{Kind: '*', Null: true}, {Kind: '$', Null: true}}, reply.Elems)
	})
}

// startQueue has go-redis workers, with default options, wait for jobs in a list. The
// function it returns adds a round of jobs, and fails unless each is taken exactly once.
func startQueue(t *testing.T, c *harness.Cluster, key string) (round func()) {
	const workers, jobs = 4, 100
	stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()})
	ctx, cancel := context.WithCancel(context.Background())
	taken := make(chan string, jobs)
	var running sync.WaitGroup
	t.Cleanup(func() { cancel(); stock.Close(); running.Wait() })
	for range workers {
		running.Go(func() {
			for {
				job, err := stock.BLPop(ctx, 0, key).Result()
				if ctx.Err() != nil || !assert.NoError(t, err) {
					return
				}
				taken <- job[1]
			}
		})
	}
	next := 0
	return func() {
		t.Helper()
		var want, got []string
		for range jobs {
			next++
			want = append(want, strconv.Itoa(next))
			require.NoError(t, stock.RPush(ctx, key, next).Err())
		}
		for range jobs {
			select {
			case job := <-taken:
				got = append(got, job)
			case <-time.After(harness.WaitLimit):
				require.FailNow(t, "jobs are missing", "only %d were taken", len(got))
			}
		}
		assert.ElementsMatch(t, want, got)
		c.MasterOf(key).WaitInfo("blocked_clients", strconv.Itoa(workers))
	}
}

func TestBlockedClientsFollowTheirSlot(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	tag := harness.TagIn(0)
	for i := range 300 {
		member := "member" + strconv.Itoa(i)
		c.Do("ZADD", tag+"ranks", strconv.Itoa(i), member)
		c.Do("SADD", tag+"set", member)
		c.Do("RPUSH", tag+"list", strings.Repeat(member, 10))
	}
	contents := func() []harness.Reply {
		return []harness.Reply{c.Do("ZRANGE", tag+"ranks", "0", "-1", "WITHSCORES"), c.Do("SORT", tag+"set", "ALPHA"), c.Do("LRANGE", tag+"list", "0", "-1")}
	}
	before, round := contents(), startQueue(t, c, tag+"jobs")
	round()

	for _, move := range []func() (heir *harness.Node){
		func() *harness.Node {
			replica := c.ReplicaOf(tag)
			replica.Do("CLUSTER", "FAILOVER")
			return replica
		},
		func() *harness.Node {
			target := c.MasterOf(c.Tags()[1])
			mustShoalCluster(t, target, "move", "0-10", "--to", target.Addr())
			return target
		},
	} {
		old := c.MasterOf(tag)
		list, sorted := blockOn(t, old, "BLPOP "+tag+"a 0"), blockOn(t, old, "BZPOPMIN "+tag+"b 0")
		heir := move()
		assert.Equal(t, movedTo(tag, heir), nextReply(list))
		assert.Equal(t, movedTo(tag, heir), nextReply(sorted))
		c.WaitHealthy()
		round()
		assert.Equal(t, before, contents())
		c.WaitEqualData()
	}
}

func TestDefaultRedisBenchmarkOnACluster(t *testing.T) {
	long(t)
	c := harness.StartCluster(t, 3, 1)
	p := harness.Spawn(t, harness.Tool(t, "redis-benchmark"), "--cluster", "--csv",
		"-h", c.Nodes[0].IP, "-p", strconv.Itoa(c.Nodes[0].Port), "-n", strconv.Itoa(scaled(100_000, 600)))
	require.Zero(t, p.WaitUpTo(10*time.Minute), p.Output())
	for _, test := range []string{"PING_INLINE", "SPOP", "ZPOPMIN", "LRANGE_600", "MSET", "XADD"} {
		assert.Contains(t, p.Output(), `"`+test)
	}
	assert.NotContains(t, strings.ToLower(p.Output()), "error")
	c.WaitEqualData()
}
