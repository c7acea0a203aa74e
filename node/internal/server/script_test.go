package server

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

func evalLine(script string) string { return `EVAL "` + script + `" 1 a` }

// killScript sends SCRIPT KILL until it finds a script.
func (r *rig) killScript(line string) (reply string) {
	p := r.dial()
	r.until("a script runs long", func() bool {
		reply = p.do(line)
		return !strings.HasPrefix(reply, "-NOTBUSY")
	})
	return reply
}

func TestScriptKeepsToItsSlot(t *testing.T) {
	r := start(t, "--cluster-enabled", "yes")
	p := r.dial()
	p.check(evalLine("redis.call('set','{a}x',1) return redis.call('incr','{a}x')"), "2")
	require.Equal(t, 1, r.stream.records())
	require.Contains(t, p.do(evalLine("return redis.call('get','b')")), "keys that do not hash to the same slot")
	require.Contains(t, p.do(evalLine("return redis.call('spublish','b',1)")), "keys that do not hash to the same slot")
}

func TestScriptCallsTheNodesCommands(t *testing.T) {
	r := start(t)
	p, listener := r.dial(), r.dial()
	p.check(evalLine("return {#redis.call('time'),redis.call('ping'),redis.call('pubsub','numpat')}"), "[2 PONG 0]")
	p.check(evalLine("local call=redis.call local call=function(...) return call(...) end return call('ping')"), "PONG")
	for _, call := range []string{"'multi'", "'subscribe','a'", "'config','get','*'", "'lease.get','a'"} {
		p.check(evalLine("return redis.pcall("+call+")"), "-ERR This Redis command is not allowed from script")
	}

	listener.check("SUBSCRIBE news", "[subscribe news 1]")
	r.stream.stall()
	p.send(evalLine("local n=redis.call('publish','news','set') redis.call('set','a',1) return n"))
	r.untilRecords(1)
	listener.silent()
	r.stream.settle(replication.Committed)
	p.expect("1")
	listener.expect("[message news set]")
}

func TestScriptReadsAreTracked(t *testing.T) {
	r := start(t)
	p := r.dial3("CLIENT TRACKING ON")
	p.check(evalLine("return redis.call('get','a')"), "nil")
	r.dial().check("SET a 1", "OK")
	p.expect(">[invalidate [a]]")

	r.publish(gate.Replica, allSlots())
	p.send(evalLine("return 1"))
	p.expect("-MOVED 15495 there:1", ">[invalidate [a]]")
}

func TestScriptCanBeKilled(t *testing.T) {
	for _, script := range []string{
		"while true do end",
		"while true do pcall(function() while true do end end) end",
		"local function f() return f() end f()",
		"while true do coroutine.resume(coroutine.create(function() while true do end end)) end",
		"string.find(string.rep('a',100),string.rep('a*',20)..'b')",
		"table.insert({},-2e9,1)",
	} {
		t.Run(script, func(t *testing.T) {
			t.Parallel()
			r := start(t)
			p := r.dial()
			p.send(evalLine(script))
			require.Equal(t, "OK", r.killScript("SCRIPT KILL"))
			require.Contains(t, p.read(), "-ERR Script killed by user")
			p.check(evalLine("return 1"), "1")
		})
	}
}

func TestScriptThatHasWrittenIsKilledOnlyByForce(t *testing.T) {
	r := start(t)
	p := r.dial()
	p.send(evalLine("redis.call('set','a',1) while true do end"))
	require.Contains(t, r.killScript("SCRIPT KILL"), "-UNKILLABLE")
	require.Equal(t, "OK", r.killScript("SCRIPT KILL FORCE"))
	require.Contains(t, p.read(), "-ERR Script killed by user")
	p.check("GET a", "1")
	require.Equal(t, 1, r.stream.records())
}

func TestScriptYieldsToChangeOfView(t *testing.T) {
	t.Parallel()
	r := start(t)
	p, probe := r.dial(), r.dial3("CLIENT TRACKING ON")
	p.check("CLIENT TRACKING ON", "OK")
	p.send(evalLine("redis.call('get','a') while true do end"))
	r.until("the script runs", func() bool { return probe.info("tracking_total_keys") == "1" })
	r.publish(gate.Replica, allSlots())
	require.Contains(t, p.read(), "-TRYAGAIN")
}

func TestScriptMemoryIsBounded(t *testing.T) {
	p := start(t, "--script-max-memory", "4mb").dial()
	const large = "local s=string.rep('x',1e5) "
	for _, script := range []string{
		"local s='x' while true do s=s..s end",
		"return string.rep('x',2e9)",
		"local t={} for i=1,1e9 do t[i]=i end",
		"local t={} for i=1,1e9 do t[-i]=1 end",
		"local t while true do t={t} end",
		"local f while true do local g=f f=function() return g end end",
		"local t={} while true do t[#t+1]=coroutine.create(function() end) end",
		"local t={} while true do pcall(function() t[#t+1]=string.rep('x',1e4) end) end",
		large + "local function f(...) return f(s:upper(),...) end f()",
		large + "return s:gsub('.',s)",
		large + "local t={s} for i=1,40 do t={t,t} end return t",
		large + "local t={s} for i=1,40 do t={t,t} end return #cjson.encode(t)",
		large + "local t={s} for i=1,15 do t={t,t} end return #cmsgpack.pack(t)",
		"return #cjson.decode('['..string.rep('[],',5e5)..'1]')",
		large + "while true do redis.call('set','a',s) end",
		large + "while true do redis.call('publish','a',s) end",
	} {
		require.Contains(t, p.do(evalLine(script)), "script-max-memory", script)
	}
	p.check(evalLine(large+"for i=1,1000 do local garbage=s..i end return 'only what is kept counts'"), "only what is kept counts")
}

func TestScriptSourceIsBounded(t *testing.T) {
	p := start(t).dial()
	require.Contains(t, p.do(evalLine("return "+strings.Repeat("{", 10_000)+strings.Repeat("}", 10_000))), "too many syntax levels")
	require.Contains(t, p.do(evalLine("return select(2,loadstring(string.rep(' ',1e6)))")), "longer than")
}

func TestScriptsGiveWayOnAReplicaThatHasLostItsMaster(t *testing.T) {
	t.Parallel()
	r := start(t, "--cluster-enabled", "yes")
	r.publish(gate.Replica, allSlots())
	r.opts.Gate.SetElecting(true)
	p := r.dial()
	p.check("READONLY", "OK")
	for i := range 3 {
		require.Contains(t, p.do(`EVAL_RO "while true do end return `+strconv.Itoa(i)+`" 1 a`), "-TRYAGAIN")
		p.check(`EVAL_RO "return redis.call('exists','a')" 1 a`, "0")
	}
}

func TestScriptsThatMayCrossSlots(t *testing.T) {
	r := start(t, "--cluster-enabled", "yes")
	away := slots.Of("away")
	r.publish(gate.Master, slotset.Without(allSlots(), slotset.Of([]slots.Range{{First: away, Last: away}})))
	p := r.dial()
	const (
		deleteAll = "local keys=redis.call('keys','*') for _,k in ipairs(keys) do redis.call('del',k) end return #keys"
		crossing  = `#!lua flags=allow-cross-slot-keys\n`
	)
	digest := p.do(`SCRIPT LOAD "` + crossing + deleteAll + `"`)
	p.check(`FUNCTION LOAD "#!lua name=l\nredis.register_function{function_name='f',flags={'allow-cross-slot-keys'},callback=function() `+deleteAll+` end}"`, "l")
	for _, line := range []string{`EVAL "` + deleteAll + `" 0`, evalLine(crossing + deleteAll), "EVALSHA " + digest + " 1 a", "FCALL f 1 a"} {
		p.send("SET a 1", "SET b 1", "SET c 1")
		p.expect("OK", "OK", "OK")
		records := r.stream.records()
		p.check(line, "3")
		require.Equal(t, records+1, r.stream.records(), line)
		p.check("DBSIZE", "0")
	}
	require.Contains(t, p.do(`EVAL "#!lua\nredis.call('get','a') redis.call('get','b')" 0`), "keys that do not hash to the same slot")
	require.Contains(t, p.do(`EVAL "redis.call('mget','a','b')" 0`), "Command 'mget' in script attempted to access keys that don't hash")
	require.Contains(t, p.do(`EVAL "redis.call('get','away')" 0`), "non local key")
}

func TestReplicaRunsScriptsUntilTheyWrite(t *testing.T) {
	r := start(t, "--cluster-enabled", "yes")
	p := r.dial()
	p.check("SET a 1", "OK")
	p.check(`FUNCTION LOAD "#!lua name=l\nlocal function get() return redis.call('get','a') end `+
		`redis.register_function('may_write',get) redis.register_function{function_name='reads',callback=get,flags={'no-writes'}}"`, "l")
	r.publish(gate.Replica, allSlots())
	const get, moved = "return redis.call('get','a')", "-MOVED 15495 there:1"
	p.check(evalLine(get), moved)
	p.check("READONLY", "OK")
	for _, line := range []string{evalLine(get), `EVAL "` + get + `" 0`, evalLine(`#!lua flags=no-writes\n` + get), "FCALL reads 1 a"} {
		p.check(line, "1")
	}
	for _, line := range []string{
		evalLine("pcall(redis.pcall,'incr','a') return 'went on'"), evalLine("return redis.call('publish','news',1)"),
		evalLine(`#!lua\n` + get), "FCALL may_write 1 a",
	} {
		p.check(line, moved)
	}
	p.send("MULTI", evalLine(get), "DISCARD", "GET a")
	p.expect("OK", moved, "OK", "1")
}
