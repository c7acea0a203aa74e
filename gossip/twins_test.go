package gossip

import (
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// copyOf prepares a node at addr with a copy of another's file.
func (r *rig) copyOf(original *testNode, addr string) *testNode {
	time.Sleep(time.Second) // for the last changes to be saved
	n := r.add(addr)
	original.locked(func() { n.state.file = original.state.file })
	return n
}

// isolatedCopyOf starts a copy while it can reach none of the nodes.
func (r *rig) isolatedCopyOf(original *testNode, addr string, nodes ...*testNode) *testNode {
	n := r.copyOf(original, addr)
	r.cut(n, nodes...)
	return n.start()
}

func TestACopyDoesNotStartWhileItsOriginalAnswers(t *testing.T) {
	for name, prepare := range map[string]func(r *rig, twin *testNode, nodes []*testNode){
		"all can be reached":       func(*rig, *testNode, []*testNode) {},
		"only the original can":    func(r *rig, twin *testNode, nodes []*testNode) { r.cut(twin, nodes[1:]...) },
		"only its peers can":       func(r *rig, twin *testNode, nodes []*testNode) { r.cut(twin, nodes[0]) },
		"it announces the same IP": func(_ *rig, twin *testNode, nodes []*testNode) { twin.options.IP = nodes[0].options.IP },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				nodes := r.cluster(3)
				twin := r.copyOf(nodes[0], "10.0.1.1:7000")
				prepare(r, twin, nodes)
				for range 2 {
					assert.ErrorContains(t, twin.tryStart(), nodes[0].self+", answers at 10.0.0.1:7000")
				}
				r.wait("the original's log", func() bool { return nodes[0].logged("second=10.0.1.1") == 1 })
				r.waitAgreed(nodes...)
				assert.NoError(t, nodes[0].failure())
			})
		})
	}
}

func TestCopiesThatMetEachOtherFirstGetNothingIn(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(5)
		shard := Shard{ID: id(9), Term: 1, Master: nodes[0].self}
		nodes[0].Update(func(n *Node) { n.Shard = shard.ID }, &shard)
		nodes[4].Handle("raft", func(net.Conn) { t.Error("a copy's call was served") })
		r.waitAgreed(nodes...)

		a, b := r.isolatedCopyOf(nodes[0], "10.0.1.1:7000", nodes...), r.isolatedCopyOf(nodes[1], "10.0.1.2:7000", nodes...)
		r.wait("the copies to meet", func() bool {
			a.Meet(b.addr)
			return b.recordOf(a).IP == "10.0.1.1"
		})
		a.Update(func(*Node) {}, &Shard{ID: shard.ID, Term: 2, Master: a.self})
		// This one is no copy, but it brings their records along.
		carrier := r.add("10.0.1.3:7000")
		r.cut(carrier, nodes...)
		carrier.start().Meet(a.addr)
		r.waitAgreed(a, b, carrier)

		r.heal()
		_, err := a.Gossip.Dial(t.Context(), nodes[4].self, "raft")
		assert.ErrorIs(t, err, syscall.ECONNREFUSED)
		r.wait("the copies to give up", func() bool { return a.failure() != nil && b.failure() != nil })
		r.wait("the carrier's refusal", func() bool { return carrier.logged("two nodes have the id") > 0 })
		r.waitAgreed(nodes...)
		for _, n := range nodes {
			assert.EqualValues(t, 1, n.Topology().Shard(shard.ID).Term)
			assert.NoError(t, n.failure())
		}
	})
}

func TestANodeThatMovedIsLetIn(t *testing.T) {
	for name, vacate := range map[string]func(r *rig, nodes []*testNode){
		"the old address refuses":      func(*rig, []*testNode) {},
		"the old address is silent":    func(r *rig, nodes []*testNode) { r.cut(nodes[0], nodes[1], nodes[2], r.add("10.0.1.1:7000")) },
		"another node has the address": func(r *rig, nodes []*testNode) { r.add(nodes[0].addr.String()).start() },
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				nodes := r.cluster(3)
				nodes[0].stop()
				vacate(r, nodes)
				moved := r.copyOf(nodes[0], "10.0.1.1:7000").start()
				r.waitAgreed(moved, nodes[1], nodes[2])
				assert.Zero(t, nodes[1].logged(twinMessage))
			})
		})
	}
}

func TestAnOrdinaryRestartWaitsForNoPeer(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(3)
		r.cut(nodes[0], nodes[2])
		nodes[0].stop()
		began := time.Now()
		nodes[0].start()
		assert.Less(t, time.Since(began), inquiryTimeout, "in virtual time")
		r.waitAgreed(nodes[0], nodes[1])
	})
}

func TestAnOriginalThatWasReplacedStopsWhenItReturns(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(3)
		twin := r.copyOf(nodes[0], "10.0.1.1:7000")
		r.cut(nodes[0], nodes[1], nodes[2], twin)
		r.waitAgreed(twin.start(), nodes[1], nodes[2])

		r.heal()
		r.wait("the original to give up", func() bool { return nodes[0].failure() != nil })
		assert.ErrorContains(t, nodes[0].failure(), "answers at 10.0.1.1:7000")
		r.waitAgreed(twin, nodes[1], nodes[2])
		assert.NoError(t, twin.failure())
	})
}

func TestAnOriginalRegainsItsPlaceOnceItsCopyHasStopped(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		// One peer is deceived, and the others are not.
		nodes := r.cluster(4)
		twin := r.copyOf(nodes[0], "10.0.1.1:7000")
		r.cut(nodes[0], nodes[1], twin)
		r.cut(twin, nodes[2], nodes[3])
		r.waitAgreed(twin.start(), nodes[1])

		r.heal()
		r.wait("the copy to give up", func() bool { return twin.failure() != nil })
		twin.stop()
		r.waitAgreed(nodes...)
		assert.NoError(t, nodes[0].failure())
	})
}

func TestAPeerThatCannotInquireLetsNobodyIn(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(2)
		twin := r.copyOf(nodes[0], "10.0.1.1:7000")
		r.cut(twin, nodes[0])
		nodes[1].locked(func() { nodes[1].state.dialError = syscall.EMFILE })
		require.NoError(t, twin.tryStart())
		time.Sleep(5 * time.Second)
		assert.Equal(t, "10.0.0.1", nodes[1].recordOf(nodes[0]).IP)

		nodes[1].locked(func() { nodes[1].state.dialError = nil })
		r.wait("the copy to give up", func() bool { return twin.failure() != nil })
	})
}
