package server

import (
	"net"
	"testing"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
	"github.com/stretchr/testify/require"
)

const movedK = "-MOVED 7629 there:1"

func TestRepliesWaitForWhatTheySaw(t *testing.T) {
	r := start(t)
	writer, reader, other := r.dial(), r.dial(), r.dial()
	r.stream.stall()
	writer.send("PING", "SET k 1", "PING", "INCR k")
	r.untilRecords(2)
	reader.send("GET k")
	other.check("GET elsewhere", "nil")
	writer.silent()
	reader.silent()

	r.stream.settle(replication.Committed, replication.Pending)
	writer.expect("PONG", "OK", "PONG")
	writer.silent()
	reader.silent()
	r.stream.settle(replication.Committed)
	writer.expect("2")
	reader.expect("2")
}

func TestAnErrorTellsWhatBecameOfAWrite(t *testing.T) {
	for fate, want := range map[replication.Fate]string{replication.Void: movedK, replication.Unknown: "-" + errUnknownFate} {
		r := start(t)
		c := r.dial()
		r.stream.stall()
		c.send("SET k 1", "INCR k", "GET k", "ECHO kept", "INCR k")
		r.untilRecords(3)
		r.stream.settle(replication.Committed, fate, fate)
		c.expect("OK", want, movedK, "kept", want)
	}
}

func TestCloseAnswersWhatIsOwed(t *testing.T) {
	r := start(t)
	c := r.dial()
	r.stream.stall()
	c.send("SET k 1")
	r.untilRecords(1)
	go r.Close()
	r.until("it closes", func() bool { return len(r.Conns.Callers()) == 0 })
	c.silent()
	r.stream.settle(replication.Committed)
	c.expect("OK")
	c.closed()
}

func TestCommandsWaitOutAHandover(t *testing.T) {
	r := start(t)
	c := r.dial()
	r.publish(gate.Closed, allSlots())
	c.send("PING", "INCR k")
	c.expect("PONG")
	r.untilBlocked(1)
	r.publish(gate.Master, allSlots())
	c.expect("1")

	r.publish(gate.Closed, allSlots())
	c.send("INCR k")
	r.untilBlocked(1)
	r.publish(gate.Replica, allSlots())
	c.expect(movedK)
	c.send("GET k", "READONLY", "GET k", "INCR k", "LEASE.GET k", "READWRITE", "GET k", "DBSIZE")
	c.expect(movedK, "OK", "1", movedK, movedK, "OK", movedK, "1")
}

func TestAMasterWithoutItsLeaseReadsNothing(t *testing.T) {
	r := start(t)
	c := r.dial()
	c.check("SET k old", "OK")
	r.stream.edit(func() { r.stream.unleased = true })
	c.send("GET k")
	r.untilBlocked(1)
	r.stream.edit(func() { r.stream.unleased = false })
	r.publish(gate.Replica, slots.Set{})
	c.expect(movedK)
}

func TestALapsedLeaseIsAwaitedAlsoForAClientThatHasShutItsSide(t *testing.T) {
	r := start(t)
	c := r.dial()
	r.stream.edit(func() { r.stream.lapsed = true })
	c.send("SET k v", "GET k")
	require.NoError(t, c.Conn.(*net.TCPConn).CloseWrite())
	c.expect("OK", "v")
}

func TestALapsedLeaseIsAwaitedAfterAnEarlierCommandWasHeldInVain(t *testing.T) {
	r := start(t)
	c := r.dial()
	var served slots.Set
	other := slots.Of([]byte("other"))
	served.Add(slots.Range{First: other, Last: other})
	r.publish(gate.Master, served)
	r.holdLimit.Store(int64(30 * time.Millisecond))
	r.stream.edit(func() { r.stream.lapsed = true })
	c.send("GET k", "GET other")
	c.expect(movedK, "nil")
}

func TestAFullStreamHoldsBackWritesOnly(t *testing.T) {
	r := start(t)
	writer, room := r.dial(), make(chan struct{})
	r.stream.edit(func() { r.stream.room = room })
	writer.send("SET k 1")
	writer.silent()
	r.dial().check("GET k", "nil")
	r.stream.edit(func() { r.stream.room = nil })
	close(room)
	writer.expect("OK")
}

func TestKeysOfSeveralSlots(t *testing.T) {
	start(t).dial().check("MSET a 1 b 2", "OK")
	c := start(t, "--cluster-enabled", "yes").dial()
	c.check("MSET a 1 b 2", "-CROSSSLOT Keys in request don't hash to the same slot")
	c.check("MSET {k}a 1 {k}b 2", "OK")
}

func TestPauseHoldsWrites(t *testing.T) {
	r := start(t)
	admin, c := r.dial(), r.dial()
	admin.check("CLIENT PAUSE 100000 WRITE", "OK")
	c.send("GET k", "SET k 1", "GET k")
	c.expect("nil")
	r.untilBlocked(1)
	admin.check("GET k", "nil")
	admin.check("CLIENT UNPAUSE", "OK")
	c.expect("OK", "1")
}
