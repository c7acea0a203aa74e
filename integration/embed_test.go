package integration

import (
	"fmt"
	"log/slog"
	"strconv"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
	"github.com/shoal-cache/shoal/node"
	"github.com/shoal-cache/shoal/node/shoaltest"
)

func TestEmbeddedNodesFormACluster(t *testing.T) {
	t.Parallel()
	first := harness.Ports(t, 3)
	seed := "127.0.0.1:" + strconv.Itoa(first)
	var nodes []*node.Node
	for i := range 3 {
		n, err := node.Start(node.Options{Logger: slog.New(slog.NewTextHandler(t.Output(), nil)), Directives: map[string]string{
			"port": strconv.Itoa(first + i), "dir": t.TempDir(), "join": seed, "cluster-masters": "3", "cluster-replicas": "0",
		}})
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, n.Close()) })
		nodes = append(nodes, n)
	}
	require.Equal(t, seed, nodes[0].Addr())

	router := harness.NewRouter([]string{seed})
	defer router.Close()
	keys := []string{"a", "b", "c"} // one in each shard
	for _, key := range keys {
		_, err := router.Do("SET", key, "v")
		require.NoError(t, err)
	}
	for _, n := range nodes {
		reply, err := router.At(n.Addr(), "DBSIZE")
		require.NoError(t, err)
		assert.EqualValues(t, 1, reply.Int)
	}
	ours, err := client.New(client.Options{Addrs: []string{seed}})
	require.NoError(t, err)
	defer ours.Close()
	deleted, err := ours.Del(t.Context(), keys...)
	require.NoError(t, err)
	assert.EqualValues(t, len(keys), deleted)
}

func TestAStockClientFindsTheShapeAskedOfShoaltest(t *testing.T) {
	for _, shape := range []struct{ masters, replicas int }{{1, 0}, {1, 1}, {3, 1}} {
		t.Run(fmt.Sprint(shape), func(t *testing.T) {
			addrs := shoaltest.Start(t, shape.masters, shape.replicas).Addrs()
			require.Len(t, addrs, shape.masters*(1+shape.replicas))
			stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: addrs[len(addrs)-1:]})
			defer stock.Close()

			ranges, err := stock.ClusterSlots(t.Context()).Result() //nolint:staticcheck // it lists each master first
			require.NoError(t, err)
			require.Len(t, ranges, shape.masters)
			for i, r := range ranges {
				assert.Equal(t, addrs[i], r.Nodes[0].Addr)
				assert.Len(t, r.Nodes, 1+shape.replicas)
			}
			for i := range 20 {
				assert.EqualValues(t, 1, stock.Incr(t.Context(), strconv.Itoa(i)).Val())
			}
		})
	}
}
