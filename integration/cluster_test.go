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

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestClusterEndToEnd(t *testing.T) {
	t.Parallel()
	harness.Tool(t, "redis-cli")
	c := harness.NewCluster(t, 3, 1)
	c.Start()
	seed := c.Nodes[0]
	create := append(append([]string{"--cluster", "create"}, c.Addrs()...), "--cluster-replicas", "1", "--cluster-yes")
	require.Contains(t, harness.RedisCLI(t, create...), "All 16384 slots covered")
	c.WaitHealthy()
	check := harness.RedisCLI(t, "--cluster", "check", seed.Addr())
	require.Contains(t, check, "All nodes agree about slots configuration")
	require.Equal(t, 3, strings.Count(check, "1 additional replica(s)"), check)

	stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{seed.Addr()}})
	defer stock.Close()
	ours, err := client.New(client.Options{Addrs: []string{seed.Addr()}})
	require.NoError(t, err)
	defer ours.Close()

	written := map[string]string{}
	for _, tag := range c.Tags() {
		require.Equal(t, "OK", cli(t, seed, "-c", "SET", tag+"cli", "by redis-cli"))
		written[tag+"cli"] = "by redis-cli"
	}
	for i := range 200 {
		value := strconv.Itoa(i)
		require.NoError(t, stock.Set(t.Context(), "stock:"+value, value, 0).Err())
		require.NoError(t, ours.Set(t.Context(), "ours:"+value, []byte(value), 0))
		written["stock:"+value], written["ours:"+value] = value, value
	}

	c.WaitEqualData()
	replicas := map[string]*harness.Node{} // by their master's address
	for _, tag := range c.Tags() {
		replicas[c.MasterOf(tag).Addr()] = c.ReplicaOf(tag)
	}
	for key, value := range written {
		master, err := stock.MasterForKey(t.Context(), key)
		require.NoError(t, err)
		require.Equal(t, value, onReplica(t, replicas[master.Options().Addr], "GET", key).Str)
	}

	counter, heir := c.Count(c.Tags()[0]+"count"), replicas[seed.Addr()]
	seed.Kill()
	counter.Finish()
	require.Same(t, heir, c.MasterOf(counter.Key))
	for key, value := range written {
		require.Equal(t, value, c.Do("GET", key).Str)
		harness.Wait(t, "our client, whose seed has died, to read "+key, func() error {
			got, err := ours.Get(t.Context(), key)
			require.NotErrorIs(t, err, client.ErrMiss)
			require.True(t, err != nil || string(got) == value, "%s is %q", key, got)
			return err
		})
	}
}

func TestFormedCluster(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	tags := c.Tags()
	key, master, replica := tags[0]+"k", c.Nodes[0], c.Nodes[3]

	t.Run("other nodes redirect to the master and apply nothing", func(t *testing.T) {
		for _, n := range c.Others(master) {
			_, err := n.Try("SET", key, "v")
			assert.EqualError(t, err, movedTo(key, master))
			_, err = n.Try("GET", key)
			assert.EqualError(t, err, movedTo(key, master))
			assert.Zero(t, n.Do("DBSIZE").Int)
		}
	})

	t.Run("keys of two slots are refused", func(t *testing.T) {
		_, err := master.Try("MSET", key, "v", tags[1], "v")
		assert.EqualError(t, err, "CROSSSLOT Keys in request don't hash to the same slot")
		assert.Zero(t, master.Do("DBSIZE").Int)
		assert.Equal(t, "OK", master.Do("MSET", key, "v", tags[0]+"other", "v").Str)
	})

	t.Run("WAIT counts the replica and not the witness", func(t *testing.T) {
		conn := master.Dial()
		_, err := conn.Do("SET", key, "waited for")
		require.NoError(t, err)
		for _, wait := range [][]string{{"WAIT", "1", "0"}, {"WAIT", "2", "50"}} {
			reply, err := conn.Do(wait...)
			require.NoError(t, err)
			assert.EqualValues(t, 1, reply.Int, wait)
		}
		assert.Equal(t, "waited for", onReplica(t, replica, "GET", key).Str)

		conn.Send("WAIT", "2", "600000")
		require.NoError(t, conn.Flush())
		master.WaitInfo("clients_in_timeout_table", "1")
		conn.Close()
		master.WaitInfo("clients_in_timeout_table", "0")
	})

	t.Run("READONLY lets a replica read its own shard and no more", func(t *testing.T) {
		conn := replica.Dial()
		for _, step := range [][2]string{
			{"READONLY", "OK"},
			{"EXISTS " + tags[0] + "missing", "0"},
			{"SET " + key + " v", movedTo(key, master)},
			{"GET " + tags[1], movedTo(tags[1], c.Nodes[1])},
			{"READWRITE", "OK"},
			{"GET " + key, movedTo(key, master)},
		} {
			reply, _ := conn.Do(strings.Fields(step[0])...)
			assert.Equal(t, step[1], reply.Str, step[0])
		}
		_, err := conn.Do("FLUSHALL")
		assert.Equal(t, "READONLY", harness.Code(err))
	})

	t.Run("a pipeline is answered in order", func(t *testing.T) {
		conn := master.Dial()
		for i := range 500 {
			conn.Send("INCR", key+"n")
			conn.Send("GET", tags[1])
			conn.Send("GET", key+"n")
			conn.Send("ECHO", strconv.Itoa(i+1))
		}
		for i := range 500 {
			n := strconv.Itoa(i + 1)
			for _, want := range []string{n, movedTo(tags[1], c.Nodes[1]), n, n} {
				reply, _ := conn.Receive()
				require.Equal(t, want, reply.Str)
			}
		}
	})

	t.Run("every node describes the same cluster", func(t *testing.T) {
		bounds := [][]string{{"0", "5460"}, {"5461", "10922"}, {"10923", "16383"}}
		var want []string
		for i, b := range bounds {
			m, r := c.Nodes[i], c.Nodes[i+3]
			want = append(want, fmt.Sprintln(b, m.Addr(), m.ID(), r.Addr(), r.ID()))
		}
		slices.Sort(want)
		for _, n := range c.Nodes {
			assert.Regexp(t, "^[0-9a-f]{40}$", n.ID())
			harness.Wait(t, "news of the replicas' health to reach "+n.Addr(), func() error {
				slots, shards := describeSlots(n), describeShards(n)
				return harness.Unless(slices.Equal(want, slots) && slices.Equal(want, shards),
					"want %v\nCLUSTER SLOTS gives %v\nCLUSTER SHARDS gives %v", want, slots, shards)
			})
			assert.Subset(t, clusterInfo(n), map[string]string{
				"cluster_known_nodes": "6", "cluster_size": "3", "cluster_slots_assigned": "16384", "cluster_slots_fail": "0",
			})
		}
	})

	t.Run("ROLE and HELLO tell master from replica", func(t *testing.T) {
		role := master.Do("ROLE")
		require.Equal(t, "master", role.Elems[0].Str)
		require.Len(t, role.Elems[2].Elems, 1)
		assert.Equal(t, []string{replica.IP, strconv.Itoa(replica.Port)}, role.Elems[2].Elems[0].Strings()[:2])
		assert.Equal(t, []string{"slave", master.IP, strconv.Itoa(master.Port), "connected"}, replica.Do("ROLE").Strings()[:4])
		assert.Equal(t, "cluster", master.Do("HELLO", "3").Field("mode").Str)
		assert.Equal(t, "master", master.Do("HELLO", "3").Field("role").Str)
		assert.Equal(t, "replica", replica.Do("HELLO", "3").Field("role").Str)
	})

	t.Run("a witness lives on another shard's master", func(t *testing.T) {
		var hosted int64
		for i, tag := range tags {
			assert.Contains(t, c.Nodes[:3], c.WitnessOf(tag))
			assert.NotSame(t, c.Nodes[i], c.WitnessOf(tag))
			hosted += c.Nodes[i].InfoInt("witnessed_shards")
		}
		assert.EqualValues(t, 3, hosted)
	})

	t.Run("redis-benchmark runs", func(t *testing.T) {
		p := harness.Spawn(t, harness.Tool(t, "redis-benchmark"), "--cluster", "-p", strconv.Itoa(master.Port),
			"-t", "ping,set,get,incr,mset", "-n", "2000", "-r", "1000", "--csv")
		require.Zero(t, p.Wait())
		assert.Contains(t, p.Output(), `"MSET (10 keys)"`)
		assert.NotContains(t, p.Output(), "WARNING")
		c.WaitEqualData()
	})
}

func describeSlots(n *harness.Node) (shards []string) {
	for _, entry := range n.Do("CLUSTER", "SLOTS").Elems {
		line := fmt.Sprint(entry.Strings()[:2])
		for _, node := range entry.Elems[2:] {
			line += fmt.Sprintf(" %s:%d %s", node.Elems[0].Str, node.Elems[1].Int, node.Elems[2].Str)
		}
		shards = append(shards, line+"\n")
	}
	slices.Sort(shards)
	return shards
}

// describeShards lists the nodes that are online.
func describeShards(n *harness.Node) (shards []string) {
	for _, shard := range n.Do("CLUSTER", "SHARDS").Elems {
		byRole := map[string]string{}
		for _, node := range shard.Field("nodes").Elems {
			if node.Field("health").Str != "online" {
				continue
			}
			byRole[node.Field("role").Str] += fmt.Sprintf("%s:%d %s", node.Field("ip").Str, node.Field("port").Int, node.Field("id").Str)
		}
		shards = append(shards, fmt.Sprintln(shard.Field("slots").Strings(), byRole["master"], byRole["replica"]))
	}
	slices.Sort(shards)
	return shards
}

func TestBlankNodeBecomesAClusterOfOne(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t, harness.Clustered())
	assert.Subset(t, clusterInfo(n), map[string]string{"cluster_known_nodes": "1", "cluster_slots_assigned": "0"})
	_, err := n.Try("SET", "k", "v")
	assert.Equal(t, "CLUSTERDOWN", harness.Code(err))

	n.Do("CLUSTER", "ADDSLOTSRANGE", "0", "16383")
	assert.Equal(t, "OK", n.Do("SET", "k", "v").Str)
	assert.Equal(t, "ok", clusterInfo(n)["cluster_state"])
	_, err = n.Try("CLUSTER", "ADDSLOTS", "5")
	assert.EqualError(t, err, "ERR Slot 5 is already busy")

	stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{n.Addr()}})
	defer stock.Close()
	assert.Equal(t, "v", stock.Get(t.Context(), "k").Val())
}

func TestShardWithTwoReplicasSurvivesItsMaster(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 1, 2)
	sample.Write(t, c.Nodes[0])
	counter := c.Count("count")
	c.Nodes[0].Kill()
	counter.Finish()
	sample.Check(t, c.MasterOf("count"))
	c.Nodes[0].Start()
	c.WaitHealthy()
	c.WaitEqualData()
}
