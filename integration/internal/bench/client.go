package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const clientCallers = 64

func init() {
	register("client", "the Go client against go-redis and rueidis, on Shoal 3+3", clientSpeed)
}

// cacheClient is what the compared clients have in common. A miss is an error.
type cacheClient struct {
	get func(ctx context.Context, key string) ([]byte, error)
	set func(ctx context.Context, key string, value []byte) error
}

// connector opens a client with its default options, until t ends.
type connector func(t harness.T, seed *harness.Node) cacheClient

func openOwn(t harness.T, seed *harness.Node) *client.Client {
	c, err := client.New(client.Options{Addrs: []string{seed.Addr()}})
	harness.Must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

func connectOwn(t harness.T, seed *harness.Node) cacheClient {
	c := openOwn(t, seed)
	return cacheClient{c.Get, func(ctx context.Context, key string, value []byte) error { return c.Set(ctx, key, value, 0) }}
}

func connectGoRedis(t harness.T, seed *harness.Node) cacheClient {
	c := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{seed.Addr()}})
	t.Cleanup(func() { c.Close() })
	return cacheClient{
		func(ctx context.Context, key string) ([]byte, error) { return c.Get(ctx, key).Bytes() },
		func(ctx context.Context, key string, value []byte) error { return c.Set(ctx, key, value, 0).Err() },
	}
}

func connectRueidis(t harness.T, seed *harness.Node) cacheClient {
	c, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{seed.Addr()}})
	harness.Must(t, err)
	t.Cleanup(c.Close)
	return cacheClient{
		func(ctx context.Context, key string) ([]byte, error) {
			return c.Do(ctx, c.B().Get().Key(key).Build()).AsBytes()
		},
		func(ctx context.Context, key string, value []byte) error {
			return c.Do(ctx, c.B().Set().Key(key).Value(rueidis.BinaryString(value)).Build()).Error()
		},
	}
}

// filledCluster starts 3+3 with 100,000 keys, and returns their names.
func filledCluster(t harness.T, options ...harness.Option) (*harness.Cluster, []string) {
	data := harness.Dataset{Prefix: "key:", Keys: 100_000, ValueSize: valueSize}
	c := harness.StartCluster(t, 3, 1, options...)
	data.Write(t, c.Masters()...)
	keys := make([]string, data.Keys)
	for i := range keys {
		keys[i] = data.Key(i)
	}
	return c, keys
}

// repeat has so many callers each make one call after another. Reading the clock
// costs as much as some calls, so only one in timeEvery is timed.
func repeat(t harness.T, callers int, duration time.Duration, call func(caller int) error) speed {
	const timeEvery = 16
	var stop atomic.Bool
	var calls atomic.Int64
	var group errgroup.Group
	latencies := make([][]float64, callers)
	start := time.Now()
	time.AfterFunc(duration, func() { stop.Store(true) })
	for caller := range callers {
		group.Go(func() (err error) {
			for ; err == nil && !stop.Load(); calls.Add(timeEvery) {
				began := time.Now()
				err = call(caller)
				latencies[caller] = append(latencies[caller], milliseconds(time.Since(began)))
				for i := 1; i < timeEvery && err == nil; i++ {
					err = call(caller)
				}
			}
			return err
		})
	}
	harness.Must(t, group.Wait())
	perSecond := float64(calls.Load()) / time.Since(start).Seconds()
	return speed{commands: int(calls.Load()), perSecond: perSecond, p99: quantile(slices.Concat(latencies...), 0.99)}
}

func ownCPU(t harness.T) time.Duration {
	var usage syscall.Rusage
	harness.Must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// profileSelf is profile for the clients, which run in this process.
func (b *bench) profileSelf(work string) (stop func()) {
	if b.profileDir == "" {
		return func() {}
	}
	file, err := os.Create(filepath.Join(b.profileDir, notInFileName.ReplaceAllString(work, "-")+".prof"))
	harness.Must(b, err)
	harness.Must(b, pprof.StartCPUProfile(file))
	return func() {
		pprof.StopCPUProfile()
		harness.Must(b, file.Close())
	}
}

func clientSpeed(b *bench) {
	duration := pick(b, time.Second, 400*time.Millisecond)
	cluster, keys := filledCluster(b, b.shoal(), sharedCores()) // the clients take turns on it
	fmt.Printf("One client with default options and %d callers; 100,000 uniform keys of %d bytes; nothing pinned; %v a case.\n",
		clientCallers, valueSize, duration)
	with := func(name string, connect connector) side {
		return side{name, func(t harness.T, record recorder) {
			c, ctx, value := connect(t, cluster.Nodes[0]), context.Background(), make([]byte, valueSize)
			run := func(writePercent int, duration time.Duration) speed {
				return repeat(t, clientCallers, duration, func(int) (err error) {
					if key := keys[rand.IntN(len(keys))]; rand.IntN(100) < writePercent {
						err = c.set(ctx, key, value)
					} else {
						_, err = c.get(ctx, key)
					}
					return err
				})
			}
			run(0, duration/10) // opens the connections
			for _, m := range []mix{{name: "GET"}, {name: "90% GET", writePercent: 10}, {name: "SET", writePercent: 100}} {
				b.measure(record, m.name, cluster.Nodes, func() speed {
					defer b.profileSelf(m.name + " " + name)()
					before := ownCPU(t)
					s := run(m.writePercent, duration)
					record(m.name, "client CPU µs/command", (ownCPU(t)-before).Seconds()*1e6/float64(s.commands))
					return s
				})
			}
		}}
	}
	b.compare(with("client", connectOwn), with("go-redis", connectGoRedis), with("rueidis", connectRueidis))
}
