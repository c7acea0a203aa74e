package sim

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/replication"
)

var scaleNodes = flag.Int("scale", 0, "count what a cluster of so many `nodes` costs, for docs/scaling.md")

// census counts the traffic between the nodes of a cluster of pairs.
type census struct {
	*world
	t *testing.T
}

func TestScale(t *testing.T) {
	if *scaleNodes == 0 {
		t.Skip("scripts/sim -scale 200 runs it")
	}
	if *scaleNodes < 6 || *scaleNodes%2 != 0 {
		t.Fatal("-scale needs an even number, from 6 on")
	}
	synctest.Test(t, func(t *testing.T) {
		layout := Layout{Masters: *scaleNodes / 2, Replicas: 1, Hosts: *scaleNodes / 2, Disk: "memory", Latency: 50}
		c := census{newWorld(layout, options(*firstSeed), io.Discard), t}
		defer func() {
			assert.NoError(t, c.failure())
			for _, m := range c.machines() {
				m.kill()
			}
			c.background.Wait()
			time.Sleep(time.Minute) // for the last timers
		}()
		c.formPairs()
		fmt.Printf("| %d nodes | Takes | Connections of a node: mean, most | kB that it sends: mean, most |\n|---|---|---|---|\n", *scaleNodes)
		c.once("All shards meet at once", c.meet)
		time.Sleep(time.Duration(*scaleNodes) * 50 * time.Millisecond) // memberlist repeats the news of each node for a while
		c.eachSecond("Idle")
		for _, clientsPerNode := range []int{5, 50} {
			c.askForHotKeys(clientsPerNode)
		}
		c.once("A key turns hot, until all nodes list it", c.heatKey)
		c.once("One /readyz, or one look at the dashboard", func() { c.must(c.machines()[0], "CLUSTER", "OVERVIEW") })
		c.once("A slot moves, until all nodes know", c.moveSlot)
		master := c.masterOf(0)
		c.once("A master is killed, until all nodes know the next", func() { c.killMaster(master) })
		c.once("It starts again, until it is in step and all nodes know", func() { master.release(); c.awaitWhole() })
	})
}

func (c census) must(m *machine, command ...string) string {
	reply, err := c.do(m.addr(), command...)
	c.fail(err)
	return reply
}

// until polls, and spends little on it.
func (c census) until(what string, nodes []*machine, done func(*machine) bool) {
	const pause, limit = 5 * time.Millisecond, 30 * time.Second
	deadline := time.Now().Add(limit)
	for _, m := range nodes {
		for c.failure() == nil && !done(m) {
			if time.Sleep(pause); time.Now().After(deadline) {
				c.fail(fmt.Errorf("%w: %s is still waited for: %s", ErrNotHealed, m.name, what))
			}
		}
	}
}

func (c census) introduce(m, to *machine) {
	ip, port, _ := strings.Cut(to.addr(), ":")
	c.must(m, "CLUSTER", "MEET", ip, port)
}

// formPairs makes each shard a cluster of its own. With --join, each node would announce each of its steps to all.
func (c census) formPairs() {
	c.extraDirectives, c.join = map[string]string{"cluster-enabled": "yes"}, ""
	all := c.machines()
	for _, m := range all {
		m.start()
	}
	c.until("its start", all, func(m *machine) bool { return m.running() != nil })
	var forming sync.WaitGroup
	for i := range c.layout.Masters {
		forming.Go(func() {
			master, replica := all[2*i], all[2*i+1]
			first, next := i*slotCount/c.layout.Masters, (i+1)*slotCount/c.layout.Masters
			c.must(master, "CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(first), strconv.Itoa(next-1))
			c.introduce(replica, master)
			c.must(replica, "CLUSTER", "REPLICATE", master.id())
			c.until("its copy", all[2*i+1:][:1], func(m *machine) bool { return m.status().InSync })
		})
	}
	forming.Wait()
}

// meet has the first node meet every shard, and then tell every node of all the others.
func (c census) meet() {
	all := c.machines()
	var meeting sync.WaitGroup
	for i := 2; i < len(all); i += 2 {
		meeting.Go(func() { c.introduce(all[0], all[i]) })
	}
	meeting.Wait()
	for _, m := range all[1:] {
		meeting.Go(func() { c.introduce(m, all[0]) })
	}
	meeting.Wait()
	c.awaitWhole()
}

func (c census) awaitWhole() {
	all := c.machines()
	c.until("its shard", all, func(m *machine) bool {
		status := m.status()
		return status.FailoverReady || status.Role != replication.Master && status.InSync
	})
	c.until("its peers", all, func(m *machine) bool {
		peers := c.must(m, "CLUSTER", "NODES")
		return strings.Count(peers, " connected") == len(all) && !strings.Contains(peers, "fail")
	})
}

// askForHotKeys has each client ask once a second, as the Go client does.
func (c census) askForHotKeys(clientsPerNode int) {
	done := make(chan struct{})
	var asking sync.WaitGroup
	for _, m := range c.machines() {
		asking.Go(func() {
			client, err := c.dial(m.addr())
			for err == nil {
				select {
				case <-time.After(time.Duration(c.random.Int64N(int64(2*time.Second) / int64(clientsPerNode)))):
					_, err = client.do(timeout, "CLUSTER", "HOTKEYS", "COUNT", "32")
				case <-done:
					_ = client.Close()
					return
				}
			}
			c.fail(err)
		})
	}
	c.eachSecond(fmt.Sprint("Clients ask for the hot keys, ", clientsPerNode, " a node"))
	close(done)
	asking.Wait()
}

func (c census) heatKey() {
	key, done := keyNames()[keySlot(0)], make(chan struct{})
	reader, err := c.dial(c.masterOf(0).addr())
	if err != nil {
		c.fail(err)
		return
	}
	var reading sync.WaitGroup
	reading.Go(func() {
		for ; err == nil; time.Sleep(time.Millisecond) {
			select {
			case <-done:
				return
			default:
				_, err = reader.do(timeout, "GET", key)
			}
		}
	})
	c.until("the hot key", c.machines(), func(m *machine) bool { return strings.Contains(c.must(m, "CLUSTER", "HOTKEYS"), "\n"+key+"\r") })
	close(done)
	reading.Wait()
	c.fail(errors.Join(err, reader.Close()))
}

// awaitRedirects waits until the nodes send the clients of key 0 to owner.
func (c census) awaitRedirects(nodes []*machine, owner *machine) {
	c.until("the new owner", nodes, func(m *machine) bool {
		_, err := c.do(m.addr(), "EXISTS", keyNames()[keySlot(0)])
		if m == owner {
			return err == nil
		}
		return codeOf(err) == "MOVED" && strings.HasSuffix(err.Error(), " "+owner.addr())
	})
}

func (c census) moveSlot() {
	source, slot := c.masterOf(0), strconv.Itoa(keySlot(0))
	target := c.filter(func(m *machine) bool { return m != source && m.status().Role == replication.Master })[0]
	c.must(target, "CLUSTER", "MIGRATION", "IMPORT", slot, slot)
	c.awaitRedirects(c.machines(), target)
}

func (c census) killMaster(master *machine) {
	heir := c.follower(master, false)[0]
	master.kill()
	c.awaitRedirects(c.filter(func(m *machine) bool { return m != master }), heir)
}

// eachSecond prints the traffic of a steady state.
func (c census) eachSecond(name string) {
	const seconds = 2
	c.count(name+", each second", seconds, func() string {
		time.Sleep(seconds * time.Second)
		return ""
	})
}

// once prints the traffic from the start of something until a second after its end. That includes the idle traffic.
func (c census) once(name string, happen func()) {
	c.count(name, 1, func() string {
		began := time.Now()
		happen()
		took := time.Since(began)
		time.Sleep(time.Second)
		return fmt.Sprint(took.Milliseconds(), " ms")
	})
}

func (c census) count(name string, seconds float64, during func() (took string)) {
	if c.failure() != nil {
		return
	}
	var took string
	connections, kilobytes := map[string]float64{}, map[string]float64{}
	for path, traffic := range c.net.Count(func() { took = during() }) {
		if !slices.Contains(path[:], clientName) {
			connections[path[0]] += float64(traffic.Dials) / seconds
			connections[path[1]] += float64(traffic.Dials) / seconds
			kilobytes[path[0]] += float64(traffic.Bytes) / 1000 / seconds
		}
	}
	delete(connections, "") // an address at which nobody has listened
	fmt.Printf("| %s | %s | %s | %s |\n", name, took, c.meanAndMost(connections), c.meanAndMost(kilobytes))
}

func (c census) meanAndMost(byNode map[string]float64) string {
	var sum, most float64
	for _, n := range byNode {
		sum, most = sum+n, max(most, n)
	}
	return fmt.Sprintf("%.1f, %.1f", sum/float64(len(c.machines())), most)
}
