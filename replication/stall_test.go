package replication_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication"
)

func TestMetaHoldsOnReturnAmidALongRecord(t *testing.T) {
	r := newRig(t, replication.SyncNever)
	master := r.start("a", t.TempDir(), shard)
	require.NoError(t, master.host.Create(shard, nil))
	var fate func() replication.Fate
	r.await("a master", func() bool { fate, _ = master.beginLong(0, 4<<20); return fate != nil })
	for _, meta := range []string{"one", "two", "three"} {
		require.NoError(t, master.host.SetMeta(t.Context(), []byte(meta)))
		require.Equal(t, meta, string(master.published().Meta))
	}
	require.Equal(t, replication.Committed, fate())
}

func TestMasterGoesOnWithARestartedReplicaAndNoWitness(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		master, replica, witness := r.trio()
		master.write(10)
		replica.isolate()
		witness.crash()
		replica.crash()
		r.await("the master to step down", func() bool { return master.published().Role != replication.Master })
		replica = replica.restart()
		r.awaitMaster(master, replica).write(10)
		master.awaitSum(20)
		replica.awaitSum(20)
	})
}

func TestMasterOutlivesAReplicaThatDiesAsItGetsItsVote(t *testing.T) {
	eachDurability(t, func(t *testing.T, r *rig) {
		master, replica := r.start("a", t.TempDir(), shard), r.start("b", t.TempDir(), shard)
		require.NoError(t, master.host.Create(shard, nil))
		master.write(10)
		r.await("a replica in sync", func() bool { return replica.host.Status().InSync })
		_ = master.host.HandOver(func(string) bool { replica.isolate(); return true })
		replica.isolate()
		master.write(10)
		replica.heal()
		replica.awaitSum(20)
	})
}
