package replication_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/replication"
)

// vouching runs a test in virtual time, on nodes that may vouch for longer than a timeout.
func vouching(t *testing.T, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // for the goroutines that still wait on a timer
		r := newRig(t, replication.MemoryOnly)
		r.maxVouch = 2 * timeout
		test(r)
	})
}

func (r *rig) alone() *node {
	n := r.start("a", r.t.TempDir(), "")
	r.mu.Lock()
	n.shard = shard
	r.mu.Unlock()
	require.NoError(r.t, n.host.Create(shard, []byte("meta")))
	return r.awaitMaster(n)
}

func TestAMasterVouchesOnlyWithinItsLease(t *testing.T) {
	vouching(t, func(r *rig) {
		master, _, _ := r.trio()
		stream := master.host.Status().Stream
		master.isolate()
		time.Sleep(timeout / 2)
		length := stream.Vouch(time.Now())
		require.Positive(r.t, length)
		time.Sleep(length - time.Nanosecond)
		assert.True(r.t, stream.Leased(time.Now()))
		time.Sleep(time.Nanosecond)
		assert.Zero(r.t, stream.Vouch(time.Now()))
	})
}

func TestASoleVoterVouchesForNoLongerThanANewVoterWouldPromise(t *testing.T) {
	vouching(t, func(r *rig) {
		assert.Equal(r.t, timeout*9/10, r.alone().host.Status().Stream.Vouch(time.Now()))
	})
}

func TestAMasterStopsOnlyWhenWhatItVouchedForIsOver(t *testing.T) {
	vouching(t, func(r *rig) {
		n := r.alone()
		over := time.Now().Add(n.host.Status().Stream.Vouch(time.Now()))
		require.NoError(r.t, n.host.Create(shard, nil))
		assert.False(r.t, time.Now().Before(over))
	})
}

func TestANodeThatHasJustStartedBacksNoFounder(t *testing.T) {
	vouching(t, func(r *rig) {
		n := r.alone()
		n.crash()
		began := time.Now()
		r.awaitMaster(n.restart())
		assert.GreaterOrEqual(r.t, time.Since(began), r.maxVouch)
	})
}
