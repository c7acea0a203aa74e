// Package shoaltest runs a Shoal cluster inside a test's own process:
//
//	addrs := shoaltest.Start(t, 3, 1).Addrs()
//
// The nodes are real ones, on free ports of 127.0.0.1, so any Redis Cluster
// client can use them. They log nothing, and leave no file behind. A test can
// kill, restart and fail over nodes, to see how its program copes:
//
//	err := cluster.Kill(cluster.MasterOf("user:7"))
package shoaltest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"
)

const maxNodes = 100

// Cluster is a running cluster. Its methods are safe for concurrent use.
type Cluster struct {
	dir     string
	masters int
	nodes   []*member // the masters, then a replica for each in turn

	changing sync.Mutex // held while nodes are killed, restarted or closed
	closed   bool

	closeOnce sync.Once
	closeErr  error
}

// Start is [New] for a test, which it fails on an error. The cluster is closed
// when the test ends.
func Start(t testing.TB, masters, replicas int) *Cluster {
	t.Helper()
	c, err := New(masters, replicas)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := c.Close(); err != nil {
			t.Error(err)
		}
	})
	return c
}

// New starts so many masters, with so many replicas each, and returns once every
// slot is served and every replica is in sync. It suits TestMain and examples.
func New(masters, replicas int) (*Cluster, error) {
	if masters < 1 || replicas < 0 || replicas >= maxNodes/masters {
		return nil, fmt.Errorf("shoaltest: cannot start %d masters with %d replicas each: a cluster has from 1 to %d nodes",
			masters, replicas, maxNodes)
	}
	dir, err := os.MkdirTemp("", "shoaltest-")
	if err != nil {
		return nil, fmt.Errorf("shoaltest: %w", err)
	}
	c := &Cluster{dir: dir, masters: masters}
	if err := c.start(masters * (1 + replicas)); err != nil {
		return nil, errors.Join(fmt.Errorf("shoaltest: %w", err), c.Close())
	}
	return c, nil
}

func (c *Cluster) start(count int) error {
	for i := range count {
		m := &member{dir: filepath.Join(c.dir, strconv.Itoa(i))}
		if err := m.startBlank(); err != nil {
			return err
		}
		c.nodes = append(c.nodes, m)
	}
	return c.form()
}

// Addrs returns the "host:port" of every node: those that began as masters, in
// the order of their slots, and then a replica for each in turn.
func (c *Cluster) Addrs() []string {
	addrs := make([]string, len(c.nodes))
	for i, m := range c.nodes {
		addrs[i] = m.addr
	}
	return addrs
}

// ProxyAddrs returns the address of every node's proxy port, in the order of [Cluster.Addrs].
// There the cluster is one standalone Redis, with numbered databases.
func (c *Cluster) ProxyAddrs() []string {
	addrs := make([]string, len(c.nodes))
	for i, m := range c.nodes {
		addrs[i] = m.proxyAddr
	}
	return addrs
}

// Close stops the nodes and deletes their data. A test may call it early, to see
// how its program does without the cache.
func (c *Cluster) Close() error {
	c.closeOnce.Do(func() {
		c.changing.Lock()
		defer c.changing.Unlock()
		c.closed = true
		errs := make([]error, len(c.nodes))
		var stopping sync.WaitGroup
		for i, m := range c.nodes {
			stopping.Go(func() { errs[i] = m.stop() })
		}
		stopping.Wait()
		c.closeErr = errors.Join(errors.Join(errs...), os.RemoveAll(c.dir))
	})
	return c.closeErr
}
