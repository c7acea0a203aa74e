package server

import (
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/store"
)

const wrongPass = "-WRONGPASS invalid username-password pair or user is disabled."

func TestAGuestCanOnlyLogIn(t *testing.T) {
	r := start(t, "--requirepass", "secret")
	c := r.dial()
	for _, cmd := range r.Commands.All() {
		if cmd.Spec.Flags&store.NoAuth == 0 && cmd.Subs == nil {
			words := strings.Split(cmd.Spec.Name, "|")
			line := strings.Join(words, " ") + strings.Repeat(" 1", max(cmd.Spec.Arity, -cmd.Spec.Arity)-len(words))
			if line == "exec" {
				c.check(line, "-EXECABORT Transaction discarded because of: "+errNoAuth)
				continue
			}
			c.check(line, "-"+errNoAuth)
		}
	}
	c.send("AUTH Secret", `AUTH ""`, "AUTH nobody secret", "HELLO 3 AUTH default x")
	c.expect(wrongPass, wrongPass, wrongPass, wrongPass)

	// What follows a login in the same write is not held to a guest's limits.
	large := strings.Repeat("v", 20_000)
	c.send("AUTH secret", "*2", "$4", "ECHO", "$20000", large)
	c.expect("OK", large)

	for frame, what := range map[string]string{"*11": "multibulk", "*2\r\n$4\r\nAUTH\r\n$16385": "bulk"} {
		guest := r.dial()
		guest.send(frame)
		guest.expect("-ERR Protocol error: unauthenticated " + what + " length")
		guest.closed()
	}
	assert.True(t, r.Auth.MayRun("", "secret", "info"))
	assert.False(t, r.Auth.MayRun("", "", "info"))
}

func TestHTTPRunsNothing(t *testing.T) {
	r := start(t)
	c := r.dial()
	c.send("POST / HTTP/1.1", "Host: localhost", "", "SET k v")
	c.expect("-" + string(dispatch.ErrHTTP))
	c.closed()
	r.dial().check("GET k", "nil")
}

// distant is a connection that seems to come from another host.
type distant struct{ net.Conn }

func (distant) RemoteAddr() net.Addr { return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)} }

func TestProtectedModeLastsUntilThereIsAPassword(t *testing.T) {
	for change, want := range map[string]string{
		"CONFIG SET timeout 0": "-DENIED", "CONFIG SET protected-mode no": "+PONG",
		"CONFIG SET requirepass x": "-NOAUTH", "ACL SETUSER default off": "-NOAUTH",
	} {
		r := start(t)
		r.dial().check(change, "OK")
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		require.NoError(t, err)
		r.addr = listener.Addr().String()
		c := r.dial()
		socket, err := listener.Accept()
		require.NoError(t, err)
		listener.Close()
		if r.admit(distant{socket}, r.openOrdinary); want != "-DENIED" {
			c.send("PING")
		}
		line, err := c.in.ReadString('\n')
		require.NoError(t, err)
		assert.Equal(t, want, strings.Fields(line)[0], change)
	}
}

func TestRulesReachClientsThatAreLoggedIn(t *testing.T) {
	r := start(t, "--user", "app", "on", ">pw", "~app:*", "+@all", "-@dangerous", "--user", "idle", "on", "nopass")
	admin, app := r.dial(), r.dial()
	app.send("AUTH app pw", "SET app:1 v", "MGET app:1 other", "LEASE.GET other", "FLUSHALL", "CLIENT TRACKING ON BCAST")
	app.expect("OK", "OK", "-NOPERM No permissions to access a key", "-NOPERM No permissions to access a key",
		"-NOPERM User app has no permissions to run the 'flushall' command", "-NOPERM No permissions to access a key")
	assert.False(t, r.Auth.MayRun("app", "pw", "info"), "INFO is dangerous")

	admin.check("ACL SETUSER app -get nonsense", "-ERR Error in ACL SETUSER modifier 'nonsense': Syntax error")
	app.check("GET app:1", "v")
	admin.check("ACL SETUSER app -get", "OK")
	app.check("GET app:1", "-NOPERM User app has no permissions to run the 'get' command")
	assert.Regexp(t, `^\[\[count 1 reason command context toplevel object get username app `, admin.do("ACL LOG 1"))
	assert.Equal(t, "3", admin.info("acl_access_denied_key"))

	admin.check("ACL DELUSER app", "1")
	app.closed()
}

func TestRulesHoldInTransactionsAndSubscriptions(t *testing.T) {
	r := start(t, "--user", "app on nopass ~a ~b &news +@all")
	admin, app := r.dial(), r.dial()
	app.send("AUTH app x", "MULTI", "SET a 1", "SET other 1", "EXEC", "MULTI", "INCR a", "INCR b")
	app.expect("OK", "OK", "QUEUED", "-NOPERM No permissions to access a key", "-"+errAborted, "OK", "QUEUED", "QUEUED")
	admin.check("ACL SETUSER app resetkeys ~a", "OK")
	app.check("EXEC", "[1 -NOPERM No permissions to access a key]")

	app.send("SPUBLISH other m", "SUBSCRIBE news")
	app.expect("-NOPERM No permissions to access a channel", "[subscribe news 1]")
	admin.check("ACL SETUSER app &more", "OK")
	app.check("PING", "[pong ]")
	admin.check("ACL SETUSER app resetchannels (&n*)", "OK")
	app.check("PING", "[pong ]")
	admin.check("ACL SETUSER app clearselectors &more", "OK")
	app.closed()
}

func TestRulesHoldInScripts(t *testing.T) {
	r := start(t, "--user", "app on nopass ~a &news +@all -del")
	watcher, app := r.dial(), r.dial()
	app.check("AUTH app x", "OK")
	for call, want := range map[string]string{
		"'set', 'other', 1":   "No permissions to access a key",
		"'del', 'a'":          "User app has no permissions to run the 'del' command",
		"'publish', 'x', 'm'": "No permissions to access a channel",
	} {
		assert.Contains(t, app.do(`EVAL "return redis.call(`+call+`)" 0`), "-ERR ACL failure in script: "+want)
	}
	assert.Contains(t, watcher.do("ACL LOG 1"), "context lua")
	watcher.check("DBSIZE", "0")

	watcher.check("MONITOR", "OK")
	app.check(`EVAL "return redis.call('incr', 'a')" 0`, "1")
	assert.Contains(t, watcher.read(), `] "EVAL"`)
	assert.Contains(t, watcher.read(), `[0 lua] "incr" "a"`)
}

func TestDatabaseRulesHold(t *testing.T) {
	const denied = "-NOPERM No permissions to access database"
	r := start(t, "--user", "app on nopass ~* &* db=1,2 +@all")
	app := r.dial()
	app.send("AUTH app x", "GET k", "PUBLISH news m", "SELECT 4", "SELECT 1", "SET k v", "COPY k k DB 2", "COPY k k DB 0", "MOVE k 0", "SWAPDB 1 0")
	app.expect("OK", denied, "0", denied, "OK", "OK", "1", denied, denied, denied)
	app.send("FLUSHALL", "CLIENT TRACKING ON BCAST", "MULTI", "SELECT 2", "GET k", "EXEC")
	app.expect(denied, denied, "OK", "QUEUED", "QUEUED", "[OK v]")
	assert.Contains(t, app.do("ACL LOG 1"), "reason database")
	assert.Contains(t, app.do("ACL GETUSER app"), "databases db=1,2")

	// What counts is the database that a transaction or a script has come to.
	app.check("ACL SETUSER app (db=3 +select)", "OK")
	app.send("MULTI", "SELECT 3", "SET k v", "DISCARD")
	app.expect("OK", "QUEUED", "-NOPERM User app has no permissions to run the 'set' command", "OK")
	assert.Contains(t, app.do(`EVAL "redis.call('select', 3) return redis.call('set', 'k', 'v')" 0`), "ACL failure in script")
}

func TestACLFile(t *testing.T) {
	file := filepath.Join(t.TempDir(), "users.acl")
	put := func(text string) { require.NoError(t, os.WriteFile(file, []byte(text), 0o600)) }
	put("\ufeff# people\r\nuser ann on >a ~* +@read\r\n\r\nUSER bob on >b +ping\r\n")
	r := start(t, "--aclfile", file, "--requirepass", "secret")
	admin, bob := r.dial(), r.dial()
	admin.send("PING", "AUTH secret", "ACL SETUSER ann >second", "ACL SAVE", "ACL LOAD", "ACL USERS")
	admin.expect("-"+errNoAuth, "OK", "OK", "OK", "OK", "[ann bob default]")
	r.dial().check("AUTH ann second", "OK")
	bob.check("AUTH bob b", "OK")

	put("user ann on >a\nuser cy on <hunter2\n\nuser di (+get")
	assert.Regexp(t, `users.acl:2: .* '<\.\.\.'.*; .*users.acl:4: Unmatched`, admin.do("ACL LOAD"))
	bob.check("PING", "PONG")

	put("user default on nopass ~* +@all")
	admin.check("ACL LOAD", "OK")
	bob.closed()
	r.dial().check("PING", "-"+errNoAuth)
}

func TestSecretsStayOutOfSlowLogAndMonitor(t *testing.T) {
	r := start(t, "--slowlog-log-slower-than", "0")
	watcher, c := r.dial(), r.dial()
	watcher.check("MONITOR", "OK")
	for _, line := range []string{
		"CONFIG SET timeout 0 REQUIREPASS hunter2", "CONFIG SET requirpass hunter2", "AUTH hunter2", "AUTH default hunter2",
		"HELLO 2 SETNAME me AUTH default hunter2", "ACL SETUSER u >hunter2", "ACL DRYRUN u AUTH hunter2", `SET "a\r\n+b\xff" "\""`,
	} {
		c.do(line)
	}
	for _, want := range []string{
		`"AUTH" "(redacted)"`, `"AUTH" "(redacted)" "(redacted)"`, `"HELLO" "2" "SETNAME" "me" "AUTH" "(redacted)" "(redacted)"`, `"SET" "a\r\n+b\xff" "\""`,
	} {
		stamp, line, _ := strings.Cut(watcher.read(), "] ")
		assert.Regexp(t, `^\d+\.\d{6} \[0 127\.0\.0\.1:\d+$`, stamp)
		assert.Equal(t, want, line)
	}
	slow := c.do("SLOWLOG GET -1")
	assert.Contains(t, slow, "[CONFIG SET timeout 0 REQUIREPASS (redacted)]")
	assert.NotContains(t, slow, "hunter2")
	watcher.check("RESET", "RESET")
	assert.NotContains(t, r.dial().do("CLIENT LIST"), "flags=O")
}
