package hotkeys

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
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

func (l *load) hot() []Hot { return merge([]Report{l.Report(l.now)}) }

func TestAKeyShowsWhileItIsHot(t *testing.T) {
	for _, rate := range []int{2_000, 50_000, 1_000_000} {
		l := newLoad(1)
		l.run(2*time.Second, rate, "", 0, 1e6)
		l.run(time.Second/2, rate, "star", 0.2, 1e6)
		require.Len(t, l.hot(), 1, rate)

		l.run(2*time.Second, rate, "star", 0.2, 1e6)
		star := l.hot()[0]
		assert.Equal(t, "star", string(star.Key))
		assert.InEpsilon(t, 0.2*float64(rate), star.Reads, 0.15)
		assert.InEpsilon(t, 100*star.Reads, star.Bytes, 0.001)
		assert.InDelta(t, 0.2, star.Share, 0.03)

		l.run(1500*time.Millisecond, rate, "", 0, 1e6)
		assert.Empty(t, l.hot(), rate)
	}
}

func TestUniformLoadFlagsNothing(t *testing.T) {
	for _, keys := range []int{100, 1000, 1e6} {
		for _, rate := range []int{10, 500, 200_000} {
			l := newLoad(2)
			for range 10 {
				l.run(300*time.Millisecond, rate, "", 0, keys)
				require.Empty(t, l.hot(), "%d keys at %d/s", keys, rate)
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

type fixedPeers []Report

func (fixedPeers) Shard() string { return "here" }

func (p fixedPeers) Gather(context.Context) (answers []Answer) {
	for _, report := range p {
		reply, _ := json.Marshal(report)
		answers = append(answers, Answer{report.Shard, reply})
	}
	return answers
}

func TestOnlyAShareOfTheWholeClusterIsAlarming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		l, peers := newLoad(4), fixedPeers{
			{Version: reportVersion, Shard: "there", All: Rates{Reads: 90_000}},
			{Version: reportVersion + 1, Shard: "newer", All: Rates{Reads: 1e9}},
		}
		w := NewWatcher(l.Sampler, peers, slog.New(slog.NewTextHandler(&log, nil)))
		run := func(share float64) (int, int64) {
			for range 2 {
				l.run(time.Second, 10_000, "a\nkey", share, 1e6)
				time.Sleep(time.Second)
				w.Check(l.now)
			}
			return w.Alarms()
		}
		now, _ := run(0.5)
		assert.Zero(t, now)
		assert.InDelta(t, 0.05, w.Survey()[0].Share, 0.01)

		peers[0].All.Reads = 10_000
		for _, share := range []float64{0.5, 0, 0.5} {
			now, logged := run(share)
			assert.Equal(t, int(share*2), now)
			assert.EqualValues(t, 1, logged)
		}
		assert.Equal(t, 1, strings.Count(log.String(), "\n"))
		assert.Contains(t, log.String(), `msg="hot key" key="a\nkey"`)
	})
}

func TestARankingFindsALateKeyAmongMany(t *testing.T) {
	r := ranking{}
	for i := range 20 * maxRanked {
		r.add([]byte(strconv.Itoa(i)), 10)
		if i >= 10*maxRanked && i%64 == 0 {
			r.add([]byte("late"), 1)
		}
		require.LessOrEqual(t, len(r), maxRanked)
	}
	var out protocol.Writer
	r.write(&out, 1, 1)
	assert.Equal(t, "*2\r\n$4\r\nlate\r\n:640\r\n", string(out.Buf))
}
