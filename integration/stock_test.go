package integration

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidisaside"
	"github.com/redis/rueidis/rueidislock"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var otherClients = flag.String("clients", "", "the folder in which scripts/stock-clients has installed the clients for Node.js")

// throughFailovers has every shard change its master, and waits for progress before and after each.
func throughFailovers(c *harness.Cluster, waitProgress func()) {
	waitProgress()
	for _, tag := range c.Tags() {
		replica := c.ReplicaOf(tag)
		replica.Do("CLUSTER", "FAILOVER")
		replica.WaitInfo("role", "master")
		c.WaitHealthy()
		waitProgress()
	}
}

// round is one turn of an application on keys of its own that begin with key. n counts from 1.
type round func(ctx context.Context, key string, n int64) error

// errAgain ends a round that neither failed nor counts as progress.
var errAgain = errors.New("try again")

// repeatThroughFailovers repeats each round on every shard, and fails at the first error of any.
func repeatThroughFailovers(t *testing.T, c *harness.Cluster, rounds map[string]round) {
	var running sync.WaitGroup
	var stopped atomic.Bool
	done := map[string]*atomic.Int64{}
	defer running.Wait()
	defer stopped.Store(true)
	for name, play := range rounds {
		for _, tag := range c.Tags() {
			key, count := tag+name, new(atomic.Int64)
			done[key] = count
			running.Go(func() {
				for ; !stopped.Load(); time.Sleep(time.Millisecond) {
					ctx, cancel := context.WithTimeout(context.Background(), harness.WaitLimit)
					err := play(ctx, key, count.Load()+1)
					if cancel(); errors.Is(err, errAgain) {
						continue
					} else if err != nil {
						t.Errorf("%s, round %d: %v", key, count.Load()+1, err)
						return
					}
					count.Add(1)
				}
			})
		}
	}
	throughFailovers(c, func() {
		for key, count := range done {
			goal := count.Load() + 3
			harness.Wait(t, key, func() error {
				if t.Failed() {
					t.FailNow()
				}
				return harness.Unless(count.Load() >= goal, "it makes no progress")
			})
		}
	})
}

func counted(got, want int64, err error) error {
	return errors.Join(err, harness.Unless(got == want, "the count is %d, not %d", got, want))
}

const countingScript = "return redis.call('incr', KEYS[1] .. ':undeclared')"

func TestGoRedisThroughFailovers(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	stock := redis.NewClusterClient(&redis.ClusterOptions{Addrs: c.Addrs()})
	defer stock.Close()
	script := redis.NewScript(countingScript)

	// A subscription lasts across the failovers. A message may be lost while it reconnects.
	var subscriptions sync.Map
	defer subscriptions.Range(func(_, s any) bool { return s.(*redis.PubSub).Close() == nil })
	hears := func(subscribe func(context.Context, ...string) *redis.PubSub, publish func(context.Context, string, any) *redis.IntCmd) round {
		return func(ctx context.Context, key string, n int64) error {
			if n == 1 {
				subscriptions.Store(key, subscribe(context.Background(), key))
			}
			subscription, _ := subscriptions.Load(key)
			for ctx.Err() == nil {
				if err := publish(ctx, key, n).Err(); err != nil {
					return err
				}
				for again := time.After(100 * time.Millisecond); again != nil; {
					select {
					case m := <-subscription.(*redis.PubSub).Channel():
						if m.Payload == strconv.FormatInt(n, 10) {
							return nil
						}
					case <-again:
						again = nil
					}
				}
			}
			return ctx.Err()
		}
	}

	repeatThroughFailovers(t, c, map[string]round{
		"script": func(ctx context.Context, key string, n int64) error {
			got, err := script.Run(ctx, stock, []string{key}).Int64()
			return counted(got, n, err)
		},
		"transaction": func(ctx context.Context, key string, n int64) error {
			tx := stock.TxPipeline()
			tx.IncrBy(ctx, key, 2)
			got := tx.Decr(ctx, key)
			_, err := tx.Exec(ctx)
			return counted(got.Val(), n, err)
		},
		"watch": func(ctx context.Context, key string, n int64) (err error) {
			// go-redis hands a MOVED that the callback meets back to its caller.
			for err = redis.TxFailedErr; errors.Is(err, redis.TxFailedErr) || redis.HasErrorPrefix(err, "MOVED"); {
				err = stock.Watch(ctx, func(tx *redis.Tx) error {
					got, err := tx.StrLen(ctx, key).Result()
					if err != nil || got != n-1 {
						return counted(got, n-1, err)
					}
					queued, err := tx.TxPipelined(ctx, func(p redis.Pipeliner) error { return p.Append(ctx, key, "x").Err() })
					if redis.HasErrorPrefix(err, "EXECABORT") {
						return queued[0].Err() // as in Redis, a MOVED after MULTI is the reply to the command that met it
					}
					return err
				}, key)
			}
			return err
		},
		"queue": func(ctx context.Context, key string, n int64) error {
			pushed := make(chan error, 1)
			time.AfterFunc(time.Millisecond, func() { pushed <- stock.RPush(ctx, key, n).Err() })
			popped, err := stock.BLPop(ctx, harness.WaitLimit, key).Result()
			return errors.Join(err, <-pushed, harness.Unless(fmt.Sprint(popped) == fmt.Sprint([]any{key, n}), "popped %v", popped))
		},
		"channel":       hears(stock.Subscribe, stock.Publish),
		"shard-channel": hears(stock.SSubscribe, stock.SPublish),
	})
}

func TestRueidisThroughFailovers(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1)
	options := func() rueidis.ClientOption { return rueidis.ClientOption{InitAddress: c.Addrs()} }
	stock, err := rueidis.NewClient(options())
	require.NoError(t, err)
	defer stock.Close()
	aside, err := rueidisaside.NewClient(rueidisaside.ClientOption{ClientOption: options()})
	require.NoError(t, err)
	defer aside.Close()
	var lockers [2]rueidislock.Locker
	for i := range lockers {
		lockers[i], err = rueidislock.NewLocker(rueidislock.LockerOption{ClientOption: options()})
		require.NoError(t, err)
		defer lockers[i].Close()
	}
	script := rueidis.NewLuaScript(countingScript)

	// A cached copy lasts an hour, so only an invalidation lets a round end.
	untilFresh := func(ctx context.Context, want int64, read func() (string, error)) error {
		for ; ctx.Err() == nil; time.Sleep(time.Millisecond) {
			if got, err := read(); err != nil || got == strconv.FormatInt(want, 10) {
				return err
			}
		}
		return errors.New("the copy stays stale")
	}
	var hits atomic.Int64
	repeatThroughFailovers(t, c, map[string]round{
		"script": func(ctx context.Context, key string, n int64) error {
			got, err := script.Exec(ctx, stock, []string{key}, nil).AsInt64()
			return counted(got, n, err)
		},
		"cache": func(ctx context.Context, key string, n int64) error {
			got, err := stock.Do(ctx, stock.B().Incr().Key(key).Build()).AsInt64()
			read := func() (string, error) {
				reply := stock.DoCache(ctx, stock.B().Get().Key(key).Cache(), time.Hour)
				if reply.IsCacheHit() {
					hits.Add(1)
				}
				return reply.ToString()
			}
			return errors.Join(counted(got, n, err), untilFresh(ctx, n, read), untilFresh(ctx, n, read))
		},
		"aside": func(ctx context.Context, key string, n int64) error {
			return errors.Join(aside.Del(ctx, key), untilFresh(ctx, n, func() (string, error) {
				return aside.Get(ctx, time.Hour, key, func(context.Context, string) (string, error) { return strconv.FormatInt(n, 10), nil })
			}))
		},
		"lock": func(ctx context.Context, key string, n int64) error {
			// On a busy machine, and any server, its 20 ms can run out with nothing sent that would wake it.
			attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
			defer cancel()
			held, release, err := lockers[n%2].WithContext(attempt, key)
			if errors.Is(err, context.DeadlineExceeded) {
				t.Logf("%s, round %d: no lock in time", key, n)
				return errAgain
			} else if err != nil {
				return err
			}
			defer release()
			_, releaseOther, err := lockers[1-n%2].TryWithContext(ctx, key)
			if err == nil {
				defer releaseOther()
			}
			return harness.Unless(err != nil || held.Err() != nil, "two hold the lock")
		},
	})
	require.Positive(t, hits.Load())
}

// TestOtherStockClientsThroughFailovers runs programs that print "done" after each
// round on all shards, and that exit with 0 only when asked to stop.
func TestOtherStockClientsThroughFailovers(t *testing.T) {
	t.Parallel()
	if *otherClients == "" {
		t.Skip("run scripts/stock-clients")
	}
	for _, program := range []struct {
		argv  []string
		names string
	}{
		{[]string{"node", filepath.Join(*otherClients, "clients.mjs")}, "ioredis node-redis redlock rate-limiter-flexible bullmq"},
		{[]string{"/usr/bin/python3", filepath.Join(*otherClients, "clients.py")}, "python3-redis"},
	} {
		for name := range strings.FieldsSeq(program.names) {
			t.Run(name, func(t *testing.T) {
				c := harness.StartCluster(t, 3, 1)
				p := harness.Spawn(t, append(append(program.argv, name, c.Nodes[0].IP, strconv.Itoa(c.Nodes[0].Port)), c.Tags()...)...)
				rounds := func() int { return strings.Count(p.Output(), "done\n") }
				complaints := func() string { return strings.ReplaceAll(p.Output(), "done\n", "") }
				throughFailovers(c, func() {
					goal := rounds() + 10
					harness.Wait(t, "progress", func() error {
						require.False(t, p.Exited(), complaints())
						return harness.Unless(rounds() >= goal, "%d rounds\n%s", rounds(), complaints())
					})
				})
				p.Signal(syscall.SIGTERM)
				require.Zero(t, p.Wait(), complaints())
				t.Logf("%d rounds\n%s", rounds(), complaints())
			})
		}
	}
}
