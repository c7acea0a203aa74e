package replication_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication"
)

func (n *node) published() replication.Status {
	n.gate.RLock()
	defer n.gate.RUnlock()
	return n.status
}

func TestMetaHoldsOnReturnAmidALongRecord(t *testing.T) {
	r := newRig(t, replication.MemoryOnly)
	master, replica, _ := r.trio()
	var fate func() replication.Fate
	r.await("a master", func() bool { fate, _ = master.beginLong(0, 16<<20); return fate != nil })
	for _, meta := range []string{"one", "two", "three"} {
		require.NoError(t, master.host.SetMeta(t.Context(), []byte(meta)))
		require.Equal(t, meta, string(master.published().Meta))
	}
	require.Equal(t, replication.Committed, fate())
	r.await("the replica to hear of it", func() bool { return string(replica.published().Meta) == "three" })
}
