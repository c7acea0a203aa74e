package store_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol/rdb"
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

func packed(pack []byte, key string, deadline int64, payload []byte) []byte {
	pack = append(binary.AppendUvarint(pack, uint64(len(key))), key...)
	return append(binary.AppendUvarint(binary.AppendUvarint(pack, uint64(deadline)), uint64(len(payload))), payload...)
}

// applyPack sends a pack, and then more commands.
func (c *client) applyPack(from int, pack []byte, commands string) string {
	head := c.split(fmt.Sprintf("IMPORT.APPLY {k} 0 7 %d %d 60000 %d 0", from, from+1, epoch))
	reply, _ := render(c.exec(slices.Concat(head, [][]byte{pack}, bytes.Fields([]byte(commands)))...))
	return reply
}

func TestPackRestoresItsKeysInTheirPlaceAmongTheCommands(t *testing.T) {
	const unchecked = "\x09\x00" + "\x00\x00\x00\x00\x00\x00\x00\x00"
	log := new(journal)
	c := connect(t, newStore(t, store.Options{}), log)
	c.do("HSET {k}plain f v")
	c.do("SET {k}list old PX 5")
	pack := packed(nil, "{k}plain", 0, rdb.AppendStringPayload(nil, []byte("text")))
	pack = packed(pack, "{k}number", epoch+100, []byte("\x00\xc0\x29"+unchecked))
	pack = packed(pack, "{k}compressed", 0, []byte("\x00\xc3\x04\x06\x00a\x60\x00"+unchecked))
	pack = packed(pack, "{k}long", epoch+200, rdb.AppendStringPayload(nil, make([]byte, 20_000)))
	pack = packed(pack, "{k}list", 0, []byte("\x01\x02\x01a\x01b"+unchecked))
	require.Equal(t, "[:0 $-1]", c.applyPack(0, pack, "2 INCR {k}number"))
	for command, want := range map[string]string{
		"MGET {k}plain {k}number {k}compressed": `["text" "42" "aaaaaa"]`, "STRLEN {k}long": ":20000", "LRANGE {k}list 0 -1": `["a" "b"]`,
		"PTTL {k}plain": ":-1", "PTTL {k}number": ":100", "PTTL {k}long": ":200", "PTTL {k}list": ":-1",
	} {
		assert.Equal(t, want, c.do("%s", command), command)
	}
	replica := newStore(t, store.Options{})
	log.feed(t, replica, 0)
	assert.Equal(t, c.store.Digest(0), replica.Digest(0))

	sound := packed(nil, "{k}new", 0, rdb.AppendStringPayload(nil, nil))
	assert.Contains(t, c.applyPack(1, packed(sound, "elsewhere", 0, nil), ""), "-ERR an import cannot run")
	assert.Equal(t, "-ERR syntax error", c.applyPack(1, append(sound, pack[:12]...), ""))
	assert.Equal(t, "-ERR syntax error", c.applyPack(1, sound, "0"))
	assert.Equal(t, ":0", c.do("EXISTS {k}new"))
	damaged := bytes.Replace(rdb.AppendStringPayload(nil, []byte("text")), []byte("x"), []byte("s"), 1)
	assert.Regexp(t, `^\[:1 "restore of .*plain.*checksum`, c.applyPack(1, packed(nil, "{k}plain", 0, damaged), ""))
}
