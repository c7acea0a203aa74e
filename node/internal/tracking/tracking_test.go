package tracking

import (
	"bytes"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// join adds a client, and returns what it is told, with * for every key.
func join(t *Table, c Client) *[]string {
	told := new([]string)
	c.Notify = func(keys [][]byte, _ Cause) {
		if keys == nil {
			keys = [][]byte{[]byte("*")}
		}
		*told = append(*told, string(bytes.Join(keys, []byte(" "))))
	}
	t.Join(&c)
	return told
}

func read(t *Table, id int64, key string) { t.Read(id, slots.Of(key), []byte(key)) }

func TestTheTableIsBoundedAndNobodyIsForgottenSilently(t *testing.T) {
	var table Table
	table.SetMaxKeys(100)
	told := join(&table, Client{ID: 1})
	var keys []string
	for i := range 1000 {
		keys = append(keys, strconv.Itoa(i))
		read(&table, 1, keys[i])
	}
	assert.Equal(t, Stats{Clients: 1, Keys: 100, Readers: 100}, table.Stats())

	table.Lost(func(int) bool { return true })
	assert.ElementsMatch(t, keys, *told)
	assert.Zero(t, table.bytes.Load())
}

func TestLongKeysCountByTheirSize(t *testing.T) {
	var table Table
	dropped := 0
	table.Join(&Client{ID: 1, Notify: func([][]byte, Cause) { dropped++ }})
	key := make([]byte, maxBytes/16)
	for i := range 17 {
		key[0] = byte(i)
		table.Read(1, i, key)
	}
	assert.Equal(t, 2, dropped)
}

func TestReadersThatLeftDoNotPileUp(t *testing.T) {
	var table Table
	join(&table, Client{ID: 1})
	for id := int64(2); id < 1000; id++ {
		join(&table, Client{ID: id})
		read(&table, id, "k")
		table.Leave(id)
	}
	assert.Less(t, table.Stats().Readers, int64(4))
	table.Leave(1)
	assert.Equal(t, Stats{}, table.Stats())
}

func TestLosingSlots(t *testing.T) {
	var table Table
	reader, listener := join(&table, Client{ID: 1}), join(&table, Client{ID: 2, Broadcast: true, Prefixes: []string{"x"}})
	read(&table, 1, "goes")
	read(&table, 1, "stays")
	table.Lost(func(slot int) bool { return slot == slots.Of("goes") })
	assert.Equal(t, []string{"goes"}, *reader)
	assert.Equal(t, []string{"*"}, *listener)
	assert.True(t, table.Watching(slots.Of("stays")))
}

func TestAHugeUnitIsBroadcastInBoundedNotices(t *testing.T) {
	var table Table
	told := join(&table, Client{ID: 1, Broadcast: true, Prefixes: []string{""}})
	table.Broadcast(func(yield func(store.Change) bool) {
		for i := range maxBatch + 1 {
			yield(store.Change{Key: []byte(strconv.Itoa(i))})
		}
	})
	require.Len(t, *told, 2)
	assert.Len(t, strings.Fields((*told)[0]), maxBatch)
	assert.Equal(t, strconv.Itoa(maxBatch), (*told)[1])
}

func TestAddPrefixes(t *testing.T) {
	got, err := AddPrefixes([]string{"b"}, []string{"c", "a"})
	require.NoError(t, err)
	assert.Equal(t, []string{"a", "b", "c"}, got)
	_, err = AddPrefixes(got, []string{"bb"})
	require.ErrorContains(t, err, "Prefix 'bb' overlaps with an existing prefix 'b'")
	_, err = AddPrefixes(nil, []string{strings.Repeat("p", maxPrefixLen+1)})
	require.ErrorContains(t, err, "a client may track")
}
