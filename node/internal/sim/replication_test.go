package sim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/sim/simdisk"
)

// oneShard is a master and its replica, with a third node for their witness.
var oneShard = Layout{Masters: 1, Replicas: 1, Spares: 1, Hosts: 3, Disk: "memory", Latency: 50}

// The clock is virtual, so this asserts how many syncs and timeouts a failover takes, not a machine's speed.
func TestFailoverOnSlowDisksTakesUnderThreeSeconds(t *testing.T) {
	for _, disk := range []string{"memory", "everysec", "always"} {
		t.Run(disk, func(t *testing.T) {
			layout := threeHosts
			layout.Disk = disk
			var worst time.Duration
			scenario(t, layout, func(w *world) {
				for _, m := range w.machines() {
					m.currentDisk().Afflict(simdisk.Trouble{SyncTime: 150 * time.Millisecond})
				}
				for run := 0; run <= *runs && w.failure() == nil && !t.Failed(); run++ {
					stopClients := w.startClients(newHistories())
					time.Sleep(timeout + time.Duration(w.random.Int64N(int64(timeout))))
					master, began := w.masterOf(run%keyCount), time.Now()
					w.log.Info("KILLING", "node", master.name)
					master.kill()
					w.mustDo(keySlot(run%keyCount), "SET", keyNames()[keySlot(run%keyCount)], "")
					worst = max(worst, time.Since(began))
					assert.Less(t, worst, 3*time.Second)
					stopClients()
					master.release()
					w.awaitAll(w.checkHealed)
				}
			})
			t.Logf("%v at worst, to the first acknowledged write", worst)
		})
	}
}
