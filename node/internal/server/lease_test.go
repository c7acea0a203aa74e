package server

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

const busy = "[busy nil nil -2]"

// token reads a reply of LEASE.GET that must begin as given, and returns its token.
func (p *peer) token(begins string) string {
	p.t.Helper()
	reply := p.read()
	require.Regexp(p.t, `^\[`+begins+` \w{26} -?\d+\]$`, reply)
	return strings.Fields(reply)[2]
}

func (p *peer) lease(args string) string {
	p.t.Helper()
	p.send("LEASE.GET " + args)
	return p.token("fill nil")
}

// waiters parks n clients on key k, one after the other.
func (r *rig) waiters(n int64) (waiters []*peer) {
	for i := range n {
		waiters = append(waiters, r.dial())
		waiters[i].send("LEASE.GET k WAIT 100000")
		r.untilBlocked(i + 1)
	}
	return waiters
}

func TestWaitersGetTheValueOnceItIsCommitted(t *testing.T) {
	r := start(t)
	holder := r.dial()
	token := holder.lease("k HOLD 100000")
	holder.check("LEASE.GET k", busy)
	holder.check("LEASE.GET k WAIT 5", busy)
	holder.check("LEASE.SET k wrong v", "0")
	waiters := r.waiters(20)

	r.stream.stall()
	holder.send(`LEASE.SET k ` + token + ` ""`)
	r.untilBlocked(0)
	waiters[0].silent()
	r.stream.settle(replication.Committed)
	holder.expect("1")
	for _, w := range waiters {
		w.expect("[hit  nil -1]")
	}
	holder.check("LEASE.SET k "+token+" again", "0")
	for field, want := range map[string]string{
		"leases_held": "0", "leases_granted": "1", "leases_filled": "1", "leases_voided": "0", "total_blocking_keys": "0",
	} {
		assert.Equal(t, want, holder.info(field), field)
	}
}

func TestALeaseThatEndsPassesToTheFirstWaiterOnly(t *testing.T) {
	for name, end := range map[string]func(holder *peer, token string){
		"release":    func(p *peer, token string) { p.check("LEASE.RELEASE k "+token, "1") },
		"lapse":      func(p *peer, token string) { p.check("LEASE.EXTEND k "+token+" 1", "1") },
		"disconnect": func(p *peer, _ string) { p.Close() },
		"delete":     func(p *peer, _ string) { p.check("DEL k", "0") },
		"unlink":     func(p *peer, _ string) { p.check("UNLINK other k", "0") },
		"flush":      func(p *peer, _ string) { p.check("FLUSHALL", "OK") },
	} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			holder, other := r.dial(), r.dial()
			old := holder.lease("k HOLD 100000")
			waiters := r.waiters(3)
			end(holder, old)
			token := waiters[0].token("fill nil")
			other.send("LEASE.SET k "+old+" stale", "LEASE.EXTEND k "+old+" 1000", "LEASE.RELEASE k "+old, "LEASE.SET k "+token+" fresh")
			other.expect("0", "0", "0", "1")
			waiters[1].expect("[hit fresh nil -1]")
			waiters[2].expect("[hit fresh nil -1]")
		})
	}
}

func TestAWriteBeatsAFill(t *testing.T) {
	r := start(t)
	c := r.dial()
	token := c.lease("k")
	waiter := r.waiters(1)[0]
	c.check("SET k newer", "OK")
	waiter.expect("[hit newer nil -1]")
	c.check("LEASE.SET k "+token+" older", "0")
	c.check("GET k", "newer")
}

func TestOneCallerRefreshesEvenPastExpiry(t *testing.T) {
	r := start(t)
	c := r.dial()
	c.check("SET forever v", "OK")
	c.check("LEASE.GET forever REFRESH 100000", "[hit v nil -1]")

	c.send("SET k old PX 200", "LEASE.GET k REFRESH 1000 HOLD 100000", "LEASE.GET k REFRESH 1000")
	c.expect("OK")
	token := c.token("refresh old")
	assert.Regexp(t, `^\[hit old nil \d+\]$`, c.read())
	r.until("it expires", func() bool { return r.opts.Store.Len() == 1 })
	c.check("LEASE.GET k", busy)
	c.check("LEASE.SET k "+token+" new PX 100000", "1")
	assert.Regexp(t, `^\[hit new nil \d{5,6}\]$`, c.do("LEASE.GET k REFRESH 1000"))
}

func TestWaitersFollowTheirSlot(t *testing.T) {
	for _, role := range []gate.Role{gate.Master, gate.Replica} {
		r := start(t)
		c := r.dial()
		token := c.lease("k")
		waiters := r.waiters(3)
		r.publish(role, slots.Set{})
		for _, w := range waiters {
			w.expect(movedK)
		}
		r.publish(gate.Master, allSlots())
		c.check("LEASE.SET k "+token+" v", "0")
		assert.Zero(t, r.dispatcher.Parked.Keys())
	}
}

func TestAWaitEndsEarly(t *testing.T) {
	r := start(t)
	c := r.dial()
	token := c.lease("k HOLD 100000")
	waiters := r.waiters(4) // ids 2 to 5
	waiters[0].send("PING")
	c.check("CLIENT UNBLOCK 2", "1")
	waiters[0].expect(busy, "PONG")
	r.until("it can be unblocked", func() bool { return c.do("CLIENT UNBLOCK 3 ERROR") == "1" })
	waiters[1].expect("-" + string(caller.ErrUnblocked))
	waiters[2].Close()
	r.until("it leaves", func() bool { return r.Conns.Len() == 4 })
	c.check("CLIENT UNBLOCK 2", "0")
	c.check("LEASE.RELEASE k "+token, "1")
	waiters[3].token("fill nil")
}

func TestAWaiterGivesWayToAHolderBehindIt(t *testing.T) {
	r := start(t)
	holder, shared := r.dial(), r.dial()
	token := holder.lease("k HOLD 100000")
	for _, command := range []string{"LEASE.EXTEND k " + token + " 100000", "lease.set k " + token + " v"} {
		shared.send("LEASE.GET k WAIT 100000", "PING")
		r.untilBlocked(1)
		shared.send("LEASE.GET k WAIT 100000")
		shared.silent()
		shared.send(command)
		shared.expect(busy, "PONG", busy, "1")
	}

	holder.lease("next HOLD 100000")
	shared.send("LEASE.GET next WAIT 100000")
	r.untilBlocked(1) // the waiters before it gave way, but it has no reason to
}

func TestAWaiterHoldsUpNothingOnTheHoldersConnection(t *testing.T) {
	c := start(t).dial()
	token := c.lease("k HOLD 100000")
	c.send("LEASE.GET k WAIT 100000", "GET other")
	c.expect(busy, "nil")

	const waiters = 2000 // with a pause for each they would take 40 s
	c.send(append(slices.Repeat([]string{"LEASE.GET k WAIT 100000"}, waiters), "LEASE.GET nested")...)
	c.expect(slices.Repeat([]string{busy}, waiters)...)
	c.token("fill nil")
	c.check("LEASE.SET k "+token+" v", "1")
}

func TestAWaiterThatYieldsHoldsUpNothing(t *testing.T) {
	r := start(t)
	holder, c := r.dial(), r.dial()
	token := holder.lease("k HOLD 100000")
	c.send("LEASE.GET k WAIT 100000 YIELD")
	r.untilBlocked(1)
	c.send("PING", "LEASE.GET k yield WAIT 100000", "LEASE.GET k WAIT 100000 YIELD")
	c.expect(busy, "PONG", busy)
	r.untilBlocked(1)
	holder.check("LEASE.SET k "+token+" v", "1")
	c.expect("[hit v nil -1]")
}

func TestLeaseArguments(t *testing.T) {
	c := start(t).dial()
	token := c.lease("k")
	for line, want := range map[string]string{
		"LEASE.GET j HOLD":                     "-ERR syntax error",
		"LEASE.GET j SOON 1":                   "-ERR syntax error",
		"LEASE.GET j HOLD 0":                   "-ERR invalid HOLD time",
		"LEASE.GET j WAIT -1":                  "-ERR invalid WAIT time",
		"LEASE.GET j WAIT 9223372036854775807": "-ERR invalid WAIT time",
		"LEASE.GET j REFRESH 1s":               "-ERR value is not an integer or out of range",
		"LEASE.SET k " + token + " v EX 1":     "-ERR syntax error",
		"LEASE.SET k " + token + " v PX 0":     "-ERR invalid PX time",
		"LEASE.EXTEND k " + token + " 0":       "-ERR invalid HOLD time",
	} {
		c.check(line, want)
	}
	c.check("LEASE.SET k "+token+" v", "1")
}
