package sim

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

// These scenarios follow one client of a proxy port.

// plainClient reports with assert, since it runs inside the simulation.
type plainClient struct {
	t *testing.T
	*conn
}

func (m *machine) plainClient(t *testing.T) plainClient {
	c, err := m.world.dial(m.proxyAddr())
	assert.NoError(t, err)
	return plainClient{t, c}
}

// post sends commands as one pipeline.
func (p plainClient) post(lines ...string) {
	var commands [][]string
	for _, line := range lines {
		commands = append(commands, strings.Fields(line))
	}
	assert.NoError(p.t, p.send(time.Minute, commands...))
}

// next returns the text of a reply, or of what came in its place.
func (p plainClient) next() string {
	reply, err := p.receive()
	if err != nil {
		return err.Error()
	}
	return reply
}

func (p plainClient) say(line string) string {
	p.post(line)
	return p.next()
}

func (w *world) between(a, b *machine, fault simnet.Fault) (repair func()) {
	return w.breakBothWays([]string{a.name}, []string{b.name}, fault)
}

func TestIdleClientOutlastsASilentOwner(t *testing.T) {
	scenario(t, threeLoneMasters, func(w *world) {
		entry, owner, key := w.ownerOf(slotOfB), w.ownerOf(slotOfA), keyNames()[slotOfA]
		p := entry.plainClient(t)
		defer p.Close()
		assert.Equal(t, "1", p.say("INCR "+key))
		repair := w.between(entry, owner, simnet.Fault{Drop: true})
		time.Sleep(10 * timeout)
		repair()
		w.awaitAll(w.checkHealed, w.checkAgreed)
		assert.Equal(t, "2", p.say("INCR "+key))
	})
}

func TestClosingClientGetsTheRepliesThatAreUnderWay(t *testing.T) {
	for name, end := range map[string]func(entry *machine){
		"its entry node stops": (*machine).stop,
		"it is killed":         func(entry *machine) { _, _ = entry.world.do(entry.addr(), "CLIENT", "KILL", "TYPE", "normal") },
	} {
		t.Run(name, func(t *testing.T) {
			scenario(t, threeLoneMasters, func(w *world) {
				entry, owner, key := w.ownerOf(slotOfB), w.ownerOf(slotOfA), keyNames()[slotOfA]
				writer, worker := entry.plainClient(t), entry.plainClient(t)
				defer writer.Close()
				defer worker.Close()
				worker.post("BLPOP {" + key + "}jobs 0")
				assert.Equal(t, "1", writer.say("INCR "+key))
				_, err := w.do(owner.addr(), "CLIENT", "PAUSE", "800", "WRITE")
				assert.NoError(t, err)
				writer.post("INCR "+key, "GET "+key, "INCR "+key, "PING", "INCR "+key)
				time.Sleep(100 * time.Millisecond)
				end(entry)
				assert.Equal(t, []string{"2", "2", "3", "EOF"}, []string{writer.next(), writer.next(), writer.next(), writer.next()})
				assert.Equal(t, "", worker.next())
				assert.Equal(t, "3", w.valueIn(slotOfA))
			})
		})
	}
}

func TestWorkerWaitsOnWhileItsOwnerRestarts(t *testing.T) {
	scenario(t, threeLoneMasters, func(w *world) {
		entry, owner, key := w.ownerOf(slotOfC), w.ownerOf(slotOfA), keyNames()[slotOfA]
		worker, producer := entry.plainClient(t), entry.plainClient(t)
		defer worker.Close()
		defer producer.Close()
		worker.post("BLPOP " + key + " 0")
		lingering := owner.plainClient(t) // its write keeps the owner's links open for a while
		defer lingering.Close()
		_, err := w.do(w.ownerOf(slotOfB).addr(), "CLIENT", "PAUSE", "1500", "WRITE")
		assert.NoError(t, err)
		lingering.post("INCR " + keyNames()[slotOfB])
		time.Sleep(timeout)
		owner.stop()
		owner.release()
		assert.Equal(t, "1", producer.say("RPUSH "+key+" job"))
		assert.Contains(t, worker.next(), "job")
	})
}

func TestWaitOutlastsAHandover(t *testing.T) {
	scenario(t, threeHosts, func(w *world) {
		entry, owner := w.ownerOf(slotOfB), w.ownerOf(slotOfA)
		patient, busy := entry.plainClient(t), entry.plainClient(t)
		defer patient.Close()
		defer busy.Close()
		patient.post("WAIT 2 2000")
		replica := w.follower(owner, false)[0]
		w.background.Go(func() { replica.admin("FAILOVER") })
		for began := time.Now(); time.Since(began) < timeout/5; {
			if !assert.Contains(t, []string{"0", "1"}, busy.say("WAIT 0 0")) {
				break
			}
		}
		assert.Equal(t, replica.name, w.ownerOf(slotOfA).name)
		assert.Contains(t, []string{"0", "1"}, patient.next())
	})
}

// A master gives up on its uncommitted writes two timeouts after it resigned. By then it may be draining for its next handover.
func TestQuickHandoversLeaveNoWriteInDoubt(t *testing.T) {
	layout := threeHosts
	layout.Latency = 5000
	scenario(t, layout, func(w *world) {
		entry, master := w.ownerOf(slotOfB), w.ownerOf(slotOfA)
		heirs := []*machine{w.follower(master, false)[0], master}
		const handovers, pause = 10, timeout - time.Millisecond
		for i := range handovers {
			time.AfterFunc(time.Duration(i)*pause, func() { _, _ = w.do(heirs[i%2].addr(), "CLUSTER", "FAILOVER") })
		}
		var writers sync.WaitGroup
		for range 4 {
			writers.Go(func() {
				p := entry.plainClient(t)
				defer p.Close()
				for began := time.Now(); time.Since(began) < handovers*timeout; {
					assert.Equal(t, "OK", p.say("SET "+keyNames()[slotOfA]+" v"))
				}
			})
			time.Sleep(5 * time.Millisecond)
		}
		writers.Wait()
	})
}
