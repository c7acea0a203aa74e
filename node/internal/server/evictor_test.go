package server

import (
	"io"
	"log/slog"
	"net"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
)

const mb = 1 << 20

func filler(size int) string { return strings.Repeat("x", size) }

// dialNarrow connects through small socket buffers, so that what is unread stays in the server.
func (r *rig) dialNarrow() (*peer, *Conn) {
	p := r.dial3()
	id, err := strconv.ParseInt(p.do("CLIENT ID"), 10, 64)
	require.NoError(r.t, err)
	c := r.client(id)
	require.NoError(r.t, p.Conn.(*net.TCPConn).SetReadBuffer(128<<10))
	require.NoError(r.t, c.socket.(*net.TCPConn).SetWriteBuffer(128<<10))
	return p, c
}

// holdInput has a new client send so many bytes of a request that it does not finish.
func (r *rig) holdInput(size int, setup ...string) (*peer, *Conn) {
	p, c := r.dialNarrow()
	for _, line := range setup {
		p.check(line, "OK")
	}
	p.write(encode("EXISTS", filler(size))[:size])
	r.until("the input arrives", func() bool { return c.inputHeld.Load() == int64(size) || c.quitting.Load() })
	return p, c
}

func (r *rig) evicted(at time.Time) int64 {
	r.evictClients(at)
	return r.stats.evictedClients.Load()
}

func later() time.Time { return time.Now().Add(2 * stalledAfter) }

func TestClientLimitsFollowTheSetting(t *testing.T) {
	for setting, want := range map[[2]string]clientLimits{
		{"auto", "0"}:    {},
		{"auto", "1gb"}:  {total: 1024 * mb, stuck: 256 * mb, sparesReply: true},
		{"auto", "10mb"}: {total: 128 * mb, stuck: 32 * mb, sparesReply: true},
		{"0", "1gb"}:     {},
		{"10%", "0"}:     {},
		{"10%", "100mb"}: {total: 10 * mb, stuck: 10 * mb},
		{"5mb", "0"}:     {total: 5 * mb, stuck: 5 * mb},
		{"1", "0"}:       {total: 128 << 10, stuck: 128 << 10},
	} {
		cfg, err := config.Load("", map[string]string{"maxmemory-clients": setting[0], "maxmemory": setting[1]})
		require.NoError(t, err)
		got, limited := limitsOf(cfg)
		if assert.Equal(t, want != clientLimits{}, limited, setting); limited {
			assert.Equal(t, want, got, setting)
		}
	}
}

func TestChoiceOfClientsToEvict(t *testing.T) {
	for name, c := range map[string]struct {
		clients []holding
		gone    []int64 // their totals
		room    int64
	}{
		"all fit":                  {[]holding{{total: 60}, {total: 30, stuck: 5}}, nil, 10},
		"the largest go first":     {[]holding{{total: 30}, {total: 70}, {total: 50}, {total: 60}}, []int64{70, 60}, 20},
		"the stuck go, if smaller": {[]holding{{total: 50}, {total: 20, stuck: 20}, {total: 10, stuck: 10}}, []int64{20}, 15},
		"one reply is spared":      {[]holding{{total: 200, leaving: 200}, {total: 300, leaving: 290}, {total: 80}}, []int64{200}, 10},
	} {
		for i := range c.clients {
			c.clients[i].conn = new(Conn)
		}
		victims, room := clientLimits{total: 100, stuck: 25, sparesReply: true}.choose(c.clients)
		var gone []int64
		for _, h := range victims {
			gone = append(gone, h.total)
		}
		assert.Equal(t, c.gone, gone, name)
		assert.Equal(t, c.room, room, name)
	}
}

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
			r.until("the client is gone", func() bool { return len(r.allConns()) == 1 && c.quitting.Load() && r.lot.Keys() == 0 })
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
	r.until("most of it arrives", func() bool { return len(r.clients()) == 1 && r.clients()[0].inputHeld.Load() == 190<<10 })
	c := r.clients()[0]
	_, _ = p.Write(request[190<<10:]) // it may be cut off
	r.until("the client is evicted", c.quitting.Load)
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
		return []bool{small.quitting.Load(), middle.quitting.Load(), large.quitting.Load(), exempt.quitting.Load()}
	}
	admin.check("CONFIG SET maxmemory-clients 5mb", "OK")
	r.until("the new limit is kept", large.quitting.Load)
	assert.EqualValues(t, 1, r.evicted(later()))
	assert.Equal(t, []bool{false, false, true, false}, gone())
	admin.check("CONFIG SET maxmemory 50mb maxmemory-clients 1%", "OK")
	assert.EqualValues(t, 3, r.evicted(time.Now()))
	assert.Equal(t, []bool{true, true, true, false}, gone())
	assert.Equal(t, strconv.Itoa(4*mb), admin.info("mem_clients_normal"))
}

func TestSmallClientsAddUpAndShareOneLogLine(t *testing.T) {
	r := start(t)
	var log strings.Builder
	r.evictor.mu.Lock()
	r.opts.Logger = slog.New(slog.NewTextHandler(&log, nil))
	r.evictor.mu.Unlock()
	r.dial().check("CONFIG SET maxmemory-clients 200000", "OK")
	for i := range 30 {
		r.holdInput(10_000)
		require.EqualValues(t, max(i+1-20, 0), r.evicted(r.started))
	}
	r.Close()
	assert.Equal(t, 1, strings.Count(log.String(), "maxmemory-clients"), log.String())
	assert.Contains(t, log.String(), "bytes=10000 disconnected=1")
}

func TestDefaultLimitLetsLargeValuesPass(t *testing.T) {
	r := start(t, "--maxmemory", "128mb")
	p, value := r.dial(), filler(70*mb)
	r.stream.edit(func() { r.stream.room = make(chan struct{}) })
	p.write(encode("MULTI"), encode("SET", "k", value), encode("EXEC"))
	p.expect("OK", "QUEUED")
	r.until("EXEC waits", func() bool { return count(r.clients(), (*Conn).waitsForNode) == 1 })
	assert.Zero(t, r.evicted(later()), "the value counts once, and the wait is not the client's fault")
	r.stream.edit(func() { close(r.stream.room); r.stream.room = nil })
	p.expect("[OK]")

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
	assert.EqualValues(t, 1, r.evicted(later()))
	assert.True(t, writer.quitting.Load())

	p, reader := r.dialNarrow()
	p.do("SETRANGE k " + strconv.Itoa(size) + " x")
	p.send("GET k")
	r.until("the socket is full", func() bool { return reader.holding(r.started).leaving > 0 })
	reading := time.Now()
	_, err := p.in.Discard(4 * mb)
	require.NoError(t, err)
	assert.EqualValues(t, 1, r.evicted(reading.Add(stalledAfter)), "each step of reading counts")
	assert.EqualValues(t, 2, r.evicted(later()))
	assert.True(t, reader.quitting.Load())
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
	r.until("input waits", func() bool { return c.inputHeld.Load() >= maxAhead })
	p.silent()
	r.stream.edit(func() { close(r.stream.room); r.stream.room = nil })
	for range writes {
		p.expect("OK")
	}
}
