package sim

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/events"
	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

// diary reads the event log, a stretch at a time.
type diary struct {
	*world
	t    *testing.T
	read []events.Entry
	last time.Time // when it was last read
}

func (w *world) newDiary(t *testing.T) *diary {
	return &diary{world: w, t: t, read: w.agreedEvents(), last: time.Now()}
}

// expect waits for things to settle. The log must then have grown by the wanted events, in any order and with
// times since the last call, and be otherwise as it was. Each is a kind and a node's name. It returns them by that.
func (d *diary) expect(wanted ...string) map[string]events.Entry {
	d.t.Helper()
	time.Sleep(8 * time.Second)
	log := d.agreedEvents()
	if !assert.GreaterOrEqual(d.t, len(log), len(d.read)) {
		return nil
	}
	assert.Equal(d.t, d.read, log[:len(d.read)], "the past has changed")
	var got []string
	byName := map[string]events.Entry{}
	for _, e := range log[len(d.read):] {
		name := string(e.Kind)
		for _, m := range d.filter(func(m *machine) bool { return m.addr() == e.Node }) {
			name += " " + m.name
		}
		got, byName[name] = append(got, name), e
		assert.WithinRange(d.t, timeOf(e), d.last.Truncate(time.Millisecond), time.Now(), "%v", e)
	}
	assert.ElementsMatch(d.t, wanted, got, "%v", log[len(d.read):])
	d.read, d.last = log, time.Now()
	return byName
}

func timeOf(e events.Entry) time.Time {
	at, _ := time.Parse(time.RFC3339, e.Time) // the zero time is in no range
	return at
}

func each(kind string, nodes ...*machine) (list []string) {
	for _, name := range names(nodes) {
		list = append(list, kind+" "+name)
	}
	return list
}

func TestEventsTellWhatHappenedOnce(t *testing.T) {
	scenario(t, threeHosts, func(w *world) {
		d := w.newDiary(t)
		assert.Len(t, d.read, 6, "a cluster that has just formed has only the starts of its nodes: %v", d.read)
		master, replica := w.masterOf(0), w.follower(w.masterOf(0), false)[0]

		replica.admin("FAILOVER")
		assert.Contains(t, d.expect("handover " + replica.name)["handover "+replica.name].Detail, "slots from "+master.addr())

		killedAt := time.Now()
		replica.kill()
		got := d.expect("node-down "+replica.name, "failover "+master.name)
		assert.WithinDuration(t, killedAt, timeOf(got["failover "+master.name]), 2*timeout)
		assert.WithinDuration(t, killedAt, timeOf(got["node-down "+replica.name]), 4*time.Second)
		replica.release()
		d.expect("node-up " + replica.name)

		replica.kill() // too briefly for anybody to miss it
		time.Sleep(10 * time.Millisecond)
		replica.release()
		d.expect("node-down "+replica.name, "node-up "+replica.name)

		other := w.masterOf(keyCount - 1)
		other.admin("MIGRATION", "IMPORT", "0", "3")
		time.Sleep(time.Second)
		other.admin("MIGRATION", "IMPORT", "7", "7")
		assert.Equal(t, "got 5 slots from "+master.addr()+": 0-3 7", d.expect("move " + other.name)["move "+other.name].Detail)

		other.mustChange("CONFIG", "CLUSTER-SET", "timeout", "900")
		assert.Equal(t, `timeout was set to "900"`, d.expect("setting " + other.name)["setting "+other.name].Detail)

		master.stop()
		assert.Equal(t, "was stopped", d.expect("handover "+replica.name, "node-down "+master.name)["node-down "+master.name].Detail)
		master.release()
		d.expect("node-up " + master.name)

		master.kill()
		time.Sleep(10 * time.Millisecond)
		w.mu.Lock()
		master.disk = w.newDisk()
		w.mu.Unlock()
		master.release()
		got = d.expect("node-down "+master.name, "node-up "+master.name)
		assert.Less(t, got["node-down "+master.name].Time, got["node-up "+master.name].Time, "the blank node in its place is not down")
	})
}

func TestEventsOfALostShardOutliveARestartOfAll(t *testing.T) {
	layout := threeHosts
	scenario(t, layout, func(w *world) {
		d := w.newDiary(t)
		master, replica := w.masterOf(0), w.follower(w.masterOf(0), false)[0]
		w.setIn(keySlot(0), "v")
		master.kill()
		replica.kill()
		got := d.expect(append(each("node-down", master, replica), "slots-unserved "+master.name)...)
		assert.Contains(t, got["slots-unserved "+master.name].Detail, ": 0-"+strconv.Itoa(slotCount/3-1))

		master.release()
		replica.release()
		w.awaitAll(w.checkHealed)
		assert.NotEqual(t, "v", w.valueIn(keySlot(0)))
		d.expect(append(each("node-up", master, replica), "data-lost "+master.name, "slots-served "+master.name)...)

		for _, m := range w.machines() {
			m.kill()
			m.currentDisk().CutPower(w.random)
		}
		time.Sleep(time.Hour)
		for _, m := range w.machines() {
			m.release()
		}
		w.awaitAll(w.checkHealed)
		log := w.agreedEvents()
		assert.Equal(t, d.read, log[:min(len(log), len(d.read))])
		assert.Equal(t, 1+layout.Masters, strings.Count(kindsOf(log), "data-lost"), "%v", log)
	})
}

func kindsOf(log []events.Entry) (all string) {
	for _, e := range log {
		all += string(e.Kind) + " "
	}
	return all
}

// The node that is cut off sees all others fail, and every slot unserved.
func TestEventsOfANodeThatIsCutOffBlameNoOther(t *testing.T) {
	scenario(t, threeHosts, func(w *world) {
		d := w.newDiary(t)
		master, replica := w.masterOf(0), w.follower(w.masterOf(0), false)[0]
		repair := w.breakBothWays([]string{master.name}, names(w.machines()), simnet.Fault{Drop: true})
		time.Sleep(20 * time.Second)
		repair()
		w.awaitAll(w.checkHealed)
		d.expect("failover "+replica.name, "node-down "+master.name, "cut-off "+master.name, "node-up "+master.name)
	})
}

func TestForgettingAShardIsALoss(t *testing.T) {
	scenario(t, Layout{Masters: 3, Hosts: 3, Disk: "memory", Latency: 50}, func(w *world) {
		d := w.newDiary(t)
		gone, heir := w.masterOf(0), w.masterOf(keyCount-1)
		gone.kill()
		d.expect("node-down "+gone.name, "slots-unserved "+gone.name)

		// Every node has just looked at the cluster, and the slots have their owner by the time that it looks again.
		heir.mustChange("CONFIG", "CLUSTER-SET", "timeout", "900")
		heir.admin("FORGET", gone.id())
		heir.admin("ADDSLOTSRANGE", "0", strconv.Itoa(slotCount/3-1))
		time.Sleep(time.Second)
		assert.Equal(t, "setting data-lost slots-served ", kindsOf(w.agreedEvents()[len(d.read):]))
	})
}

// Its old cluster goes on calling it.
func TestANodeThatWasResetKeepsNoEventOfItsOldCluster(t *testing.T) {
	scenario(t, Layout{Masters: 3, Hosts: 3, Disk: "memory", Latency: 50}, func(w *world) {
		gone, other := w.masterOf(0), w.masterOf(keyCount-1)
		w.mu.Lock()
		w.extraDirectives, w.join = map[string]string{"cluster-enabled": "yes"}, "" // with seeds it would join again
		w.mu.Unlock()
		gone.stop()
		gone.release()
		w.awaitAll(w.checkHealed)

		gone.admin("RESET")
		time.Sleep(timeout / 5)
		other.mustChange("CLUSTER", "DRAIN", other.ip().String())
		assert.Contains(t, other.admin("EVENTS"), "host "+other.ip().String()+" was drained")
		assert.NotContains(t, gone.admin("EVENTS"), "was drained")
	})
}

// The nodes that come first in turn never saw one another fail, so they do not end those troubles.
func TestATroubleThatOnlyTheLastInTurnSawEnds(t *testing.T) {
	const first, rest = 6, 7
	scenario(t, Layout{Masters: first + rest, Hosts: first + rest, Disk: "memory", Latency: 50}, func(w *world) {
		inTurn := slices.SortedFunc(slices.Values(w.machines()), func(a, b *machine) int {
			return strings.Compare(a.id(), b.id())
		})
		repair := w.breakBothWays(names(inTurn[:first]), names(inTurn[first:]), simnet.Fault{Drop: true})
		time.Sleep(20 * time.Second)
		repair()
		w.awaitAll(w.checkHealed)
		time.Sleep(10 * time.Second)
		kinds := kindsOf(w.agreedEvents())
		assert.Equal(t, first, strings.Count(kinds, "node-down"), kinds)
		assert.Equal(t, first+rest+first, strings.Count(kinds, "node-up"), "each start, and each return: %s", kinds)
		assert.Equal(t, strings.Count(kinds, "slots-unserved"), strings.Count(kinds, "slots-served"), kinds)
	})
}
