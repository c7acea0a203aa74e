package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// inSlotOfDatabase1 routes a command to that slot.
const inSlotOfDatabase1 = "k979"

// applyAt sends an import's batch, with a hold of a minute.
func (c *client) applyAt(database, from int, commands string) string {
	return c.do("IMPORT.APPLY %s %d 7 %d %d 60000 %d %s", inSlotOfDatabase1, database, from, from+1, epoch, commands)
}

func TestImportOffsetsGoWhereverTheSlotGoes(t *testing.T) {
	const applied = "[:0 $-1]"
	slot, log := slots.Of(inSlotOfDatabase1), new(journal)
	master := connect(t, newStore(t, store.Options{}), log)
	require.Equal(t, applied, master.applyAt(0, 0, "")) // this lane has no key
	require.Equal(t, applied, master.applyAt(1, 0, "2 INCR n"))
	image, _ := master.store.DumpSlot(slot, nil)

	for way, send := range map[string]func(to *store.Store){
		"records": func(to *store.Store) { log.feed(t, to, 0) },
		"image":   func(to *store.Store) { require.NoError(t, to.LoadSlot(slot, image, 0)) },
		"pieces": func(to *store.Store) {
			copying := master.store.CopySlot(slot, store.CopyOptions{})
			defer copying.Close()
			data, piece := copying.Next(nil)
			require.NoError(t, to.LoadPiece(slot, data, piece))
		},
	} {
		c := connect(t, newStore(t, store.Options{}), nil)
		send(c.store)
		assert.Equal(t, applied, c.applyAt(1, 0, "2 INCR n"), way)
		assert.Equal(t, applied, c.applyAt(1, 1, "2 INCR n"), way)
		assert.Equal(t, applied, c.applyAt(0, 1, ""), way)
		assert.Equal(t, `"2"`, c.in(1).do("GET n"), way)

		_, err := c.store.Confine(nil)
		assert.Error(t, err, "an older node cannot take the slot")
		_, err = c.store.ReplaceSlot(slot, nil, c.env)
		require.NoError(t, err)
		assert.Contains(t, c.in(0).applyAt(0, 2, ""), "-GAP", way)
	}
}

func TestRepeatedBatchWaitsForTheRecordOfTheFirst(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), new(journal))
	c.applyAt(1, 0, "2 INCR n")
	first := c.result.Seq
	c.applyAt(1, 0, "2 INCR n")
	assert.Equal(t, store.Result{Seq: first}, c.result)
}

func TestExpiryWaitsUntilAnImportLapses(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), nil)
	c.applyAt(1, 0, "5 SET k v PX 10")
	c.env.Now += 60_000
	c.maintain()
	assert.Equal(t, 1, c.store.Len())
	c.env.Now++
	c.maintain()
	assert.Zero(t, c.store.Len())
}
