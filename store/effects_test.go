package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store"
)

// A replica of the first release has neither XDELEX, XACKDEL nor the CLAIM of XREADGROUP.
func TestNewStreamCommandsReplicateAsOldOnes(t *testing.T) {
	record := func(commands ...string) (joined string) {
		log := new(journal)
		c := connect(t, newStore(t, store.Options{}), log)
		for _, setup := range []string{"XADD s 1 a 1", "XGROUP CREATE s g 0", "XREADGROUP GROUP g ann STREAMS s >"} {
			c.do("%s", setup)
		}
		log.records = nil
		for _, command := range commands {
			c.do("%s", command)
		}
		require.Len(t, log.records, 1)
		return string(log.records[0])
	}
	assert.Equal(t, record("xdel s 1-0"), record("XDELEX s IDS 2 1 7"))
	for _, command := range []string{"XDELEX s DELREF IDS 1 1", "XACKDEL s g ACKED IDS 1 1"} {
		effects := record(command)
		assert.Regexp(t, `(?s)xack.s.g.1-0.*xdel.s.1-0`, effects)
		assert.NotRegexp(t, `(?i)xdelex|xackdel`, effects)
	}
	assert.Equal(t, record("xclaim s g bob 0 1-0"), record("XREADGROUP GROUP g bob CLAIM 0 STREAMS s >"))
}

// Among different scores a range of strings is undefined, and depends on how the set was built.
func TestRemovalByLexAmongDifferentScoresIsTheSameOnACopy(t *testing.T) {
	log := new(journal)
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	for i := range 3000 {
		c.do("ZADD {t}z %d m%d", i*7919%3001, i)
	}
	c.do("ZREMRANGEBYSCORE {t}z 100 400")
	image, stamp := c.store.DumpSlot(taggedSlot, nil)
	require.NoError(t, replica.LoadSlot(taggedSlot, image, stamp))
	applied, before := len(log.records), c.do("ZCARD {t}z")
	for i := 10; i < 99; i += 4 {
		c.do("ZREMRANGEBYLEX {t}z [m%d (m%d", i, i+1)
	}
	require.NotEqual(t, before, c.do("ZCARD {t}z"))
	log.feed(t, replica, applied)
	assert.Equal(t, c.store.Digest(0), replica.Digest(0))
}
