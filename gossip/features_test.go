package gossip

import (
	"encoding/binary"
	"testing"

	"github.com/cespare/xxhash/v2"
	"github.com/stretchr/testify/assert"
)

func only(n Node) records { return records{Nodes: map[string]Node{n.ID: n}} }

func TestAFullRecordBeatsItsStrippedCopy(t *testing.T) {
	stripped := Node{ID: id(1), Revision: 3}
	full := stripped
	full.Features = []string{"new"}
	assert.Equal(t, full, only(full).merged(only(stripped), "").Nodes[id(1)])
	assert.Equal(t, full, only(stripped).merged(only(full), "").Nodes[id(1)])
}

func TestFeaturesComeFromTheNodeItselfForItsPresentBoot(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(3)
		a, b, c := nodes[0], nodes[1], nodes[2]
		restartWith := func(features ...string) {
			c.stop()
			c.options.Features = features
			r.cut(a, c)
			c.start()
			r.wait("hearsay", func() bool { return a.recordOf(c).Boot == c.Topology().Self().Boot })
		}
		restartWith("new")
		assert.True(t, b.Topology().Understands(c.self, "new"))
		assert.True(t, c.Topology().Understands(c.self, "new"))
		assert.False(t, b.Topology().Understands(c.self, "newer"))
		assert.False(t, a.Topology().Understands(c.self, "new"))

		r.heal()
		r.wait("the node's own word", func() bool { return a.Topology().Understands(c.self, "new") })

		restartWith()
		assert.False(t, a.Topology().Understands(c.self, "new"))
	})
}

func TestAStrippedRecordIsFetchedAgain(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		a, b := r.add("10.0.0.1:7000").start(), r.add("10.0.0.2:7000")
		b.options.Features = []string{"new"}
		b.start().Meet(a.addr)
		r.waitAgreed(a, b)

		// A change whose push was lost arrives through an older node. The digests are then equal.
		b.apply(func(r records) records {
			r = r.merged(records{}, b.self)
			revise(r, b.self, func(n *Node) { n.Electing = true })
			return r
		})
		stripped := b.Topology().Self()
		stripped.Features = nil
		a.absorb(only(stripped), false)
		assert.True(t, a.Topology().Understands(b.self, "new"))
		r.waitAgreed(a, b)
	})
}

func TestALargeClusterKnowsFeaturesAndLifeThroughGreetings(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(smallCluster + 2)
		last := nodes[len(nodes)-1]
		last.stop()
		last.options.Features = []string{"new"}
		last.start()
		r.waitAgreed(nodes...)
		for _, n := range nodes {
			r.wait("each has the other's own word", func() bool {
				return n.Topology().Understands(last.self, "new") && !last.Topology().isHearsay(n.self)
			})
		}
	})
}

func TestTheDigestIsThatOfTheFirstRelease(t *testing.T) {
	r := records{
		Nodes: map[string]Node{"n": {Life: 1, Boot: 22, Revision: 3}}, Shards: map[string]Shard{"s": {Generation: 4, Term: 5, Revision: 6}},
		Forgotten: map[string]uint64{"f": 7},
	}
	sum := xxhash.Sum64String("n 1 22 3") + xxhash.Sum64String("s 4 5 6") + xxhash.Sum64String("f 7 0 0")
	assert.Equal(t, sum, binary.BigEndian.Uint64(r.digest()))
}
