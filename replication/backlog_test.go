package replication_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication"
)

func TestWritesWaitForAReplicaThatAppliesSlowly(t *testing.T) {
	const recordSize, mostBehind = 64 << 10, 4 << 20
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for the goroutines that still wait on a timer
		master, replica, _ := newRig(t, replication.MemoryOnly).trio()
		replica.data.slowness.Store(int64(time.Millisecond))
		var behind uint64
		for range 500 {
			fate, err := master.beginLong(0, recordSize)
			require.NoError(t, err)
			require.Equal(t, replication.Committed, fate())
			behind = max(behind, master.data.sum()-replica.data.sum())
		}
		assert.Less(t, behind*recordSize, uint64(mostBehind))
		replica.awaitSum(500)
	})
}
