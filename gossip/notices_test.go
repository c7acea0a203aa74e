package gossip

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheTrueCauseIsLoggedOnce(t *testing.T) {
	for name, c := range map[string]struct {
		spoil          func(r *rig, caller, peer *testNode) (answering *testNode)
		caller, callee string
	}{
		"another cluster's node has the address": {
			func(r *rig, _, peer *testNode) *testNode {
				peer.stop()
				return r.add(peer.addr.String()).start()
			},
			"another node has the address", "another node has this address",
		},
		"only one has a secret": {
			func(r *rig, _, peer *testNode) *testNode {
				require.NoError(r.t, peer.Secure(Security{Secret: "sesame"}))
				return peer
			},
			"refused by 10.0.0.2:7000: only one of the two nodes has a secret", `reason="only one of the two nodes has a secret`,
		},
		"the caller was forgotten": {
			func(_ *rig, caller, peer *testNode) *testNode {
				peer.Forget(caller.self)
				return peer
			},
			"it refuses this node: the caller was removed with CLUSTER FORGET", `reason="the caller was removed`,
		},
		"the peer has joined another cluster": {
			func(r *rig, caller, peer *testNode) *testNode {
				peer.Reset()
				peer.Meet(r.add("10.0.0.9:7000").start().addr)
				caller.Update(func(n *Node) { n.Electing = true }, nil)
				return peer
			},
			"it refuses this node: the two belong to different clusters", `reason="the two belong to different clusters`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			simulate(t, func(t *testing.T, r *rig) {
				nodes := r.cluster(2)
				answering := c.spoil(r, nodes[0], nodes[1])
				time.Sleep(time.Minute)
				assert.Equal(t, 1, nodes[0].logged(c.caller))
				assert.Equal(t, 1, answering.logged(c.callee))
				assert.Zero(t, nodes[0].logged("does not answer"))
			})
		})
	}
}

func TestACallThatOvertakesAnIntroductionIsNotLogged(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		member, joiner := r.add("10.0.0.1:7000").start(), r.add("10.0.0.2:7000").start()
		member.absorb(joiner.Topology().records, false)
		time.Sleep(time.Second)
		joiner.absorb(member.Topology().records, false)
		r.waitAgreed(member, joiner)
		assert.Zero(t, member.logged("WARN")+joiner.logged("WARN"))
	})
}

func TestEachDeathIsLoggedOnce(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(2)
		for deaths := 1; deaths <= 2; deaths++ {
			nodes[1].stop()
			time.Sleep(time.Minute)
			assert.Equal(t, deaths, nodes[0].logged("does not answer"))
			r.waitAgreed(nodes[0], nodes[1].start())
		}
	})
}

func TestStrangersCannotFloodTheLog(t *testing.T) {
	simulate(t, func(t *testing.T, _ *rig) {
		var n notices
		for i := range 2 * maxNotices {
			assert.Equal(t, i < maxNotices, n.first(strconv.Itoa(i), "cause"))
		}
		time.Sleep(noticeLife)
		assert.True(t, n.first("later", "cause"))
	})
}
