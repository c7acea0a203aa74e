package traffic

import (
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// load is seeded traffic on a clock of its own.
type load struct {
	*Sampler
	random *rand.Rand
	now    time.Time
}

func newLoad(seed uint64) *load {
	now := time.Now()
	return &load{NewSampler(now), rand.New(rand.NewPCG(seed, 0)), now}
}

// run reads for a time at a rate, with share of the reads going to hot, and the rest evenly to keys others.
func (l *load) run(length time.Duration, rate int, hot string, share float64, keys int) {
	const tick = 100 * time.Millisecond
	for range length / tick {
		for range rate / 10 {
			if weight := l.Weight(l.random.Uint32()); weight > 0 {
				key := hot
				if l.random.Float64() >= share {
					key = strconv.Itoa(l.random.IntN(keys))
				}
				l.Record(Access{Key: []byte(key), Bytes: 100}, weight)
			}
		}
		l.now = l.now.Add(tick)
		l.Advance(l.now)
	}
}

// above returns the keys whose share is over 1% by four standard deviations, which a cluster calls hot.
func (l *load) above() (hot []Usage) {
	busiest, all := l.Report(l.now)
	for _, u := range busiest {
		if u.Rates.uses()-4*math.Sqrt(u.Rates.Variance) > 0.01*all.uses() {
			hot = append(hot, u)
		}
	}
	return hot
}

func TestAKeyShowsWhileItIsHot(t *testing.T) {
	for _, rate := range []int{2_000, 50_000, 1_000_000} {
		l := newLoad(1)
		l.run(2*time.Second, rate, "", 0, 1e6)
		l.run(time.Second/2, rate, "star", 0.2, 1e6)
		require.Len(t, l.above(), 1, rate)

		l.run(2*time.Second, rate, "star", 0.2, 1e6)
		star := l.above()[0]
		assert.Equal(t, "star", string(star.Key))
		assert.InEpsilon(t, 0.2*float64(rate), star.Rates.Reads, 0.15)
		assert.InEpsilon(t, 100*star.Rates.Reads, star.Rates.Bytes, 0.001)

		l.run(1500*time.Millisecond, rate, "", 0, 1e6)
		assert.Empty(t, l.above(), rate)
	}
}

func TestUniformLoadFlagsNothing(t *testing.T) {
	for _, keys := range []int{100, 1000, 1e6} {
		for _, rate := range []int{10, 500, 200_000} {
			l := newLoad(2)
			for range 10 {
				l.run(300*time.Millisecond, rate, "", 0, keys)
				require.Empty(t, l.above(), "%d keys at %d/s", keys, rate)
			}
		}
	}
}

func TestABurstLeavesFewSamples(t *testing.T) {
	l := newLoad(3)
	l.run(100*time.Millisecond, 20_000_000, "", 0, 1e9)
	assert.Less(t, len(l.tallies[0].keys), 12*quota)
	assert.InEpsilon(t, 2_000_000, l.tallies[0].all.Reads, 0.1)
}

func TestLongKeysThatBeginAlikeAreCountedApart(t *testing.T) {
	l := newLoad(4)
	for i, end := range []string{"a", "b"} {
		l.Record(Access{Key: append(make([]byte, maxName), end...)}, 1+i)
	}
	busiest, _ := l.Report(l.now.Add(time.Second))
	require.Len(t, busiest, 2)
	assert.Equal(t, []float64{2, 1}, []float64{busiest[0].Rates.Reads, busiest[1].Rates.Reads})
}

func TestWritesAndLargeAccessesLeaveFewSamplesWhenTheyAreMany(t *testing.T) {
	l := newLoad(5)
	for range 30 {
		for i := range 100_000 {
			access := Access{Key: []byte("k"), Write: true, MayWrite: true, Bytes: 100}
			weight := l.WriteWeight(l.random.Uint32())
			if i%100 == 0 {
				access = Access{Key: []byte("big"), Bytes: 1 << 20}
				weight = l.LargeWeight(l.random.Uint32(), false, access.Bytes)
			}
			if weight > 0 {
				l.Record(access, weight)
			}
		}
		l.now = l.now.Add(100 * time.Millisecond)
		l.Advance(l.now)
	}
	assert.Less(t, l.tallies[1].samples, quota+rareQuota)
	_, all := l.Report(l.now)
	assert.InEpsilon(t, 990_000, all.Writes, 0.1)
	assert.InEpsilon(t, 10_000, all.Reads, 0.15)
}
