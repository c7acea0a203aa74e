package shoaltest_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/node/shoaltest"
)

func TestCloseLeavesNothingBehind(t *testing.T) {
	temp := filepath.Join(t.TempDir(), `a "temp" folder`)
	require.NoError(t, os.Mkdir(temp, 0o700))
	t.Setenv("TMPDIR", temp)
	c := shoaltest.Start(t, 2, 0)
	require.NoError(t, c.Close())

	left, err := os.ReadDir(temp)
	require.NoError(t, err)
	assert.Empty(t, left)
	for _, addr := range append(c.Addrs(), c.ProxyAddrs()...) {
		l, err := net.Listen("tcp", addr)
		require.NoError(t, err, "the port is free again")
		l.Close()
	}
}

func TestAnImpossibleShapeIsRefused(t *testing.T) {
	for _, shape := range [][2]int{{0, 0}, {1, -1}, {101, 0}, {51, 1}, {2, 1 << 30}} {
		_, err := shoaltest.New(shape[0], shape[1])
		assert.ErrorContains(t, err, "from 1 to 100 nodes", "%v", shape)
	}
}

func TestAKeyOutlivesKillsRestartsAndFailovers(t *testing.T) {
	t.Parallel()
	c := shoaltest.Start(t, 2, 1)
	cache, err := client.New(client.Options{Addrs: c.Addrs()})
	require.NoError(t, err)
	defer cache.Close()
	require.NoError(t, cache.Set(t.Context(), "k", []byte("v"), 0))
	first := c.MasterOf("k")
	waiter, err := net.Dial("tcp", first)
	require.NoError(t, err)
	defer waiter.Close()
	fmt.Fprint(waiter, "PING\r\nBLPOP {k}list 0\r\n")
	_, err = io.ReadFull(waiter, make([]byte, len("+PONG\r\n")))
	require.NoError(t, err)

	require.NoError(t, c.Kill(first))
	lastWords, _ := io.ReadAll(waiter)
	assert.Empty(t, string(lastWords), "a crash redirects nobody")
	second := c.MasterOf("k")
	require.NotContains(t, []string{first, ""}, second)
	assert.ErrorContains(t, c.Failover(first), "not a running master")
	assert.ErrorContains(t, c.Failover(second), "no running replica")
	assert.ErrorContains(t, c.Kill("elsewhere:1"), "no node has the address")

	require.NoError(t, c.Restart(first))
	require.NoError(t, c.WaitHealthy())
	require.NoError(t, c.Failover(c.MasterOf("k")))
	assert.Equal(t, first, c.MasterOf("k"))
	value, err := cache.Get(t.Context(), "k")
	require.NoError(t, err)
	assert.Equal(t, "v", string(value))

	require.NoError(t, c.Close())
	assert.ErrorContains(t, c.Restart(first), "closed")
}

func TestALoneMasterRestartsEmpty(t *testing.T) {
	t.Parallel()
	c := shoaltest.Start(t, 1, 0)
	cache, err := client.New(client.Options{Addrs: c.ProxyAddrs()})
	require.NoError(t, err)
	defer cache.Close()
	require.NoError(t, cache.Set(t.Context(), "k", []byte("v"), 0))
	require.NoError(t, c.Restart(c.MasterOf("k")))
	require.NoError(t, c.WaitHealthy())
	_, err = cache.Get(t.Context(), "k")
	assert.ErrorIs(t, err, client.ErrMiss)
}

func ExampleNew() {
	cluster, err := shoaltest.New(3, 0) // in a test: shoaltest.Start(t, 3, 0)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()

	cache, err := client.New(client.Options{Addrs: cluster.Addrs()})
	if err != nil {
		panic(err)
	}
	defer cache.Close()
	fmt.Println(cache.Incr(context.Background(), "visits"))
	// Output: 1 <nil>
}
