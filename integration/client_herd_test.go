package integration

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var doomedLoader = flag.String("doomed-loader", "", "be the process that a test kills while it loads from this `address`")

func loadOf(value string) func(context.Context) ([]byte, error) {
	return func(context.Context) ([]byte, error) { return []byte(value), nil }
}

// herd is 1,000 callers in 10 clients who want one key. Its loads last until finish.
type herd struct {
	loads   atomic.Int32
	proceed chan struct{}
	results chan string
}

const herdClients, herdCallers = 10, 1000

// startHerd returns once every caller has missed the key.
func startHerd(t *testing.T, seed *harness.Node, key string) *herd {
	h := &herd{proceed: make(chan struct{}), results: make(chan string, herdCallers)}
	load := func(ctx context.Context) ([]byte, error) {
		h.loads.Add(1)
		select {
		case <-h.proceed:
			return []byte("loaded"), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	for range herdClients {
		c := goClient(t, seed, client.Options{Timeout: harness.WaitLimit})
		for range herdCallers / herdClients {
			go func() { h.results <- result(c.GetOrLoad(t.Context(), key, time.Hour, load)) }()
		}
		harness.Wait(t, "the callers to miss", func() error {
			misses := c.Stats().Misses
			return harness.Unless(misses == herdCallers/herdClients, "%d have", misses)
		})
	}
	return h
}

func (h *herd) waitLoads(t *testing.T, want int32) {
	t.Helper()
	harness.Wait(t, fmt.Sprint(want, " loads"), func() error { return harness.Unless(h.loads.Load() >= want, "%d", h.loads.Load()) })
}

// finish checks that every caller gets the value, and returns the number of loads.
func (h *herd) finish(t *testing.T) int {
	t.Helper()
	close(h.proceed)
	for range herdCallers {
		select {
		case got := <-h.results:
			require.Equal(t, "loaded", got)
		case <-time.After(harness.WaitLimit):
			t.Fatal("a caller still waits")
		}
	}
	return int(h.loads.Load())
}

func TestClientHerdMakesOneLoad(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1)
	h := startHerd(t, cluster.Nodes[0], "k")
	cluster.MasterOf("k").WaitInfo("blocked_clients", strconv.Itoa(herdClients))
	assert.Equal(t, 1, h.finish(t))
	assert.Equal(t, "loaded", cluster.Do("GET", "k").Str)
}

func TestClientHerdHasOneSuccessorToAKilledLoader(t *testing.T) {
	t.Parallel()
	if *doomedLoader != "" {
		c, err := client.New(client.Options{Addrs: []string{*doomedLoader}})
		require.NoError(t, err)
		t.Fatal(result(c.GetOrLoad(t.Context(), "k", time.Hour, func(context.Context) ([]byte, error) {
			fmt.Println("loading")
			time.Sleep(2 * harness.WaitLimit)
			return []byte("not killed"), nil
		})))
	}
	cluster := harness.StartCluster(t, 3, 1)
	loader := harness.Spawn(t, os.Args[0], "-test.run", "^"+t.Name()+"$", "-doomed-loader", cluster.Nodes[0].Addr())
	harness.Wait(t, "the load to begin", func() error {
		return harness.Unless(strings.Contains(loader.Output(), "loading"), "%s", loader.Output())
	})
	h := startHerd(t, cluster.Nodes[0], "k")
	cluster.MasterOf("k").WaitInfo("blocked_clients", strconv.Itoa(herdClients))
	require.Zero(t, h.loads.Load())
	loader.Kill()
	h.waitLoads(t, 1)
	assert.Equal(t, 1, h.finish(t))
}

func TestClientHerdIsServedThroughAFailover(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1)
	for key, fail := range map[string]func(master, replica *harness.Node) (restore func()){
		"killed":      func(master, _ *harness.Node) func() { master.Kill(); return master.Start },
		"silent":      func(master, _ *harness.Node) func() { master.Pause(); return master.Resume },
		"handed over": func(_, replica *harness.Node) func() { replica.Do("CLUSTER", "FAILOVER"); return func() {} },
	} {
		master, replica := cluster.MasterOf(key), cluster.ReplicaOf(key)
		h := startHerd(t, master, key)
		master.WaitInfo("blocked_clients", strconv.Itoa(herdClients))
		restore := fail(master, replica)
		h.waitLoads(t, 2) // the token stayed behind, so the successor gives out one more
		assert.Equal(t, 2, h.finish(t), key)
		assert.Equal(t, "loaded", replica.Do("GET", key).Str)
		restore()
		cluster.WaitHealthy()
	}
}

// Only the hot key exists, so the servers' hits are its reads and their misses all others.
func TestClientsKeepAHotKeyFromTheServers(t *testing.T) {
	cluster := harness.StartCluster(t, 3, 1)
	cluster.Do("SET", "hot", "old")
	var clients []*client.Client
	var callers sync.WaitGroup
	for i := range 8 {
		clients = append(clients, goClient(t, cluster.Nodes[0], client.Options{}))
		c := clients[i]
		for j := range 8 {
			callers.Go(func() {
				random := rand.New(rand.NewPCG(uint64(i), uint64(j)))
				for range 4000 {
					key, want := "hot", error(nil)
					if random.IntN(100) >= 80 {
						key, want = strconv.Itoa(random.IntN(100_000)), client.ErrMiss
					}
					if _, err := c.Get(t.Context(), key); !assert.ErrorIs(t, err, want) {
						return
					}
				}
			})
		}
	}
	callers.Wait()
	var hot, cold int64
	for _, n := range cluster.Nodes {
		hot, cold = hot+n.InfoInt("keyspace_hits"), cold+n.InfoInt("keyspace_misses")
	}
	t.Logf("%d of %d reads", hot, hot+cold)
	assert.Positive(t, hot)
	assert.Less(t, 100*hot, hot+cold)

	cluster.Do("SET", "hot", "new")
	for _, c := range clients {
		waitClientReads(t, c, "hot", "new")
	}
}

// The copy would last an hour, and its key is not written on the node that it came from.
func TestClientDropsALocalCopyWhenItsMasterStepsDown(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1)
	c, replica := goClient(t, cluster.Nodes[0], client.Options{LocalCopyTTL: time.Hour}), cluster.ReplicaOf("hot")
	harness.Wait(t, "a local copy", func() error {
		_, err := c.MGet(t.Context(), "hot", "hot", "hot", "hot")
		require.NoError(t, err)
		return harness.Unless(c.Stats().LocalReads > 0, "none yet")
	})
	replica.Do("CLUSTER", "FAILOVER")
	waitWriteAt(t, replica, "hot", "new")
	waitClientReads(t, c, "hot", "new")
}
