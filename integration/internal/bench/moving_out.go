package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// The clients beside a backup each send a command, wait for its reply, and pause.
const (
	backupClients = 12
	backupPause   = time.Millisecond
)

func backUp(b *bench, work string, data harness.Dataset) {
	fmt.Printf("3+3 with %d keys. %d clients send GETs and SETs by turns, with a pause of %v after each reply. The tool runs on the same machine.\n",
		data.Keys, backupClients, backupPause)
	harness.Must(b, harness.Run(func(t harness.T) {
		c, dir := harness.StartCluster(t, 3, 1, b.shoal(), sharedCores()), t.TempDir()
		data.Write(t, c.Masters()...)
		keys := map[*harness.Node][]int{}
		for _, n := range c.Masters() {
			keys[n] = data.ServedBy(n)
		}
		during := func(job func(harness.T, recorder)) func(harness.T, recorder) {
			return func(t harness.T, record recorder) {
				times := timeCommands(t, data, keys, func() { job(t, record) })
				record(work, "median ms", quantile(times, 0.5))
				record(work, "p99 ms", quantile(times, 0.99))
				record(work, "p99.9 ms", quantile(times, 0.999))
			}
		}
		b.compare(
			side{"During a backup", during(func(t harness.T, record recorder) {
				tool, began := harness.Spawn(t, harness.Binary(t), "backup", dir, "--addr", c.Nodes[0].Addr()), time.Now()
				record(work, "tool's peak MB", float64(peakUntilExit(tool))/1e6)
				record(work, "seconds", time.Since(began).Seconds())
				isWhole := tool.Wait() == 0 && strings.Contains(tool.Output(), fmt.Sprint("Backed up ", data.Keys, " keys"))
				harness.Must(t, harness.Unless(isWhole, "the backup failed:\n%s", tool.Output()))
			})},
			side{"Without", during(func(harness.T, recorder) { time.Sleep(3 * time.Second) })},
		)
	}))
}

// timeCommands returns the milliseconds of each command that clients send while job runs. keys are those of each master.
func timeCommands(t harness.T, data harness.Dataset, keys map[*harness.Node][]int, job func()) []float64 {
	var stopping atomic.Bool
	var clients sync.WaitGroup
	var times [backupClients][]float64
	next, value := 0, data.Value(0)
	for master, served := range keys {
		for range backupClients / len(keys) {
			conn, own := master.Dial(), &times[next]
			next++
			clients.Go(func() {
				defer conn.Close()
				for n := 0; !stopping.Load(); n++ {
					command := []string{"GET", data.Key(served[rand.N(len(served))])}
					if n%2 == 1 {
						command = []string{"SET", command[1], value}
					}
					began := time.Now()
					if _, err := conn.Do(command...); err != nil {
						t.Errorf("%s: %v", command[0], err)
						return
					}
					*own = append(*own, milliseconds(time.Since(began)))
					time.Sleep(backupPause)
				}
			})
		}
	}
	func() {
		defer clients.Wait()
		defer stopping.Store(true)
		job()
	}()
	return slices.Concat(times[:]...)
}

func exportWrites(b *bench, work string, data harness.Dataset) {
	duration := pick(b, 10*time.Second, 5*time.Second)
	fmt.Printf("One node with %d keys is exported to a standalone Redis, and then takes %d SETs a second for %v.\n", data.Keys, followedPerSecond, duration)
	b.compare(side{"Shoal", func(t harness.T, record recorder) {
		source, redis := harness.StartNode(t, b.shoal()), harness.StartNode(t, harness.Redis())
		data.Write(t, source)
		tool, began := harness.Spawn(t, harness.Binary(t), "export", "redis://"+redis.Addr(), "--addr", source.Addr(), "--follow"), time.Now()
		harness.WaitUpTo(t, importLimit, "the export", func() error {
			return harness.Unless(strings.Contains(tool.Output(), "safe to switch"), "it has printed:\n%s", tool.Output())
		})
		record(work, "seconds to copy", time.Since(began).Seconds())
		var writing sync.WaitGroup
		end := time.Now().Add(duration)
		writing.Go(func() { record(work, "writes a second", writeSteadily(t, source.Dial(), data, end)) })
		lags := measureLag(t, source, []string{redis.Addr()}, end)
		writing.Wait()
		record(work, "median lag ms", quantile(lags, 0.5))
		record(work, "worst lag ms", slices.Max(lags))
		record(work, "tool's peak MB", float64(tool.PeakRSS())/1e6)
		tool.Signal(syscall.SIGINT)
		harness.Must(t, harness.Unless(tool.Wait() == 0, "the export failed:\n%s", tool.Output()))
		checkCount(t, int(source.Do("DBSIZE").Int), []*harness.Node{redis})
	}})
}
