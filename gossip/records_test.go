package gossip

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
)

func id(n int) string { return fmt.Sprintf("%040x", n) }

// randomRecords draws what some node may know. As in a real cluster, two records of one
// version are the same, and a node stays in its shard.
func randomRecords(random *rand.Rand) records {
	r := newRecords()
	for i := range 4 {
		if random.IntN(3) > 0 {
			n := Node{ID: id(i), Life: random.Uint64N(2), Boot: random.Uint64N(2), Revision: random.Uint64N(2), Shard: id(100 + i)}
			s := Shard{ID: n.Shard, Generation: random.Uint64N(2), Term: random.Uint64N(2), Revision: random.Uint64N(2)}
			n.Port, s.Epoch = int(4*n.Life+2*n.Boot+n.Revision), 4*s.Generation+2*s.Term+s.Revision
			r.Nodes[n.ID], r.Shards[s.ID] = n, s
		}
		if random.IntN(8) == 0 {
			r.Forgotten[id(i)] = random.Uint64N(2)
		}
	}
	return r.merged(records{}, "")
}

func TestRecordsMayArriveLateTwiceOrOutOfOrder(t *testing.T) {
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		a, b, c := randomRecords(random), randomRecords(random), randomRecords(random)
		ab := a.merged(b, "")
		require.Equal(t, ab, b.merged(a, ""), "seed %d", seed)
		require.Equal(t, ab, ab.merged(b, "").merged(ab, ""), "seed %d", seed)
		require.Equal(t, ab.merged(c, "").Nodes, a.merged(b.merged(c, ""), "").Nodes, "seed %d", seed)
		require.Equal(t, assert.ObjectsAreEqual(a, ab), string(a.digest()) == string(ab.digest()), "seed %d", seed)
		for _, from := range []records{a, b} {
			for _, n := range from.Nodes {
				kept, known := ab.Nodes[n.ID]
				require.True(t, known && kept.Port >= n.Port && !ab.forgets(kept) || !known && ab.forgets(n), "seed %d", seed)
				require.True(t, !known || ab.Shards[n.Shard].Epoch >= from.Shards[n.Shard].Epoch, "seed %d", seed)
			}
		}
	}
}

func TestNobodyOverrulesANodeAboutItself(t *testing.T) {
	self := Node{ID: id(1), Port: 1}
	ours := records{Nodes: map[string]Node{self.ID: self}}
	theirs := records{Nodes: map[string]Node{self.ID: {ID: self.ID, Boot: 9}}, Forgotten: map[string]uint64{self.ID: 0}}
	assert.Equal(t, self, ours.merged(theirs, self.ID).Nodes[self.ID])
}

func TestAdmission(t *testing.T) {
	const self, caller, third = 1, 2, 3
	blank := func(nodes ...int) records {
		r := newRecords()
		for _, n := range nodes {
			r.Nodes[id(n)] = Node{ID: id(n)}
		}
		return r
	}
	formed := func(nodes ...int) records {
		r := blank(nodes...)
		r.Shards[id(9)] = Shard{Claims: []slots.Claim{{Epoch: 1}}}
		return r
	}
	unforgiving := formed(self, third)
	unforgiving.Forgotten[id(caller)] = 0
	seeds, otherSeeds := []string{"ours:1"}, []string{"theirs:1"}
	for name, c := range map[string]struct {
		ours  records
		offer offer
		want  bool
	}{
		"a known node":                      {formed(self, caller), offer{Records: formed(caller)}, true},
		"one that knows a known node":       {formed(self, third), offer{Records: formed(caller, third)}, true},
		"one that knows only this node":     {blank(self), offer{Records: formed(caller, self)}, false},
		"a stranger":                        {formed(self), offer{Records: blank(caller)}, false},
		"a stranger by MEET":                {formed(self), offer{Records: formed(caller), Meet: true}, true},
		"a blank node that asks to join":    {formed(self), offer{Records: blank(caller), Seeds: otherSeeds}, true},
		"another cluster with these seeds":  {formed(self), offer{Records: formed(caller), Seeds: seeds}, false},
		"the cluster of this wiped seed":    {blank(self), offer{Records: formed(caller), Seeds: seeds}, true},
		"a cluster that had this address":   {blank(self), offer{Records: formed(caller), Seeds: otherSeeds}, false},
		"a forgotten node":                  {unforgiving, offer{Records: blank(caller, third), Seeds: seeds}, false},
		"a forgotten node that is met anew": {unforgiving, offer{Records: blank(caller), Meet: true}, true},
	} {
		assert.Equal(t, c.want, c.ours.admits(c.offer, id(caller), id(self), seeds), name)
	}
}

func TestMalformedRecordsAreRefused(t *testing.T) {
	for name, r := range map[string]records{
		"under another id": {Nodes: map[string]Node{id(1): {ID: id(2)}}},
		"shard is a path":  {Nodes: map[string]Node{id(1): {ID: id(1), Shard: "../x"}}},
		"address is text":  {Nodes: map[string]Node{id(1): {ID: id(1), IP: "a\nb"}}},
		"no such slot":     {Shards: map[string]Shard{id(1): {ID: id(1), Claims: []slots.Claim{{Range: slots.Range{Last: slots.Count}}}}}},
	} {
		assert.ErrorContains(t, r.validate(), "malformed", name)
	}
}

func TestFileKeepsTheIDAndIsNeverReplacedWhenUnreadable(t *testing.T) {
	opts := Options{File: filepath.Join(t.TempDir(), "nodes"), OnChange: func() {}}
	start := func() Node {
		g, err := Open(opts)
		require.NoError(t, err)
		require.NoError(t, g.Close())
		return g.Topology().Self()
	}
	first, second := start(), start()
	assert.Equal(t, first.ID, second.ID)
	assert.Positive(t, second.compare(first))

	for _, text := range []string{"", `{"version": 1`, `{"version": 1}`, `{"version": 2}`} {
		require.NoError(t, os.WriteFile(opts.File, []byte(text), 0o600))
		_, err := Open(opts)
		assert.ErrorContains(t, err, opts.File)
		after, err := os.ReadFile(opts.File)
		require.NoError(t, err)
		assert.Equal(t, text, string(after))
	}
}

func TestARetiredNodeComesBackAndAForgottenOneDoesNot(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(3)
		a, b, away := nodes[0], nodes[1], nodes[2]
		leave := func(forget func(id string)) {
			away.stop()
			forget(away.self)
			r.wait("it to be forgotten", func() bool { return len(b.Topology().Nodes()) == 2 })
			away.start()
		}
		leave(a.Retire)
		r.waitAgreed(nodes...)
		assert.Len(t, a.Topology().Nodes(), 3)

		leave(func(id string) { a.Retire(id); a.Forget(id) })
		r.wait("it to be refused", func() bool { return away.logged("CLUSTER FORGET") > 0 })
		assert.Len(t, a.Topology().Nodes(), 2)
	})
}

func TestARetiredNodeStaysOutOnceItsShardIsGivenUp(t *testing.T) {
	away, mate, self, shard := id(1), id(2), id(3), id(4)
	theirs := newRecords()
	theirs.Nodes = map[string]Node{away: {ID: away, Shard: shard}, mate: {ID: mate, Shard: shard}, self: {ID: self, Shard: id(5)}}
	theirs.Shards[shard] = Shard{ID: shard, Claims: []slots.Claim{{Range: slots.Range{Last: 9}, Epoch: 7}}}
	comesBack := func(ours records) (admitted, reborn bool) {
		_, reborn = theirs.merged(ours, away).nextLife(away, Node{}, false)
		return ours.admits(offer{Records: theirs}, away, self, nil), reborn
	}

	ours := theirs.merged(records{Forgotten: map[string]uint64{away: 0}, Retired: map[string]uint64{away: 0}}, self)
	ours.Nodes[id(6)], theirs.Nodes[id(6)] = Node{ID: id(6)}, Node{ID: id(6)} // whom both know
	admitted, reborn := comesBack(ours)
	assert.True(t, admitted)
	assert.True(t, reborn)

	ours = ours.merged(records{Forgotten: map[string]uint64{mate: 0}}, self)
	admitted, reborn = comesBack(ours)
	assert.False(t, admitted)
	assert.Equal(t, errRetired, ours.whyRefused(offer{Records: theirs}, away))
	assert.False(t, reborn, "not even if a peer calls it")
}

func TestTheEpochOfAForgottenShardIsKeptAndPassedOn(t *testing.T) {
	lost, self, shard := id(1), id(2), id(3)
	ours := newRecords()
	ours.Nodes = map[string]Node{lost: {ID: lost, Shard: shard}, self: {ID: self}}
	ours.Shards[shard] = Shard{ID: shard, Claims: []slots.Claim{{Range: slots.Range{Last: 9}, Epoch: 7}}}
	assert.Zero(t, ours.merged(records{}, self).PastEpoch)

	ours = ours.merged(records{Forgotten: map[string]uint64{lost: 0}}, self)
	assert.Empty(t, ours.Shards)
	assert.EqualValues(t, 7, newRecords().merged(ours, id(4)).PastEpoch)
	assert.EqualValues(t, 7, newRecords().merged(ours.about(self), id(4)).PastEpoch, "in a push")
	assert.EqualValues(t, 7, newRecords().merged(ours.aboutAll(self), id(4)).PastEpoch, "in a greeting")
}
