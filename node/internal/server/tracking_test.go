package server

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

const staleK, staleAll = ">[invalidate [k]]", ">[invalidate nil]"

func TestANoticeWaitsForTheCommit(t *testing.T) {
	r := start(t)
	reader, writer := r.dial3("CLIENT TRACKING ON"), r.dial()
	reader.check("GET k", "nil")
	r.stream.stall()
	writer.send("SET k 1")
	r.untilRecords(1)
	reader.silent()
	r.stream.settle(replication.Committed)
	reader.expect(staleK)
	writer.expect("OK")

	writer.check("SET k 2", "OK")
	reader.quiet()
}

func TestANoticeNeverOvertakesTheReadThatItVoids(t *testing.T) {
	r := start(t)
	reader, writer := r.dial3("CLIENT TRACKING ON"), r.dial()
	for range 500 {
		reader.send("GET k")
		latest := writer.do("INCR k")
		if got := reader.read(); got != latest {
			assert.NotEqual(t, staleK, got)
			reader.expect(staleK)
			continue
		}
		writer.do("INCR k")
		reader.expect(staleK)
	}
}

func TestWhatInvalidates(t *testing.T) {
	r := start(t)
	reader, writer := r.dial3("CLIENT TRACKING ON"), r.dial()
	for _, step := range []struct{ write, notice string }{
		{"DEL k", ""}, {"SET k v", staleK}, {"SET k w NX", ""}, {"EXPIRE k 1000", staleK},
		{"RENAME k j", staleK}, {"RENAME j k", staleK}, {"FLUSHALL", staleAll},
	} {
		reader.do("EXISTS k")
		if writer.do(step.write); step.notice != "" {
			reader.expect(step.notice)
		}
		reader.quiet()
	}
	reader.send("SET k v PX 20", "GET k")
	reader.expect("OK", "v", staleK)
}

func TestLosingASlotOrMastershipInvalidates(t *testing.T) {
	r := start(t)
	c := r.dial3("CLIENT TRACKING ON")
	c.check("MGET k j", "[nil nil]")
	var rest slots.Set
	rest.Add(slots.Range{Last: slots.Of("k") - 1})
	r.publish(gate.Master, rest)
	c.expect(staleK)
	c.quiet()
	r.publish(gate.Replica, rest)
	c.expect(">[invalidate [j]]")
}

func TestTrackingModes(t *testing.T) {
	r := start(t)
	optIn, optOut := r.dial3("CLIENT TRACKING ON OPTIN"), r.dial3("CLIENT TRACKING ON OPTOUT")
	broadcast, off := r.dial3("CLIENT TRACKING ON BCAST PREFIX k PREFIX user:"), r.dial3("CLIENT TRACKING ON")
	writer := r.dial3("CLIENT TRACKING ON NOLOOP")
	optIn.send("CLIENT CACHING YES", "GET k", "GET j")
	optIn.expect("OK", "nil", "nil")
	optOut.send("CLIENT CACHING NO", "GET j", "GET k")
	optOut.expect("OK", "nil", "nil")
	off.send("GET k", "CLIENT TRACKING OFF")
	off.expect("nil", "OK")
	writer.send("GET k", "MSET j 1 k 1", "SET user:1 1")
	writer.expect("nil", "OK", "OK")

	optIn.expect(staleK)
	optOut.expect(staleK)
	broadcast.expect(staleK, ">[invalidate [user:1]]")
	for _, p := range []*peer{optIn, optOut, broadcast, off, writer} {
		p.quiet()
	}
	broadcast.check("CLIENT TRACKINGINFO", "[flags [on bcast] redirect 0 prefixes [k user:]]")
	assert.Equal(t, "4", off.info("tracking_clients"))
}

func TestBroadcastSendsOneNoticeForEachPrefixAndRecord(t *testing.T) {
	r := start(t)
	all, some := r.dial3("CLIENT TRACKING ON BCAST"), r.dial3("CLIENT TRACKING ON BCAST PREFIX b PREFIX a")
	writer := r.dial3("CLIENT TRACKING ON BCAST NOLOOP")
	writer.check("MSET b2 1 a 1 b1 1 c 1 a 2", "OK")
	all.expect(">[invalidate [a b1 b2 c]]")
	some.expect(">[invalidate [a]]", ">[invalidate [b1 b2]]")

	writer.queue("INCR c", "DEL missing b1", "INCR c")
	r.stream.stall()
	writer.send("EXEC")
	r.untilRecords(2)
	all.silent()
	r.stream.settle(replication.Committed)
	writer.expect("[2 1 3]")
	all.expect(">[invalidate [b1 c]]")
	some.expect(">[invalidate [b1]]")

	writer.check("SET c 1 PX 1", "OK")
	writer.expect(">[invalidate [c]]") // its expiry is nobody's own write
	some.quiet()
}

func TestRedirect(t *testing.T) {
	r := start(t)
	target := r.dial3()
	c := r.dial3("CLIENT TRACKING ON REDIRECT 1")
	c.send("GET k", "SET k 1", "GET k")
	c.expect("nil", "OK", "1")
	target.expect(staleK)
	c.quiet()

	c.check("CLIENT KILL ID 1", "1")
	c.send("DEL k")
	c.expect("1", ">[tracking-redir-broken 1]")
	c.check("CLIENT TRACKINGINFO", "[flags [on broken_redirect] redirect 1 prefixes []]")
}

func TestRedirectToASubscriberInRESP2(t *testing.T) {
	r := start(t)
	target, c := r.dial(), r.dial()
	target.check("SUBSCRIBE __redis__:invalidate", "[subscribe __redis__:invalidate 1]")
	c.send("CLIENT TRACKING ON REDIRECT 1", "GET k", "SET k 1", "FLUSHALL")
	c.expect("OK", "nil", "OK", "OK")
	target.expect("[message __redis__:invalidate [k]]", "[message __redis__:invalidate nil]")
}

func TestCachingOutlastsAnyClientCommand(t *testing.T) {
	r := start(t)
	c := r.dial3("CLIENT TRACKING ON OPTIN")
	for _, between := range []string{"CLIENT ID", "CLIENT HELP", "CLIENT"} {
		c.check("CLIENT CACHING YES", "OK")
		c.send(between)
		c.read()
		c.check("EXISTS k", "0")
		if !assert.Equal(t, "1", c.info("tracking_total_keys"), between) {
			continue
		}
		r.dial().check("SET k 1", "OK")
		c.expect(staleK)
		c.check("DEL k", "1")
	}
}

func TestCachingCoversATransaction(t *testing.T) {
	r := start(t)
	c := r.dial3("CLIENT TRACKING ON OPTIN")
	c.send("CLIENT CACHING YES", "MULTI", "PTTL j", "GET k", "EXEC", "GET other")
	c.expect("OK", "OK", "QUEUED", "QUEUED", "[-2 nil]", "nil")
	r.dial().check("MSET other 1 j 1 k 1", "OK")
	c.expect(">[invalidate [j]]", staleK)
}

func TestAScriptsReadsAreTrackedForItsCaller(t *testing.T) {
	r := start(t)
	c := r.dial3("CLIENT TRACKING ON OPTOUT")
	c.check(`EVAL "return redis.call('get', KEYS[1])" 1 k`, "nil")
	r.dial().check("SET k 1", "OK")
	c.expect(staleK)
}

func TestALoweredLimitInvalidatesEarly(t *testing.T) {
	c := start(t).dial3("CLIENT TRACKING ON")
	c.check("MGET a b c", "[nil nil nil]")
	c.check("CONFIG SET tracking-table-max-keys 1", "OK")
	assert.Regexp(t, `^>\[invalidate \[[abc]\]\]>\[invalidate \[[abc]\]\]$`, c.read()+c.read())
	assert.Equal(t, "1", c.info("tracking_total_keys"))
}

func TestAKeyThatIsReadAfterItsWriteInOneUnitIsTracked(t *testing.T) {
	const script = `EVAL "redis.call('SET', KEYS[1], 'v') return redis.call('GET', KEYS[1])" 1 k`
	for _, mode := range []string{"CLIENT TRACKING ON NOLOOP", "CLIENT TRACKING ON"} {
		r := start(t)
		holder, other := r.dial3(mode), r.dial()
		holder.check(script, "v")
		holder.quiet()
		other.check("SET k w", "OK")
		holder.expect(staleK)

		holder.send("MULTI", "SET k v", "GET k", "EXEC")
		holder.expect("OK", "QUEUED", "QUEUED", "[OK v]")
		holder.quiet()
		other.check("SET k w", "OK")
		holder.expect(staleK)
	}
}
