package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// idleJournal is that of a master whose effects nobody needs.
type idleJournal struct{ journal }

func (*idleJournal) Recording() bool { return false }

// withKey runs a function under the lock of the key k.
func (c *client) withKey(run func(tx store.Tx, key []byte)) {
	spec := store.Command{Arity: 2, Flags: store.NoTouch, Keys: store.KeyRange{First: 1, Last: 1, Step: 1}}
	cmd := store.Define(spec, func(tx store.Tx, args [][]byte) error { run(tx, args[1]); return nil })
	c.session.Exec(cmd, c.split("with k"), slots.Of("k"), c.env, &c.out)
}

func TestAGuardHearsOfAChangeBeforeItsRecord(t *testing.T) {
	for _, change := range []string{"SET k new", "DEL k", "PEXPIRE k 5", "RENAME k other", "FLUSHALL", "FLUSHDB", `EVAL "redis.call('del', 'k')" 0`} {
		j := new(idleJournal)
		c, alerts := connect(t, newStore(t, store.Options{}), j), 0
		c.exec(c.split("SET k old")...)
		c.withKey(func(tx store.Tx, key []byte) {
			tx.Guard(key, func(store.Journal) bool {
				alerts++
				return assert.Empty(t, j.records)
			})
		})
		c.exec(c.split("SET {k}other v")...)
		c.exec(c.split("GET k")...)
		require.Zero(t, alerts)

		c.exec(c.split(change)...)
		assert.Positive(t, alerts, change)
		assert.EqualValues(t, 1, c.result.Seq, change)
		c.exec(c.split("GET k")...)
		assert.EqualValues(t, 1, c.result.Seq, "a reader after %s", change)
		j.feed(t, newStore(t, store.Options{}), 0)

		c.withKey(func(tx store.Tx, key []byte) { tx.Guard(key, nil) })
		c.exec(c.split("SET k again")...)
		assert.Len(t, j.records, 1)
	}
}

func TestAMissIsAnnouncedNoSoonerThanItsCause(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), new(journal))
	var after uint64
	require.NoError(t, c.store.Subscribe("m", func(_ string, _ []byte, _ store.Journal, seq uint64) { after = seq }))
	for _, command := range []string{"SET k v", "DEL k", "GET k"} {
		c.exec(c.split(command)...)
	}
	assert.EqualValues(t, 2, after)
	c.withKey(func(tx store.Tx, key []byte) {
		assert.False(t, tx.Copyable(key, 1000), "a copy would announce no miss")
	})
}
