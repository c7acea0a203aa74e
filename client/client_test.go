package client_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"math"
	"net"
	"net/http/httptest"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/node/shoaltest"
)

func TestABadOptionIsNamed(t *testing.T) {
	for field, options := range map[string]client.Options{
		"Addrs is empty":         {},
		`"cache" is not host:po`: {Addrs: []string{"cache"}},
		"Timeout":                {Addrs: addrs, Timeout: -1},
		"LocalCopyTTL":           {Addrs: addrs, LocalCopyTTL: -1},
		"LocalCopyBytes":         {Addrs: addrs, LocalCopyBytes: -1},
		"SetJitter":              {Addrs: addrs, SetJitter: math.NaN()},
		"Name":                   {Addrs: addrs, Name: "two words"},
		`Copies["k"]`:            {Addrs: addrs, Copies: map[string]int{"k": 17}},
	} {
		_, err := client.New(options)
		assert.ErrorContains(t, err, field)
	}
}

func TestABadCallSendsNothing(t *testing.T) {
	var wire tap
	c, ctx := connect(t, client.Options{Dial: wire.dial}), t.Context()
	load := func(ttl time.Duration, options ...client.LoadOption) error {
		return second(c.GetOrLoad(ctx, "k", ttl, constant("v"), options...))
	}
	for i, err := range []error{
		c.Set(ctx, "k", nil, -1),
		c.MSet(ctx, map[string][]byte{"k": nil}, -1),
		second(c.Expire(ctx, "k", 0)),
		second(c.TryLock(ctx, "k", 0)),
		second(c.GetOrLoad(ctx, "k", 0, nil)),
		load(-1),
		load(time.Minute, client.Jitter(1)),
		load(time.Minute, client.RefreshAhead(time.Minute)),
		load(time.Minute, client.CacheNotFound(-1)),
		second(c.Do(ctx)),
		second(c.Do(ctx, "WATCH", "k")),
		second(c.Do(ctx, "subscribe", "k")),
		second(c.DoOnMasters(ctx, "GET", "k")),
		second(c.Pipeline(ctx, []string{"SET", "k", "v"}, []string{"LEASE.GET", "k"})),
	} {
		assert.ErrorContains(t, err, "shoal: ", "call %d", i)
	}
	assert.Zero(t, wire.times("k"))
}

func second[T any](_ T, err error) error { return err }

func TestJitterOnlyShortens(t *testing.T) {
	plain, jittery, ctx := connect(t, client.Options{}), connect(t, client.Options{SetJitter: 0.5}), t.Context()
	const ttl = 1000 * time.Hour
	for name, c := range map[string]struct {
		store func(key string) error
		most  float64
	}{
		"Set":                 {func(key string) error { return plain.Set(ctx, key, nil, ttl) }, 0},
		"Set with jitter":     {func(key string) error { return jittery.Set(ctx, key, nil, ttl) }, 0.5},
		"MSet with jitter":    {func(key string) error { return jittery.MSet(ctx, map[string][]byte{key: nil}, ttl) }, 0.5},
		"GetOrLoad":           {func(key string) error { return second(plain.GetOrLoad(ctx, key, ttl, constant(""))) }, 0.1},
		"GetOrLoad with none": {func(key string) error { return second(plain.GetOrLoad(ctx, key, ttl, constant(""), client.Jitter(0))) }, 0},
	} {
		least, most := 1.0, 0.0
		for i := range 100 {
			key := name + strconv.Itoa(i)
			require.NoError(t, c.store(key))
			cut := 1 - float64(must(plain.TTL(ctx, key)))/float64(ttl)
			least, most = min(least, cut), max(most, cut)
		}
		assert.InDelta(t, c.most/8, least, c.most/8+0.001, name)
		assert.InDelta(t, c.most*7/8, most, c.most/8+0.001, name)
	}
}

func TestALockIsOnlyItsHoldersToExtendOrRelease(t *testing.T) {
	c, ctx := connect(t, client.Options{}), t.Context()
	first := must(c.TryLock(ctx, "lock", time.Minute))
	require.ErrorIs(t, second(c.TryLock(ctx, "lock", time.Minute)), client.ErrLocked)
	brief, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
	defer cancel()
	require.ErrorIs(t, second(c.Lock(brief, "lock", time.Minute)), context.DeadlineExceeded)
	require.NoError(t, first.Extend(ctx, time.Hour))
	assert.Greater(t, must(c.TTL(ctx, "lock")), time.Minute)

	require.NoError(t, first.Extend(ctx, 10*time.Millisecond))
	next := must(c.Lock(ctx, "lock", time.Minute))
	assert.ErrorIs(t, first.Extend(ctx, time.Hour), client.ErrLockLost)
	assert.ErrorIs(t, first.Unlock(ctx), client.ErrLockLost)
	assert.NoError(t, next.Unlock(ctx))
	assert.ErrorIs(t, second(c.Get(ctx, "lock")), client.ErrMiss)
}

func TestAWriteWithoutAReplyIsNotRepeatedButAReadIs(t *testing.T) {
	var wire tap
	c, other, ctx := connect(t, client.Options{Dial: wire.dial}), connect(t, client.Options{}), t.Context()
	set(t, c, "n", "0")
	require.Equal(t, "0", get(ctx, c, "n"))
	wire.deaf.Store(true)
	written, read := make(chan error), make(chan string)
	go func() { written <- second(c.Incr(ctx, "n")) }()
	eventually(t, "the write is applied", func() bool { return get(ctx, other, "n") == "1" })
	go func() { read <- get(ctx, c, "n") }()
	eventually(t, "the read is sent", func() bool { return wire.times("GET") == 2 })
	wire.hangUp()
	wire.deaf.Store(false)

	assert.ErrorIs(t, <-written, client.ErrUnknownOutcome)
	assert.Equal(t, "1", <-read)
	assert.Equal(t, 1, wire.times("INCR"))
	assert.EqualValues(t, 1, c.Stats().UnknownOutcomes)
}

func TestADeadlineEndsACallAndSaysWhetherItWasSent(t *testing.T) {
	var wire tap
	c := connect(t, client.Options{Dial: wire.dial})
	set(t, c, "k", "v")
	wire.deaf.Store(true)
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	sent, unsent := c.Set(ctx, "k", nil, 0), c.Set(ctx, "k", nil, 0)
	assert.ErrorIs(t, sent, context.DeadlineExceeded)
	assert.ErrorIs(t, sent, client.ErrUnknownOutcome)
	assert.Equal(t, context.DeadlineExceeded, unsent)
}

func TestAClusterThatIsGoneIsUnavailable(t *testing.T) {
	cluster := shoaltest.Start(t, 1, 0)
	options := client.Options{Addrs: cluster.Addrs(), Timeout: 300 * time.Millisecond}
	c := connect(t, options)
	require.NoError(t, cluster.Close())
	assert.ErrorIs(t, c.Set(t.Context(), "k", nil, 0), client.ErrUnavailable)
	assert.ErrorIs(t, second(client.New(options)), client.ErrUnavailable)
}

// Were that master silent, each call that tried it would wait for the whole Timeout.
func TestCommandsWithoutKeysAvoidAMasterThatIsDown(t *testing.T) {
	c := connect(t, client.Options{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		if addr == addrs[2] {
			return nil, errors.New("unplugged")
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}})
	require.Error(t, second(c.DoOnNode(t.Context(), addrs[2], "PING")))
	for range 50 {
		// The client asks some master where the keys of ZUNION are.
		require.NoError(t, second(c.Do(t.Context(), "ZUNION", "1", "b")))
	}
	assert.Zero(t, c.Stats().Retries)
}

func TestCloseEndsAWaitingCall(t *testing.T) {
	holder := startLoad(t.Context(), connect(t, client.Options{}), "k")
	<-holder.started
	defer holder.finish("", nil)
	var wire tap
	c := connect(t, client.Options{Dial: wire.dial})
	waiter := startLoad(t.Context(), c, "k")
	eventually(t, "it waits", func() bool { return wire.times("WAIT") == 1 })
	c.Close()
	assert.Equal(t, client.ErrClosed.Error(), <-waiter.result)
	assert.ErrorIs(t, second(c.Get(t.Context(), "k")), client.ErrClosed)
}

func TestStatsAndEvents(t *testing.T) {
	var ops []string
	c, ctx := connect(t, client.Options{OnEvent: func(e client.Event) {
		ops = append(ops, e.Op+" "+e.Key+" "+strconv.FormatBool(e.Err == nil))
		assert.Positive(t, e.Duration)
	}}), t.Context()
	get(ctx, c, "a")
	must(c.GetOrLoad(ctx, "a", 0, constant("v")))
	must(c.MGet(ctx, "a", "b"))
	assert.Equal(t, []string{"Get a false", "Load a true", "Store a true", "GetOrLoad a true", "MGet  true"}, ops)
	stats := c.Stats()
	stats.HotKeys = 0 // the servers may still list those of other tests
	assert.Equal(t, client.Stats{Hits: 1, Misses: 3, Loads: 1}, stats)
}

func TestTLSChecksTheServer(t *testing.T) {
	web := httptest.NewTLSServer(nil) // for its certificate, which names 127.0.0.1
	web.Close()
	terminator := func(_ context.Context, network, addr string) (net.Conn, error) {
		node, err := net.Dial(network, addr)
		if err != nil {
			return nil, err
		}
		ours, theirs := net.Pipe()
		secure := tls.Server(theirs, &tls.Config{Certificates: web.TLS.Certificates})
		go func() { _, _ = io.Copy(node, secure); node.Close() }()
		go func() { _, _ = io.Copy(secure, node); theirs.Close() }()
		return ours, nil
	}
	roots := x509.NewCertPool()
	_, err := client.New(client.Options{Addrs: addrs[:1], Dial: terminator, TLS: &tls.Config{RootCAs: roots}})
	require.ErrorContains(t, err, "certificate")

	roots.AddCert(web.Certificate())
	c := connect(t, client.Options{Dial: terminator, TLS: &tls.Config{RootCAs: roots}})
	set(t, c, "k", "v")
	assert.Equal(t, "v", get(t.Context(), c, "k"))
}

func TestAReadDoesNotQueueBehindAHeldWrite(t *testing.T) {
	var wire tap
	nodes, ctx := shoaltest.Start(t, 1, 0).Addrs(), t.Context()
	c := connect(t, client.Options{Addrs: nodes, Dial: wire.dial})
	must(connect(t, client.Options{Addrs: nodes}).Do(ctx, "CLIENT", "PAUSE", "60000", "WRITE"))
	written := make(chan error, 1)
	go func() { written <- c.Set(ctx, "held", nil, 0) }()
	eventually(t, "the write is sent", func() bool { return wire.times("held") == 1 })
	assert.Equal(t, client.ErrMiss.Error(), get(ctx, c, "other"))
	assert.Empty(t, written)
	must(connect(t, client.Options{Addrs: nodes}).Do(ctx, "CLIENT", "UNPAUSE"))
	assert.NoError(t, <-written)
}
