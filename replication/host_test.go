package replication_test

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication"
)

func eachDurability(t *testing.T, test func(*testing.T, *rig)) {
	t.Parallel()
	for name, d := range map[string]replication.Durability{"memory": replication.MemoryOnly, "disk": replication.SyncNever} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, newRig(t, d))
		})
	}
}

func TestReplicaTakesOverFromCrashedMaster(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		master, replica, _ := r.trio()
		for round := range uint64(3) {
			master.write(50)
			master.crash()
			r.awaitMaster(replica)
			require.Equal(t, 50*(round+1), replica.data.sum())
			require.Equal(t, "meta", string(replica.host.Status().Meta))
			master, replica = replica, master.restart()
			master.awaitReady()
		}
		replica.awaitSum(150)
	})
}

func TestHandOverNeedsNoCopy(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		master, replica, _ := r.trio()
		master.write(20)
		require.NoError(t, replica.host.AskHandOver(t.Context(), master.id))
		replica.write(20)
		master.awaitSum(40)
		require.Zero(t, master.host.Stats().CopiesReceived)
	})
}

// Stock clients follow three redirections with no pause, so two nodes that name each other fail their commands.
func TestASuccessorSendsNoClientBackToItsMaster(t *testing.T) {
	r := newRig(t, replication.MemoryOnly)
	var successor atomic.Pointer[node]
	r.onChange = func(n *node, s replication.Status) {
		if next := successor.Load(); next != nil && n != next && s.Master == next.id {
			assert.NotEqual(t, n.id, next.published().Master)
		}
	}
	master, replica, witness := r.trio()
	master.write(1)
	witness.isolate() // so the successor cannot serve before its old master has heard from it
	successor.Store(replica)
	require.NoError(t, replica.host.AskHandOver(t.Context(), master.id))
	r.await("word of the successor", func() bool { return master.published().Master == replica.id })
}

func TestWitnessPassesOnWhatTheReplicaMissed(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		master, replica, _ := r.trio()
		replica.isolate()
		master.write(5)
		master.crash()
		replica.heal()
		r.awaitMaster(replica)
		require.EqualValues(t, 5, replica.data.sum())
	})
}

func TestDeposedMasterDropsWhatNeverCommitted(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		master, replica, _ := r.trio()
		master.write(10)
		master.isolate()
		if fate, err := master.begin(0); err == nil { // unless the lease has run out already
			require.NotEqual(t, replication.Committed, fate())
		}
		replica.write(10)
		_, err := master.begin(0)
		require.ErrorIs(t, err, errRefused)
		master.heal()
		replica.awaitReady()
		master.awaitSum(20)
	})
}

func TestMasterOutlivesReplicaAndWitness(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		master, replica, witness := r.trio()
		master.write(10)
		replica.crash()
		witness.crash()
		replica, _ = replica.restart(), witness.restart()
		r.await("a shard that can fail over", func() bool {
			ready := master.host.Status().FailoverReady || replica.host.Status().FailoverReady
			return ready && replica.host.Status().Role != replication.Unready
		})
		r.awaitMaster(master, replica).write(10)
		master.awaitSum(20)
		replica.awaitSum(20)
	})
}

func TestEveryNodeRestarts(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		a, b, witness := r.trio()
		a.write(10)
		a.isolate()
		b.isolate()
		for _, n := range []*node{a, b, witness} {
			n.crash()
		}
		a, b, _ = a.restart(), b.restart(), witness.restart()
		master := r.awaitMaster(a, b)
		master.awaitReady()
		require.Equal(t, "meta", string(master.host.Status().Meta))
		want := map[replication.Durability]uint64{replication.MemoryOnly: 0, replication.SyncNever: 10}[r.durability]
		a.awaitSum(want)
		b.awaitSum(want)
	})
}

func TestTakeOverNeedsNobody(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		master, replica, witness := r.trio()
		master.write(10)
		replica.awaitSum(10)
		master.crash()
		witness.crash()
		require.NoError(t, replica.host.TakeOver([]byte("meta")))
		replica.write(1)
		master, _ = master.restart(), witness.restart()
		replica.awaitReady()
		master.awaitSum(11)
	})
}

func TestMemberThatStopsItselfKeepsTheOnlyCopy(t *testing.T) {
	t.Parallel()
	r := newRig(t, replication.SyncNever)
	n := r.start("a", t.TempDir(), shard)
	require.NoError(t, n.host.Create(shard, nil))
	n.write(10)
	n.crash()

	var failed atomic.Bool
	r.unreadable, r.onFailure = 10, func(error) { failed.Store(true) }
	n = n.restart()
	r.await("the node to give up", failed.Load)
	n.crash()

	r.unreadable = 0
	n.restart().awaitSum(10)
}
