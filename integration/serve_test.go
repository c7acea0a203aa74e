package integration

import (
	"os"
	"path/filepath"
	"strconv"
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
