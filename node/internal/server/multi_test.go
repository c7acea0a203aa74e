package server

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// queue sends MULTI and commands that must be queued.
func (p *peer) queue(lines ...string) {
	p.t.Helper()
	p.check("MULTI", "OK")
	for _, line := range lines {
		p.check(line, "QUEUED")
	}
}

func TestTransactionIsOneRecord(t *testing.T) {
	r := start(t)
	p := r.dial()
	p.queue("SET a 1", "INCR a", "ECHO between", "SET b x", "INCR b", "MGET a b")
	r.dial().check("GET a", "nil")
	p.check("EXEC", "[OK 2 between OK -ERR value is not an integer or out of range [2 x]]")
	require.Equal(t, 1, r.stream.records())
	p.check("EXEC", "-ERR EXEC without MULTI")
	p.check("DISCARD", "-ERR DISCARD without MULTI")
}

func TestTransactionRefusals(t *testing.T) {
	p := start(t, "--cluster-enabled", "yes", "--client-query-buffer-limit", "1mb").dial()
	p.queue("SET a 1")
	p.check("MULTI", "-ERR MULTI calls can not be nested")
	p.check("WATCH a", "-ERR WATCH inside MULTI is not allowed")
	p.check("DISCARD", "OK")

	p.queue("SET a 1")
	p.check("GET", "-ERR wrong number of arguments for 'get' command")
	p.check("EXEC", "-"+errAborted)

	p.queue("SET a 1", "SET b 1")
	p.check("EXEC", "-CROSSSLOT Keys in request don't hash to the same slot")

	p.queue("SET a 1")
	p.check("RESET", "RESET")

	large := "SET a " + strings.Repeat("x", 60_000)
	p.queue()
	for p.do(large) == "QUEUED" {
		continue
	}
	p.check(large, "-ERR The transaction exceeds client-query-buffer-limit")
	p.check("EXEC", "-"+errAborted)
	p.check("EXISTS a", "0")
}

func TestTransactionReplyFollowsItsRecord(t *testing.T) {
	r := start(t)
	p := r.dial()
	p.queue("SET a 1", "CONFIG GET save", "SET a 2")
	r.stream.stall()
	p.send("EXEC", "PING")
	r.untilRecords(1)
	p.silent()
	r.stream.settle(replication.Unknown)
	p.expect("-"+errUnknownFate, "PONG")
}

func TestTransactionIsRedirectedWhole(t *testing.T) {
	r := start(t)
	p := r.dial()
	p.queue("GET a", "SET a 1")
	r.publish(gate.Replica, allSlots())
	p.check("EXEC", "-MOVED 15495 there:1")

	p.check("READONLY", "OK")
	p.queue("GET a")
	p.check("EXEC", "[nil]")
	p.queue()
	p.check("SET a 1", "-MOVED 15495 there:1")
	p.check("EXEC", "-"+errAborted)
}

func TestTransactionRunsCommandsThatWaitOrLock(t *testing.T) {
	p := start(t).dial()
	p.queue("DEBUG DIGEST", "LEASE.GET a WAIT 100000", "LEASE.RELEASE a x", "CONFIG GET save", "GET a")
	require.Regexp(t, `^\[0{40} \[fill nil \S+ -?\d+\] .* \[save \] nil\]$`, p.do("EXEC"))
}

func TestWatch(t *testing.T) {
	r := start(t)
	p, other := r.dial(), r.dial()
	for between, want := range map[string]string{
		"GET a": "[PONG]", "SET b 1": "[PONG]", "DEL missing": "[PONG]",
		"SET a 1": "nil", "DEL a": "nil", "PEXPIRE a 100000": "nil", "SET missing 1": "nil", "FLUSHALL": "nil",
	} {
		other.check("FLUSHALL", "OK")
		other.check("SET a 1", "OK")
		p.check("WATCH a missing a", "OK")
		other.do(between)
		p.queue("PING")
		require.Equal(t, want, p.do("EXEC"), between)
	}

	p.check("WATCH a", "OK")
	other.check("SET a 1", "OK")
	p.check("UNWATCH", "OK")
	p.queue()
	p.check("EXEC", "[]")

	p.check("WATCH a", "OK")
	r.publish(gate.Master, slots.Set{})
	r.publish(gate.Master, allSlots())
	p.queue()
	p.check("EXEC", "nil")

	p.check("WATCH a", "OK")
	p.Close()
	r.until("the watch ends", func() bool { return strings.Contains(r.Commands.InfoText("clients"), "\ntotal_watched_keys:0\r") })
}

func TestWatchOfKeyThatExpires(t *testing.T) {
	r := start(t)
	p := r.dial()
	p.send("SET a 1 PX 50", "WATCH a")
	p.expect("OK", "OK")
	r.until("the key expires", func() bool { return p.do("EXISTS a") == "0" })
	p.queue()
	p.check("EXEC", "nil")
}

func TestCachingCoversTransaction(t *testing.T) {
	r := start(t)
	p := r.dial3("CLIENT TRACKING ON OPTIN")
	p.send("CLIENT CACHING YES", "MULTI", "PTTL b", "GET a", "EXEC", "GET c")
	p.expect("OK", "OK", "QUEUED", "QUEUED", "[-2 nil]", "nil")
	r.dial().check("MSET c 1 a 1", "OK")
	p.expect(">[invalidate [a]]")
	p.quiet()
}

func TestOOMIsReportedWhenACommandIsQueued(t *testing.T) {
	const errOOM = "OOM command not allowed when used memory > 'maxmemory'."
	r := start(t)
	p, other := r.dial(), r.dial()
	other.check("SET big "+strings.Repeat("v", 50_000), "OK")
	limit := func(policy string) {
		require.NoError(t, r.opts.Store.Configure(store.Options{MaxMemory: 20_000, Policy: policy}))
	}

	p.queue("SET a 1")
	limit("noeviction")
	p.check("EXEC", "-EXECABORT Transaction discarded because of: "+errOOM)

	for _, policy := range []string{"noeviction", "volatile-lru"} {
		limit(policy)
		p.queue("GET a", "DEL a")
		p.check("SET a 1", "-"+errOOM)
		p.check("EXEC", "-"+errAborted)
		p.queue("GET a", "DEL a")
		p.check("EXEC", "[nil 0]")
	}

	limit("allkeys-lru")
	p.queue("SET a 1")
	p.check("EXEC", "[OK]")
}
