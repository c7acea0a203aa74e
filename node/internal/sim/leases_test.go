package sim

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

// The clock is virtual, so these tests assert how many promises and timeouts something takes, not a machine's speed.

// shortFailover is a short promise, and some round trips.
const shortFailover = 110 * time.Millisecond

// replaced returns how long it takes from now until another node than master has acknowledged a write of key 0.
func (w *world) replaced(master *machine, value string) time.Duration {
	began, shard := time.Now(), master.shard()
	for ; time.Since(began) < failoverLimit; time.Sleep(time.Millisecond) {
		for _, m := range w.machines() {
			if m == master || m.masterView() == nil || m.shard() != shard {
				continue
			}
			if _, err := w.do(m.addr(), "SET", keyNames()[keySlot(0)], value); err == nil {
				return time.Since(began)
			}
		}
	}
	return failoverLimit
}

// settle waits until the cluster is whole, and the long promises of nodes that have just started are over.
func (w *world) settle() {
	w.awaitAll(w.checkHealed, w.checkAgreed)
	time.Sleep(2*timeout + time.Duration(w.random.Int64N(int64(timeout))))
}

func TestACrashedMasterIsReplacedAfterAShortPromise(t *testing.T) {
	for name, layout := range map[string]Layout{
		"a witness":    oneShard,
		"two replicas": {Masters: 1, Replicas: 2, Hosts: 3, Disk: "memory", Latency: 50},
		"appendonly":   {Masters: 1, Replicas: 1, Spares: 1, Hosts: 3, Disk: "always", Latency: 50},
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, layout, func(w *world) {
				for run := range 3 * *runs {
					w.settle()
					master := w.masterOf(0)
					if run%2 == 0 {
						w.setIn(keySlot(0), "old")
					}
					master.kill()
					if run%3 == 2 { // its port is open again long before the election
						time.AfterFunc(5*time.Millisecond, master.release)
					} else {
						time.AfterFunc(timeout, master.release)
					}
					assert.Less(t, w.replaced(master, "new"), shortFailover, "run %d", run)
					time.Sleep(timeout)
				}
			})
		})
	}
}

// Nodes that restart together die some time apart, and by then the replica may be half way into its election.
func TestAWitnessThatDiesAmidAnEarlyElectionCostsNoData(t *testing.T) {
	long(t)
	scenario(t, oneShard, func(w *world) {
		const step = 50 * time.Microsecond
		for after := time.Duration(0); after < 14*step && !t.Failed(); after += step {
			w.setIn(keySlot(0), after.String())
			w.settle()
			master, replica, witness := w.masterOf(0), w.resolve("replica:0", nil)[0], w.resolve("witness:0", nil)[0]
			term := replica.status().Term
			master.kill()
			for began := time.Now(); replica.status().Term == term && time.Since(began) < timeout; {
				time.Sleep(step)
			}
			time.Sleep(after)
			witness.kill()
			releasing([]*machine{master, witness})()
			w.awaitAll(w.checkHealed)
			assert.Equal(t, after.String(), w.valueIn(keySlot(0)))
		}
	})
}

func TestASilentMasterKeepsItsPlaceForTheTimeout(t *testing.T) {
	scenario(t, oneShard, func(w *world) {
		w.settle()
		master := w.masterOf(0)
		w.setIn(keySlot(0), "old")
		w.breakBothWays([]string{master.name}, names(w.machines()), simnet.Fault{Drop: true})
		assert.InDelta(t, timeout, w.replaced(master, "new"), float64(10*time.Millisecond))
	})
}

// makeOld restarts a node as one that treats leases as the first release does.
func (w *world) makeOld(m *machine) {
	w.mu.Lock()
	m.longLeases = true
	w.mu.Unlock()
	m.kill()
	m.release()
	w.settle()
}

func TestARejectedMasterThatLivesGivesNoStaleRead(t *testing.T) {
	for _, old := range []string{"nobody", "master", "replica", "witness"} {
		t.Run(old+" is old", func(t *testing.T) {
			scenario(t, oneShard, func(w *world) {
				w.settle()
				switch replica := w.resolve("replica:0", nil)[0]; old {
				case "master":
					w.makeOld(replica)
					_, err := w.do(replica.addr(), "CLUSTER", "FAILOVER")
					w.fail(err)
					w.settle()
				case "replica", "witness":
					w.makeOld(w.resolve(old+":0", nil)[0])
				}
				master, key := w.masterOf(0), keyNames()[keySlot(0)]
				reader, err := w.dial(master.addr())
				if w.fail(err); err != nil {
					return
				}
				defer reader.Close()
				w.setIn(keySlot(0), "old")
				w.breakBothWays([]string{master.name}, names(w.machines()), simnet.Fault{Reject: true})
				value, _ := reader.do(timeout, "GET", key)
				assert.Equal(t, "old", value, "the master still has its lease")

				took := w.replaced(master, "new")
				value, _ = reader.do(timeout, "GET", key)
				assert.NotEqual(t, "old", value)
				if old == "nobody" {
					assert.Less(t, took, shortFailover)
				} else {
					assert.InDelta(t, timeout, took, float64(timeout/2), "a promise was for the whole timeout")
				}
			})
		})
	}
}

func TestAVoterThatHearsTheMasterKeepsItInPlace(t *testing.T) {
	for _, rejected := range []string{"replica:0", "witness:0"} {
		scenario(t, oneShard, func(w *world) {
			w.settle()
			master := w.masterOf(0)
			term := master.status().Term
			w.breakBothWays([]string{master.name}, names(w.resolve(rejected, nil)), simnet.Fault{Reject: true})
			// The other voter's promise lapses meanwhile, but it has no reason to think that the master is gone.
			repair := w.breakBothWays([]string{master.name}, names(w.machines()), simnet.Fault{Drop: true})
			time.Sleep(timeout / 2)
			repair()
			time.Sleep(2 * timeout)
			assert.Equal(t, term, master.status().Term)
			assert.Same(t, master, w.masterOf(0))
		})
	}
}

// Nothing but the reads makes the master call its voters more often than its heartbeats do.
func TestALapsedLeaseIsRenewedOnDemand(t *testing.T) {
	scenario(t, oneShard, func(w *world) {
		w.settle()
		master, key := w.masterOf(0), keyNames()[keySlot(0)]
		w.setIn(keySlot(0), "v")
		for _, m := range w.machines() { // so that heartbeats are rare
			_, err := w.do(m.addr(), "CONFIG", "SET", "cluster-node-timeout", "5000")
			w.fail(err)
		}
		w.settle()
		c, err := w.dial(master.addr())
		if w.fail(err); err != nil {
			return
		}
		defer c.Close()
		run := func(command ...string) time.Duration {
			began := time.Now()
			_, err := c.do(timeout, command...)
			assert.NoError(t, err, command)
			return time.Since(began)
		}
		const oneTrip = 200 * time.Microsecond // there and back, at most
		run("FEED", "START", "1", "FOLLOW")
		for _, command := range [][]string{{"GET", key}, {"DBSIZE"}, {"EVAL", "return 1", "0"}, {"FEED", "NEXT", "1000"}} {
			var slowest time.Duration
			for range 40 { // about every other one follows an append too closely
				time.Sleep(330 * time.Millisecond)
				slowest = max(slowest, run(command...))
			}
			assert.Greater(t, slowest, oneTrip, "%v never met a lapsed lease", command)
			assert.Less(t, slowest, time.Millisecond, command)
		}
		for range 100 {
			time.Sleep(10 * time.Millisecond)
			assert.LessOrEqual(t, run("GET", key), oneTrip, "a lease that is in use does not lapse")
		}
	})
}

func TestAMasterWhoseTimeoutIsRaisedFirstKeepsItsPlace(t *testing.T) {
	scenario(t, oneShard, func(w *world) {
		w.settle()
		master := w.masterOf(0)
		_, err := w.do(master.addr(), "CONFIG", "SET", "cluster-node-timeout", "5000")
		w.fail(err)
		time.Sleep(timeout / 5) // it goes on in a new term
		term := master.status().Term
		time.Sleep(60 * timeout) // the gaps between appends are random
		assert.Equal(t, term, master.status().Term)
		assert.Same(t, master, w.masterOf(0))
	})
}

// A starved machine answers late, as a distant one does.
func TestSlowVotersCostNoReadAndNoElection(t *testing.T) {
	scenario(t, oneShard, func(w *world) {
		w.settle()
		master, key := w.masterOf(0), keyNames()[keySlot(0)]
		w.setIn(keySlot(0), "v")
		term := master.status().Term
		for _, delay := range []time.Duration{30 * time.Millisecond, 90 * time.Millisecond, 10 * time.Millisecond, 120 * time.Millisecond} {
			repair := w.breakBothWays([]string{master.name}, names(w.machines()), simnet.Fault{Delay: delay})
			for range 20 {
				value, err := w.do(master.addr(), "GET", key)
				assert.NoError(t, err)
				assert.Equal(t, "v", value)
				time.Sleep(70 * time.Millisecond)
			}
			repair()
		}
		assert.Equal(t, term, master.status().Term)
	})
}

func TestAMasterThatStallsAgainAndAgainKeepsItsPlace(t *testing.T) {
	scenario(t, oneShard, func(w *world) {
		w.settle()
		master := w.masterOf(0)
		replica := w.machines()[slices.IndexFunc(w.machines(), func(m *machine) bool { return m != master && m.shard() == master.shard() })]
		term := master.status().Term
		for range 5 {
			repair := w.net.Break([]string{master.name}, []string{replica.name}, simnet.Fault{Drop: true})
			time.Sleep(timeout * 6 / 10)
			repair()
			time.Sleep(3 * timeout)
		}
		assert.Equal(t, term, master.status().Term)

		master.kill()
		assert.Less(t, w.replaced(master, "new"), shortFailover)
		master.release()
	})
}
