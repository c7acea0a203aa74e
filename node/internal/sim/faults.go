package sim

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/sim/simdisk"
	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

// kind is one kind of fault.
type kind struct {
	args    int  // how many lists of targets it takes
	instant bool // it has no duration
	// begin injects the fault without waiting, and returns what ends it, if anything does.
	begin func(w *world, f aimed) (end func())
}

// aimed is a Fault with its targets resolved.
type aimed struct {
	Fault
	nodes, others []*machine // of its first and second list
}

// key returns the number of the key that the first target names.
func (f aimed) key() int {
	_, number, _ := strings.Cut(f.Args[0], ":")
	key, _ := strconv.Atoi(number)
	return key % keyCount
}

var kinds map[string]kind

func init() { // the kinds refer to the code that looks them up
	kinds = map[string]kind{
		"kill":      {args: 1, begin: (*world).kill},
		"stop":      {args: 1, begin: (*world).stop},
		"power":     {args: 1, begin: (*world).cutPower},
		"readdress": {args: 1, begin: (*world).readdress},
		"wipe":      {args: 1, begin: (*world).wipe},
		"copy":      {args: 1, begin: (*world).startCopies},

		"cut":    bothWays(simnet.Fault{Drop: true}),
		"reject": bothWays(simnet.Fault{Reject: true}),
		"small":  bothWays(simnet.Fault{SmallOnly: true}),
		"lossy":  bothWays(simnet.Fault{Loss: 0.2}),
		"delay":  bothWays(simnet.Fault{Delay: 120 * time.Millisecond}),
		"mute": {args: 2, begin: func(w *world, f aimed) func() {
			return w.net.Break(names(f.nodes), names(f.others), simnet.Fault{Drop: true})
		}},
		"freeze": {args: 1, begin: func(w *world, f aimed) func() {
			return w.breakBothWays(names(f.nodes), append(names(w.machines()), clientName), simnet.Fault{Drop: true})
		}},

		"slow-disk":      onDisks(simdisk.Trouble{SyncTime: 150 * time.Millisecond}),
		"full-disk":      onDisks(simdisk.Trouble{Full: true}),
		"broken-disk":    onDisks(simdisk.Trouble{Broken: true}),
		"no-descriptors": onDisks(simdisk.Trouble{NoDescriptors: true}),

		"failover":    {args: 1, instant: true, begin: (*world).failOver},
		"move":        {args: 2, instant: true, begin: (*world).move},
		"add-spare":   {args: 1, instant: true, begin: (*world).addSpare},
		"add-replica": {args: 1, instant: true, begin: (*world).addReplica},
		"remove":      {args: 1, instant: true, begin: (*world).remove},
		"grow":        {args: 1, instant: true, begin: (*world).grow},
		"drain":       {args: 1, begin: (*world).drain},

		"expect-served": {args: 1, instant: true, begin: (*world).expectServed},
	}
}

func inTurn(steps ...func()) func() {
	return func() {
		for _, step := range steps {
			step()
		}
	}
}

func bothWays(fault simnet.Fault) kind {
	return kind{args: 2, begin: func(w *world, f aimed) func() { return w.breakBothWays(names(f.nodes), names(f.others), fault) }}
}

func (w *world) breakBothWays(a, b []string, fault simnet.Fault) (repair func()) {
	return inTurn(w.net.Break(a, b, fault), w.net.Break(b, a, fault))
}

func onDisks(trouble simdisk.Trouble) kind {
	return kind{args: 1, begin: func(w *world, f aimed) func() {
		count := func(change int) {
			w.mu.Lock()
			defer w.mu.Unlock()
			if trouble.SyncTime == 0 {
				for _, m := range f.nodes {
					m.diskFault += change
				}
				w.round.lastBlow = time.Now()
			}
		}
		count(+1)
		var cures []func()
		for _, m := range f.nodes {
			cures = append(cures, m.currentDisk().Afflict(trouble))
		}
		return inTurn(append(cures, func() { count(-1) })...)
	}}
}

func (m *machine) currentDisk() *simdisk.Disk {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	return m.disk
}

func releasing(nodes []*machine) func() {
	return func() {
		for _, m := range nodes {
			m.release()
		}
	}
}

func (w *world) kill(f aimed) func() {
	w.noteLoss(f.nodes, processDeath)
	for _, m := range f.nodes {
		m.kill()
	}
	return releasing(f.nodes)
}

func (w *world) stop(f aimed) func() {
	var waits []func()
	for _, m := range f.nodes {
		stopped := make(chan struct{})
		waits = append(waits, func() { <-stopped })
		w.background.Go(func() {
			defer close(stopped)
			m.shard()
			m.stop()
			w.noteLoss([]*machine{m}, processDeath)
		})
	}
	return inTurn(append(waits, releasing(f.nodes))...)
}

// withHostMates returns the nodes' hosts, and all nodes on those.
func (w *world) withHostMates(nodes []*machine) (hosts []*host, all []*machine) {
	for _, m := range nodes {
		if !slices.Contains(hosts, m.host) {
			hosts = append(hosts, m.host)
		}
	}
	return hosts, w.filter(func(m *machine) bool { return slices.Contains(hosts, m.host) })
}

func (w *world) cutPower(f aimed) func() {
	hosts, victims := w.withHostMates(f.nodes)
	count := func(change int) {
		w.mu.Lock()
		defer w.mu.Unlock()
		for _, h := range hosts {
			h.cuts += change
			w.net.Power(h.ip, h.cuts == 0)
		}
	}
	w.noteLoss(victims, powerCut)
	count(+1)
	for _, m := range victims {
		m.kill()
		m.currentDisk().CutPower(w.random)
	}
	return inTurn(func() { count(-1) }, releasing(victims))
}

// readdress kills the nodes of some hosts, which return with other addresses.
func (w *world) readdress(f aimed) func() {
	hosts, victims := w.withHostMates(f.nodes)
	release := w.kill(aimed{nodes: victims})
	for _, h := range hosts {
		ip := w.newAddress()
		w.mu.Lock()
		w.net.Power(h.ip, false)
		h.ip = ip
		w.net.Power(ip, h.cuts == 0)
		w.net.Name(h.name, ip)
		w.mu.Unlock()
	}
	return release
}

// wipe replaces a node's disk, if the cluster says that it can do without the node.
func (w *world) wipe(f aimed) func() {
	if len(f.nodes) != 1 || !w.everyShardIsReady() {
		return nil
	}
	m := f.nodes[0]
	old := m.id()
	w.noteLoss(f.nodes, wipe)
	m.kill()
	w.mu.Lock()
	m.disk, m.lastID, m.lastShard = w.newDisk(), "", ""
	w.mu.Unlock()
	if w.layout.Calm > 0 {
		return m.release // the cluster forgets the old id by itself
	}
	return inTurn(m.release, func() { w.forget(old) })
}

// forget has an operator send CLUSTER FORGET until a node accepts it.
func (w *world) forget(id string) {
	_ = w.await(healLimit, func() error { // a cluster that never does fails to heal
		all := w.machines()
		_, err := w.do(all[w.random.IntN(len(all))].addr(), "CLUSTER", "FORGET", id)
		return err
	})
}

// startCopies runs copies of the nodes' folders on another host, beside their originals.
func (w *world) startCopies(f aimed) func() {
	elsewhere := &host{ip: w.newAddress()}
	var kills []func()
	for _, original := range f.nodes {
		m := w.newMachine(elsewhere)
		m.disk, m.isCopy = original.currentDisk().Copy(), true
		m.start()
		kills = append(kills, m.kill)
	}
	return inTurn(kills...)
}

// operate sends an operator's command to the first of some nodes. It may well be refused.
func (w *world) operate(nodes []*machine, command ...string) (wait func()) {
	return w.inBackground(func() {
		if len(nodes) > 0 {
			_, err := w.do(nodes[0].addr(), command...)
			w.log.Info("an operator's command has ended", "node", nodes[0].name, "command", command, "error", err)
		}
	})
}

func (w *world) failOver(f aimed) func() { return w.operate(f.nodes, "CLUSTER", "FAILOVER") }

// move has the second target import the slots around a key.
func (w *world) move(f aimed) func() {
	first := keySlot(f.key())
	return w.operate(f.others, "CLUSTER", "MIGRATION", "IMPORT", strconv.Itoa(first), strconv.Itoa(first+movedSlots-1))
}

// expectServed is no fault. It lets a written schedule demand that a key's slot takes a write by now, while faults last.
func (w *world) expectServed(f aimed) func() {
	done := make(chan struct{})
	master := w.masterOf(f.key())
	w.background.Go(func() {
		defer close(done)
		err := errors.New("it has no master")
		if master != nil {
			_, err = w.do(master.addr(), "SET", "{"+keyNames()[keySlot(f.key())]+"}probe", "")
		}
		if err != nil {
			w.fail(fmt.Errorf("%w: key %d is not served: %w", ErrNotHealed, f.key(), err))
		}
	})
	return func() { <-done }
}

// maxNodes keeps a long schedule from growing ever slower.
const maxNodes = 11

// addSpare starts a blank node on the target's host, or with no target on a new one.
func (w *world) addSpare(f aimed) func() {
	if len(w.machines()) >= maxNodes {
		return nil
	}
	if len(f.nodes) == 0 {
		w.addNode(w.addHost()).start()
		return nil
	}
	if h := f.nodes[0].host; len(w.filter(func(m *machine) bool { return m.host == h && m.running() == nil })) == 0 {
		w.addNode(h).start() // a host with a node down may be off, or about to move
	}
	return nil
}

// addReplica makes a spare the target's replica. That may be the node of its witness.
func (w *world) addReplica(f aimed) func() {
	if len(f.nodes) == 0 {
		return nil
	}
	return w.operate(w.filter((*machine).isSpare), "CLUSTER", "REPLICATE", f.nodes[0].id())
}

// remove stops a node that is no master and forgets it, once the round's other faults have ended.
func (w *world) remove(f aimed) func() {
	if len(f.nodes) == 0 {
		return nil
	}
	m := f.nodes[0]
	w.mu.Lock()
	defer w.mu.Unlock()
	w.round.afterwards = append(w.round.afterwards, func() {
		surplus := len(w.machines()) > max(w.layout.Masters, w.wantedShards())*(1+w.layout.Replicas) && slices.Contains(w.machines(), m)
		if !surplus || m.status().Master == m.id() && !m.isSpare() {
			return
		}
		w.log.Info("REMOVING", "node", m.name)
		m.stop()
		w.mu.Lock()
		w.nodes = slices.DeleteFunc(w.nodes, func(other *machine) bool { return other == m })
		w.mu.Unlock()
		w.forget(m.id())
	})
	return nil
}
