package store_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// atomically runs lines as one unit.
func (c *client) atomically(lines ...string) (replies []string) {
	for _, line := range lines {
		cmd, err := resolve(c.split(line))
		require.NoError(c.t, err)
		c.session.Include(cmd, c.split(line), c.env)
	}
	c.session.Begin(c.env)
	for _, line := range lines {
		replies = append(replies, c.do("%s", line))
	}
	c.result = c.session.End()
	return replies
}

func TestRepliesNameTheRecordTheyDependOn(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), new(journal))
	for _, step := range []struct {
		line string
		want store.Result
	}{
		{"GET a", store.Result{}},
		{"SET a 1", store.Result{Seq: 1, Wrote: true}},
		{"SET b 1", store.Result{Seq: 2, Wrote: true}},
		{"GET a", store.Result{Seq: 1}},
		{"SET a 2 NX", store.Result{Seq: 1}},
		{"DEL a", store.Result{Seq: 3, Wrote: true}},
		{"HGET a f", store.Result{Seq: 3}},
		{"DBSIZE", store.Result{Seq: 3}},
		{"KEYS *", store.Result{Seq: 3}},
		{"FLUSHALL", store.Result{Seq: 4, Wrote: true}},
		{"GET c", store.Result{Seq: 4}},
	} {
		c.do("%s", step.line)
		assert.Equal(t, step.want, c.result, step.line)
	}
}

// Transfers between accounts in many slots keep their sum, on the master and on a replica.
func TestUnitsAreAtomic(t *testing.T) {
	log := new(journal)
	master, replica := newStore(t, store.Options{}), connect(t, newStore(t, store.Options{}), nil)
	sum := func(c *client) (total int) {
		for _, balance := range quoted(c.do("MGET 0 1 2 3 4")) {
			n, _ := strconv.Atoi(balance)
			total += n
		}
		return total
	}
	const clients, transfers = 4, 300
	var group sync.WaitGroup
	for seed := range uint64(clients) {
		c, random := connect(t, master, log), seeded(seed)
		group.Go(func() {
			for range transfers {
				c.atomically(fmt.Sprint("DECR ", random.IntN(5)), pick(random, []string{"DBSIZE", "KEYS *", "GET 0"}), fmt.Sprint("INCR ", random.IntN(5)))
				assert.Zero(t, sum(c))
			}
		})
	}
	group.Wait()
	require.Len(t, log.records, clients*transfers)
	for i, record := range log.records {
		require.NoError(t, replica.store.Apply(uint64(i+1), record))
		require.Zero(t, sum(replica))
	}
}

type witness struct{ heard []string }

func (w *witness) Changed(c store.Change) {
	cause := []string{"written", "expired", "evicted", "missing"}[c.Cause]
	w.heard = append(w.heard, fmt.Sprintf("%s %s %d %t", c.Key, cause, c.Seq, c.By != nil))
}

func (w *witness) Cleared(slot int, _ store.Journal, seq uint64) {
	w.heard = append(w.heard, fmt.Sprint("cleared ", slot, seq))
}

func TestObserversAndEvents(t *testing.T) {
	log, onMaster, onReplica := new(journal), new(witness), new(witness)
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	c.store.Observe(onMaster)
	replica.Observe(onReplica)
	var events []string
	require.NoError(t, c.store.Subscribe("An", func(event string, key []byte, _ store.Journal, _ uint64) {
		events = append(events, event+" "+string(key))
	}))
	c.do("SET a 1 PX 10")
	c.do("DEL none")
	c.env.Now += 11
	c.atomically("HSET a f v", "HDEL a f")
	c.do("FLUSHALL")
	log.feed(t, replica, 0)
	assert.Equal(t, []string{
		"a written 1 true", "none missing 0 true", "a expired 2 false", "a written 2 true", "a written 2 true", "cleared -2 3",
	}, onMaster.heard)
	assert.Equal(t, []string{"a written 1 false", "a expired 2 false", "a written 2 false", "a written 2 false", "cleared -2 3"}, onReplica.heard)
	assert.Equal(t, []string{"new a", "set a", "expire a", "expired a", "new a", "hset a", "hdel a", "del a"}, events)
}

func TestSlotMovesThroughTheJournal(t *testing.T) {
	log, slot := new(journal), slots.Of("t")
	source, target := connect(t, newStore(t, store.Options{}), nil), connect(t, newStore(t, store.Options{}), log)
	source.do("HSETEX {t}h EX 100 FIELDS 1 f v")
	before := source.store.SlotStats(slot)
	source.do("SET {t}s value EX 100")
	for range 50 {
		source.do("GET {t}s")
	}
	after := source.store.SlotStats(slot)
	assert.Greater(t, after.Version, before.Version)
	assert.Greater(t, after.Bytes, before.Bytes)

	target.do("SET {t}stale 1")
	image, _ := source.store.DumpSlot(slot, nil)
	_, err := target.store.ReplaceSlot(slot, image, target.env)
	require.NoError(t, err)
	replica := newStore(t, store.Options{})
	log.feed(t, replica, 0)
	assert.Equal(t, source.store.Digest(0), replica.Digest(0))
	assert.Equal(t, source.do("OBJECT FREQ {t}s"), target.do("OBJECT FREQ {t}s"))
	assert.Equal(t, after.Bytes, target.store.SlotStats(slot).Bytes)

	_, err = source.store.ReplaceSlot(slot, nil, source.env)
	require.NoError(t, err)
	assert.Zero(t, source.store.Stats().UsedMemory)
}
