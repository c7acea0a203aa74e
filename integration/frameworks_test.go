package integration

// These tests run the programs of scripts/frameworks. Each plays numbered rounds until SIGTERM, and prints
// "acknowledged N" after one, or "unknown N" if it met a TIMEOUT. Any other error or wrong value ends it.
// For a job queue a round enqueues job N, and the framework's own worker prints "ran N".

import (
	"flag"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var frameworks = flag.String("frameworks", "", "the folder in which scripts/stock-clients has installed the frameworks")

// application is a running program of scripts/frameworks, or a worker.
type application struct {
	t *testing.T
	*harness.Process
}

func startApplication(t *testing.T, command string, env ...string) application {
	path := "PATH=" + filepath.Join(*frameworks, "python", "bin") + ":" + os.Getenv("PATH")
	return application{t, harness.Spawn(t, slices.Concat([]string{"env", "-C", *frameworks, path}, env, strings.Fields(command))...)}
}

var reportLine = regexp.MustCompile(`(?m)^(acknowledged|unknown|ran|port) (\d+)`)

// reported returns the numbers that the application has printed after a word.
func (a application) reported(word string) (numbers []string) {
	for line := range strings.Lines(a.Output()) {
		if !strings.HasPrefix(line, word) {
			continue
		}
		if match := reportLine.FindStringSubmatch(line); match != nil {
			numbers = append(numbers, match[2])
		}
	}
	return numbers
}

// waitProgress waits until the application has printed a word 20 more times.
func (a application) waitProgress(word string) {
	a.t.Helper()
	goal := len(a.reported(word)) + 20
	harness.Wait(a.t, "more lines of "+word, func() error {
		require.False(a.t, a.Exited(), "it has exited")
		return harness.Unless(len(a.reported(word)) >= goal, "there are %d", len(a.reported(word)))
	})
}

func (a application) notRun(jobs []string) []string {
	ran := a.reported("ran")
	return slices.DeleteFunc(slices.Clone(jobs), func(job string) bool { return slices.Contains(ran, job) })
}

// waitJobs waits until a worker has run all of the jobs but mayLose.
func (a application) waitJobs(jobs []string, mayLose int) {
	a.t.Helper()
	harness.Wait(a.t, "the acknowledged jobs to run", func() error {
		left := a.notRun(jobs)
		return harness.Unless(len(left) <= mayLose, "%v have not", left)
	})
}

func (a application) stop() {
	a.t.Helper()
	a.Signal(syscall.SIGTERM)
	require.Zero(a.t, a.Wait())
}

func startClusterForFrameworks(t *testing.T) *harness.Cluster {
	if *frameworks == "" {
		t.Skip("run scripts/stock-clients")
	}
	return harness.StartCluster(t, 3, 1, harness.Proxied())
}

// emptyAndWhole readies a cluster for the next subtest.
func emptyAndWhole(t *testing.T, c *harness.Cluster) {
	c.Start()
	c.WaitHealthy()
	plainClient(t, c.Nodes[0]).must("FLUSHALL")
}

// killWithWritesUnderWay freezes a master first, or most runs would kill it between two commands.
func killWithWritesUnderWay(master *harness.Node) {
	master.Pause()
	time.Sleep(100 * time.Millisecond)
	master.Kill()
}

func TestFrameworksThroughAKilledMaster(t *testing.T) {
	c := startClusterForFrameworks(t)
	for _, f := range []struct {
		name, database, program, worker string
		splitMulti                      bool
		// mayLose counts the threads of the worker that forget a job if they meet a TIMEOUT as they take it.
		mayLose int
	}{
		{name: "celery", database: "1", program: "python with_celery.py", worker: "celery -A with_celery worker --concurrency 2", mayLose: 1},
		{name: "rq", database: "1", program: "python with_rq.py", worker: "python with_rq.py worker", mayLose: 1},
		{name: "sidekiq", database: "1", program: "ruby with_sidekiq.rb", worker: "sidekiq -c 1 -r ./with_sidekiq.rb", mayLose: 2},
		{name: "bullmq", database: "1", program: "node with_bullmq.js", worker: "node with_bullmq.js worker"},
		{name: "django-0", database: "0", program: "python with_django.py", splitMulti: true},
		{name: "django-1", database: "1", program: "python with_django.py"},
		{name: "rails-0", database: "0", program: "ruby with_rails.rb"},
		{name: "rails-1", database: "1", program: "ruby with_rails.rb"},
		{name: "socket.io", database: "0", program: "node with_socketio.js"},
		{name: "socket.io-sharded", database: "0", program: "node with_socketio.js sharded"},
	} {
		t.Run(f.name, func(t *testing.T) {
			emptyAndWhole(t, c)
			master := c.MasterOf(harness.TagIn(slotOfDatabase1)) // it has a third of database 0 too
			entries := c.Others(master)
			if f.splitMulti {
				conn := entries[0].DialProxy()
				set := func(value string) {
					_, err := conn.Do("CONFIG", "SET", "proxy-split-multi", value)
					require.NoError(t, err)
				}
				set("yes")
				defer func() {
					c.Start()
					c.WaitHealthy()
					set("no")
				}()
			}
			url := func(entry *harness.Node) string { return "redis://" + entry.ProxyAddr() + "/" + f.database }
			program := startApplication(t, f.program, "REDIS_URL="+url(entries[0]), "OTHER_REDIS_URL="+url(entries[1]))
			var worker application
			if f.worker != "" {
				worker = startApplication(t, f.worker, "REDIS_URL="+url(entries[1]))
				worker.waitProgress("ran")
			}
			program.waitProgress("acknowledged")

			killWithWritesUnderWay(master)
			c.MasterOf(harness.TagIn(slotOfDatabase1))
			early := len(program.reported("acknowledged"))
			if f.worker != "" {
				worker.waitProgress("ran")
			}
			program.waitProgress("acknowledged")
			program.stop()

			acknowledged, unknown := program.reported("acknowledged"), program.reported("unknown")
			t.Logf("%d rounds were acknowledged, and %d met a TIMEOUT", len(acknowledged), len(unknown))
			require.LessOrEqual(t, len(unknown), 1, "only one round was under way")
			if f.worker != "" {
				worker.waitJobs(acknowledged[early:], 0)
				worker.waitJobs(acknowledged[:early], f.mayLose)
				worker.stop()
				t.Logf("the worker met a TIMEOUT: %t; it lost jobs %v", strings.Contains(worker.Output(), "TIMEOUT"), worker.notRun(acknowledged))
			}
		})
	}
}

func TestSentinelClientsThroughAKilledEntryNode(t *testing.T) {
	c := startClusterForFrameworks(t)
	for name, command := range map[string]string{
		"redis-py": "python with_sentinel.py",
		"ioredis":  "node with_sentinel.js",
		"redis-rb": "ruby with_sentinel.rb",
	} {
		t.Run(name, func(t *testing.T) {
			emptyAndWhole(t, c)
			entry := c.MasterOf(harness.TagIn(slotOfDatabase1)) // so the data's master is lost with it
			program := startApplication(t, command, "SENTINELS="+entry.ProxyAddr()+" "+c.Others(entry)[0].ProxyAddr())
			program.waitProgress("acknowledged")
			_, port, _ := net.SplitHostPort(entry.ProxyAddr())
			require.Equal(t, []string{port}, slices.Compact(program.reported("port")))

			entry.Kill()
			program.waitProgress("acknowledged")
			program.stop()
		})
	}
}
