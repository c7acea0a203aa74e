package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	followedPerSecond = 50_000
	// importLimit is how long an import or a load may take.
	importLimit = 5 * time.Minute
)

func init() {
	register("moving", "importing from Redis, backing up, and exporting to Redis", moving)
}

// movingCases run once for each number of keys. Their names, such as "import, 1M keys", are what -only matches.
var movingCases = []movingCase{{"import", importFile}, {"follow", followWrites}, {"backup", backUp}, {"export", exportWrites}}

type movingCase struct {
	name string
	run  func(b *bench, work string, data harness.Dataset)
}

func moving(b *bench) {
	for _, keys := range pick(b, []int{1_000_000, 10_000_000}, []int{1_000_000}) {
		for _, c := range movingCases {
			if work := fmt.Sprintf("%s, %dM keys", c.name, keys/1_000_000); b.wants(work) {
				c.run(b, work, harness.Dataset{Prefix: "key:", Keys: keys, ValueSize: valueSize})
				fmt.Println()
			}
		}
	}
}

var loadTime = regexp.MustCompile(`DB loaded from disk: ([\d.]+) seconds`)

func importFile(b *bench, work string, data harness.Dataset) {
	fmt.Printf("An RDB file of %d keys with %d bytes each. Shoal's time is the whole run of the tool, and Redis's is what it logs for loading.\n", data.Keys, valueSize)
	dir := b.TempDir()
	harness.Must(b, harness.Run(func(t harness.T) {
		redis := harness.StartNode(t, harness.Redis(), harness.With("dir", dir))
		data.Write(t, redis)
		redis.Do("BGSAVE")
		harness.WaitUpTo(t, importLimit, "the file", func() error { return harness.Unless(redis.Info("rdb_bgsave_in_progress") == "0", "it is being saved") })
	}))
	into := func(start func(harness.T) []*harness.Node) func(harness.T, recorder) {
		return func(t harness.T, record recorder) {
			masters := start(t)
			binary, began := harness.Binary(t), time.Now()
			tool := harness.Spawn(t, binary, "import", filepath.Join(dir, "dump.rdb"), "--addr", masters[0].Addr())
			peak := peakUntilExit(tool)
			record(work, "seconds", time.Since(began).Seconds())
			record(work, "tool's peak MB", float64(peak)/1e6)
			harness.Must(t, harness.Unless(tool.Wait() == 0, "the import failed:\n%s", tool.Output()))
			checkCount(t, data.Keys, masters)
		}
	}
	load := func(t harness.T, record recorder) {
		redis := harness.StartNode(t, harness.Redis(), harness.With("dir", dir))
		harness.WaitUpTo(t, importLimit, "the load", func() error { return harness.Unless(loadTime.MatchString(redis.Log()), "it is not over") })
		seconds, err := strconv.ParseFloat(loadTime.FindStringSubmatch(redis.Log())[1], 64)
		harness.Must(t, err)
		record(work, "seconds", seconds)
		checkCount(t, data.Keys, []*harness.Node{redis})
	}
	cores := sharedCores()
	b.compare(
		side{"One node", into(func(t harness.T) []*harness.Node { return []*harness.Node{harness.StartNode(t, b.shoal())} })},
		side{"Redis", load},
		side{"3+3", into(func(t harness.T) []*harness.Node { return harness.StartCluster(t, 3, 1, b.shoal(), cores).Masters() })},
	)
}

var peakLine = regexp.MustCompile(`VmHWM:\s+(\d+) kB`)

// peakSoFar returns the highest resident size of a process in bytes, or 0 once it has ended.
// What the kernel reports at its exit would include the size of this process, from before the exec.
func peakSoFar(pid int) int64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := peakLine.FindSubmatch(status)
	if match == nil {
		return 0
	}
	kb, _ := strconv.ParseInt(string(match[1]), 10, 64)
	return kb << 10
}

func checkCount(t harness.T, want int, masters []*harness.Node) {
	var keys int64
	for _, n := range masters {
		keys += n.Do("DBSIZE").Int
	}
	harness.Must(t, harness.Unless(keys == int64(want), "there are %d keys, not %d", keys, want))
}

func followWrites(b *bench, work string, data harness.Dataset) {
	duration := pick(b, 10*time.Second, 5*time.Second)
	fmt.Printf("A standalone Redis with %d keys takes %d SETs a second for %v, and 3+3 follows it.\n", data.Keys, followedPerSecond, duration)
	fmt.Println("The lag is the time until one more write to Redis can be read from Shoal, taken 20 times a second.")
	cores := sharedCores()
	b.compare(side{"Shoal", func(t harness.T, record recorder) {
		redis, c := harness.StartNode(t, harness.Redis()), harness.StartCluster(t, 3, 1, b.shoal(), cores)
		data.Write(t, redis)
		tool := harness.Spawn(t, harness.Binary(t), "import", "redis://"+redis.Addr(), "--addr", c.Nodes[0].Addr(), "--follow")
		harness.WaitUpTo(t, importLimit, "the import", func() error {
			return harness.Unless(strings.Contains(tool.Output(), "safe to switch"), "it has printed:\n%s", tool.Output())
		})
		var writing sync.WaitGroup
		end := time.Now().Add(duration)
		writing.Go(func() { record(work, "writes a second", writeSteadily(t, redis.Dial(), data, end)) })
		lags := measureLag(t, redis, c.Addrs(), end)
		writing.Wait()
		record(work, "median lag ms", quantile(lags, 0.5))
		record(work, "worst lag ms", slices.Max(lags))
		record(work, "tool's peak MB", float64(tool.PeakRSS())/1e6)
		tool.Signal(syscall.SIGINT)
		harness.Must(t, harness.Unless(tool.Wait() == 0, "the import failed:\n%s", tool.Output()))
		checkCount(t, int(redis.Do("DBSIZE").Int), c.Masters())
	}})
}

// writeSteadily sets random keys until end, and returns how many a second.
func writeSteadily(t harness.T, conn *harness.Conn, data harness.Dataset, end time.Time) float64 {
	const pipeline = 100
	began, value, sent := time.Now(), data.Value(0), 0
	for ; time.Now().Before(end); sent += pipeline {
		time.Sleep(time.Until(began.Add(time.Duration(sent) * time.Second / followedPerSecond)))
		for range pipeline {
			conn.Send("SET", data.Key(rand.N(data.Keys)), value)
		}
		for range pipeline {
			if _, err := conn.Receive(); err != nil {
				t.Errorf("a write to the source: %v", err)
				return 0
			}
		}
	}
	return float64(sent) / time.Since(began).Seconds()
}

// measureLag returns milliseconds.
func measureLag(t harness.T, source *harness.Node, target []string, end time.Time) (lags []float64) {
	const pause = 50 * time.Millisecond
	conn, router := source.Dial(), harness.NewRouter(target)
	defer router.Close()
	for n := 0; time.Now().Before(end); n++ {
		key, began := fmt.Sprint("marker:", n), time.Now()
		_, err := conn.Do("SET", key, "1")
		harness.Must(t, err)
		for found := false; !found; time.Sleep(time.Millisecond) {
			reply, err := router.Do("EXISTS", key)
			harness.Must(t, err)
			harness.Must(t, harness.Unless(time.Since(began) < harness.WaitLimit, "a write has not arrived"))
			found = reply.Int == 1
		}
		lags = append(lags, milliseconds(time.Since(began)))
		time.Sleep(pause)
	}
	return lags
}

// peakUntilExit watches a process's resident size. The peak that wait(2) reports would include this process's own.
func peakUntilExit(p *harness.Process) (peak int64) {
	for ; !p.Exited(); time.Sleep(10 * time.Millisecond) {
		peak = max(peak, peakSoFar(p.PID()))
	}
	return peak
}
