package server

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
)

func (p *peer) sendFrame(args ...string) {
	var words [][]byte
	for _, arg := range args {
		words = append(words, []byte(arg))
	}
	_, err := p.Write(protocol.AppendCommand(nil, words...))
	require.NoError(p.t, err)
}

func TestAMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	r := start(t, "--proto-max-bulk-len", "2mb", "--client-query-buffer-limit", "1mb")
	bystander := r.dial()
	for frame, want := range map[string]string{
		"*1\r\n$-2":                           "invalid bulk length",
		"*1\r\n$3000000":                      "invalid bulk length",
		"*1\r\n$2000000":                      "input exceeds client-query-buffer-limit",
		"*2000000000":                         "invalid multibulk length",
		"*1\r\n:1":                            "expected '$', got ':'",
		`GET "k`:                              "unbalanced quotes in request",
		strings.Repeat("x", 70_000) + " rest": "too big inline request",
	} {
		c := r.dial()
		c.send("PING", frame)
		c.expect("PONG", "-ERR Protocol error: "+want)
		c.closed()
	}
	bystander.quiet()
}

func TestRequestsMayArriveInAnyPieces(t *testing.T) {
	c := start(t).dial()
	for _, b := range []byte("*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2\r\n\r\n\r\n\r\n*0\r\nget k\n") {
		_, err := c.Write([]byte{b})
		require.NoError(t, err)
	}
	c.expect("OK", "\r\n")

	large := strings.Repeat("0123456789", 500_000)
	c.sendFrame("SET", "k", large)
	c.send("GET k", "PING")
	c.expect("OK", large, "PONG")

	c.sendFrame(append([]string{"EXISTS"}, slices.Repeat([]string{"k"}, 100_000)...)...)
	c.expect("100000")
}

func TestAClientThatShutsItsSideGetsEveryReply(t *testing.T) {
	c := start(t).dial()
	const n = 20_000
	c.send(slices.Repeat([]string{"INCR k"}, n)...)
	require.NoError(t, c.Conn.(*net.TCPConn).CloseWrite())
	for i := range n {
		c.expect(strconv.Itoa(i + 1))
	}
	c.closed()
}

func TestAClientThatDoesNotReadIsMadeToWait(t *testing.T) {
	r := start(t)
	slow, other := r.dial(), r.dial()
	value := strings.Repeat("v", 100_000)
	slow.sendFrame("SET", "k", value)
	slow.expect("OK")
	const n = 400
	slow.send(append(slices.Repeat([]string{"GET k"}, n), "SET done 1")...)
	c := r.Conns.Caller(1)
	r.until("it waits", func() bool { return stateOf(c).Unsent > mb/2 && stateOf(c).Idle > 10*time.Millisecond })
	assert.Less(t, stateOf(c).Unsent, int64(2*mb))
	other.check("GET done", "nil")
	for range n {
		slow.expect(value)
	}
	slow.expect("OK")
}

func TestMaxClients(t *testing.T) {
	r := start(t, "--maxclients", "1")
	first := r.dial()
	first.quiet()
	second := r.dial()
	second.expect("-" + errMaxClients)
	second.closed()
	assert.Equal(t, "1", first.info("rejected_connections"))
	first.check("CONFIG SET maxclients 2", "OK")
	r.dial().quiet()
}

func TestTimeoutSparesAClientThatIsBlocked(t *testing.T) {
	t.Parallel()
	r := start(t)
	blocked, idle := r.dial(), r.dial()
	blocked.send("LEASE.GET k HOLD 100000", "LEASE.GET k WAIT 100000")
	blocked.read()
	idle.check("CONFIG SET timeout 1", "OK")
	idle.closed()
	r.dial().check("SET k v", "OK")
	blocked.expect("[hit v nil -1]")
}

func TestClientCommands(t *testing.T) {
	r := start(t)
	c, victim := r.dial(), r.dial()
	c.check("HELLO 3 SETNAME me", "[server redis version 8.8.0 proto 3 id 1 mode standalone role master modules []]")
	require.Equal(t, "shoal", c.info("server_name"))
	c.check(`CLIENT SETNAME "a\nb"`, "-ERR Client names cannot contain spaces, newlines or special characters.")
	c.check("CLIENT SETINFO LIB-NAME lib", "OK")
	c.check("CLIENT NO-TOUCH on", "OK")
	assert.Regexp(t, `^txt:id=1 addr=\S+ laddr=\S+ fd=\d+ name=me .* flags=T .* cmd=client\|info .* resp=3 lib-name=lib lib-ver=\n$`, c.do("CLIENT INFO"))

	c.send("CLIENT REPLY SKIP", "INCR n", "INCR n", "CLIENT REPLY OFF", "INCR n", "NONSENSE", "CLIENT REPLY ON", "RESET", "CLIENT GETNAME")
	c.expect("2", "OK", "RESET", "nil")

	c.check("CLIENT KILL ID "+victim.do("CLIENT ID"), "1")
	victim.closed()
	assert.Equal(t, 1, strings.Count(c.do("CLIENT LIST"), "\n"))
	c.send("QUIT", "PING")
	c.expect("OK")
	c.closed()
}

func TestInfoCountsWhatHappened(t *testing.T) {
	c := start(t).dial()
	for _, line := range []string{"SET k v EX 100", "GET k", "GET none", "GET", "INCR k", `"a\r\nb"`} {
		c.do(line)
	}
	for field, want := range map[string]string{
		"keyspace_hits": "^1$", "keyspace_misses": "^1$", "connected_clients": "^1$", "total_error_replies": "^3$",
		"errorstat_ERR": "^count=3$", "db0": "^keys=1,expires=1,", "used_cpu_user": `^\d+\.\d{6}$`,
		"cmdstat_get": "^calls=2,.*rejected_calls=1,failed_calls=0$", "cmdstat_incr": "^calls=1,.*failed_calls=1$",
	} {
		assert.Regexp(t, want, c.info(field), field)
	}
	c.check("CONFIG RESETSTAT", "OK")
	assert.Equal(t, "0", c.info("keyspace_hits"))
	assert.Empty(t, c.info("cmdstat_get"))
	assert.Equal(t, "# Cluster\r\ncluster_enabled:0\r\n", c.do("INFO Cluster"))
}

func TestEveryCommandIsDescribed(t *testing.T) {
	r := start(t)
	c := r.dial()
	for _, cmd := range r.Commands.All() {
		spec := cmd.Spec
		assert.Contains(t, c.do("COMMAND INFO "+spec.Name), fmt.Sprintf("[[%s %d [", spec.Name, spec.Arity))
		assert.Regexp(t, `summary \S.*\. group \w`, c.do("COMMAND DOCS "+spec.Name))
	}
	c.check("COMMAND GETKEYS LEASE.SET k token value", "[k]")
	c.check("COMMAND GETKEYS MSET a 1 b 2", "[a b]")
}

func TestOutputLimits(t *testing.T) {
	value := strings.Repeat("v", 50_000)
	for limit, flood := range map[string]func(victim, other *peer){
		"normal 512kb 0 0": func(victim, _ *peer) { victim.send(slices.Repeat([]string{"GET k"}, 1000)...) },
		"normal 0 512kb 0": func(victim, _ *peer) { victim.send(slices.Repeat([]string{"GET k"}, 1000)...) },
		"pubsub 512kb 0 0": func(victim, other *peer) {
			victim.check("MONITOR", "OK")
			for other.info("connected_clients") == "2" {
				other.sendFrame("SET", "k", value)
				other.expect("OK")
			}
		},
	} {
		r := start(t, "--client-output-buffer-limit", limit)
		victim, other := r.dial(), r.dial()
		other.check("SET k "+value, "OK")
		flood(victim, other)
		r.until(limit, func() bool { return r.Conns.Len() == 1 })
		assert.Equal(t, "1", other.info("client_output_buffer_limit_disconnections"))
	}
}

func TestSlowCommandsAreNamed(t *testing.T) {
	r := start(t, "--slowlog-log-slower-than", "1000", "--latency-monitor-threshold", "1", "--slowlog-max-len", "1")
	c := r.dial()
	c.sendFrame(append([]string{"NAP", strings.Repeat("k", 130)}, slices.Repeat([]string{"k"}, 100)...)...)
	c.expect("OK")
	assert.Contains(t, c.do("SLOWLOG GET"), "[NAP "+strings.Repeat("k", 128)+"... (2 more bytes) "+strings.Repeat("k ", 29)+"... (71 more arguments)]")
	assert.Regexp(t, `\[command \d{10} [1-9]\d* [1-9]\d*\]`, c.do("LATENCY LATEST"))
	assert.Regexp(t, `^\[nap \[calls 1 histogram_usec \[\d{4,} 1\]\]\]$`, c.do("LATENCY HISTOGRAM nap"))
	assert.Regexp(t, `^p50=\d{4,}\.\d{3},p99=`, c.info("latency_percentiles_usec_nap"))
}
