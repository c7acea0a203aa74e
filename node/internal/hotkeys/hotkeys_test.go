package hotkeys

import (
	"bytes"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// fixedStore has 10,000 reads a second, of which a share goes to one key.
type fixedStore struct {
	key   string
	share float64
}

func (s *fixedStore) HotKeys() ([]store.HotKey, store.Rates) {
	return []store.HotKey{{Key: []byte(s.key), Rates: store.Rates{Reads: 10_000 * s.share, Writes: 2, Bytes: 3, Variance: 4}, Frequency: 9}},
		store.Rates{Reads: 10_000, Writes: 6, Bytes: 7, Variance: 8}
}

func TestTheAnswerToASurveyIsThatOfTheFirstRelease(t *testing.T) {
	assert.JSONEq(t, `{
		"version": 1,
		"all": {"reads": 10000, "writes": 6, "bytes": 7, "variance": 8},
		"keys": [{"key": "aw==", "reads": 5000, "writes": 2, "bytes": 3, "variance": 4}]
	}`, string(NewWatcher(&fixedStore{"k", 0.5}, nil, nil).Answer()))
}

func TestAShareThatMayBeLuckIsNotHot(t *testing.T) {
	half := Report{Shard: "s", All: Rates{Reads: 5000}, Keys: []Usage{
		{[]byte("lucky"), 0, Rates{Reads: 100, Variance: 320}}, {[]byte("sure"), 0, Rates{Reads: 100, Variance: 300}},
	}}
	whole := merge(summarize(half), summarize(half))
	assert.Equal(t, []Hot{{Usage: Usage{[]byte("sure"), 0, Rates{Reads: 200, Variance: 600}}, Shard: "s", Share: 0.02, ByAccesses: true}}, whole.hot())
}

func TestAKeyIsHotByTheWritesOrBytesOfItsOwnNode(t *testing.T) {
	// exact is the Usage of a key whose every access in 1.5 s was sampled.
	exact := func(key string, reads, writes, bytes float64) Usage {
		return Usage{[]byte(key), 0, Rates{reads, writes, bytes, (reads + writes) / 1.5}}
	}
	node := Report{Shard: "s", All: Rates{Reads: 50_000, Writes: 100, Bytes: 20e6}, Keys: []Usage{
		exact("large", 10, 0, 10e6), exact("read once", 0.7, 0, 5e6), exact("counter", 0, 60, 3000), exact("seldom written", 0, 15, 800),
	}}
	other := Report{Shard: "t", All: Rates{Reads: 10_000, Writes: 1e5, Bytes: 1e10}, Keys: []Usage{exact("busy", 5000, 0, 1e5)}}
	whole := merge(summarize(node), summarize(other))
	var listed []string
	for _, h := range whole.hot() {
		listed = append(listed, string(h.Key)+" by "+strings.Join(h.Reasons(), ","))
	}
	assert.Equal(t, []string{"busy by accesses", "counter by writes", "large by bytes"}, listed)
}

func TestASummaryIsBounded(t *testing.T) {
	var parts []Summary
	for i := range 1000 {
		rates := Rates{Reads: 100, Writes: 100, Bytes: float64(i) * 1e6}
		parts = append(parts, summarize(Report{Shard: strconv.Itoa(i), All: rates, Keys: []Usage{{[]byte("k"), 0, rates}}}))
	}
	whole := merge(parts...)
	assert.Len(t, whole.Keys, 2*mostHeavy)
	assert.True(t, slices.ContainsFunc(whole.Keys, func(h Hot) bool { return h.Shard == "999" }), "the heaviest stays")
}

func TestOnlyAShareOfTheWholeClusterIsAlarming(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log bytes.Buffer
		c := newFakeCluster(10)
		w, own := c.nodes[3].Watcher, &c.nodes[3].store
		w.logger, own.key = slog.New(slog.NewTextHandler(&log, nil)), "a\nkey"
		run := func(share float64) (int, int64) {
			own.share = share
			time.Sleep(time.Second)
			w.Check(time.Now())
			return w.Alarms()
		}
		now, _ := run(0.5)
		assert.Zero(t, now)
		assert.InDelta(t, 0.05, w.Survey()[0].Share, 0.01)

		c.nodes = c.nodes[:4]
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
