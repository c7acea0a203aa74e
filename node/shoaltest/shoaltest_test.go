package shoaltest_test

import (
	"context"
	"fmt"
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
	for _, addr := range c.Addrs() {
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
