package store_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store"
)

// listen returns a function that gives the names of a store's events since it was last called.
func listen(t *testing.T, s *store.Store) (heard func() string) {
	var events []string
	require.NoError(t, s.Subscribe("A", func(event string, _ []byte, _ store.Journal, _ uint64) { events = append(events, event) }))
	return func() string {
		defer func() { events = nil }()
		return strings.Join(events, " ")
	}
}

// The events are those of Redis 8.8. A second passes before each command.
func TestEventsOfAMasterAndItsReplica(t *testing.T) {
	t.Parallel()
	log, applied := new(journal), 0
	c, replica := connect(t, newStore(t, store.Options{}), log), newStore(t, store.Options{})
	masterHeard, replicaHeard := listen(t, c.store), listen(t, replica)
	for _, step := range []struct{ command, master, replica string }{
		{"SET k 1 EX 100", "set expire", "set expire"},
		{"INCR k", "incrby", "incrby"},
		{"DECRBY k 2", "incrby", "incrby"},
		{"INCRBYFLOAT k 1", "incrbyfloat", "set"},
		{"INCREX k", "incrby", "set"},
		{"SET k 1 KEEPTTL", "set", "set"},
		{"MSETEX 1 k 1 PX 500", "expire set", "expire set"},
		{"GET k", "expired", "del"},
		{"HINCRBYFLOAT h f 1", "hincrbyfloat", "hset"},
		{"HSETEX h PXAT 1 FIELDS 1 other v", "hset hdel", ""},
		{"HPEXPIRE h 500 FIELDS 1 f", "hexpire", "hexpire"},
		{"HGET h f", "hexpired del", "hdel del"},
		{"RPUSH l a", "rpush", "rpush"},
		{"LTRIM l 0 5", "ltrim", ""},
		{"PFMERGE p", "pfadd", "pfadd"},
		{"SADD {s}1 a", "sadd", "sadd"},
		{"SUNIONSTORE {s}2 {s}1", "sunionstore", "sunionstore"},
		{"ZINTERSTORE {s}2 1 {s}1", "zinterstore", "zinterstore"},
		{"SORT {s}1 ALPHA STORE {s}2", "sortstore", "sortstore"},
		{"SPOP {s}1", "spop del", "srem del"},
	} {
		c.env.Now += 1000
		c.do("%s", step.command)
		applied = log.feed(t, replica, applied)
		assert.Equal(t, step.master, masterHeard(), step.command)
		assert.Equal(t, step.replica, replicaHeard(), step.command)
		assert.Equal(t, c.store.Digest(0), replica.Digest(0), step.command)
	}
	assert.Equal(t, int64(1), c.store.Stats().Expired)
	assert.Zero(t, replica.Stats().Expired)

	require.NoError(t, c.store.Configure(store.Options{MaxMemory: 1}))
	c.maintain()
	log.feed(t, replica, applied)
	assert.Regexp(t, "^evicted( evicted)+$", masterHeard())
	assert.Regexp(t, "^del( del)+$", replicaHeard())
	assert.Zero(t, replica.Stats().Evicted)
}

func TestRecordsNameNoEventForAnOlderReplica(t *testing.T) {
	t.Parallel()
	log := new(journal)
	c := connect(t, newStore(t, store.Options{}), log)
	understands := false
	c.store.SetReaders(func(string, bool) bool { return understands })
	c.do("SET k 1")
	c.do("DEL k")
	c.do("INCR k")
	assert.Equal(t, log.records[0], log.records[2])

	understands = true
	c.do("INCR k")
	assert.Contains(t, string(log.records[3]), "incrby")
	release, err := c.store.Confine(nil)
	require.NoError(t, err, "the data holds nothing that an older node could not take")
	release()
}
