package gossip

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
)

// largeCluster is a formed cluster whose records are far larger than anything else that its nodes send.
// It also returns their size.
func (r *rig) largeCluster() (nodes []*testNode, recordsSize int64) {
	nodes = r.cluster(2 * smallCluster)
	for _, n := range nodes {
		n.options.Hostname = strings.Repeat("h", 250)
		n.Update(func(own *Node) { own.Hostname = n.options.Hostname }, nil)
	}
	shard := Shard{ID: id(1), Master: nodes[0].self, Claims: []slots.Claim{{Range: slots.Range{Last: slots.Count - 1}, Epoch: 1}}}
	nodes[0].Update(func(own *Node) { own.Shard = shard.ID }, &shard)
	r.waitAgreed(nodes...)
	text, err := json.Marshal(nodes[0].Topology().records)
	require.NoError(r.t, err)
	return nodes, int64(len(text))
}

func TestANodeThatRestartsInALargeClusterSendsAllRecordsToFewPeers(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes, recordsSize := r.largeCluster()
		last := nodes[len(nodes)-1]
		last.stop()
		last.sent.Store(0)
		last.start()
		r.waitAgreed(nodes...)
		assert.Less(t, last.sent.Load()/recordsSize, int64(len(nodes)/3))
	})
}

func TestOneDeadNodeOfALargeClusterSendsNobodyToItsSeedsEverySecond(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes, recordsSize := r.largeCluster()
		seed, dead, joiner := nodes[0], nodes[1], nodes[2]
		joiner.stop()
		joiner.options.Seeds = []string{seed.addr.String()}
		joiner.start()
		r.waitAgreed(nodes...)
		dead.stop()
		r.wait("the death to be known", func() bool { return joiner.Topology().Health(dead.self) == Failed })

		joiner.sent.Store(0)
		time.Sleep(time.Minute)
		assert.InDelta(t, 3, joiner.sent.Load()/recordsSize, 2)
	})
}

func TestTheWipedSeedOfALargeClusterIsFoundAtOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes, _ := r.largeCluster()
		seed, joiner := nodes[1], nodes[2]
		joiner.stop()
		joiner.options.Seeds = []string{seed.addr.String()}
		joiner.start()
		r.waitAgreed(nodes...)
		seed.stop()
		time.Sleep(40 * time.Second)

		blank := r.add(seed.addr.String())
		blank.options.Seeds = joiner.options.Seeds
		blank.start()
		time.Sleep(2 * time.Second)
		assert.True(t, blank.Topology().Formed())
	})
}
