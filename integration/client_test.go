package integration

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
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

// goClient connects Shoal's own client, through one seed.
func goClient(t *testing.T, seed *harness.Node, options client.Options) *client.Client {
	t.Helper()
	options.Addrs = []string{seed.Addr()}
	c, err := client.New(options)
	require.NoError(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// result joins what a call returned, to be compared in one go.
func result[T any](value T, err error) string {
	if err != nil {
		return err.Error()
	}
	if data, ok := any(value).([]byte); ok {
		return string(data)
	}
	return fmt.Sprint(value)
}

func TestClientRunsPlainCommandsAlikeOnShoalAndRedis(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]harness.Option{"Shoal": nil, "Redis": {harness.Redis()}} {
		t.Run(name, func(t *testing.T) {
			cluster := harness.StartCluster(t, 3, 0, options...)
			c := goClient(t, cluster.Nodes[0], client.Options{Name: "plain"})
			checkClientBulk(t, c)
			checkClientSingleKeys(t, c)
			checkClientOwnCommands(t, c)
			checkClientTransactions(t, c)
			checkClientScripts(t, c)
			checkClientSubscriptions(t, c)
			assert.Zero(t, c.Stats().Redirects, "every command went straight to its node")

			harness.Wait(t, "a local copy", func() error {
				require.Equal(t, "10", result(c.Get(t.Context(), "n")))
				return harness.Unless(c.Stats().LocalReads > 0, "none yet")
			})
			cluster.Do("SET", "n", "11")
			waitClientReads(t, c, "n", "11")
			checkClientLoads(t, cluster.Nodes[0])
		})
	}
}

func waitClientReads(t *testing.T, c *client.Client, key, want string) {
	t.Helper()
	harness.Wait(t, key+" to read "+want, func() error {
		got := result(c.Get(t.Context(), key))
		return harness.Unless(got == want, "it reads %q", got)
	})
}

func checkClientBulk(t *testing.T, c *client.Client) {
	ctx, values := t.Context(), map[string][]byte{"": {}, "binary\x00\r\n\xff": []byte("\r\n\x00"), "large": make([]byte, 3<<20)}
	for i := range 3000 {
		values["spread:"+strconv.Itoa(i)], values["{together}"+strconv.Itoa(i)] = []byte(strconv.Itoa(i)), []byte(strconv.Itoa(-i))
	}
	keys := slices.Sorted(maps.Keys(values))
	require.NoError(t, c.MSet(ctx, values, time.Hour))

	got, err := c.MGet(ctx, append(keys, "absent")...)
	require.NoError(t, err)
	for i, key := range keys {
		require.Equal(t, values[key], got[i], key)
	}
	assert.Nil(t, got[len(keys)])

	scanned := map[string]bool{}
	for key, err := range c.Scan(ctx, "") {
		require.NoError(t, err)
		scanned[key] = true
	}
	assert.Equal(t, keys, slices.Sorted(maps.Keys(scanned)))
	assert.Equal(t, strconv.Itoa(len(keys)), result(c.Del(ctx, append(keys, "absent")...)))
}

func checkClientSingleKeys(t *testing.T, c *client.Client) {
	ctx, miss := t.Context(), client.ErrMiss.Error()
	assert.Equal(t, miss, result(c.Get(ctx, "n")))
	assert.Equal(t, miss, result(c.TTL(ctx, "n")))
	assert.Equal(t, "false", result(c.Expire(ctx, "n", time.Hour)))
	assert.Equal(t, "1", result(c.Incr(ctx, "n")))
	assert.Equal(t, "10", result(c.IncrBy(ctx, "n", 9)))
	assert.Equal(t, "0s", result(c.TTL(ctx, "n")))
	assert.Equal(t, "true", result(c.Expire(ctx, "n", time.Hour)))
	assert.Regexp(t, "^(1h0m0s|59m)", result(c.TTL(ctx, "n")))

	lock, err := c.TryLock(ctx, "lock", time.Minute)
	require.NoError(t, err)
	assert.Equal(t, client.ErrLocked.Error(), result(c.TryLock(ctx, "lock", time.Minute)))
	_, err = c.Incr(ctx, "lock")
	assert.Equal(t, client.ServerError("ERR value is not an integer or out of range"), err)
	assert.NoError(t, lock.Extend(ctx, time.Hour))
	assert.NoError(t, lock.Unlock(ctx))
	assert.ErrorIs(t, lock.Unlock(ctx), client.ErrLockLost)
}

func checkClientOwnCommands(t *testing.T, c *client.Client) {
	ctx := t.Context()
	replies, err := c.Pipeline(ctx,
		[]string{"HSET", "hash", "field", "1.5"}, []string{"GET", "hash"}, []string{"HGETALL", "hash"},
		[]string{"object", "encoding", "n"}, []string{"GET", "absent"}, []string{"ECHO", "hi"})
	require.ErrorContains(t, err, "WRONGTYPE")
	assert.Equal(t, "1", result(replies[0].Int()))
	assert.Equal(t, err, replies[1].Err())
	fields, err := replies[2].List()
	require.NoError(t, err)
	assert.Equal(t, "1.5", result(fields[1].Float()))
	assert.NoError(t, replies[3].Err())
	assert.True(t, replies[4].IsNull())
	assert.Equal(t, "hi", result(replies[5].Text()))
	assert.Equal(t, "[[] [49 48]]", result(c.MGet(ctx, "hash", "n")))
	assert.Contains(t, result(c.Do(ctx, "GET")), "wrong number of arguments")
	assert.Contains(t, result(c.Do(ctx, "NOSUCH")), "unknown command")

	names, err := c.DoOnMasters(ctx, "CLIENT", "GETNAME")
	require.NoError(t, err)
	require.Len(t, names, 3)
	for _, name := range names {
		assert.Equal(t, "plain", result(name.Text()))
	}
}

func TestClientFollowsASlotThatRedisIsMigrating(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 0, harness.Redis())
	source := cluster.MasterOf("k")
	target, slot := cluster.Others(source)[0], strconv.Itoa(harness.Slot("k"))
	c, ctx := goClient(t, source, client.Options{}), t.Context()
	require.Equal(t, "1", result(c.Incr(ctx, "k")))
	sub, err := c.SSubscribe(ctx, "k")
	require.NoError(t, err)
	defer sub.Close()

	target.Do("CLUSTER", "SETSLOT", slot, "IMPORTING", source.ID())
	source.Do("CLUSTER", "SETSLOT", slot, "MIGRATING", target.ID())
	source.Do("MIGRATE", target.IP, strconv.Itoa(target.Port), "k", "0", "30000")
	assert.Equal(t, "2", result(c.Incr(ctx, "k")), "by ASK")
	assert.Equal(t, []string{"k"}, scannedKeys(t, c), "it is on a node that does not own its slot")
	_, err = c.Watch(ctx, []string{"k"}, func(tx *client.Tx) error {
		tx.Queue("EVAL", "return redis.call('incr', KEYS[1])", "1", "k")
		return nil
	})
	require.NoError(t, err)
	target.Do("CLUSTER", "SETSLOT", slot, "NODE", target.ID())
	source.Do("CLUSTER", "SETSLOT", slot, "NODE", target.ID())
	assert.Equal(t, "4", result(c.Incr(ctx, "k")), "by MOVED")
	assert.Equal(t, "gap", heard(t, sub))
	require.NoError(t, c.SPublish(ctx, "k", []byte("moved")))
	assert.Equal(t, "k moved", heard(t, sub))
}

func TestClientAuthenticates(t *testing.T) {
	t.Parallel()
	n, ctx := harness.StartNode(t), t.Context()
	n.Do("ACL", "SETUSER", "app", "on", ">app's", "~*", "+@all", "-command")
	n.Do("CONFIG", "SET", "requirepass", "secret")
	addrs := []string{n.Addr()}
	assert.Contains(t, result(client.New(client.Options{Addrs: addrs})), "NOAUTH")
	assert.Contains(t, result(client.New(client.Options{Addrs: addrs, Password: "wrong"})), "WRONGPASS")
	assert.Equal(t, "1", result(goClient(t, n, client.Options{Password: "secret"}).Incr(ctx, "n")))

	// Without COMMAND the client cannot tell which keys Do writes, and still reads its own writes.
	app := goClient(t, n, client.Options{Username: "app", Password: "app's"})
	for i := 2; i < 100; i++ {
		_, err := app.Do(ctx, "INCR", "n")
		require.NoError(t, err)
		require.Equal(t, strconv.Itoa(i), result(app.Get(ctx, "n")))
	}
}

// The client's Timeout is far above WaitLimit, so only finding the successor can end a call.
func TestClientWithOneSeedOutlivesIt(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1)
	for _, fault := range []struct {
		name          string
		lose, restore func(*harness.Node)
	}{
		{"killed", (*harness.Node).Kill, (*harness.Node).Start},
		{"silent", (*harness.Node).Pause, (*harness.Node).Resume},
	} {
		key := fault.name
		master := cluster.MasterOf(key)
		c := goClient(t, master, client.Options{Timeout: time.Hour})
		idle := goClient(t, master, client.Options{Timeout: time.Hour})
		require.Equal(t, client.ErrMiss.Error(), result(idle.Get(t.Context(), key)))

		var acknowledged, unknown atomic.Int64
		var stop atomic.Bool
		var sums sync.Map
		var writers sync.WaitGroup
		t.Cleanup(writers.Wait)
		for range 16 {
			writers.Go(func() {
				for ; !stop.Load(); time.Sleep(time.Millisecond) {
					sum, err := c.Incr(t.Context(), key)
					if errors.Is(err, client.ErrUnknownOutcome) {
						unknown.Add(1)
						continue
					}
					if !assert.NoError(t, err, key) {
						return
					}
					_, seen := sums.LoadOrStore(sum, true)
					assert.False(t, seen, "%d was acknowledged twice", sum)
					acknowledged.Add(1)
				}
			})
		}
		progress := func() {
			goal := acknowledged.Load() + 200
			harness.Wait(t, "writes", func() error { return harness.Unless(acknowledged.Load() > goal, "too few") })
		}
		progress()
		fault.lose(master)
		ctx, cancel := context.WithTimeout(t.Context(), harness.WaitLimit)
		defer cancel()
		_, err := c.Get(ctx, key)
		require.NoError(t, err, "a read is retried")
		progress()
		stop.Store(true)
		writers.Wait()

		again, cancel := context.WithTimeout(t.Context(), harness.WaitLimit)
		defer cancel()
		total, err := strconv.ParseInt(result(idle.Get(again, key)), 10, 64)
		require.NoError(t, err)
		assert.GreaterOrEqual(t, total, acknowledged.Load(), key)
		assert.LessOrEqual(t, total, acknowledged.Load()+unknown.Load(), key)
		fault.restore(master)
		cluster.WaitHealthy()
	}
}

func TestClientNeverResendsAWriteThatASilentMasterMayHave(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1)
	master := cluster.MasterOf("n")
	c, ctx := goClient(t, master, client.Options{Timeout: harness.WaitLimit}), t.Context()
	require.Equal(t, "1", result(c.Incr(ctx, "n")))
	master.Pause()
	_, err := c.Incr(ctx, "n")
	require.ErrorIs(t, err, client.ErrUnknownOutcome)
	assert.NotErrorIs(t, err, client.ErrUnavailable)
	assert.Equal(t, "2", result(c.Incr(ctx, "n")), "the successor never saw the write")
}

func TestClientScansEveryKeyAcrossAFailover(t *testing.T) {
	t.Parallel()
	cluster := harness.StartCluster(t, 3, 1)
	data := harness.Dataset{Prefix: "scan:", Keys: 9000, ValueSize: 20}
	data.Write(t, cluster.Masters()...)
	seen := map[string]bool{}
	for key, err := range goClient(t, cluster.Nodes[0], client.Options{Timeout: harness.WaitLimit}).Scan(t.Context(), "scan:*") {
		require.NoError(t, err)
		require.True(t, strings.HasPrefix(key, data.Prefix))
		if len(seen) == 0 {
			cluster.MasterOf(key).Kill()
		}
		seen[key] = true
	}
	assert.Equal(t, data.Keys, len(seen))
}

func TestClientSpeaksMutualTLS(t *testing.T) {
	t.Parallel()
	dir, authority := t.TempDir(), harness.Certify(t, "authority", nil)
	own, port := harness.SavePEM(t, filepath.Join(dir, "node.pem"), harness.Certify(t, "node", authority)), strconv.Itoa(harness.Ports(t, 1))
	n := harness.StartNode(t, harness.With("tls-port", port), harness.With("tls-cert-file", own), harness.With("tls-key-file", own),
		harness.With("tls-ca-cert-file", harness.SavePEM(t, filepath.Join(dir, "ca.pem"), authority)), harness.With("tls-cluster", "yes"))
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(authority.Leaf)
	options := client.Options{Addrs: []string{n.IP + ":" + port}, TLS: config}
	_, err := client.New(options)
	require.Error(t, err, "it has shown no certificate")

	config.Certificates = []tls.Certificate{*harness.Certify(t, "app", authority)}
	c, err := client.New(options)
	require.NoError(t, err)
	defer c.Close()
	assert.Equal(t, "v", result(c.GetOrLoad(t.Context(), "k", 0, loadOf("v"))))
	assert.Equal(t, "v", n.Do("GET", "k").Str)
}
