package gossip

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const retired = "the former one is no longer valid"

func (n *testNode) changeSecret(secret string) {
	require.NoError(n.rig.t, n.Secure(Security{Secret: secret, Gradual: true}))
}

// admitsSecret reports whether a caller that has just this secret gets through.
func (n *testNode) admitsSecret(secret string) bool {
	caller := n.rig.add("10.0.9.9:7000").start()
	defer caller.stop()
	require.NoError(n.rig.t, caller.Secure(Security{Secret: secret}))
	return errors.Is(caller.exchange(n.addr.String(), n.self, offer{}), refusedOffer(errForeign.Error())) // it was heard out
}

func TestAFormerSecretLastsUntilEveryNodeHasTheNewOne(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(3)
		former := ""
		for _, secret := range []string{"first", "second", ""} {
			nodes[0].changeSecret(secret)
			nodes[1].changeSecret(secret)
			time.Sleep(5 * time.Second)
			nodes[0].Update(func(n *Node) { n.Zone = secret }, nil)
			r.waitAgreed(nodes...)
			assert.True(t, nodes[0].admitsSecret(former))
			assert.False(t, nodes[0].admitsSecret("another"))

			nodes[2].changeSecret(secret)
			time.Sleep(time.Second)
			for _, n := range nodes {
				assert.False(t, n.admitsSecret(former))
				assert.True(t, n.admitsSecret(secret))
			}
			former = secret
		}
		assert.Zero(t, nodes[2].logged("does not answer"))
	})
}

func TestNodesThatChangeInOppositeDirectionsKeepBothSecrets(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(2)
		r.cut(nodes[0], nodes[1])
		nodes[0].changeSecret("a")
		nodes[0].changeSecret("b")
		nodes[1].changeSecret("b")
		nodes[1].changeSecret("a")
		r.heal()
		time.Sleep(5 * time.Second)
		r.waitAgreed(nodes...)
		assert.Zero(t, nodes[0].logged(retired)+nodes[1].logged(retired))
	})
}

func TestADeadNodeHoldsUpASecretUntilItIsForgotten(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(2)
		nodes[1].stop()
		nodes[0].changeSecret("new")
		time.Sleep(3 * time.Minute)
		assert.Equal(t, 1, nodes[0].logged("former secret is still valid"))
		nodes[0].Forget(nodes[1].self)
		r.wait("the secret to retire", func() bool { return nodes[0].logged(retired) == 1 })
	})
}

func TestTheOldestSecretOutlastsManyChanges(t *testing.T) {
	accepted := []string{"shared"}
	for _, secret := range []string{"a", "b", "c", "d", "c"} {
		accepted = withLatest(accepted, secret)
	}
	assert.Equal(t, []string{"shared", "b", "d", "c"}, accepted)
}

func TestARestartDoesNotReviveASecretThatWasRetired(t *testing.T) {
	simulate(t, func(t *testing.T, r *rig) {
		nodes := r.cluster(2)
		nodes[0].Update(func(n *Node) { n.Plan = [][]string{{n.ID}} }, nil)
		restart := func(n *testNode, previous, secret string) {
			n.stop()
			require.NoError(t, n.start().Secure(Security{Secret: secret, Previous: previous, HasPrevious: true}))
			time.Sleep(time.Second)
		}
		restart(nodes[0], "old", "new")
		assert.True(t, nodes[0].admitsSecret("old"))
		restart(nodes[1], "old", "new")
		assert.False(t, nodes[0].admitsSecret("old"))

		nodes[1].stop() // so it can confirm nothing
		restart(nodes[0], "old", "new")
		assert.False(t, nodes[0].admitsSecret("old"))
		restart(nodes[0], "new", "old")
		assert.True(t, nodes[0].admitsSecret("new"), "going back is another change")
	})
}
