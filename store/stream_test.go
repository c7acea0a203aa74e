package store_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// The master fails again and again, and each heir has other settings. Half of them begin with a copy.
func TestARetriedAdditionAddsNothingAfterAFailover(t *testing.T) {
	t.Parallel()
	random, log, ids := seeded(1), new(journal), map[int]string{}
	c := connect(t, newStore(t, store.Options{StreamIdmpMaxSize: 500}), log)
	for failover := range 12 {
		heir := newStore(t, store.Options{StreamIdmpMaxSize: 1, StreamIdmpDuration: time.Second})
		if failover%2 == 1 {
			image, seq := c.store.DumpSlot(slots.Of("s"), nil)
			require.NoError(t, heir.LoadSlot(slots.Of("s"), image, seq))
		}
		for range 100 {
			c.env.Now += random.Int64N(50)
			n := random.IntN(500)
			id := c.do("XADD s %s MAXLEN 50 * n %d", []string{"IDMPAUTO p", "IDMP q " + strconv.Itoa(n)}[n%2], n)
			if ids[n] == "" {
				ids[n] = id
			}
			require.Equal(t, ids[n], id)
		}
		log.feed(t, heir, 0)
		require.Equal(t, c.store.Digest(0), heir.Digest(0))
		c.store, c.session = heir, heir.NewSession()
	}
	assert.Contains(t, c.do("XINFO STREAM s"), `"entries-added" :`+strconv.Itoa(len(ids))+" ")
}

func TestReceiptsExpireUnaskedAndGiveTheirMemoryBack(t *testing.T) {
	t.Parallel()
	log := new(journal)
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	c.do("XADD s IDMP first 1 MAXLEN 0 * f v")
	before := c.store.Stats().UsedMemory
	for producer := range 3000 {
		c.do("XADD s IDMP %d 1 MAXLEN 0 * f v", producer)
	}
	require.Greater(t, c.store.Stats().UsedMemory, before+3000*100)
	c.env.Now += 100_001
	c.maintain()
	log.feed(t, replica, 0)
	assert.Less(t, c.store.Stats().UsedMemory, before)
	assert.Equal(t, c.store.Digest(0), replica.Digest(0))
}

func TestNackedEntriesKeepTheirOrderInEveryCopy(t *testing.T) {
	t.Parallel()
	log := new(journal)
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	c.do("XGROUP CREATE {t} g $ MKSTREAM")
	for _, i := range seeded(1).Perm(200) {
		c.do("XADD {t} 1-* f v")
		c.do("XNACK {t} g FAIL IDS 2 1-%d 1-%d FORCE", i, i/2)
	}
	log.feed(t, replica, 0)
	patched := send(t, c.store, 300)
	for !patched.done {
		patched.piece(t)
	}
	restored := connect(t, newStore(t, store.Options{}), nil)
	restored.call("RESTORE", "{t}", "0", string(c.dump("{t}")))

	const claim = "XREADGROUP GROUP g ann CLAIM 1000 STREAMS {t} >"
	want := c.do(claim)
	require.Contains(t, want, ":0]")
	for _, s := range []*store.Store{replica, patched.to, restored.store} {
		assert.Equal(t, want, connect(t, s, nil).do(claim))
	}
}

func TestWhatAnOlderNodeCannotReadIsKeptFromIt(t *testing.T) {
	t.Parallel()
	const refusal = "-ERR this needs the feature streams-2"
	start := func() (*client, *journal) {
		log := new(journal)
		c := connect(t, newStore(t, store.Options{}), log)
		c.do("XADD s 1 f v")
		c.do("XGROUP CREATE s g 0")
		return c, log
	}
	newer, _ := start()
	version1 := string(newer.dump("s"))
	newer.do("XNACK s g FAIL IDS 1 1 FORCE")
	for _, line := range []string{
		"XNACK s g FAIL IDS 1 1 FORCE", "XCFGSET s IDMP-MAXSIZE 5", "XIDMPRECORD s p i 1", "XTRIM s MAXLEN 0 DELREF",
		"XADD new IDMP p i * f v", "XADD s IDMPAUTO p * f v", "XADD s ACKED * f v", "RESTORE new 0",
	} {
		c, log := start()
		args := c.split(line)
		if line == "RESTORE new 0" {
			args = append(args, newer.dump("s"))
		}
		before, upgraded := c.store.Digest(0), false
		c.store.SetReaders(func(string, bool) bool { return upgraded })
		assert.Contains(t, string(c.exec(args...)), refusal, "beside an older replica: %s", line)
		assert.Equal(t, "+OK\r\n", c.call("RESTORE", "s", "0", version1, "REPLACE"))

		upgraded = true
		release, err := c.store.Confine(nil)
		require.NoError(t, err)
		assert.Contains(t, string(c.exec(args...)), refusal, "while an older node is sent data: %s", line)
		assert.Equal(t, before, c.store.Digest(0))
		release()

		require.NotRegexp(t, "^-", string(c.exec(args...)))
		replica := newStore(t, store.Options{})
		log.feed(t, replica, 0)
		for _, s := range []*store.Store{c.store, replica} {
			_, err = s.Confine(nil)
			assert.ErrorContains(t, err, "uses the feature streams-2", line)
		}
	}
}
