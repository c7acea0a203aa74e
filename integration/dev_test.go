package integration

import (
	"net"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// devCluster is a running shoal dev, as its output describes it.
type devCluster struct {
	*harness.Process
	port  int
	addrs []string
	pids  []int
	dir   string
}

func startDev(t *testing.T, nodes int, flags ...string) devCluster {
	t.Helper()
	d := devCluster{port: harness.Ports(t, nodes)}
	t.Setenv("TMPDIR", t.TempDir()) // a dev that is killed cannot clean up
	d.Process = harness.Spawn(t, append([]string{harness.Binary(t), "dev", "--port", strconv.Itoa(d.port)}, flags...)...)
	t.Cleanup(func() { d.Signal(syscall.SIGTERM); d.Wait() })
	harness.Wait(t, "shoal dev", func() error {
		require.False(t, d.Exited())
		return harness.Unless(strings.Contains(d.Output(), "Ctrl-C"), "it is not ready")
	})
	for _, row := range regexp.MustCompile(`(?m)^(127\.0\.0\.1:\d+) +\w+ +(\d+)`).FindAllStringSubmatch(d.Output(), -1) {
		pid, err := strconv.Atoi(row[2])
		require.NoError(t, err)
		d.addrs, d.pids = append(d.addrs, row[1]), append(d.pids, pid)
	}
	require.Len(t, d.pids, nodes)
	d.dir = regexp.MustCompile(`Logs are in (.+)\. Ctrl-C`).FindStringSubmatch(d.Output())[1]
	require.DirExists(t, d.dir)
	return d
}

func (d devCluster) router(t *testing.T) *harness.Router {
	router := harness.NewRouter(d.addrs)
	t.Cleanup(router.Close)
	return router
}

func (d devCluster) requireStopsOn(t *testing.T, signal syscall.Signal) {
	t.Helper()
	d.Signal(signal)
	require.Zero(t, d.Wait())
	for _, pid := range d.pids {
		assert.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	}
	assert.NoDirExists(t, d.dir)
}

func TestDevRunsAClusterThatSurvivesAKill(t *testing.T) {
	d := startDev(t, 6)
	for i, serves := range []string{"0-5460", "5461-10922", "10923-16383", d.addrs[0], d.addrs[1], d.addrs[2]} {
		role := []string{"master", "replica"}[i/3]
		assert.Regexp(t, "(?m)^127.0.0.1:"+strconv.Itoa(d.port+i)+" +"+role+" .* "+serves+"$", d.Output())
	}
	assert.Contains(t, d.Output(), "redis-cli -c -p "+strconv.Itoa(d.port))

	// Ready means ready: no wait comes before the write and the kill.
	const key = "b" // of the first master
	router := d.router(t)
	_, err := router.At(d.addrs[0], "SET", key, "v")
	require.NoError(t, err)
	require.NoError(t, syscall.Kill(d.pids[0], syscall.SIGKILL))
	harness.Wait(t, "news of the death", func() error {
		return harness.Unless(strings.Contains(d.Output(), "port "+strconv.Itoa(d.port)+" has ended"), "none")
	})
	reply, err := d.router(t).Do("GET", key)
	require.NoError(t, err)
	assert.Equal(t, "v", reply.Str)
	proxyPorts := strings.Fields(regexp.MustCompile(`proxy ports:(.+)`).FindStringSubmatch(d.Output())[1])
	require.Len(t, proxyPorts, 6)
	for _, port := range proxyPorts[1:] {
		reply, err := router.At("127.0.0.1:"+port, "GET", key)
		require.NoError(t, err)
		assert.Equal(t, "v", reply.Str)
	}
	d.requireStopsOn(t, syscall.SIGINT)
}

func TestDevTakesOtherShapes(t *testing.T) {
	for i, shape := range [][2]int{{1, 0}, {1, 1}, {2, 2}} {
		masters, replicas := strconv.Itoa(shape[0]), strconv.Itoa(shape[1])
		t.Run(masters+" masters with "+replicas+" replicas", func(t *testing.T) {
			d := startDev(t, shape[0]*(1+shape[1]), "--masters", masters, "--replicas", replicas)
			router := d.router(t)
			for _, key := range []string{"a", "b"} { // in the last and the first shard
				_, err := router.Do("SET", key, "v")
				require.NoError(t, err)
			}
			info, err := router.At(d.addrs[0], "INFO", "replication")
			require.NoError(t, err)
			assert.Equal(t, replicas, harness.Fields(info.Str)["connected_slaves"])
			d.requireStopsOn(t, []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP}[i%2])
		})
	}
}

func TestDevLeavesNoNodeBehindWhenKilled(t *testing.T) {
	harness.NeedLinux(t, "a signal at the parent's death")
	d := startDev(t, 2, "--masters", "2", "--replicas", "0")
	d.Kill()
	harness.Wait(t, "the nodes to end", func() error {
		return harness.Unless(!harness.Listening(d.port) && !harness.Listening(d.port+1), "one still listens")
	})
}

func TestDevSaysWhatToDoAboutATakenPort(t *testing.T) {
	first := harness.Ports(t, 6)
	for _, taken := range []int{first + 2, first + 5 + harness.BusOffset} {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(taken))
		require.NoError(t, err)
		p := harness.Spawn(t, harness.Binary(t), "dev", "--port", strconv.Itoa(first))
		assert.Equal(t, 1, p.Wait())
		assert.Contains(t, p.Output(), "port "+strconv.Itoa(taken))
		assert.Regexp(t, `shoal dev --port \d+`, p.Output())
		require.NoError(t, listener.Close())
	}
}

func TestDevNamesABadFlag(t *testing.T) {
	for _, flag := range [][2]string{{"--masters", "0"}, {"--masters", "5000"}, {"--replicas", "-1"}, {"--port", "60000"}, {"--dir", "."}} {
		p := harness.Spawn(t, harness.Binary(t), "dev", flag[0], flag[1])
		assert.Equal(t, 1, p.Wait())
		assert.Contains(t, p.Output(), flag[0])
	}
}

func TestDevGivesEveryNodeItsDirectives(t *testing.T) {
	d := startDev(t, 2, "--slowlog-log-slower-than", "-1", "--masters=2", "--requirepass", "two words", "--replicas", "0")
	for _, addr := range d.addrs {
		conn, err := harness.Dial(addr)
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.Do("AUTH", "two words")
		require.NoError(t, err)
		reply, err := conn.Do("CONFIG", "GET", "slowlog-log-slower-than")
		require.NoError(t, err)
		assert.Equal(t, "-1", reply.Strings()[1])
	}
}
