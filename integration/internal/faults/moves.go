package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// Dwelling makes a server linger at each stage of a move, so that a fault can be aimed at it.
var Dwelling = harness.Patch{
	File: "node/internal/migration/migration.go",
	Old:  "func (r *reign) trace(stage string) {",
	New:  "func (r *reign) trace(stage string) { defer pause(r.ctx, 80*time.Millisecond);",
}

var stages = []string{"offered", "copied", "frozen", "deciding", "accepted", "redirecting", "dropped"}

// moveKinds hurts each party to a move in each way at each stage. The moving range holds a value of bigValue bytes.
func moveKinds(bigValue int) (all []kind) {
	for _, stage := range stages {
		add := func(name string, hurt func(*scene, *move)) {
			all = append(all, kind{name: name + " when " + stage, inject: func(s *scene) { s.move(stage, bigValue, hurt) }})
		}
		add("kill the tool", func(_ *scene, m *move) { m.tool.Kill() })
		for i, party := range []string{"source master", "source replica", "target master", "target replica"} {
			add("kill "+party, func(s *scene, m *move) { m.parties[i].Kill(); s.wait(0, 1000) })
			add("cut off "+party, func(s *scene, m *move) { s.Net.Cut(m.parties[i], s.Nodes...); s.wait(300, 1500) })
		}
	}
	return all
}

type move struct {
	parties []*harness.Node
	tool    *harness.Process
}

// move sends most of the scene's shard to another under a fault, and then brings it back.
func (s *scene) move(stage string, bigValue int, hurt func(*scene, *move)) {
	tags := s.Tags()
	from := slices.IndexFunc(tags, func(tag string) bool { return s.MasterOf(tag) == s.master })
	to := tags[(from+1+s.random.IntN(len(tags)-1))%len(tags)]
	m := &move{parties: []*harness.Node{s.master, s.replica, s.MasterOf(to), s.ReplicaOf(to)}}

	// The range begins with the big value's slot, which makes a batch of its own, and spares the shard's tag.
	own := harness.Slot(tags[from])
	first, last := from*harness.SlotCount/len(tags)+2, (from+1)*harness.SlotCount/len(tags)-2
	if own-first > last-own {
		last = own - 1
	} else {
		first = own + 1
	}
	tag := harness.TagIn(first)
	s.Do("SET", tag+"big", strings.Repeat("x", bigValue))
	deadlines := map[string]int64{}
	for i := range 20 {
		key := harness.TagIn(first+i) + "expiring"
		deadlines[key] = time.Now().UnixMilli() + []int64{int64(100 * i), 3600_000}[i%2]
		s.Do("SET", key, "v", "PXAT", strconv.FormatInt(deadlines[key], 10))
	}

	reached := func() (n int) {
		for _, party := range m.parties { // a replica too, should a stall of the machine promote it
			n += strings.Count(party.Log(), "stage="+stage)
		}
		return n
	}
	goal := reached() + 1 + s.random.IntN(2)
	order := func(to *harness.Node) *harness.Process {
		return harness.Spawn(s.t, harness.Binary(s.t), "cluster", "move", fmt.Sprintf("%d-%d", first, last), "--to", to.Addr(), "--addr", to.Addr())
	}
	m.tool = order(m.parties[2])
	harness.Wait(s.t, "the stage "+stage, func() error { return harness.Unless(reached() >= goal, "%s", m.tool.Output()) })
	hurt(s, m)
	s.heal()

	for _, owner := range []string{to, tags[from]} {
		if owner != to {
			m.tool = order(s.MasterOf(owner))
		}
		harness.Wait(s.t, "the move to finish by itself", func() error {
			master := s.MasterOf(owner)
			topology, err := master.Topology()
			if err != nil {
				return err
			}
			whole := slices.ContainsFunc(topology.Myself().Slots, func(r [2]int) bool { return r[0] <= first && last <= r[1] })
			return harness.Unless(whole, "%v has %v. %s", master, topology.Myself().Slots, m.tool.Output())
		})
		m.tool.Wait()
		s.WaitHealthy()
		s.checkCargo(tag+"big", bigValue, deadlines)
	}
	s.Do("DEL", tag+"big")
}

func (s *scene) checkCargo(big string, size int, deadlines map[string]int64) {
	if got := s.Do("STRLEN", big).Int; got != int64(size) {
		s.t.Fatalf("the big value has %d bytes of %d", got, size)
	}
	for key, deadline := range deadlines {
		if got := s.Do("PEXPIRETIME", key).Int; got != deadline && (got != -2 || deadline > time.Now().UnixMilli()) {
			s.t.Fatalf("%s expires at %d, not %d", key, got, deadline)
		}
	}
	harness.Wait(s.t, "the big value to be on one shard only", func() error {
		holders := slices.DeleteFunc(s.Running(), func(n *harness.Node) bool {
			return n.Do("CLUSTER", "COUNTKEYSINSLOT", strconv.Itoa(harness.Slot(big))).Int == 0
		})
		return harness.Unless(len(holders) == 2, "it is on %v", holders)
	})
}
