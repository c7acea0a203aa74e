package store_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store"
)

// manyKeys returns a command with count keys of 16 bytes, each followed by the given words.
func manyKeys(command string, count int, each ...string) [][]byte {
	args := [][]byte{[]byte(command)}
	for i := range count {
		args = append(args, fmt.Appendf(nil, "key:%012d", i))
		for _, word := range each {
			args = append(args, []byte(word))
		}
	}
	return args
}

// tally is an Observer that counts changes.
type tally struct{ changes int }

func (t *tally) Changed(store.Change)             { t.changes++ }
func (*tally) Cleared(int, store.Journal, uint64) {}

func heapTaken(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestCommandsOverManyKeysTakeLittleForEach(t *testing.T) {
	const count = 100_000
	master, replica := newStore(t, store.Options{}), newStore(t, store.Options{})
	var onMaster, onReplica tally
	master.Observe(&onMaster)
	replica.Observe(&onReplica)
	var j journal
	c := connect(t, master, &j)
	c.exec(manyKeys("MSET", count, strings.Repeat("v", 100))...)
	applied := j.feed(t, replica, 0)

	plain := connect(t, master, nil)
	var reply []byte
	mget := manyKeys("MGET", count)
	taken := heapTaken(func() { reply = plain.exec(mget...) })
	require.Len(t, reply, len("*100000\r\n")+count*108)
	assert.Less(t, taken, len(reply)*3/2)

	del := manyKeys("DEL", count)
	require.Equal(t, ":100000\r\n", string(c.exec(del...)))
	assert.Less(t, heapTaken(func() { j.feed(t, replica, applied) }), count*50, "on the replica")
	assert.Equal(t, ":0\r\n", string(connect(t, replica, nil).exec([]byte("DBSIZE"))))
	assert.Less(t, heapTaken(func() { plain.exec(del...) }), count*45, "on the master")
	assert.Equal(t, []int{3 * count, 2 * count}, []int{onMaster.changes, onReplica.changes})
}

func TestLongUnitKeepsTheOrderOfItsEffectsAndEvents(t *testing.T) {
	const count = 5000
	master, replica := newStore(t, store.Options{}), newStore(t, store.Options{})
	var got, want []string
	require.NoError(t, master.Subscribe("A", func(event string, key []byte, _ store.Journal, _ uint64) {
		got = append(got, event+" "+string(key))
	}))
	var j journal
	c := connect(t, master, &j)
	c.session.Include(commands["flushall"], c.split("FLUSHALL"), c.env)
	c.session.Begin(c.env)
	for i := range count {
		key := fmt.Sprintf("list:%020d", i%7)
		c.do("RPUSH %s %d a", key, i)
		c.session.Defer(func(store.Journal, uint64) { got = append(got, fmt.Sprint(i)) })
		c.do("RPOP %s", key)
		want = append(want, "rpush "+key, fmt.Sprint(i), "rpop "+key)
	}
	c.session.End()
	assert.Equal(t, want, got)

	record, read := j.records[0], fmt.Sprintf("LRANGE list:%020d 0 -1", 3)
	require.Error(t, replica.Apply(1, record[:len(record)-1]))
	assert.Equal(t, c.do("EXISTS none"), connect(t, replica, nil).do("DBSIZE"), "a damaged end is found before anything is applied")
	require.NoError(t, replica.Apply(1, record))
	assert.Equal(t, c.do("%s", read), connect(t, replica, nil).do("%s", read))
}
