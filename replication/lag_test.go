//go:build !race

// The race detector makes a record of this length take longer than the rig waits.

package replication_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication"
)

func TestMasterThatIsElectedAgainDoesNotWaitForADeadReplica(t *testing.T) {
	// In real time, copying the long record can take so long on a busy machine that the replica is elected.
	synctest.Test(t, masterIsElectedAgain)
}

func masterIsElectedAgain(t *testing.T) {
	t.Cleanup(func() { time.Sleep(time.Minute) }) // for the goroutines that still wait on a timer
	r := newRig(t, replication.MemoryOnly)
	master, replica, witness := r.trio()
	const pastMaxLag = 72 << 20
	r.await("a master", func() bool { _, err := master.beginLong(0, pastMaxLag); return err == nil })
	replica.isolate()
	witness.isolate()
	r.await("the master to step down", func() bool { return master.published().Role != replication.Master })
	witness.heal()
	master.write(1)
	require.EqualValues(t, 2, master.data.sum())
}
