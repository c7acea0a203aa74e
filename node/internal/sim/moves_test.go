package sim

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/sim/simdisk"
	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

// These scenarios move slots between the three shards A, B and C.
const slotOfA, slotOfB, slotOfC = 100, 6000, 12000

var (
	threeDurableHosts = Layout{Masters: 3, Replicas: 1, Hosts: 3, Disk: "always", Latency: 50}
	threeLoneMasters  = Layout{Masters: 3, Hosts: 3, Disk: "memory", Latency: 50}
)

// ownerOf waits until a slot is served, and returns by whom.
func (w *world) ownerOf(slot int) (owner *machine) {
	w.awaitAll(func() error {
		if owner = w.masterOfSlot(slot); owner != nil {
			return nil
		}
		return fmt.Errorf("slot %d has no master", slot)
	})
	return owner
}

func (w *world) setIn(slot int, value string) { w.mustDo(slot, "SET", keyNames()[slot], value) }
func (w *world) valueIn(slot int) string      { return w.mustDo(slot, "GET", keyNames()[slot]) }

// admin sends a CLUSTER command that must succeed.
func (m *machine) admin(words ...any) string {
	reply, err := m.world.do(m.addr(), append([]string{"CLUSTER"}, strings.Fields(fmt.Sprintln(words...))...)...)
	if err != nil {
		m.world.fail(fmt.Errorf("CLUSTER %v on %s: %w", words, m.name, err))
	}
	return reply
}

// importRanges places an order, as soon as the node has heard that the slots are elsewhere.
func (m *machine) importRanges(bounds ...int) {
	command := []string{"CLUSTER", "MIGRATION", "IMPORT"}
	for _, bound := range bounds {
		command = append(command, strconv.Itoa(bound))
	}
	m.world.awaitAll(func() error {
		_, err := m.world.do(m.addr(), command...)
		return err
	})
}

// fetch imports a slot, and returns once it has arrived.
func (m *machine) fetch(slot int) {
	m.importRanges(slot, slot)
	m.awaitSlot(slot)
}

func (m *machine) awaitSlot(slot int) {
	m.world.awaitAll(func() error {
		if view := m.masterView(); view == nil || !view.Slots.Has(slot) {
			return fmt.Errorf("%s does not serve slot %d", m.name, slot)
		}
		return nil
	})
}

func (m *machine) awaitNoKeysIn(slot int) {
	m.world.awaitAll(func() error {
		if count := m.admin("COUNTKEYSINSLOT", slot); count != "0" {
			return fmt.Errorf("%s has %s keys in slot %d", m.name, count, slot)
		}
		return nil
	})
}

func (w *world) watchStages(watch func(stage string)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.onStage = watch
}

// holdMoveAt calls begin, and returns when a move has reached the stage. It stays there until resume.
func (w *world) holdMoveAt(stage string, begin func()) (resume func()) {
	reached, resumed := make(chan struct{}), make(chan struct{})
	var held atomic.Bool
	w.watchStages(func(now string) {
		if now == stage && !held.Swap(true) {
			close(reached)
			<-resumed
		}
	})
	begin()
	select {
	case <-reached:
	case <-time.After(healLimit):
		w.fail(errors.New("no move has reached the stage " + stage))
	}
	return sync.OnceFunc(func() { close(resumed) })
}

// leaveBehind kills a master's replica, and returns it once the master goes on alone.
func (w *world) leaveBehind(master *machine) *machine {
	replica := w.follower(master, false)[0]
	time.Sleep(timeout) // for it to apply what it has
	replica.kill()
	w.awaitAll(func() error {
		if len(master.status().Followers) > 0 {
			return errors.New("the master still has followers")
		}
		return nil
	})
	return replica
}

// takeOver starts a replica that was left behind, and has it take over at once.
func (w *world) takeOver(replica *machine) {
	replica.release()
	for replica.running() == nil && w.failure() == nil {
		time.Sleep(time.Millisecond)
	}
	replica.admin("FAILOVER", "TAKEOVER")
	w.awaitAll(w.checkServed)
}

func TestOrdersThatOverlapOrCrossAllEnd(t *testing.T) {
	const count = 4 // slots in each order, and each slot is a batch
	type order struct{ to, first int }
	for name, orders := range map[string][]order{
		"to two targets":   {{slotOfB, slotOfA}, {slotOfC, slotOfA}},
		"there and back":   {{slotOfB, slotOfA}, {slotOfA - 1, slotOfA}},
		"round a ring":     {{slotOfB, slotOfA}, {slotOfC, slotOfA}, {slotOfA - 1, slotOfA}},
		"each to the next": {{slotOfB - 1, slotOfA}, {slotOfC - 1, slotOfB}, {slotOfA - 1, slotOfC}},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeLoneMasters, func(w *world) {
				value := strings.Repeat("v", 600<<10)
				for _, o := range orders {
					for i := range count {
						w.setIn(o.first+i, value)
					}
				}
				var allowed atomic.Int32 // one batch for each slot of each order
				w.watchStages(func(stage string) {
					if stage == "accepted" && allowed.Add(-1) < 0 {
						w.fail(errors.New("an order has fetched a slot twice"))
					}
					time.Sleep(timeout / 10) // so that the orders run side by side
				})
				for _, o := range orders {
					target := w.ownerOf(o.to)
					var bounds []int
					for len(bounds) == 0 && w.failure() == nil { // a shard can order back only what has left
						time.Sleep(timeout / 10)
						for slot := o.first; slot < o.first+count; slot++ {
							if w.ownerOf(slot) != target {
								bounds = append(bounds, slot, slot)
							}
						}
					}
					allowed.Add(int32(len(bounds) / 2))
					target.importRanges(bounds...)
				}
				w.awaitAll(w.checkHealed, w.checkAgreed)
				for _, o := range orders {
					for i := range count {
						assert.Len(t, w.valueIn(o.first+i), len(value))
					}
				}
			})
		})
	}
}

func TestANewMasterDoesNotFetchAgainWhatHasArrived(t *testing.T) {
	scenario(t, threeHosts, func(w *world) {
		a, b, c := w.ownerOf(slotOfA), w.ownerOf(slotOfB), w.ownerOf(slotOfC)
		heir := w.follower(b, false)[0]
		repair := w.breakBothWays([]string{b.name, heir.name}, []string{c.name}, simnet.Fault{Reject: true})
		b.importRanges(slotOfA, slotOfA, slotOfC, slotOfC)
		b.awaitSlot(slotOfA)
		a.fetch(slotOfA)

		heir.admin("FAILOVER")
		repair()
		heir.awaitSlot(slotOfC)
		w.awaitAll(w.checkHealed, w.checkAgreed)
		assert.Equal(t, a.name, w.ownerOf(slotOfA).name)

		b.admin("FAILOVER")
		assert.NotContains(t, b.admin("MIGRATION", "STATUS", "ALL"), "running", "it was when this node last led")
	})
}

func TestAStaleReplicaTakesOverTheSlotsThatItHasMissed(t *testing.T) {
	scenario(t, threeDurableHosts, func(w *world) {
		const returning, given, untouched = slotOfB, slotOfB + 1, slotOfB + 2
		b, c := w.ownerOf(slotOfB), w.ownerOf(slotOfC)
		for _, slot := range []int{returning, given, untouched} {
			w.setIn(slot, "old")
		}
		stale := w.leaveBehind(b)
		b.fetch(slotOfA)
		c.fetch(given)
		c.fetch(returning)
		w.setIn(returning, "new")
		b.fetch(returning)
		time.Sleep(timeout) // for the source to settle

		b.kill()
		w.takeOver(stale)
		assert.Equal(t, stale.name, w.ownerOf(slotOfA).name)
		assert.Equal(t, c.name, w.ownerOf(given).name)
		assert.Empty(t, w.valueIn(returning))
		assert.Equal(t, "old", w.valueIn(untouched))
		stale.awaitNoKeysIn(given)
	})
}

func TestATakeoverDropsAHandoffThatIsLongOver(t *testing.T) {
	scenario(t, threeDurableHosts, func(w *world) {
		a, b := w.ownerOf(slotOfA), w.ownerOf(slotOfB)
		w.setIn(slotOfA, "old")
		resume := w.holdMoveAt("frozen", func() { b.importRanges(slotOfA, slotOfA) })
		stale := w.leaveBehind(a)
		resume()
		b.awaitSlot(slotOfA)
		w.setIn(slotOfA, "new")
		a.fetch(slotOfA)
		time.Sleep(timeout) // for the source to settle

		a.kill()
		w.takeOver(stale)
		assert.Equal(t, stale.name, w.ownerOf(slotOfA).name)
		assert.Empty(t, w.valueIn(slotOfA))
	})
}

func TestATakeoverThatMissedItsOwnVerdictLeavesOneOwner(t *testing.T) {
	scenario(t, threeDurableHosts, func(w *world) {
		a, b := w.ownerOf(slotOfA), w.ownerOf(slotOfB)
		w.setIn(slotOfA, "old")
		stale := w.leaveBehind(b)
		resume := w.holdMoveAt("accepted", func() { b.importRanges(slotOfA, slotOfA) })
		w.setIn(slotOfA, "new")
		time.Sleep(timeout) // for gossip
		b.kill()
		resume()

		w.takeOver(stale)
		a.awaitNoKeysIn(slotOfA)
		assert.Equal(t, stale.name, w.ownerOf(slotOfA).name)
		assert.Empty(t, w.valueIn(slotOfA))
	})
}

func TestAMasterThatStartsFromAnOldFolderKeepsItsSlots(t *testing.T) {
	scenario(t, threeLoneMasters, func(w *world) {
		b, c := w.ownerOf(slotOfB), w.ownerOf(slotOfC)
		backup := b.currentDisk().Copy()
		b.fetch(slotOfA)
		c.fetch(slotOfB)
		w.awaitAll(w.checkAgreed)

		b.kill()
		w.mu.Lock()
		b.disk = backup
		w.mu.Unlock()
		b.release()
		w.awaitAll(w.checkHealed, w.checkAgreed)
		assert.Equal(t, b.name, w.ownerOf(slotOfA).name)
		assert.Equal(t, c.name, w.ownerOf(slotOfB).name)
	})
}

func TestANodeStopsThoughItsDiskFailsAmidAMove(t *testing.T) {
	scenario(t, threeLoneMasters, func(w *world) {
		a, b := w.ownerOf(slotOfA), w.ownerOf(slotOfB)
		resume := w.holdMoveAt("copied", func() { b.importRanges(slotOfA, slotOfA) })
		defer a.currentDisk().Afflict(simdisk.Trouble{Broken: true})()
		resume()
		time.Sleep(timeout) // for the source to try to log that the batch is frozen
		a.stop()            // which fails the run if the node does not
	})
}

func TestHalfABatchIsNeverServed(t *testing.T) {
	for name, gain := range map[string]func(b *machine){
		"ADDSLOTS": func(b *machine) { b.admin("ADDSLOTS", slotOfA) },
		"SETSLOT":  func(b *machine) { b.admin("SETSLOT", slotOfA, "NODE", b.id()) },
		"after a sweep": func(b *machine) {
			b.awaitNoKeysIn(slotOfA)
			b.admin("ADDSLOTS", slotOfA)
		},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeHosts, func(w *world) {
				a, b := w.ownerOf(slotOfA), w.ownerOf(slotOfB)
				source := append(w.follower(a, false), a)
				w.setIn(slotOfA, "old")
				resume := w.holdMoveAt("copied", func() { b.importRanges(slotOfA, slotOfA) })
				w.setIn(slotOfA, "new")
				w.breakBothWays(names(source), names(w.machines()), simnet.Fault{Drop: true})
				for _, m := range source {
					m.kill()
					b.admin("FORGET", m.id())
				}
				resume()

				gain(b)
				assert.Empty(t, w.valueIn(slotOfA))
			})
		})
	}
}

func TestKeysOutliveDelSlotsUntilAnotherShardHasTheSlot(t *testing.T) {
	scenario(t, threeHosts, func(w *world) {
		a, b := w.ownerOf(slotOfA), w.ownerOf(slotOfB)
		heir := w.follower(a, false)[0]
		w.setIn(slotOfA, "kept")
		a.admin("DELSLOTS", slotOfA)
		heir.admin("FAILOVER")
		heir.admin("ADDSLOTS", slotOfA)
		assert.Equal(t, "kept", w.valueIn(slotOfA))

		heir.admin("DELSLOTS", slotOfA)
		time.Sleep(timeout) // for gossip
		b.admin("ADDSLOTS", slotOfA)
		heir.awaitNoKeysIn(slotOfA)
	})
}

func TestABatchStaysFrozenWhenItsTargetIsForgotten(t *testing.T) {
	// strand returns once the target serves a slot, though the source has forgotten it and never heard its verdict.
	strand := func(t *testing.T, w *world) (source, target *machine, repair func()) {
		source, target = w.ownerOf(slotOfA), w.ownerOf(slotOfB)
		w.setIn(slotOfA, "old")
		resume := w.holdMoveAt("deciding", func() { target.importRanges(slotOfA, slotOfA) })
		repair = w.breakBothWays([]string{target.name}, names(w.machines()), simnet.Fault{Drop: true})
		source.admin("FORGET", target.id())
		resume()
		target.awaitSlot(slotOfA)
		w.setIn(slotOfA, "new")
		time.Sleep(20 * timeout) // in which the slot must not get a second owner
		_, err := w.do(source.addr(), "GET", keyNames()[slotOfA])
		assert.Regexp(t, fmt.Sprintf("^CLUSTERDOWN .* CLUSTER ADDSLOTSRANGE %d %[1]d on %s", slotOfA, source.addr()), err)
		return source, target, repair
	}
	t.Run("until it is met again", func(t *testing.T) {
		scenario(t, threeLoneMasters, func(w *world) {
			source, target, repair := strand(t, w)
			repair()
			source.admin("MEET", target.host.ip, target.port)
			source.awaitNoKeysIn(slotOfA)
			w.awaitAll(w.checkHealed, w.checkAgreed)
			assert.Equal(t, "new", w.valueIn(slotOfA))
		})
	})
	t.Run("until an operator takes it back", func(t *testing.T) {
		result := scenario(t, threeLoneMasters, func(w *world) {
			source, target, _ := strand(t, w)
			target.kill()
			source.admin("ADDSLOTSRANGE", slotOfA, slotOfA)
			assert.Empty(t, w.valueIn(slotOfA))
			assert.Contains(t, source.admin("EVENTS"), "take back 1 of its slots")
			w.ownerOf(slotOfC).fetch(slotOfA) // the source is free for the next move
		})
		assert.Equal(t, 1, strings.Count(result.Log, "CLUSTER ADDSLOTSRANGE"))
	})
}

func TestTakeoverKeepsItsKeysAfterAnEpochThatItMissed(t *testing.T) {
	scenario(t, threeDurableHosts, func(w *world) {
		master := w.ownerOf(slotOfA)
		w.setIn(slotOfA, "kept")
		stale := w.leaveBehind(master)
		assert.Contains(t, master.admin("BUMPEPOCH"), "BUMPED")
		time.Sleep(timeout) // for gossip
		master.kill()
		w.takeOver(stale)
		assert.Equal(t, "kept", w.valueIn(slotOfA))
	})
}
