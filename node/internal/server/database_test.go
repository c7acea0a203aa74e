package server

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func (r *rig) dialIn(database int, setup ...string) *peer {
	return r.dial3(append([]string{"SELECT " + strconv.Itoa(database)}, setup...)...)
}

// proxied returns a function that runs a pipeline for a caller that came by a proxy port, and shows the replies on one line.
func (r *rig) proxied() func(lines ...string) string {
	p := r.inProcess()
	p.session.Caller().Proxied = true
	return func(lines ...string) string {
		return strings.TrimSpace(strings.ReplaceAll(string(p.run(r.t, lines...).Buf), "\r\n", " "))
	}
}

func TestSelectLastsUntilReset(t *testing.T) {
	r := start(t, "--databases", "4")
	c := r.dial()
	c.send("SET k zero", "SELECT 3", "SET k three", "SELECT 4", "GET k")
	c.expect("OK", "OK", "OK", "-ERR DB index is out of range", "three")
	assert.Contains(t, c.do("CLIENT INFO"), " db=3 ")
	assert.Equal(t, "keys=1,expires=0,avg_ttl=0", c.info("db3"))

	c.check(`EVAL "redis.call('select', 0) return redis.call('get', 'k')" 0`, "zero")
	assert.Contains(t, c.do("CLIENT INFO"), " db=3 ")
	c.send("GET k", "MULTI", "SELECT 0", "DISCARD", "GET k", "RESET", "GET k")
	c.expect("three", "OK", "QUEUED", "OK", "three", "RESET", "zero")
}

func TestACommandNeverRunsInADatabaseThatItWasNotQueuedFor(t *testing.T) {
	r := start(t)
	c := r.dial()
	c.send("MULTI", "SELECT 1", "SET k v")
	c.expect("OK", "QUEUED", "QUEUED")
	r.dial().check("ACL SETUSER default -select", "OK")
	assert.Contains(t, c.do("EXEC"), "could not be selected")
	assert.NotContains(t, c.do("INFO keyspace"), "keys=")
}

func TestWaitersWatchesAndLeasesKeepToTheirDatabase(t *testing.T) {
	r := start(t)
	zero, one, waitsInZero, waitsInOne := r.dialIn(0), r.dialIn(1), r.dialIn(0), r.dialIn(1)
	waitsInZero.send("BLPOP q 0")
	r.untilBlocked(1)
	waitsInOne.send("BLPOP other q 0")
	r.untilBlocked(2)
	one.check("RPUSH q a b", "2")
	waitsInOne.expect("[q a]")
	one.check("SWAPDB 0 1", "OK")
	waitsInZero.expect("[q b]")

	for change, reply := range map[string]string{"SET k w": "[]", "FLUSHDB": "[]", "COPY k k DB 1 REPLACE": "nil", "FLUSHALL": "nil"} {
		zero.do("SET k v")
		watcher := r.dialIn(1, "SET k v", "WATCH k", "SELECT 2", "MULTI")
		zero.do(change)
		assert.Equal(t, reply, watcher.do("EXEC"), change)
	}

	token := func(p *peer) string {
		fields := strings.Fields(p.do("LEASE.GET missing"))
		assert.Equal(t, "[fill", fields[0])
		return fields[2]
	}
	inZero, inOne := token(zero), token(one)
	waitsInOne.send("LEASE.GET missing WAIT 60000")
	r.untilBlocked(1)
	zero.check("LEASE.SET missing "+inOne+" v", "0")
	zero.check("FLUSHDB", "OK")
	zero.check("LEASE.SET missing "+inZero+" v", "0")
	one.check("LEASE.RELEASE missing "+inOne, "1")
	assert.Contains(t, waitsInOne.read(), "[fill")
}

func TestEventsAndMonitorNameTheDatabase(t *testing.T) {
	r := start(t, "--notify-keyspace-events", "KEA")
	listener, c := r.dial(), r.dialIn(5)
	listener.do("PSUBSCRIBE *")
	monitor := r.dial3("MONITOR")
	c.do(`EVAL "redis.call('select', 6) redis.call('set', 'k', 'v')" 0`)
	listener.expect("[pmessage * __keyspace@6__:k set]", "[pmessage * __keyevent@6__:set k]")
	for _, want := range []string{"[5 127.0.0.1:", `[5 lua] "select"`, `[6 lua] "set"`} {
		assert.Contains(t, monitor.read(), want)
	}
}

func TestTrackingGoesByNameAcrossDatabases(t *testing.T) {
	r := start(t)
	for _, in := range [][2]int{{0, 1}, {1, 0}, {1, 1}, {1, 2}} {
		reader := r.dialIn(in[0], "CLIENT TRACKING ON")
		reader.do("GET k")
		r.dialIn(in[1], "SET k v")
		reader.expect(">[invalidate [k]]")
	}
}

func TestADatabaseIsRoutedByItsSlot(t *testing.T) {
	r := start(t, "--cluster-enabled", "yes")
	var served slots.Set
	served.Add(slots.Range{First: store.DatabaseSlot(1), Last: store.DatabaseSlot(1)})
	r.publish(gate.Master, served)
	do := r.proxied()
	assert.Equal(t, movedK+" +OK +OK :1 :3", do("GET k", "SELECT 1", "MSET a 1 k 2", "RPUSH l a", "DBSIZE"))
	assert.Equal(t, "*1 $1 1", do("SORT l BY * GET *"))
	assert.Equal(t, ":5", do("EVAL return(redis.call('incr','a')+redis.call('incr','k')) 0"))
	assert.Equal(t, "+OK +OK +QUEUED +QUEUED *2 :3 :4", do("WATCH a k", "MULTI", "INCR a", "INCR k", "EXEC"))
	assert.Equal(t, movedK, do("SPUBLISH k news"))
	for _, line := range []string{"MOVE a 2", "COPY a b DB 2", "SWAPDB 1 2", "EVAL redis.call('select',2) 0"} {
		assert.Regexp(t, "^-ERR .* cluster", do(line))
	}

	assert.Equal(t, "+OK", do("SELECT 2"))
	for _, line := range []string{"GET k", "MGET a k", "DBSIZE", "SCAN 0", "FLUSHDB", "EVAL return 0", "WATCH k"} {
		assert.Equal(t, "-MOVED 3842 there:1", do(line), line)
	}
	assert.Equal(t, "+OK +QUEUED +QUEUED *2 +OK :1 :1", do("MULTI", "SELECT 1", "EXISTS a", "EXEC", "EXISTS k"))
	assert.Contains(t, do("MULTI", "DBSIZE", "SELECT 0", "DBSIZE", "EXEC"), "-CROSSSLOT")

	ordinary := r.dial()
	ordinary.check("SELECT 1", "-ERR SELECT is not allowed in cluster mode")
	ordinary.send("DBSIZE", "KEYS *", "FLUSHDB")
	ordinary.expect("0", "[]", "OK")
	assert.Empty(t, ordinary.info("db1"))
	assert.Contains(t, do("INFO keyspace"), "db1:keys=3,")
	assert.Equal(t, "+OK +OK +OK :0", do("SELECT 2", "FLUSHALL", "SELECT 1", "DBSIZE"))
}

func TestAReadInADatabaseWaitsForItsLastWrite(t *testing.T) {
	r := start(t)
	for i, read := range []string{"GET k", "DBSIZE", "KEYS *"} {
		writer, reader := r.dialIn(1), r.dialIn(1)
		r.stream.stall()
		writer.send("INCR k")
		r.untilRecords(i + 1)
		reader.send(read)
		reader.silent()
	}
}

func TestHotKeysAreListedInTheirOwnDatabase(t *testing.T) {
	r := start(t, "--cluster-enabled", "yes")
	do, ordinary := r.proxied(), r.dial()
	do("SELECT 1")
	r.until("the key is hot", func() bool {
		do(slices.Repeat([]string{"GET job"}, 200)...)
		return len(r.Meters.Watcher.Survey()) == 1
	})
	assert.Equal(t, 1, r.Meters.Watcher.Survey()[0].Database)
	ordinary.check("CLUSTER HOTKEYS", "[]")
	assert.Contains(t, string(r.Meters.Watcher.Answer()), `"keys":null,"other_keys":[{`, "the first release reads only the former")
	assert.Positive(t, r.opts.Store.SlotStats(store.DatabaseSlot(1)).BytesIn, "its load counts in rebalancing")
}

func TestFunctionsAreTheSameInEveryDatabase(t *testing.T) {
	r := start(t, "--cluster-enabled", "yes")
	var served slots.Set
	served.Add(slots.Range{First: store.DatabaseSlot(1), Last: store.DatabaseSlot(1)})
	r.publish(gate.Master, served)
	r.dial().check(`FUNCTION LOAD "#!lua name=lib\nredis.register_function('fill', function() return redis.call('mset', 'a', 1, 'k', 2) end)"`, "lib")
	do := r.proxied()
	assert.Equal(t, "+OK +OK :2", do("SELECT 1", "FCALL fill 0", "DBSIZE"))
	assert.Equal(t, "+OK -MOVED 3842 there:1 +OK", do("SELECT 2", "FCALL fill 0", "FUNCTION DELETE lib"))
}
