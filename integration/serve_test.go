package integration

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestServeReadsAFileAndStopsCleanly(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "redis.conf")
	require.NoError(t, os.WriteFile(file, []byte("port 1\r\nMAXCLIENTS 77\r\ndaemonize yes\r\n"), 0o600))
	for name, stop := range map[string]func(*harness.Process, *harness.Conn){
		"SIGTERM":  func(p *harness.Process, _ *harness.Conn) { p.Signal(syscall.SIGTERM) },
		"SIGINT":   func(p *harness.Process, _ *harness.Conn) { p.Signal(syscall.SIGINT) },
		"SHUTDOWN": func(_ *harness.Process, conn *harness.Conn) { _, _ = conn.Do("SHUTDOWN", "NOSAVE") },
	} {
		t.Run(name, func(t *testing.T) {
			port := harness.Ports(t, 1)
			p := harness.Spawn(t, harness.Binary(t), "serve", file, "--port", strconv.Itoa(port), "--save", "")
			var conn *harness.Conn
			harness.Wait(t, "the node listens", func() (err error) {
				conn, err = harness.Dial("127.0.0.1:" + strconv.Itoa(port))
				return err
			})
			defer conn.Close()
			assert.Equal(t, []string{"maxclients", "77"}, ask(t, conn, "CONFIG GET maxclients").Strings())
			stop(p, conn)
			assert.Zero(t, p.Wait())
			assert.Contains(t, p.Output(), "daemonize", "a directive without effect is named")
		})
	}
}

func TestServeSaysWhyItCannotStart(t *testing.T) {
	t.Parallel()
	running := harness.StartNode(t, harness.Clustered())
	free := strconv.Itoa(harness.Ports(t, 1))
	for want, args := range map[string][]string{
		`did you mean "maxmemory"?`:     {"--maxmemroy", "1gb"},
		"port needs a value":            {"--port"},
		"none.conf: no such file":       {"none.conf"},
		"unixsocket is not supported":   {"--port", free, "--unixsocket", "s"},
		"choose another with --port":    {"--port", strconv.Itoa(running.Port)},
		"give each node its own with -": {"--port", free, "--cluster-enabled", "yes", "--dir", running.Dir},
	} {
		p := harness.Spawn(t, append([]string{harness.Binary(t), "serve"}, args...)...)
		assert.Equal(t, 1, p.Wait(), args)
		assert.Contains(t, p.Output(), want)
	}
}

func TestCheckReportsEverythingAndTouchesNothing(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	users := writeFile(t, at("users.acl"), "user ann +gte\nuser copier on >pw -@all +ping +replconf +psync\nuser bob (+get\n")
	more := writeFile(t, at("more.conf"), "timeout soon\n")
	common := "cluster-enabled yes\ndir " + at("data") + "\nlogfile " + at("log") + "\naclfile " + users + "\nhz 10\n"
	file := writeFile(t, at("redis.conf"), common+"prot 1\ninclude "+more+"\nmasterauth-file "+at("none")+"\ntls-port 1\n")
	for _, args := range [][]string{{"--check", file}, {file}} {
		p := harness.Spawn(t, append([]string{harness.Binary(t), "serve"}, args...)...)
		assert.Equal(t, 1, p.Wait())
		for _, want := range []string{"redis.conf:6: unknown", "more.conf:1: timeout", "masterauth-file: open", "users.acl:1: ", "users.acl:3: ", "TLS needs"} {
			assert.Contains(t, p.Output(), want)
		}
	}

	writeFile(t, file, common)
	writeFile(t, users, "user copier on >pw -@all +ping +replconf +psync -module alldbs\n")
	p := harness.Spawn(t, harness.Binary(t), "serve", file, "--check")
	assert.Zero(t, p.Wait())
	assert.Regexp(t, `(?s)\[hz\].*\[module psync\].*is valid`, p.Output())
	p = harness.Spawn(t, harness.Binary(t), "serve", file, "--check", "--bind", "*")
	assert.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Output(), "without a secret")
	assert.NoDirExists(t, at("data"))
	assert.NoFileExists(t, at("log"))
}

func TestTheLogFollowsConfigSet(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t)
	say := func(text string) { n.Do("EVAL", "redis.log(redis.LOG_WARNING, ARGV[1])", "0", text) }
	say("public")
	n.Do("CONFIG", "SET", "hide-user-data-from-log", "yes", "hz", "20")
	n.Do("CONFIG", "SET", "hz", "30")
	say("private")
	harness.Wait(t, "the script's second line", func() error { return harness.Unless(strings.Contains(n.Log(), "text=*redacted*"), "%s", n.Log()) })
	assert.Contains(t, n.Log(), "public")
	assert.NotContains(t, n.Log(), "private")
	assert.Equal(t, 1, strings.Count(n.Log(), "[hz]"))
}

func TestTheLogIsRotatedWithoutAStop(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "shoal.log")
	n := harness.StartNode(t, harness.With("logfile", path), harness.With("log-format", "json"))
	require.NoError(t, os.Rename(path, path+".1"))
	require.NoError(t, syscall.Kill(n.PID(), syscall.SIGHUP))
	assert.Equal(t, "PONG", n.Do("PING").Str)
	n.Term()

	text, err := os.ReadFile(path)
	require.NoError(t, err)
	var last struct{ Level, Msg string }
	for line := range strings.Lines(string(text)) {
		require.NoError(t, json.Unmarshal([]byte(line), &last), line)
	}
	assert.Equal(t, "INFO stopping", last.Level+" "+last.Msg)
}

func TestARewrittenFileStartsBesideASecretsFile(t *testing.T) {
	t.Parallel()
	file, secret := filepath.Join(t.TempDir(), "shoal.conf"), filepath.Join(t.TempDir(), "secret")
	require.NoError(t, os.WriteFile(file, nil, 0o600))
	require.NoError(t, os.WriteFile(secret, []byte("filed\n"), 0o600))
	n := harness.StartNode(t, harness.FromFile(file), harness.With("requirepass-file", secret), harness.With("masterauth-file", secret))
	plain{t, n.Dial()}.converse("AUTH filed => OK\nCONFIG SET requirepass set masterauth set => OK\nCONFIG REWRITE => OK")
	n.Restart()
	assert.True(t, canLogIn(n, "default", "filed"), "a flag outranks the file")
}
