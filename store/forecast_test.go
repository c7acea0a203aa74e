package store_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// workload is a client that reads keys, and stores those that it misses.
type workload struct {
	name, policy string
	memory       int64
	valueBytes   int // on average; they run from a quarter of it to seven quarters
	// keyOf returns the key of the i'th read, given a number from 0 to 1 and how many keys fit in memory.
	keyOf func(i int, random float64, fit int) int
	ttl   int // in reads for each key that fits; 0 is none
	// salt changes the keys' names, and so the sample.
	salt int
}

// zipf picks one of n keys, the k'th with a weight of about 1/k^exponent.
func zipf(random, exponent float64, n int) int {
	power := 1 - exponent
	return int(math.Pow(1+random*(math.Pow(float64(n), power)-1), 1/power))
}

func zipfKeys(_ int, random float64, fit int) int { return zipf(random, 0.9, 10*fit) }

func steepKeys(_ int, random float64, fit int) int { return zipf(random, 1.2, 100*fit) }

// scanningKeys spends a fifth of the reads on runs of keys that never come again.
func scanningKeys(i int, random float64, fit int) int {
	if i/(fit/2)%5 == 4 {
		return 10*fit + i
	}
	return zipfKeys(i, random, fit)
}

// loopingKeys reads the same keys in turn, half as many again as fit.
func loopingKeys(i int, _ float64, fit int) int { return i % (fit * 3 / 2) }

// shiftingKeys changes which keys are popular, eight times in a run.
func shiftingKeys(i int, random float64, fit int) int {
	return zipfKeys(i, random, fit) + i/(readsPerKey/8*fit)*10*fit
}

// readsPerKey is the length of a run, for each key that fits in memory.
const readsPerKey = 48

func (w workload) fit() int { return int(w.memory*7/8) / (w.valueBytes*9/8 + 40) }

// lookAside runs a workload on one Store.
type lookAside struct {
	workload
	store    *store.Store
	session  *store.Session
	env      store.Env
	random   *rand.Rand
	reads    int
	out      protocol.Writer
	get, set [][]byte
	value    []byte
}

// readsPerMilli is the pace of a workload's clock.
const readsPerMilli = 50

func (w workload) start(factor float64) *lookAside {
	s := store.New(store.Options{MaxMemory: int64(factor * float64(w.memory)), Policy: w.policy})
	l := &lookAside{
		workload: w, store: s, session: s.NewSession(), env: store.Env{Now: epoch}, random: seeded(7),
		get: [][]byte{[]byte("get"), nil}, set: [][]byte{[]byte("set"), nil, nil}, value: make([]byte, 2*w.valueBytes),
	}
	if w.ttl > 0 {
		l.set = append(l.set, []byte("px"), []byte(strconv.Itoa(w.ttl*w.fit()/readsPerMilli)))
	}
	return l
}

// run does n reads, and returns their hit ratio.
func (l *lookAside) run(n int) float64 {
	get, set, fit, hits := commands["get"], commands["set"], l.fit(), 0
	upkeepEvery := min(100*readsPerMilli, fit)
	for end := l.reads + n; l.reads < end; l.reads++ {
		number := l.keyOf(l.reads, l.random.Float64(), fit)
		key := strconv.AppendInt(append(l.get[1][:0], 'k', byte('a'+l.salt), ':'), int64(number), 10)
		slot := slots.Of(key)
		l.get[1], l.out.Buf, l.env.Now = key, l.out.Buf[:0], epoch+int64(l.reads/readsPerMilli)
		if l.session.Exec(get, l.get, slot, l.env, &l.out); l.out.Buf[1] != '-' {
			hits++
		} else {
			l.set[1], l.set[2] = key, l.value[:l.valueBytes/4+number*7919%(l.valueBytes*3/2)]
			l.session.Exec(set, l.set, slot, l.env, &l.out)
		}
		if l.reads%upkeepEvery == 0 {
			l.store.Maintain(l.env)
		}
	}
	return float64(hits) / float64(n)
}

// measure returns the hit ratio in the second half of a run, and the forecast at its end.
func (w workload) measure(factor float64) (float64, store.Forecast) {
	l := w.start(factor)
	defer l.store.Close()
	l.run(readsPerKey / 2 * w.fit())
	ratio := l.run(readsPerKey / 2 * w.fit())
	l.store.Maintain(l.env)
	return ratio, l.store.Forecast()
}

// BenchmarkForecastError compares forecasts with real runs at each size. Each iteration has another sample:
// go test ./store -run '^$' -bench ForecastError -benchtime 10x
func BenchmarkForecastError(b *testing.B) {
	loads := []workload{
		{name: "zipf", keyOf: zipfKeys}, {name: "steep", keyOf: steepKeys}, {name: "scanning", keyOf: scanningKeys},
		{name: "looping", keyOf: loopingKeys}, {name: "shifting", keyOf: shiftingKeys}, {name: "expiring", keyOf: zipfKeys, ttl: 6},
	}
	for _, size := range []struct{ megabytes, valueBytes int }{{16, 800}, {16, 4000}, {64, 800}} {
		for _, policy := range []string{"allkeys-lfu", "allkeys-lru", "allkeys-random", "noeviction"} {
			for _, w := range loads {
				w.memory, w.policy, w.valueBytes = int64(size.megabytes)<<20, policy, size.valueBytes
				b.Run(fmt.Sprintf("%dMB,%dB/%s/%s", size.megabytes, size.valueBytes, policy, w.name), func(b *testing.B) { benchmarkError(b, w) })
			}
		}
	}
}

func benchmarkError(b *testing.B, w workload) {
	truth := map[float64]float64{}
	for _, factor := range []float64{0.5, 1, 2, 4} {
		truth[factor], _ = w.measure(factor)
	}
	worst, overhead := map[float64]float64{}, int64(0)
	for ; b.Loop(); w.salt++ {
		_, forecast := w.measure(1)
		overhead = max(overhead, forecast.Overhead)
		for _, p := range forecast.Points {
			if miss := p.HitRatio - truth[p.Factor]; math.Abs(miss) > math.Abs(worst[p.Factor]) {
				worst[p.Factor] = miss
			}
		}
	}
	for factor, ratio := range truth {
		b.ReportMetric(ratio, fmt.Sprintf("hits@%v", factor))
		b.ReportMetric(worst[factor], fmt.Sprintf("worst-error@%v", factor))
	}
	b.ReportMetric(100*float64(overhead)/float64(w.memory), "%memory")
	b.ReportMetric(0, "ns/op")
}

// These caches are so small that most keys are in the sample. BenchmarkForecastError has real sizes.
func TestForecastIsCloseToRealRuns(t *testing.T) {
	if testing.Short() {
		t.Skip("a long simulation")
	}
	t.Parallel()
	for _, w := range []workload{
		{name: "zipf", keyOf: zipfKeys, policy: "allkeys-lfu"},
		{name: "scanning", keyOf: scanningKeys, policy: "volatile-lru", ttl: 12},
		{name: "shifting", keyOf: shiftingKeys, policy: "allkeys-lfu"},
		{name: "refusing", keyOf: zipfKeys, policy: "noeviction"},
	} {
		w.memory, w.valueBytes = 1<<20, 2400
		// The sample follows the process's hash seed. The bounds are six standard deviations away, as measured
		// over 20 processes. A cache that keeps whatever came first is the noisiest, at 0.02.
		tolerance := 0.05
		if w.policy == "noeviction" {
			tolerance = 0.13
		}
		measured, forecast := w.measure(1)
		require.Len(t, forecast.Points, 4)
		for _, p := range forecast.Points {
			truth := measured
			if p.Factor != 1 {
				truth, _ = w.measure(p.Factor)
			}
			assert.InDelta(t, truth, p.HitRatio, tolerance, "%s at %v", w.name, p.Factor)
		}
		assert.Greater(t, forecast.Points[3].HitRatio-forecast.Points[0].HitRatio, 0.05, w.name)
	}
}

// tiny is a Store so small that all its keys are in the sample.
func tiny(t *testing.T) *client {
	c := connect(t, newStore(t, store.Options{MaxMemory: 64 << 10, Policy: "allkeys-lru"}), nil)
	c.fill("k", 1)
	c.maintain()
	c.fill("k", 400) // nearly twice what fits
	c.env.Now += 1000
	return c
}

// gainAtTwice reads 100 keys that were evicted, and returns how many of them twice the memory would have had.
func (c *client) gainAtTwice() float64 {
	c.store.ResetStats()
	c.maintain()
	for i := range 100 {
		c.do("GET k%d", i)
	}
	c.maintain()
	f := c.store.Forecast()
	return math.Round((f.Points[2].HitRatio - f.Points[1].HitRatio) * float64(f.Reads))
}

func TestLargerCachesLoseWhatClientsRemove(t *testing.T) {
	t.Parallel()
	assert.Greater(t, tiny(t).gainAtTwice(), 50.0)
	for name, remove := range map[string]func(*client){
		"FLUSHALL": func(c *client) { c.do("FLUSHALL") },
		"DEL": func(c *client) {
			for i := range 100 {
				c.do("DEL k%d", i)
			}
		},
		"a move": func(c *client) {
			for i := range 100 {
				_, err := c.store.ReplaceSlot(slots.Of("k"+strconv.Itoa(i)), nil, c.env)
				require.NoError(t, err)
			}
		},
	} {
		c := tiny(t)
		remove(c)
		assert.Zero(t, c.gainAtTwice(), name)
	}
}

func TestRefusedKeysExpireInLargerCaches(t *testing.T) {
	t.Parallel()
	gainAfter := func(millis int64) float64 {
		c := connect(t, newStore(t, store.Options{MaxMemory: 64 << 10, Policy: "noeviction"}), nil)
		c.fill("first", 1)
		c.maintain()
		for i := 399; i >= 0; i-- { // the first hundred come last, and are refused
			c.do("SET k%d %s PX 5000", i, value200)
		}
		c.env.Now += millis
		return c.gainAtTwice()
	}
	assert.Equal(t, 100.0, gainAfter(4000))
	assert.Zero(t, gainAfter(6000))
}

func TestNewMasterForecastsFromTheKeysThatItHas(t *testing.T) {
	t.Parallel()
	log := new(journal)
	limit := store.Options{MaxMemory: 1 << 20}
	connect(t, newStore(t, limit), log).fill("k", 3000)
	c := connect(t, newStore(t, limit), nil)
	log.feed(t, c.store, 0)
	c.env.Replica = true
	c.maintain()
	assert.Zero(t, c.store.Forecast().Overhead, "a replica simulates nothing")

	c.env.Replica = false
	c.maintain()
	for i := range 3000 {
		c.do("GET k%d", i)
	}
	c.maintain()
	f := c.store.Forecast()
	assert.EqualValues(t, 3000, f.Reads)
	assert.Less(t, f.Points[0].HitRatio, 0.7)
	assert.Equal(t, []float64{1, 1, 1}, []float64{f.Points[1].HitRatio, f.Points[2].HitRatio, f.Points[3].HitRatio})
}

func TestForecastKeepsToItsMemoryWhenKeysShrink(t *testing.T) {
	t.Parallel()
	const limit = 16 << 20
	c := connect(t, newStore(t, store.Options{MaxMemory: limit}), nil)
	c.do("SETRANGE big 100000 v") // so all keys are sampled at first
	c.maintain()
	c.fill("k", 10_000)
	assert.Less(t, c.store.Forecast().Overhead, int64(limit/100))
	assert.Positive(t, c.store.Forecast().Overhead)
}
