package server

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	busyScript   = "BUSY Redis is busy running a script. You can only call SCRIPT KILL or SHUTDOWN NOSAVE."
	busyFunction = "BUSY Redis is busy running a script. You can only call FUNCTION KILL or SHUTDOWN NOSAVE."
)

// untilBusy returns once INFO names a script.
func (p *peer) untilBusy(r *rig) {
	r.until("a script is busy", func() bool { return p.info("long_script0") != "" && r.opts.Store.Busy(-1) != "" })
}

func TestBusyScriptAbortsTransactions(t *testing.T) {
	t.Parallel()
	r := start(t, "--cluster-enabled", "yes")
	runner, early, p := r.dial(), r.dial(), r.dial()
	early.send("MULTI", "PUBLISH news a", "SET a 1")
	early.expect("OK", "QUEUED", "QUEUED")
	p.check("CONFIG SET busy-reply-threshold 10", "OK")
	runner.send(evalLine("while true do end"))
	p.untilBusy(r)

	early.check("EXEC", "-EXECABORT Transaction discarded because of: "+busyScript)
	p.send("MULTI", "SET a 1", "EXEC", "SET a 1", "GET b", "DEBUG DIGEST", "FUNCTION KILL")
	p.expect("OK", "-"+busyScript, "-EXECABORT Transaction discarded because of previous errors.", "-"+busyScript, "nil", "-"+busyScript, "-"+busyScript)
	require.Regexp(t, "^kind=script,name=694a5fe1ddb97a4c6a1bf299d9537c7d3d0f84e7,running_ms=[0-9]+$", p.info("long_script0"))

	p.check("SCRIPT KILL", "OK")
	require.Contains(t, runner.read(), "-ERR Script killed by user")
	early.check("GET a", "nil")
	require.Zero(t, r.stream.records())
}

func TestBusyFunction(t *testing.T) {
	t.Parallel()
	r := start(t, "--cluster-enabled", "yes", "--busy-reply-threshold", "10")
	runner, p := r.dial(), r.dial()
	p.check(`FUNCTION LOAD "#!lua name=l\nredis.register_function('f', function(_, args) redis.call(unpack(args)) while args[2] do end end)"`, "l")
	runner.send("FCALL f 1 a INCR a")
	p.untilBusy(r)

	for _, line := range []string{"GET a", "FCALL f 1 b PING", "FUNCTION FLUSH", "SCRIPT KILL"} {
		p.check(line, "-"+busyFunction)
	}
	p.check("GET b", "nil")
	require.Regexp(t, `^\[running_script \[name f command \[FCALL f 1 a INCR a\] duration_ms [0-9]+\] engines`, p.do("FUNCTION STATS"))
	require.Contains(t, p.do("FUNCTION KILL"), "-UNKILLABLE")
	p.check("FUNCTION KILL FORCE", "OK")
	require.Contains(t, runner.read(), "-ERR Script killed by user")
	p.check("GET a", "1")
	p.check("FCALL f 1 b PING", "nil")
}
