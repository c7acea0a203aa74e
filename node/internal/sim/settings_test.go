package sim

import (
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/sim/simdisk"
	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

func (m *machine) hasUser(name string) bool {
	_, users, err := m.world.usersOf(m)
	m.world.fail(err)
	return slices.Contains(users, name)
}

func (m *machine) mustChange(command ...string) string {
	reply, err := m.world.do(m.addr(), command...)
	m.world.fail(err)
	return reply
}

// doAs sends a command as a user without a password.
func (m *machine) doAs(user string, command ...string) error {
	c, err := m.world.dial(m.addr())
	if err != nil {
		return err
	}
	defer c.Close()
	if _, err = c.do(timeout, "AUTH", user, "any"); err == nil {
		_, err = c.do(timeout, command...)
	}
	return err
}

func TestABlankNodeServesItsOwnUsersInAClusterThatHasNone(t *testing.T) {
	scenario(t, Layout{Masters: 1, Hosts: 1, Disk: "memory", Latency: 50}, func(w *world) {
		first := w.machines()[0]
		first.mustChange("ACL", "SETUSER", "own", "on", "nopass", "+@all")
		assert.NoError(t, first.doAs("own", "DBSIZE"))
	})
}

func TestClusterWideChanges(t *testing.T) {
	scenario(t, threeHosts, func(w *world) {
		all := w.machines()
		first, last := all[0], all[5]
		isolate := func(side ...*machine) (repair func()) {
			rest := w.filter(func(m *machine) bool { return !slices.Contains(side, m) })
			return w.breakBothWays(names(side), names(rest), simnet.Fault{Reject: true})
		}

		// Changes of one user that race through different nodes all count.
		var racing sync.WaitGroup
		for i, m := range all {
			racing.Go(func() { m.mustChange("ACL", "CLUSTER-SETUSER", "app", "on", fmt.Sprint("~key", i)) })
		}
		racing.Wait()
		for i, m := range all {
			assert.Contains(t, m.mustChange("ACL", "LIST"), fmt.Sprint("~key", (i+1)%len(all)))
		}

		// A node that was away is named, and has lost the user by the time that it serves.
		last.kill()
		assert.Contains(t, first.mustChange("ACL", "CLUSTER-DELUSER", "app"), last.addr())
		last.release()
		time.Sleep(time.Microsecond) // for its port to open
		assert.False(t, last.hasUser("app"))

		// Half of the nodes can change nothing.
		repair := isolate(all[:3]...)
		_, err := w.do(first.addr(), "ACL", "CLUSTER-SETUSER", "refused", "on")
		assert.ErrorContains(t, err, "nothing was changed")
		repair()
		w.checkSettings()
		assert.False(t, first.hasUser("refused"))

		// A change that reaches only its own node loses to a later deletion which never saw it.
		const syncTime = 100 * time.Millisecond
		var cures []func()
		for _, m := range all {
			cures = append(cures, m.currentDisk().Afflict(simdisk.Trouble{SyncTime: syncTime}))
		}
		cut := make(chan func(), 1)
		time.AfterFunc(syncTime/2, func() { cut <- w.net.Break(names(all[:1]), names(all[1:]), simnet.Fault{Drop: true}) })
		_, err = w.do(first.addr(), "ACL", "CLUSTER-SETUSER", "halfway", "on")
		inTurn(cures...)()
		repair = inTurn(isolate(first), <-cut)
		assert.Equal(t, "TIMEOUT", codeOf(err))
		assert.Equal(t, []bool{true, false}, []bool{first.hasUser("halfway"), last.hasUser("halfway")})
		last.mustChange("ACL", "CLUSTER-DELUSER", "halfway")
		repair()
		w.checkSettings()
		assert.False(t, last.hasUser("halfway"))

		// What was acknowledged outlasts a power cut of all hosts, and a new node starts with it.
		first.mustChange("ACL", "CLUSTER-SETUSER", "lasting", "on")
		w.cutPower(aimed{nodes: all})()
		w.awaitAll(w.checkHealed)
		newcomer := w.addNode(w.addHost())
		newcomer.start()
		time.Sleep(time.Microsecond)
		assert.True(t, newcomer.hasUser("lasting"))

		// A node that has not found the others is no majority of one.
		first.mustChange("ACL", "CLUSTER-DELUSER", "filed")
		w.mu.Lock()
		w.extraDirectives = map[string]string{"user": "filed on >old ~* +@all"}
		w.mu.Unlock()
		stray := w.addNode(w.addHost())
		repair = isolate(stray)
		stray.start()
		time.Sleep(time.Microsecond)
		_, err = w.do(stray.addr(), "ACL", "CLUSTER-DELUSER", "lasting")
		assert.ErrorContains(t, err, "has not found its cluster")

		// Nor does it serve a user of its file, whom the cluster may have deleted.
		filed, err := w.dial(stray.addr())
		w.fail(err)
		defer filed.Close()
		outcome := func(command ...string) string {
			_, err := filed.do(timeout, command...)
			return fmt.Sprint(err)
		}
		assert.Equal(t, "<nil>", outcome("AUTH", "filed", "old"))
		assert.Equal(t, "<nil>", outcome("CLUSTER", "INFO"))
		assert.Contains(t, outcome("ACL", "SETUSER", "backdoor", "on"), "LOADING")
		repair()
		w.checkSettings()
		assert.Contains(t, outcome("PING"), "EOF")
		assert.False(t, stray.hasUser("filed"))
		first.mustChange("ACL", "CLUSTER-SETUSER", "lasting", "nopass", "+@all")
		assert.NoError(t, stray.doAs("lasting", "ACL", "USERS"))
	})
}
