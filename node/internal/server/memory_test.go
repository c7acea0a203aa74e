package server

import (
	"io"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
)

const (
	mb = 1 << 20
	// stalledAfter is how long a client may leave its input unfinished, or its replies unread.
	stalledAfter = 5 * time.Second
)

func stateOf(c *caller.Caller) caller.LinkState { return c.State(time.Now()) }

func filler(size int) string { return strings.Repeat("x", size) }

// dialNarrow connects through small socket buffers, so that what is unread stays in the server.
func (r *rig) dialNarrow() (*peer, *caller.Caller) {
	p := r.dial3()
	id, err := strconv.ParseInt(p.do("CLIENT ID"), 10, 64)
	require.NoError(r.t, err)
	c := r.Conns.Caller(id)
	socket, _ := r.accepted.Load(p.LocalAddr().String())
	require.NoError(r.t, p.Conn.(*net.TCPConn).SetReadBuffer(128<<10))
	require.NoError(r.t, socket.(*net.TCPConn).SetWriteBuffer(128<<10))
	return p, c
}

// holdInput has a new client send so many bytes of a request that it does not finish.
func (r *rig) holdInput(size int, setup ...string) (*peer, *caller.Caller) {
	p, c := r.dialNarrow()
	for _, line := range setup {
		p.check(line, "OK")
	}
	p.write(encode("EXISTS", filler(size))[:size])
	r.until("the input arrives", func() bool { return stateOf(c).Memory == int64(size) || c.Quitting() })
	return p, c
}

func (r *rig) evicted(at time.Time) int64 {
	r.Conns.Census(at)
	return r.stats.EvictedClients.Load()
}

func later() time.Time { return time.Now().Add(2 * stalledAfter) }

func TestEveryKindOfClientMemoryCounts(t *testing.T) {
	const pieces = 30
	piece := filler(100 << 10)
	each := func(do func(name string)) {
		for i := range pieces {
			do(strconv.Itoa(i) + piece)
		}
	}
	// The client may be cut off at any point of its writes.
	send := func(p *peer, args ...string) { _, _ = p.Write(encode(args...)) }
	ask := func(p *peer, args ...string) { p.write(encode(args...)); p.read() }
	for name, hoard := range map[string]func(p, other *peer){
		"unfinished request": func(p, _ *peer) { _, _ = p.Write(encode("SET", "k", filler(8*mb))[:3*mb]) },
		"transaction": func(p, _ *peer) {
			p.check("MULTI", "OK")
			each(func(name string) { send(p, "GET", name) })
		},
		"watched keys":  func(p, _ *peer) { each(func(name string) { send(p, "WATCH", name) }) },
		"subscriptions": func(p, _ *peer) { go io.Copy(io.Discard, p); each(func(name string) { send(p, "SUBSCRIBE", name) }) }, //nolint:errcheck // it ends with the connection
		"input behind a blocked command": func(p, _ *peer) {
			p.send("BLPOP list 0")
			each(func(name string) { send(p, "GET", name) })
		},
		"arguments of a blocked command": func(p, _ *peer) { send(p, strings.Fields("BLPOP "+strings.Repeat("k ", 60_000)+"0")...) },
		"reply":                          func(p, other *peer) { other.do("SETRANGE k 3000000 x"); p.send("GET k") },
		"messages": func(p, other *peer) {
			p.do("SUBSCRIBE news")
			each(func(text string) { ask(other, "PUBLISH", "news", text) })
		},
		"invalidations": func(p, other *peer) {
			p.check("CLIENT TRACKING ON BCAST", "OK")
			each(func(name string) { ask(other, "SET", name, "v") })
		},
		"MONITOR": func(p, other *peer) {
			p.check("MONITOR", "OK")
			each(func(name string) { ask(other, "GET", name) })
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t, "--maxmemory-clients", "1mb")
			p, c := r.dialNarrow()
			other := r.dial()
			hoard(p, other)
			r.until("the client is gone", func() bool { return r.Conns.Len() == 1 && c.Quitting() && r.dispatcher.Parked.Keys() == 0 })
			assert.Equal(t, "1", other.info("evicted_clients"))
			other.check("CONFIG RESETSTAT", "OK")
			assert.Equal(t, "0", other.info("evicted_clients"))
		})
	}
}

func TestRequestOverTheLimitDoesNotRun(t *testing.T) {
	r := start(t, "--maxmemory-clients", "200kb")
	p, request := r.dial(), encode("SET", "k", filler(300<<10))
	p.write(request[:190<<10])
	r.until("most of it arrives", func() bool { return len(r.Conns.Callers()) == 1 && stateOf(r.Conns.Callers()[0]).Memory == 190<<10 })
	c := r.Conns.Callers()[0]
	_, _ = p.Write(request[190<<10:]) // it may be cut off
	r.until("the client is evicted", c.Quitting)
	r.dial().check("EXISTS k", "0")
}

func TestLargestClientsAreEvictedFirst(t *testing.T) {
	r := start(t)
	_, small := r.holdInput(1 * mb)
	_, exempt := r.holdInput(4*mb, "CLIENT NO-EVICT on")
	_, large := r.holdInput(3 * mb)
	_, middle := r.holdInput(2 * mb)
	admin := r.dial()
	assert.Equal(t, strconv.Itoa(10*mb), admin.info("mem_clients_normal"))
	sizes := regexp.MustCompile(`tot-mem=\d+`).FindAllString(admin.do("CLIENT LIST"), -1)
	assert.Equal(t, []string{"tot-mem=1048576", "tot-mem=4194304", "tot-mem=3145728", "tot-mem=2097152", "tot-mem=0"}, sizes)

	gone := func() []bool {
		return []bool{small.Quitting(), middle.Quitting(), large.Quitting(), exempt.Quitting()}
	}
	admin.check("CONFIG SET maxmemory-clients 5mb", "OK")
	r.until("the new limit is kept", large.Quitting)
	assert.EqualValues(t, 1, r.evicted(later()))
	assert.Equal(t, []bool{false, false, true, false}, gone())
	admin.check("CONFIG SET maxmemory 50mb maxmemory-clients 1%", "OK")
	assert.EqualValues(t, 3, r.evicted(time.Now()))
	assert.Equal(t, []bool{true, true, true, false}, gone())
	assert.Equal(t, strconv.Itoa(4*mb), admin.info("mem_clients_normal"))
}

func TestSmallClientsAddUpAndShareOneLogLine(t *testing.T) {
	r := start(t)
	began := time.Now()
	r.dial().check("CONFIG SET maxmemory-clients 200000", "OK")
	for i := range 30 {
		r.holdInput(10_000)
		require.EqualValues(t, max(i+1-20, 0), r.evicted(began))
	}
	r.Close()
	assert.Equal(t, 1, strings.Count(r.log.String(), "maxmemory-clients"), r.log.String())
	assert.Contains(t, r.log.String(), "bytes=10000 disconnected=1")
}

func TestDefaultLimitLetsLargeValuesPass(t *testing.T) {
	r := start(t, "--maxmemory", "128mb")
	p, value := r.dial(), filler(70*mb)
	r.stream.edit(func() { r.stream.room = make(chan struct{}) })
	p.write(encode("MULTI"), encode("SET", "k", value), encode("EXEC"))
	p.expect("OK", "QUEUED")
	r.until("EXEC finds no room", r.stream.asked.Load)
	p.write(encode("EXISTS", filler(mb/2))) // which is read only once the wait has begun
	r.until("EXEC waits", func() bool { return stateOf(r.Conns.Caller(1)).Memory/(mb/2) == 2*70+1 })
	assert.Zero(t, r.evicted(later()), "the value counts once, and the wait is not the client's fault")
	r.stream.edit(func() { close(r.stream.room); r.stream.room = nil })
	p.expect("[OK]", "0")

	p.send("MGET k k")
	_, err := p.in.Peek(1)
	require.NoError(t, err)
	assert.Zero(t, r.evicted(time.Now()), "a reply that is being read may exceed maxmemory")
	_, err = p.in.Discard(len(encode("", "")) + 2*(len(value)+len(strconv.Itoa(len(value)))-1))
	require.NoError(t, err)
	p.quiet()
}

func TestDefaultLimitEvictsOnlyClientsThatStall(t *testing.T) {
	const size = 40 * mb
	r := start(t, "--maxmemory", "128mb")
	_, writer := r.holdInput(size)
	assert.Zero(t, r.evicted(time.Now()))
	// A client does not count as silent while its last input is still being parsed.
	r.until("the writer is evicted", func() bool { return r.evicted(later()) == 1 })
	assert.True(t, writer.Quitting())

	p, reader := r.dialNarrow()
	p.do("SETRANGE k " + strconv.Itoa(size) + " x")
	p.send("GET k")
	r.until("the socket is full", func() bool { return stateOf(reader).Unsent > 0 })
	reading := time.Now()
	_, err := p.in.Discard(4 * mb)
	require.NoError(t, err)
	assert.EqualValues(t, 1, r.evicted(reading.Add(stalledAfter)), "each step of reading counts")
	assert.EqualValues(t, 2, r.evicted(later()))
	assert.True(t, reader.Quitting())
}

func TestDefaultLimitSparesACommandHeldForAFailover(t *testing.T) {
	r := start(t, "--maxmemory", "128mb")
	r.publish(gate.Closed, allSlots())
	p, value := r.dial(), strings.Repeat("0123456789", 4*mb)
	p.write(encode("SET", "k", value))
	r.untilBlocked(1)
	assert.Zero(t, r.evicted(later()))
	r.stream.stall()
	r.publish(gate.Master, allSlots())
	r.untilRecords(1)
	r.stream.settle(replication.Committed)
	p.expect("OK")
	assert.True(t, p.do("GET k") == value)
}

func TestDefaultLimitBoundsSubscribersThatDoNotRead(t *testing.T) {
	r := start(t, "--maxmemory", "128mb")
	for range 8 {
		p, _ := r.dialNarrow()
		p.do("SUBSCRIBE news")
	}
	reader, publisher, text := r.dial(), r.dial(), filler(mb)
	reader.do("SUBSCRIBE news")
	for range 11 { // each has one on its way and ten behind it, so three fit in 32 MB
		publisher.write(encode("PUBLISH", "news", text))
		publisher.read()
		require.Len(t, reader.read(), len("[message news ]")+mb)
	}
	assert.EqualValues(t, 5, r.evicted(time.Now()))
}

func TestWriterAheadOfTheStreamIsLeftUnread(t *testing.T) {
	const writes = 100
	r := start(t, "--maxmemory-clients", "2mb")
	p, c := r.dialNarrow()
	r.stream.edit(func() { r.stream.room = make(chan struct{}) })
	go func() {
		for range writes {
			_, _ = p.Write(encode("SET", "k", filler(100<<10))) // a failure shows in the replies
		}
	}()
	r.until("input waits", func() bool { return stateOf(c).Memory >= mb })
	p.silent()
	r.stream.edit(func() { close(r.stream.room); r.stream.room = nil })
	for range writes {
		p.expect("OK")
	}
}
