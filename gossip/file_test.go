package gossip

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFullDiskIsReportedOnceAndOutlasted(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(2)
		full := nodes[0]
		full.failDisk(syscall.ENOSPC)
		late := r.add("10.0.0.9:7000").start()
		late.Meet(full.addr)
		r.waitAgreed(full, nodes[1], late)
		assert.ErrorIs(t, full.SaveError(), syscall.ENOSPC)

		assert.ErrorIs(t, full.Commit(func(n *Node) { n.Backs = late.self }, nil), syscall.ENOSPC)
		assert.Empty(t, full.Topology().Self().Backs)

		time.Sleep(time.Minute)
		full.failDisk(nil)
		r.wait("the save", func() bool { return full.SaveError() == nil })
		saved, err := load(full, "nodes")
		require.NoError(t, err)
		assert.Contains(t, saved.Nodes, late.self)
		assert.Equal(t, 1, full.logged("no space left"))
		assert.Equal(t, 1, full.logged("saved again"))
		assert.NoError(t, full.failure())
	})
}

func TestANodeRestartsOnAFullDiskButCannotBeginOnOne(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(2)
		id := nodes[0].self
		nodes[0].failDisk(syscall.ENOSPC)
		nodes[0].stop()
		assert.Equal(t, id, nodes[0].start().self)
		r.waitAgreed(nodes...)

		blank := r.add("10.0.0.9:7000")
		blank.failDisk(syscall.ENOSPC)
		assert.ErrorIs(t, blank.tryStart(), syscall.ENOSPC)
	})
}

// shortOfDescriptors fails each use of a Storage at the first try.
type shortOfDescriptors struct {
	Storage
	tries int
}

func (s *shortOfDescriptors) ReadFile(path string) ([]byte, error) {
	if s.tries++; s.tries%2 == 1 {
		return nil, syscall.EMFILE
	}
	return s.Storage.ReadFile(path)
}

func (s *shortOfDescriptors) ReplaceFile(path string, data []byte) error {
	if s.tries++; s.tries%2 == 1 {
		return syscall.ENFILE
	}
	return s.Storage.ReplaceFile(path, data)
}

func TestAStartWaitsOutAShortageOfDescriptors(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		n := r.add("10.0.0.1:7000")
		n.options.Storage = &shortOfDescriptors{Storage: n}
		n.start()
		saved, err := load(n, "nodes")
		require.NoError(t, err)
		assert.Equal(t, n.self, saved.Self)
	})
}

func TestOnlyANewPeerWaitsForASlowDisk(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		n := r.add("10.0.0.1:7000").start()
		old, heir, newcomer, shard := id(1), id(2), id(3), id(9)
		news := records{
			Nodes:  map[string]Node{old: {ID: old, Shard: shard}, heir: {ID: heir, Shard: shard}},
			Shards: map[string]Shard{shard: {ID: shard, Term: 1, Master: old}},
		}
		n.absorb(news, false)

		n.locked(func() { n.state.diskDelay = 10 * time.Second })
		news.Nodes[newcomer], news.Shards[shard] = Node{ID: newcomer}, Shard{ID: shard, Term: 2, Master: heir}
		go n.absorb(news, false)
		r.wait("the failover", func() bool { return n.Topology().Shard(shard).Master == heir })
		assert.NotContains(t, n.Topology().records.Nodes, newcomer)

		r.wait("the newcomer", func() bool { return len(n.Topology().Nodes()) == 4 })
		saved, err := load(n, "nodes")
		require.NoError(t, err)
		assert.Contains(t, saved.Nodes, newcomer)
	})
}

func TestOnlyWhoIsElectingIsNotWorthSaving(t *testing.T) {
	before := newRecords()
	before.Nodes[id(1)] = Node{ID: id(1)}
	after := func(change func(*Node), shards ...Shard) records {
		r := newRecords()
		r.Nodes[id(1)] = before.Nodes[id(1)]
		revise(r, id(1), change)
		for _, s := range shards {
			r.Shards[s.ID] = s
		}
		return r
	}
	electing := func(n *Node) { n.Electing = true }
	assert.False(t, isWorthSaving(before, after(electing)))
	assert.True(t, isWorthSaving(before, after(electing, Shard{ID: id(2)})))
	assert.True(t, isWorthSaving(before, after(func(n *Node) { n.Electing, n.Port = true, 7000 })))
	assert.True(t, isWorthSaving(newRecords(), before))
}
