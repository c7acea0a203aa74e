package client_test

import (
	"context"
	"log"
	"net"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/node/shoaltest"
)

// addrs are those of three masters that all tests and examples share.
var addrs []string

func TestMain(m *testing.M) {
	cluster, err := shoaltest.New(3, 0)
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	addrs = cluster.Addrs()
	m.Run()
}

// connect returns a client, by default of the shared cluster, which it empties when the test ends.
func connect(t *testing.T, options client.Options) *client.Client {
	t.Helper()
	if options.Addrs == nil {
		options.Addrs = addrs[:1]
		t.Cleanup(empty)
	}
	c, err := client.New(options)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func empty() {
	c := must(client.New(client.Options{Addrs: addrs}))
	defer c.Close()
	must(c.DoOnMasters(context.Background(), "FLUSHALL"))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 30*time.Second, time.Millisecond, what)
}

// get returns the value of key, or the text of the error.
func get(ctx context.Context, c *client.Client, key string) string {
	value, err := c.Get(ctx, key)
	if err != nil {
		return err.Error()
	}
	return string(value)
}

func set(t *testing.T, c *client.Client, key, value string) {
	t.Helper()
	assert.NoError(t, c.Set(t.Context(), key, []byte(value), 0))
}

// tap stands between a client and its sockets.
type tap struct {
	deaf     atomic.Bool // what the servers send is thrown away
	noPushes atomic.Bool // only their invalidations are

	held sync.RWMutex // while it is locked, what the servers send is kept back

	mu    sync.Mutex
	conns []net.Conn
	sent  map[string]string // by address
}

func (p *tap) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.conns = append(p.conns, conn)
	return tapped{conn, p}, nil
}

// count returns how often an argument has been sent, and to how many nodes.
func (p *tap) count(argument string) (times, nodes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, sent := range p.sent {
		n := strings.Count(sent, "\r\n"+argument+"\r\n")
		times, nodes = times+n, nodes+min(n, 1)
	}
	return times, nodes
}

func (p *tap) times(argument string) int {
	times, _ := p.count(argument)
	return times
}

// hold keeps replies back until release is called, which it may be more than once.
func (p *tap) hold() (release func()) {
	p.held.Lock()
	return sync.OnceFunc(p.held.Unlock)
}

func (p *tap) waitWhileHeld() {
	p.held.RLock()
	defer p.held.RUnlock()
}

func (p *tap) hangUp() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		conn.Close()
	}
}

var invalidation = regexp.MustCompile(`>2\r\n\$10\r\ninvalidate\r\n\*1\r\n\$\d+\r\n.*\r\n`)

type tapped struct {
	net.Conn
	tap *tap
}

func (c tapped) Write(data []byte) (int, error) {
	c.tap.mu.Lock()
	if c.tap.sent == nil {
		c.tap.sent = map[string]string{}
	}
	c.tap.sent[c.RemoteAddr().String()] += string(data)
	c.tap.mu.Unlock()
	return c.Conn.Write(data)
}

func (c tapped) Read(data []byte) (int, error) {
	for {
		n, err := c.Conn.Read(data)
		c.tap.waitWhileHeld()
		if c.tap.noPushes.Load() {
			n = copy(data, invalidation.ReplaceAll(data[:n], nil))
		}
		if err != nil || n > 0 && !c.tap.deaf.Load() {
			return n, err
		}
	}
}
