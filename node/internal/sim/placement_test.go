package sim

import (
	"errors"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/placement"
	"github.com/shoal-cache/shoal/node/internal/sim/simdisk"
	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

const spreadLine = "that spreads the masters better"

// crowd has a replica take over, so that its host has two masters.
func (w *world) crowd() {
	_, err := w.do(w.follower(w.masterOf(0), false)[0].addr(), "CLUSTER", "FAILOVER")
	w.fail(err)
	w.awaitAll(w.checkHealed)
}

func TestMastersSpreadWithinAMinuteOfARollingRestart(t *testing.T) {
	long(t)
	layout := threeHosts
	layout.Calm = int(placement.Calm / time.Second)
	result := scenario(t, layout, func(w *world) {
		for _, h := range w.hosts {
			for _, m := range w.filter(func(m *machine) bool { return m.host == h }) {
				m.stop()
				m.release()
				w.awaitAll(w.checkHealed)
			}
		}
		time.Sleep(placement.Calm - 2*time.Second)
		assert.Error(t, w.checkSpread(), "they wait for calm")
		assert.NoError(t, w.await(5*time.Second, func() error { return errors.Join(w.checkHealed(), w.checkSpread()) }))
		time.Sleep(placement.Calm + time.Second)
	})
	assert.Equal(t, 1, strings.Count(result.Log, spreadLine), "one handover is enough, and none follows")
}

func TestTheDirectiveTurnsSpreadingOff(t *testing.T) {
	long(t)
	layout := threeHosts
	layout.Calm = 2
	scenario(t, layout, func(w *world) {
		w.insist(nil, "CONFIG", "CLUSTER-SET", "cluster-spread-masters", "no")
		w.crowd()
		time.Sleep(3 * layout.calm())
		assert.Error(t, w.checkSpread())
		w.insist(nil, "CONFIG", "CLUSTER-UNSET", "cluster-spread-masters")
		w.awaitAll(w.checkHealed, w.checkSpread)
	})
}

// A stall keeps a replica from taking over, though it runs.
type stall func(w *world, replica, master *machine) (cure func())

// breakDisk is a stall that gossip shows.
func breakDisk(_ *world, replica, master *machine) (cure func()) {
	cure = replica.currentDisk().Afflict(simdisk.Trouble{Broken: true})
	master.mustChange("FLUSHALL")
	return cure
}

// passHeartbeatsOnly is a stall of which only the master knows.
func passHeartbeatsOnly(w *world, replica, master *machine) (cure func()) {
	cure = w.net.Break([]string{master.name}, []string{replica.name}, simnet.Fault{SmallOnly: true})
	master.mustChange("SET", keyIn(master.firstSlot(), 0), strings.Repeat("v", 2000))
	return cure
}

// holdAMove is a stall during which the master does not even try.
func holdAMove(w *world, _, master *machine) (cure func()) {
	slot := master.firstSlot()
	return w.holdMoveAt("deciding", func() { w.machines()[2].importRanges(slot, slot) })
}

func (m *machine) firstSlot() int { return m.masterView().Slots.Ranges()[0].First }

// sortByID puts nodes in the order in which a plan considers them.
func sortByID(nodes []*machine) []*machine {
	slices.SortFunc(nodes, func(a, b *machine) int { return strings.Compare(a.id(), b.id()) })
	return nodes
}

func (w *world) awaitMaster(m *machine, limit time.Duration) error {
	return w.await(limit, func() error {
		if !m.servesSlots() {
			return errors.New(m.name + " is no master")
		}
		return nil
	})
}

func TestAMasterThatCannotHandOverHoldsUpNoOther(t *testing.T) {
	long(t)
	t.Run("its replica never settles", func(t *testing.T) { spreadBesideAStall(t, breakDisk) })
	t.Run("its try fails", func(t *testing.T) { spreadBesideAStall(t, passHeartbeatsOnly) })
	t.Run("it does not try", func(t *testing.T) { spreadBesideAStall(t, holdAMove) })
}

// Two hosts have two masters each. One master of each gets a replica on a host of its own.
func spreadBesideAStall(t *testing.T, begin stall) {
	layout := Layout{Masters: 4, Hosts: 2, Disk: "always", Latency: 50, Calm: 2}
	result := scenario(t, layout, func(w *world) {
		w.insist(nil, "CONFIG", "CLUSTER-SET", "cluster-spread-masters", "no")
		masters := sortByID(w.machines()[:2])
		var replicas []*machine
		for _, master := range masters {
			replica := w.addNode(w.addHost())
			replica.start()
			w.awaitAll(func() error {
				_, err := w.do(replica.addr(), "CLUSTER", "REPLICATE", master.id())
				return err
			})
			replicas = append(replicas, replica)
		}
		w.awaitAll(w.checkHealed)
		time.Sleep(time.Second)
		w.insist(nil, "CONFIG", "CLUSTER-UNSET", "cluster-spread-masters")
		cure := begin(w, replicas[0], masters[0])
		assert.NoError(t, w.awaitMaster(replicas[1], 8*layout.calm()))
		assert.True(t, masters[0].servesSlots())
		cure()
		w.awaitAll(w.checkHealed, w.checkSpread)
	})
	assert.Equal(t, 2, strings.Count(result.Log, "handed the shard over"))
}

func TestADrainedMasterTriesEachReplica(t *testing.T) {
	long(t)
	result := scenario(t, Layout{Masters: 1, Replicas: 2, Hosts: 3, Disk: "memory", Latency: 50}, func(w *world) {
		master := w.masterOf(0)
		replicas := sortByID(w.filter(func(m *machine) bool { return m != master }))
		defer passHeartbeatsOnly(w, replicas[0], master)()
		master.admin("DRAIN", master.ip())
		assert.NoError(t, w.awaitMaster(replicas[1], 10*time.Second))
	})
	assert.Equal(t, 1, strings.Count(result.Log, "could not hand the shard over"))
}

// The first founder's disk is so slow that the turns of the others come before its shard exists.
func TestRivalFoundersMakeOneShard(t *testing.T) {
	long(t)
	result := scenario(t, Layout{Masters: 1, Replicas: 1, Spares: 4, Hosts: 6, Disk: "memory", Latency: 50, Calm: 2}, func(w *world) {
		spares := w.filter((*machine).isSpare)
		w.round.shards = 1
		w.grow(aimed{})()
		for _, m := range spares {
			time.AfterFunc(7*time.Second, m.currentDisk().Afflict(simdisk.Trouble{SyncTime: 5 * time.Second}))
		}
		w.awaitAll(w.checkHealed, w.checkPlaced, w.checkAgreed)
		assert.Len(t, slices.DeleteFunc(spares, (*machine).isSpare), 2)
		for _, m := range w.filter((*machine).servesSlots) {
			assert.Equal(t, slotCount/2, m.masterView().Slots.Len())
		}
	})
	assert.Equal(t, 1, strings.Count(result.Log, "founded a shard"))
}

// A blank node gets the address of one that is only away, as pods do.
func TestANodeThatWasWronglyForgottenComesBack(t *testing.T) {
	long(t)
	layout := oneShard
	layout.Calm = 2
	scenario(t, layout, func(w *world) {
		away := w.follower(w.masterOf(0), false)[0]
		id := away.id()
		away.kill()
		heir := w.addNode(away.host)
		heir.port, away.port = away.port, heir.port
		heir.start()
		w.awaitAll(func() error {
			if nodes, err := w.do(w.masterOf(0).addr(), "CLUSTER", "NODES"); err != nil || strings.Contains(nodes, id) {
				return ErrNotHealed
			}
			return nil
		})
		away.release()
		w.awaitAll(w.checkHealed, w.checkNoneIsDead, w.checkCopies)
		assert.Equal(t, id, away.id())
	})
}

// The node remembers claims whose epoch is higher than that of any shard that is left.
func TestARetiredNodeDoesNotBringBackAShardThatWasGivenUp(t *testing.T) {
	long(t)
	layout := threeHosts
	layout.Calm = 2
	scenario(t, layout, func(w *world) {
		const slot = slotCount - 1
		master, other := w.masterOfSlot(slot), w.masterOfSlot(0)
		forgotten := func(id string) func() error {
			return func() error {
				if nodes, err := w.do(other.addr(), "CLUSTER", "NODES"); err != nil || strings.Contains(nodes, id) {
					return errors.Join(err, errors.New("the node is known:\n"+nodes))
				}
				return nil
			}
		}
		master.fetch(0) // which raises its epoch
		w.awaitAll(w.checkHealed, w.checkAgreed)
		away := w.follower(master, false)[0]
		awayID := away.id()
		away.kill()
		heir := w.addNode(away.host)
		heir.port, away.port = away.port, heir.port
		heir.start()
		w.awaitAll(forgotten(awayID))

		ids := []string{master.id(), heir.id()}
		master.kill()
		heir.kill()
		for _, id := range ids {
			_, err := w.do(other.addr(), "CLUSTER", "FORGET", id)
			w.fail(err)
		}
		_, err := w.do(other.addr(), "CLUSTER", "ADDSLOTS", "0")
		w.fail(err)
		w.mustDo(0, "SET", keyIn(0, 0), "kept")
		time.Sleep(time.Second) // all nodes hear of it
		away.release()
		time.Sleep(3 * time.Second)
		assert.NoError(t, forgotten(awayID)())

		_, err = w.do(other.addr(), "CLUSTER", "MEET", away.host.ip.String(), strconv.Itoa(away.port))
		w.fail(err)
		time.Sleep(3 * time.Second)
		assert.Error(t, forgotten(awayID)(), "an operator can let it in")
		value, err := w.do(other.addr(), "GET", keyIn(0, 0))
		assert.NoError(t, err)
		assert.Equal(t, "kept", value)
	})
}

func TestANewShardWithoutRoomTriesAgainAtLeisure(t *testing.T) {
	long(t)
	result := scenario(t, Layout{Masters: 1, Replicas: 1, Spares: 2, Hosts: 4, Disk: "memory", Latency: 50, Calm: 2}, func(w *world) {
		spares := w.filter((*machine).isSpare)
		limit := func(bytes int) {
			for _, m := range spares {
				_, err := w.do(m.addr(), "CONFIG", "SET", "maxmemory", strconv.Itoa(bytes), "maxmemory-policy", "noeviction")
				w.fail(err)
			}
		}
		limit(fullLimit)
		w.mustDo(slotCount-1, "SET", keyIn(slotCount-1, 0), strings.Repeat("a", 2*fullLimit))
		w.round.shards = 1
		w.grow(aimed{})()
		time.Sleep(10 * time.Second)
		assert.Len(t, w.filter((*machine).servesSlots), 1)
		limit(0)
		w.awaitAll(w.checkHealed, w.checkPlaced)
	})
	assert.Contains(t, []int{1, 2}, strings.Count(result.Log, "cannot take its share"))
}
