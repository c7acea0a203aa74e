package sim

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// A new timeout restarts Raft on a node, so the master asks for votes while its voters may be restarting too.
// If that election failed, the next would wait for the whole of the new timeout.
func TestRaisingTheTimeoutEverywhereCostsOnlyAMoment(t *testing.T) {
	scenario(t, oneShard, func(w *world) {
		for run := 0; run < 100 && !t.Failed(); run++ {
			master, began := w.masterOf(0), time.Now()
			var setting sync.WaitGroup
			for _, m := range w.machines() {
				delay := time.Duration(w.random.Int64N(int64(500 * time.Microsecond)))
				setting.Go(func() {
					time.Sleep(delay)
					_, err := w.do(m.addr(), "CONFIG", "SET", "cluster-node-timeout", strconv.Itoa(15_000+run))
					assert.NoError(t, err)
				})
			}
			setting.Wait()
			time.Sleep(time.Millisecond)
			w.setIn(keySlot(0), "v")
			assert.Less(t, time.Since(began), timeout, "run %d", run)
			assert.Equal(t, master.name, w.masterOf(0).name)
			w.awaitAll(w.checkHealed)
		}
	})
}
