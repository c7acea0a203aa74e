package hotkeys

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"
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
	assert.Equal(t, []Hot{{Usage{[]byte("sure"), 0, Rates{Reads: 200, Variance: 600}}, "s", 0.02}}, merge([]Report{half, half}))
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
		own, peers := &fixedStore{key: "a\nkey"}, fixedPeers{
			{Version: reportVersion, Shard: "there", All: Rates{Reads: 90_000}},
			{Version: reportVersion + 1, Shard: "newer", All: Rates{Reads: 1e9}},
		}
		w := NewWatcher(own, peers, slog.New(slog.NewTextHandler(&log, nil)))
		run := func(share float64) (int, int64) {
			own.share = share
			time.Sleep(time.Second)
			w.Check(time.Now())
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
