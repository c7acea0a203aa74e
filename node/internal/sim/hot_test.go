package sim

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/grants"
	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
	"github.com/shoal-cache/shoal/store"
)

// holding is a spare that has a copy of key 0, whose value is "old".
type holding struct {
	*world
	t             *testing.T
	key           string
	entry, master *machine
	reader        *conn
}

func (w *world) hold(t *testing.T, prepare func(h holding)) holding {
	h := holding{world: w, t: t, key: keyNames()[keySlot(0)], entry: w.filter((*machine).isSpare)[0], master: w.masterOf(0)}
	if h.write("SET", h.key, "old"); prepare != nil {
		prepare(h)
	}
	h.reader = h.connect(h.entry.proxyAddr())
	h.awaitCopy()
	return h
}

func (h holding) awaitCopy() {
	h.until(func() bool { return h.reader.heat(h.key) == nil && h.isLocal() })
}

func (h holding) connect(addr string) *conn {
	c, err := h.dial(addr)
	h.fail(err)
	return c
}

func (h holding) localReads() string {
	info, _ := h.do(h.entry.addr(), "INFO", "stats") // it is then empty
	_, after, _ := strings.Cut(info, "proxy_local_reads:")
	count, _, _ := strings.Cut(after, "\r")
	return count
}

func (h holding) isLocal() bool {
	before := h.localReads()
	_, err := h.reader.do(timeout, "GET", h.key)
	return err == nil && h.localReads() != before
}

// write has whoever is the master run a command at the first moment that there is one.
func (h holding) write(command ...string) {
	for h.failure() == nil {
		if master := h.masterOf(0); master != nil && master.running().node.Load() != nil {
			if _, err := h.do(master.addr(), command...); err == nil {
				return
			}
		}
		time.Sleep(time.Millisecond)
	}
}

// until waits for a condition, and loses no time over it.
func (h holding) until(done func() bool) {
	for began := time.Now(); !done() && time.Since(began) < 20*timeout; {
		time.Sleep(time.Millisecond)
	}
	assert.True(h.t, done())
}

func (h holding) cutOff() {
	h.breakBothWays([]string{h.entry.name}, []string{h.master.name}, simnet.Fault{Drop: true})
}

// assertGone may find that the entry node waits for the owner, which is right too.
func (h holding) assertGone() {
	value, _ := h.reader.do(5*time.Millisecond, "GET", h.key)
	assert.NotEqual(h.t, "old", value)
}

func hotLayout(replicas int, disk string) Layout {
	return Layout{Masters: 2, Replicas: replicas, Spares: 1, Hosts: 3, Disk: disk, Latency: 50}
}

// In each case the holder cannot be reached, and something shows a change as soon as it may.
func TestNoChangeShowsWhileAGrantStands(t *testing.T) {
	set := func(h holding) { h.write("SET", h.key, "new") }
	setAside := func(h holding) { h.background.Go(func() { _, _ = h.do(h.master.addr(), "SET", h.key, "new") }) }
	readFrom := func(h holding, m *machine) {
		c := h.connect(m.addr())
		_, _ = c.do(timeout, "READONLY")
		setAside(h)
		h.until(func() bool { value, _ := c.do(timeout, "GET", h.key); return value == "new" })
	}
	changes := map[string]func(h holding){
		"a write":        set,
		"another reader": func(h holding) { readFrom(h, h.master) },
		"a flush":        func(h holding) { h.write("FLUSHALL") },
		"a script":       func(h holding) { h.write("EVAL", "redis.call('del', ARGV[1])", "1", "{"+h.key+"}other", h.key) },
		"eviction": func(h holding) {
			h.write("CONFIG", "SET", "maxmemory", "1")
			_, err := h.do(h.master.addr(), "SET", "{"+h.key+"}other", "")
			assert.Equal(h.t, "OOM", codeOf(err))
			h.until(func() bool { n, _ := h.do(h.master.addr(), "DBSIZE"); return n == "0" })
		},
		"a later write to another slot": func(h holding) {
			flag := keyNames()[keySlot(0)+1]
			assert.NoError(h.t, h.connect(h.master.addr()).send(timeout, []string{"SET", h.key, "new"}, []string{"SET", flag, "done"}))
			h.until(func() bool { value, _ := h.do(h.master.addr(), "GET", flag); return value == "done" })
		},
		"an event": func(h holding) {
			h.write("CONFIG", "SET", "notify-keyspace-events", "KA")
			c := h.connect(h.master.addr())
			_, _ = c.do(timeout, "SUBSCRIBE", "__keyspace@0__:"+h.key)
			setAside(h)
			_, err := c.receive()
			assert.NoError(h.t, err)
		},
		"an invalidation": func(h holding) {
			c := h.connect(h.master.addr())
			_, _ = c.do(timeout, "CLIENT", "TRACKING", "ON", "BCAST")
			_ = c.send(timeout, []string{"HELLO", "3"})
			_, _ = c.Read(make([]byte, 1024)) // conn reads no RESP3
			setAside(h)
			_, err := c.Read(make([]byte, 1))
			assert.NoError(h.t, err)
		},
		"a move": func(h holding) {
			target, slot := h.masterOf(keyCount-1), strconv.Itoa(keySlot(0))
			_, _ = h.do(target.addr(), "CLUSTER", "MIGRATION", "IMPORT", slot, slot)
			h.until(func() bool { return h.masterOf(0) == target })
			set(h)
		},
		"a new timeout": func(h holding) {
			h.write("CONFIG", "SET", "cluster-node-timeout", "400")
			time.Sleep(5 * time.Millisecond)
			set(h)
		},
	}
	run := func(name string, layout Layout, change func(holding)) {
		t.Run(name, func(t *testing.T) {
			scenario(t, layout, func(w *world) {
				h := w.hold(t, nil)
				h.cutOff()
				change(h)
				h.assertGone()
			})
		})
	}
	for name, change := range changes {
		run(name, hotLayout(1, "memory"), change)
		run(name+" with no replica", hotLayout(0, "memory"), change)
	}
	run("a replica's reader", hotLayout(1, "memory"), func(h holding) { readFrom(h, h.follower(h.master, false)[0]) })
	run("a handover", hotLayout(1, "memory"), func(h holding) {
		_, err := h.do(h.follower(h.master, false)[0].addr(), "CLUSTER", "FAILOVER")
		assert.NoError(t, err)
		set(h)
	})
	run("a takeover from a dead master", hotLayout(1, "memory"), func(h holding) {
		replica := h.follower(h.master, false)[0]
		h.master.kill()
		time.Sleep(time.Millisecond)
		_, err := h.do(replica.addr(), "CLUSTER", "FAILOVER", "TAKEOVER")
		assert.NoError(t, err)
		set(h)
	})
	run("a sole voter that restarts", hotLayout(0, "always"), func(h holding) {
		h.master.kill()
		h.master.release()
		set(h)
	})
}

func TestEachDatabaseHasItsOwnHotKeys(t *testing.T) {
	for _, change := range []string{"DEL key", "FLUSHDB"} {
		scenario(t, hotLayout(0, "memory"), func(w *world) {
			h := w.hold(t, nil)
			h.key, h.master = "key", w.masterOfSlot(store.DatabaseSlot(1))
			writer := h.connect(h.master.proxyAddr())
			for database, value := range []string{"other", "old"} {
				for _, c := range []*conn{writer, h.reader} {
					_, _ = c.do(timeout, "SELECT", strconv.Itoa(database))
				}
				_, _ = writer.do(timeout, "SET", h.key, value)
				h.awaitCopy()
				read, _ := h.reader.do(timeout, "GET", h.key)
				assert.Equal(t, value, read)
			}
			h.cutOff()
			_, err := writer.do(timeout, strings.Fields(change)...)
			assert.NoError(t, err)
			h.assertGone()
		})
	}
}

func TestAGrantEndsBeforeADeadline(t *testing.T) {
	scenario(t, hotLayout(1, "memory"), func(w *world) {
		deadline := time.Now().Add(time.Second)
		h := w.hold(t, func(h holding) { h.write("PEXPIREAT", h.key, strconv.FormatInt(deadline.UnixMilli(), 10)) })
		time.Sleep(time.Until(deadline) - grants.MaxLength/5)
		assert.True(t, h.isLocal())
		time.Sleep(time.Until(deadline) + time.Millisecond)
		h.assertGone()
	})
}

// The clock is virtual, so this counts round trips and grants.
func TestAHolderThatAnswersCostsNoWait(t *testing.T) {
	for name, change := range map[string]func(h holding){
		"a write":    func(h holding) { h.write("SET", h.key, "new") },
		"a handover": func(h holding) { _, _ = h.do(h.follower(h.master, false)[0].addr(), "CLUSTER", "FAILOVER") },
	} {
		scenario(t, hotLayout(1, "memory"), func(w *world) {
			h, began := w.hold(t, nil), time.Now()
			change(h)
			assert.Less(t, time.Since(began), grants.MaxLength/2, name)
		})
	}
}

func TestAKeyThatIsWrittenOftenIsNotCopied(t *testing.T) {
	scenario(t, hotLayout(0, "memory"), func(w *world) {
		h := w.hold(t, nil)
		write := func(times int, pause time.Duration) (local int) {
			for range times {
				h.write("APPEND", h.key, ".")
				time.Sleep(pause)
				if assert.NoError(t, h.reader.heat(h.key)); h.isLocal() {
					local++
				}
			}
			return local
		}
		write(30, 10*time.Millisecond)
		assert.Zero(t, write(50, 10*time.Millisecond))
		write(20, 200*time.Millisecond)
		assert.Equal(t, 10, write(10, 200*time.Millisecond))
	})
}

func TestASlowHolderSeldomHoldsUpWrites(t *testing.T) {
	scenario(t, hotLayout(0, "memory"), func(w *world) {
		const writes, pause, delay = 50, 100 * time.Millisecond, 30 * time.Millisecond
		h := w.hold(t, nil)
		w.breakBothWays([]string{h.entry.name}, []string{h.master.name}, simnet.Fault{Delay: delay})
		var waited time.Duration
		began := time.Now()
		for range writes {
			assert.NoError(t, h.reader.heat(h.key))
			time.Sleep(pause)
			sent := time.Now()
			h.write("APPEND", h.key, ".")
			waited += time.Since(sent)
		}
		assert.Less(t, waited, time.Since(began)/7)
	})
}
