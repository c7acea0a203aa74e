package charts

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/overview"
)

func TestOnlyNodesThatRanThroughoutCount(t *testing.T) {
	node := func(id, state string, boot uint64, commands, hits int64) overview.Node {
		n := overview.Node{ID: id, State: state, Boot: boot, Figures: overview.Figures{Commands: commands, Hits: hits, Misses: commands - hits, Keys: 3}}
		n.Durations.Within[5] = commands // from 0.5 to 1 ms
		return n
	}
	survey := func(at int64, nodes ...overview.Node) overview.Overview {
		return overview.Overview{Time: at, SlotsServed: 16000, Shards: []overview.Shard{{SlotCount: 1, Nodes: nodes}}}
	}
	before := survey(1000, node("steady", "online", 1, 100, 50), node("back", "down", 1, 0, 0), node("restarted", "online", 1, 5, 5), node("gone", "online", 1, 9, 9))
	after := survey(3000, node("steady", "online", 1, 300, 200), node("back", "online", 1, 1e6, 0), node("restarted", "online", 2, 1e6, 9), node("gone", "down", 1, 0, 0))
	want := Point{Time: 3000, Span: 2000, Commands: new(100.0), HitRatio: new(0.75), P99: new(995e-6), Keys: new(int64(3)), NodesDown: 1, SlotsUnserved: 384}
	assert.Equal(t, want, between(before, after))

	idle := between(before, survey(3000, before.Shards[0].Nodes...))
	assert.Equal(t, Point{Time: 3000, Span: 2000, Commands: new(0.0), Keys: new(int64(3)), NodesDown: 1, SlotsUnserved: 384}, idle)
	assert.Nil(t, between(before, survey(3000, node("steady", "down", 1, 0, 0))).Keys)
}

func TestAPeersPointsFillOnlyGapsOfTheLastHour(t *testing.T) {
	now := time.Unix(10_000, 0)
	at := func(seconds ...int64) (points []Point) {
		for _, s := range seconds {
			points = append(points, Point{Time: s * 1000, Span: 5000})
		}
		return points
	}
	got := merge(at(6000, 9970, 9975, 9995), at(6300, 9971, 9976, 9981, 9986, 9991, 9996, 10_001), now)
	assert.Equal(t, at(9970, 9975, 9981, 9986, 9991, 9995), got)
}
