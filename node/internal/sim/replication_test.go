package sim

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/sim/simdisk"
)

// oneShard is a master and its replica, with a third node for their witness.
var oneShard = Layout{Masters: 1, Replicas: 1, Spares: 1, Hosts: 3, Disk: "memory", Latency: 50}

// The clock is virtual, so this asserts how many syncs and timeouts a failover takes, not a machine's speed.
func TestFailoverOnSlowDisksTakesUnderThreeSeconds(t *testing.T) {
	long(t)
	for _, disk := range []string{"memory", "everysec", "always"} {
		t.Run(disk, func(t *testing.T) {
			layout := threeHosts
			layout.Disk = disk
			var worst time.Duration
			scenario(t, layout, func(w *world) {
				w.slowEveryDisk()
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

func TestSoleVoterServesReadsWhileItsDiskIsFull(t *testing.T) {
	scenario(t, Layout{Masters: 1, Hosts: 1, Disk: "everysec", Latency: 50}, func(w *world) {
		m, old, large := w.machines()[0], keyNames()[0], keyNames()[1]
		w.mustDo(0, "SET", old, "v")
		cure := m.currentDisk().Afflict(simdisk.Trouble{Full: true})
		_, err := w.do(m.addr(), "SET", large, strings.Repeat("v", 10_000))
		assert.Equal(t, "TIMEOUT", codeOf(err))
		_, err = w.do(m.addr(), "SET", old, "refused")
		assert.Equal(t, "MISCONF", codeOf(err))
		_, err = w.do(m.addr(), "STRLEN", large)
		assert.Contains(t, refusals, codeOf(err), "what has not committed is not shown")
		value, err := w.do(m.addr(), "GET", old)
		assert.NoError(t, err)
		assert.Equal(t, "v", value)

		cure()
		assert.Equal(t, "2", w.mustDo(0, "APPEND", old, "w"))
		assert.Equal(t, "10000", w.mustDo(1, "STRLEN", large))
	})
}

func TestBothSidesLogWhyAJoinWasRefused(t *testing.T) {
	result := scenario(t, oneShard, func(w *world) {
		// The replica's old identity cannot be removed while the witness is silent.
		w.play(Round{Faults: []Fault{
			{Kind: "freeze", Args: []string{"witness:0"}, For: 4 * timeout},
			{Kind: "kill", Args: []string{"replica:0"}, For: time.Millisecond},
		}}, newHistories())
	})
	const reason = "too few of the shard's other voters answer"
	assert.Regexp(t, "a node could not join the shard.*"+reason, result.Log)
	assert.Regexp(t, "could not join the shard; trying again.*the master says: "+reason, result.Log)
}

// Each party to a move is killed, and cut off, at each stage.
func TestMovesSurviveFaultsAtEveryStage(t *testing.T) {
	long(t)
	for _, stage := range stages {
		t.Run(stage, func(t *testing.T) {
			s := Schedule{Layout: Layout{Masters: 2, Replicas: 1, Hosts: 4, Disk: "memory", Latency: 50}}
			for _, party := range []string{"master:0", "replica:0", "master:TO", "replica:TO"} {
				// Key 0 goes to the shard of key 3, and back to that of key 1.
				for to, fault := range []string{"kill " + party + " for 600ms", "cut " + party + " rest for 1200ms"} {
					target := []string{"3", "1"}[to]
					hurt, err := parseFault(strings.Fields(stage + " " + strings.ReplaceAll(fault, "TO", target)))
					require.NoError(t, err)
					s.Rounds = append(s.Rounds, Round{Faults: []Fault{{Kind: "move", Args: []string{"key:0", "master:" + target}}, hurt}})
				}
			}
			result := play(t, s, *firstSeed)
			assert.Equal(t, len(s.Rounds), strings.Count(result.Log, "FAULT "+stage), "every fault found its stage")
		})
	}
}

// The node saves its new shard, and then cannot make that shard's member file.
func TestChangeOfShardThatTheDiskInterruptsIsFinished(t *testing.T) {
	scenario(t, Layout{Masters: 1, Spares: 1, Hosts: 2, Disk: "memory", Latency: 50}, func(w *world) {
		const syncTime = 10 * time.Millisecond
		master, spare := w.masterOf(0), w.resolve("spare", nil)[0]
		time.Sleep(timeout) // for the last saves of the formation
		disk := spare.currentDisk()
		disk.Afflict(simdisk.Trouble{SyncTime: syncTime})
		cures := make(chan func(), 1)
		time.AfterFunc(syncTime*3/2, func() { cures <- disk.Afflict(simdisk.Trouble{Full: true}) })
		_, err := w.do(spare.addr(), "CLUSTER", "REPLICATE", master.id())
		assert.ErrorContains(t, err, "cannot write to the disk")
		(<-cures)()
		w.awaitAll(w.checkHealed, func() error { return unless(spare.shard() == master.shard(), "the spare has not joined") })
	})
}

func (w *world) slowEveryDisk() {
	for _, m := range w.machines() {
		m.currentDisk().Afflict(simdisk.Trouble{SyncTime: 150 * time.Millisecond})
	}
}

func TestShardIsReadyAtTheMomentThatItsSpareIsReleased(t *testing.T) {
	scenario(t, Layout{Masters: 2, Replicas: 1, Spares: 1, Hosts: 5, Disk: "memory", Latency: 50}, func(w *world) {
		master, spare := w.masterOf(0), w.resolve("spare", nil)[0]
		replica := w.follower(master, false)[0]
		replica.kill()
		w.awaitAll(func() error { return unless(spare.status().InSync, "the spare does not stand in") })
		replica.release()
		w.slowEveryDisk()
		w.awaitAll(func() error { return unless(spare.shard() != master.shard(), "the spare is not released") })
		assert.True(t, master.status().FailoverReady)
	})
}

// Recovery takes many syncs, and must not trip over its own timeouts.
func TestShardsRecoverOnDisksThatStaySlow(t *testing.T) {
	long(t)
	for _, disk := range []string{"memory", "everysec"} {
		layout := threeHosts
		layout.Disk = disk
		scenario(t, layout, func(w *world) {
			w.slowEveryDisk()
			for _, victims := range []string{"master:0,witness:0", "master:0,replica:0", "replica:0,witness:0", "all"} {
				w.cutPower(aimed{nodes: w.resolve(victims, nil)})()
				w.awaitAll(w.checkHealed, w.checkAgreed)
			}
		})
	}
}

func unless(ok bool, complaint string) error {
	if ok {
		return nil
	}
	return errors.New(complaint)
}
