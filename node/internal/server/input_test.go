package server

import (
	"bytes"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
)

func encode(args ...string) []byte {
	var words [][]byte
	for _, arg := range args {
		words = append(words, []byte(arg))
	}
	return protocol.AppendCommand(nil, words...)
}

func (p *peer) write(parts ...[]byte) {
	p.t.Helper()
	for _, part := range parts {
		_, err := p.Write(part)
		require.NoError(p.t, err)
	}
}

// allocated returns how many bytes the process takes from the Go heap during work.
func allocated(work func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestLargeRequestMakesNoGarbage(t *testing.T) {
	p := start(t).dial()
	for _, request := range [][]byte{
		encode("EXISTS", "a", strings.Repeat("k", 24<<20)),
		encode(append([]string{"NAP"}, strings.Fields(strings.Repeat(strings.Repeat("k", 10_000)+" ", 2400))...)...),
	} {
		assert.Less(t, allocated(func() { p.write(request); p.read() }), len(request)/4)
	}
}

func TestLargeRequestsKeepTheirBytesInAPipeline(t *testing.T) {
	p := start(t, "--slowlog-log-slower-than", "0").dial()
	var pipeline [][]byte
	values := []string{strings.Repeat("abc", 1<<20), "small", strings.Repeat("de", 3<<20), strings.Repeat("f", 100<<10)}
	for i, value := range values {
		pipeline = append(pipeline, encode("SET", strconv.Itoa(i), value))
	}
	pipeline = append(pipeline, encode("MULTI"), encode("APPEND", "1", values[0]), encode("EXEC"), []byte("*1\r\n$4\r\nPI"))
	p.write(bytes.Join(pipeline, nil))
	values[1] += values[0]
	p.expect("OK", "OK", "OK", "OK", "OK", "QUEUED", "["+strconv.Itoa(len(values[1]))+"]")
	p.check("NG", "PONG")
	for i, value := range values {
		assert.True(t, p.do("GET "+strconv.Itoa(i)) == value, "value %d", i)
	}
	assert.Contains(t, p.do("SLOWLOG GET 100"), values[2][:128]+"...")
}

// The store gives large arguments back while it records them. Whatever reads a request must come first, or copy.
func TestSpentArgumentsAreNotReadAgain(t *testing.T) {
	for _, size := range []int{300 << 10, 3 << 20} { // on the heap, and in a mapping
		r := start(t, "--notify-keyspace-events", "El")
		key, value := strings.Repeat("k", size), strings.Repeat("v", size)
		p, tracker, watcher, blocked, listener := r.dial(), r.dial3("CLIENT TRACKING ON"), r.dial(), r.dial(), r.dial()
		do := func(p *peer, args ...string) string { p.write(encode(args...)); return p.read() }
		same := func(want, got, what string) {
			t.Helper()
			assert.True(t, want == got, "%s, at %d bytes: %.100q", what, size, got)
		}

		monitor := r.dial3("MONITOR")
		do(p, "SET", "string", value)
		assert.True(t, strings.Contains(monitor.read(), value[:min(size, mb/2)]), "MONITOR, at %d bytes", size)
		monitor.Close()

		do(tracker, "LLEN", key)
		do(watcher, "WATCH", key)
		listener.do("SUBSCRIBE __keyevent@0__:rpush")
		blocked.write(encode("BLMOVE", key, "moved", "LEFT", "LEFT", "0"))
		r.untilBlocked(1)
		do(p, "RPUSH", key, value)
		same(value, blocked.read(), "a blocked command")
		same(">[invalidate ["+key+"]]", tracker.read(), "an invalidation")
		same("[message __keyevent@0__:rpush "+key+"]", listener.read(), "an event")
		watcher.send("MULTI", "EXEC")
		watcher.expect("OK", "nil")

		token := strings.Fields(do(p, "LEASE.GET", key))[2]
		same("1", do(p, "LEASE.SET", key, token, value), "a lease")
		same(value, do(p, "GET", key), "a fill")

		script := "redis.call('set', KEYS[1], ARGV[1]) --" + value[:300<<10] + "\nreturn ARGV[1]"
		p.write(encode("MULTI"), encode("SET", key, value), encode("EVAL", script, "1", key, value), encode("GET", key), encode("EXEC"))
		p.expect("OK", "QUEUED", "QUEUED", "QUEUED")
		same("[OK "+value+" "+value+"]", p.read(), "a transaction")
		same(value, do(p, "EVAL", script, "1", key, value), "a script")
	}
}
