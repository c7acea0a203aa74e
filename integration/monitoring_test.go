package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

type event struct {
	Time               time.Time
	Kind, Node, Detail string
}

// waitEvent waits until "shoal events" on one node has an event of a kind about another, and returns the last such.
func waitEvent(t *testing.T, asked *harness.Node, kind string, about *harness.Node) (found event) {
	t.Helper()
	harness.Wait(t, kind+" of "+about.Addr(), func() error {
		out, err := shoalTool(t, asked, "events", "--json")
		require.NoError(t, err)
		var log []event
		require.NoError(t, json.Unmarshal([]byte(out), &log))
		for _, found = range slices.Backward(log) {
			if found.Kind == kind && found.Node == about.Addr() {
				return nil
			}
		}
		time.Sleep(200 * time.Millisecond) // each look starts a process
		return fmt.Errorf("the log has %v", log)
	})
	return found
}

// metric returns the value of the first series with a name and some labels, or -1.
func metric(t *testing.T, url, name string, labels ...string) float64 {
	t.Helper()
	_, body := httpGet(t, url+"/metrics")
	for line := range strings.Lines(body) {
		lacks := func(label string) bool { return !strings.Contains(line, label) }
		if strings.HasPrefix(line, name+"{") && !slices.ContainsFunc(labels, lacks) {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			require.NoError(t, err)
			return value
		}
	}
	return -1
}

func promtool(t *testing.T, input string, args ...string) {
	t.Helper()
	cmd := exec.Command(harness.Tool(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(input)
	out, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func readDeployFile(t *testing.T, name string) []byte {
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "scripts", "deploy", name))
	require.NoError(t, err)
	return text
}

func TestAlertRulesFireForTheirTroubles(t *testing.T) {
	t.Parallel()
	promtool(t, "", "test", "rules", filepath.Join("testdata", "alerts_test.yaml"))
}

func TestGrafanaQueriesAreValid(t *testing.T) {
	t.Parallel()
	var board struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal(readDeployFile(t, "grafana.json"), &board))
	require.NotEmpty(t, board.Panels)
	rules := "groups:\n- name: board\n  rules:\n"
	for i, panel := range board.Panels {
		for j, target := range panel.Targets {
			expr := strings.NewReplacer("$__rate_interval", "1m", "$__range", "1h").Replace(target.Expr)
			rules += fmt.Sprintf("  - {record: query_%d_%d, expr: %q}\n", i, j, expr)
		}
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(file, []byte(rules), 0o600))
	promtool(t, "", "check", "rules", file)
}

func TestMetricsAndEventsFollowTroubles(t *testing.T) {
	t.Parallel()
	const zone = `east "1"`
	// The timeout outlasts the pause of the voters below.
	c := harness.NewCluster(t, 1, 2, harness.With("zone", zone), harness.With("cluster-node-timeout", "1500"))
	master, urls := c.Nodes[0], map[*harness.Node]string{}
	for _, n := range c.Nodes {
		urls[n] = withHTTP(t, n)
	}
	certificate := harness.Certify(t, "node", nil)
	pem := harness.SavePEM(t, filepath.Join(t.TempDir(), "node.pem"), certificate)
	master.Configure(harness.With("tls-port", strconv.Itoa(harness.Ports(t, 1))), harness.With("tls-cert-file", pem),
		harness.With("tls-key-file", pem), harness.With("tls-ca-cert-file", pem))
	c.Start()
	c.Form()
	url := urls[master]

	// A write that waits for its commit is slow, though it runs in microseconds.
	const stall = 120 * time.Millisecond
	writer := master.Dial()
	for _, n := range c.Others(master) {
		n.Pause()
	}
	writer.Send("SET", "k", "v")
	require.NoError(t, writer.Flush())
	harness.Wait(t, "the write to run", func() error {
		return harness.Unless(metric(t, url, "shoal_commands_total", `"set"`) == 1, "it has not")
	})
	time.Sleep(stall)
	for _, n := range c.Others(master) {
		n.Resume()
	}
	_, err := writer.Receive()
	require.NoError(t, err)
	master.Do("GET", "k")
	own := []string{`node="` + master.Addr() + `"`, `shard="` + master.Do("CLUSTER", "MYSHARDID").Str + `"`, "zone=" + strconv.Quote(zone)}
	value := func(name string, labels ...string) float64 {
		return metric(t, url, "shoal_"+name, slices.Concat(own, labels)...)
	}
	assert.Equal(t, 1.0, value("command_duration_seconds_count", `command="set"`))
	assert.Equal(t, 1.0, value("command_duration_seconds_count", `command="get"`))
	assert.Equal(t, 0.0, value("command_duration_seconds_bucket", `command="set"`, `le="0.1"`))
	assert.GreaterOrEqual(t, value("command_duration_seconds_sum", `command="set"`), stall.Seconds())
	assert.Positive(t, value("fsync_duration_seconds_count"))
	assert.Equal(t, 2.0, value("shard_replicas"))
	assert.GreaterOrEqual(t, value("replication_lag_entries", `replica="`+c.Nodes[1].Addr()), 0.0)
	assert.Equal(t, float64(certificate.Leaf.NotAfter.Unix()), value("tls_certificate_expiry_timestamp_seconds", `"server"`))
	assert.Equal(t, 0.0, value("data_loss_events_total"))

	_, _ = master.Try("NO-SUCH-COMMAND") // for shoal_errors_total
	_, body := httpGet(t, url+"/metrics")
	for _, file := range []string{"alerts.yaml", "grafana.json"} {
		for _, name := range regexp.MustCompile(`shoal_\w+`).FindAllString(string(readDeployFile(t, file)), -1) {
			assert.Regexp(t, "(?m)^"+name+"[ {]", body, "%s uses %s", file, name)
		}
	}

	killedAt := time.Now()
	master.Kill()
	heir := c.MasterOf("k")
	assert.WithinRange(t, waitEvent(t, heir, "failover", heir).Time, killedAt, time.Now())
	waitEvent(t, heir, "node-down", master)
	assert.Equal(t, 1.0, metric(t, urls[heir], "shoal_failovers_total"))
	harness.Wait(t, "the node to count as down", func() error { return harness.Unless(metric(t, urls[heir], "shoal_nodes_down") == 1, "it does not") })

	// The counts outlast a restart, or the rise that a restart brings would not show.
	harness.TermAll(c.Others(master)...)
	c.Start()
	c.WaitHealthy()
	assert.Contains(t, waitEvent(t, master, "data-lost", c.MasterOf("k")).Detail, "all keys of its 16384 slots are lost")
	assert.Equal(t, 1.0, value("data_loss_events_total"))
	assert.GreaterOrEqual(t, metric(t, urls[heir], "shoal_failovers_total"), 1.0)
	out, err := shoalTool(t, master, "events")
	require.NoError(t, err)
	assert.Regexp(t, `\n\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\.\d{3} \S+ +failover +`+heir.Addr()+" +took over 16384 slots from "+master.Addr(), out)
}
