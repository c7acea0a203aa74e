package integration

import (
	"encoding/json"
	"io"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// withHTTP gives a stopped node an http-port, and returns its URL.
func withHTTP(t *testing.T, n *harness.Node) string {
	port := strconv.Itoa(harness.Ports(t, 1))
	n.Configure(harness.With("http-port", port))
	return "http://" + n.IP + ":" + port
}

func httpGet(t *testing.T, url string, change ...func(*http.Request)) (int, string) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	for _, f := range change {
		f(req)
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err.Error()
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return resp.StatusCode, string(body)
}

func waitHTTP(t *testing.T, url string, want int) {
	t.Helper()
	harness.Wait(t, url+" to answer "+strconv.Itoa(want), func() error {
		code, body := httpGet(t, url)
		return harness.Unless(code == want, "%d %s", code, body)
	})
}

func shoalTool(t *testing.T, n *harness.Node, args ...string) (string, error) {
	out, err := exec.Command(harness.Binary(t), append(args, "--addr", n.Addr())...).Output()
	return string(out), err
}

func TestStatusAndReadinessFollowTheCluster(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, 1)
	seen := c.Nodes[0]
	url := withHTTP(t, seen)
	c.Start()
	waitHTTP(t, url+"/healthz", http.StatusOK)
	waitHTTP(t, url+"/readyz", http.StatusServiceUnavailable)
	waitHTTP(t, url+"/readyz/node", http.StatusServiceUnavailable)
	c.Form()
	waitHTTP(t, url+"/readyz", http.StatusOK)
	out, err := shoalTool(t, seen, "status")
	require.NoError(t, err)
	assert.Contains(t, out, "every shard can survive a failure")

	master, replica := c.Nodes[1], c.Nodes[4]
	master.Kill()
	replica.WaitInfo("role", "master")
	waitHTTP(t, url+"/readyz", http.StatusServiceUnavailable)
	harness.Wait(t, "the failover to show", func() error {
		out, err = shoalTool(t, seen, "status")
		return harness.Unless(err == nil && strings.Contains(out, "failover of 5462 slots from "+master.Addr()), "%v: %s", err, out)
	})
	assert.Contains(t, out, "WARNING: the shard of "+replica.Addr()+" could not survive a failure")

	replica.Kill()
	harness.Wait(t, "status to fail", func() error {
		out, err = shoalTool(t, seen, "status", "--json")
		return harness.Unless(err != nil, "%s", out)
	})
	var status struct {
		Served int `json:"slots_served"`
	}
	require.NoError(t, json.Unmarshal([]byte(out), &status))
	assert.Equal(t, harness.SlotCount-5462, status.Served)

	waitHTTP(t, url+"/readyz/node", http.StatusOK)
	waited := make(chan int, 1)
	go func() { code, _ := httpGet(t, url+"/readyz?wait=600"); waited <- code }()
	c.Start()
	assert.Equal(t, http.StatusOK, <-waited)
}

func TestMetricsAreTrueAndBehindThePassword(t *testing.T) {
	n := harness.NewNode(t)
	url := withHTTP(t, n)
	n.Start()
	n.Do("SET", "k", "v")
	n.Do("GET", "k")
	n.Do("GET", "missing")
	n.Do("COPY", "k", "k", "DB", "3")
	_, body := httpGet(t, url+"/metrics")
	for _, line := range []string{
		"shoal_keys 2", `shoal_database_keys{db="3"} 1`, "shoal_keyspace_hits_total 2",
		"shoal_keyspace_misses_total 1", `shoal_commands_total{command="get"} 2`,
	} {
		assert.Contains(t, body, line+"\n")
	}
	code, _ := httpGet(t, url+"/api/cluster", func(r *http.Request) { r.Host = "elsewhere.example" })
	assert.Equal(t, http.StatusForbidden, code, "a page of another site must not read the keys")

	n.Do("CONFIG", "SET", "requirepass", "sesame")
	for _, path := range []string{"/", "/app.js", "/api/cluster", "/metrics"} {
		for password, want := range map[string]int{"": http.StatusUnauthorized, "wrong": http.StatusUnauthorized, "sesame": http.StatusOK} {
			code, _ := httpGet(t, url+path, func(r *http.Request) { r.SetBasicAuth("default", password) })
			assert.Equal(t, want, code, "%s with %q", path, password)
		}
	}
	waitHTTP(t, url+"/readyz", http.StatusOK)
	_, err := shoalTool(t, n, "status")
	var exit *exec.ExitError
	require.ErrorAs(t, err, &exit)
	assert.Contains(t, string(exit.Stderr), "SHOAL_PASSWORD")
	t.Setenv("SHOAL_PASSWORD", "sesame")
	_, err = shoalTool(t, n, "status")
	require.NoError(t, err)
}

func TestHotKeyNamesStayText(t *testing.T) {
	const key = "<img src=x onerror=alert(1)>\x1b[2J\xff"
	const shown = `<img src=x onerror=alert(1)>\x1b[2J\xff`
	n := harness.NewNode(t)
	n.Start()
	stopWrites := flood(t, n, harness.Dataset{Prefix: key, Keys: 1, ValueSize: 10})
	harness.Wait(t, "the key to show", func() error {
		out, err := shoalTool(t, n, "hotkeys")
		return harness.Unless(strings.Contains(out, shown), "%v: %s", err, out)
	})

	stopWrites() // or the sample would hold few of the reads
	harness.Wait(t, "the event", func() error {
		for range 1000 {
			n.Do("GET", key)
		}
		log := n.Do("CLUSTER", "EVENTS").Str
		return harness.Unless(strings.Contains(log, "hot-key"), "%s", log)
	})
	assert.Contains(t, waitEvent(t, n, "hot-key", n).Detail, `"`+shown+`" takes `)
}

func TestClientsAreSentToAnnouncedHostnames(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 2, 0, harness.With("cluster-announce-hostname", "localhost"), harness.With("cluster-preferred-endpoint-type", "hostname"))
	_, err := c.Nodes[0].Try("GET", harness.TagIn(16000))
	require.EqualError(t, err, "MOVED 16000 localhost:"+strconv.Itoa(c.Nodes[1].Port))
	first := c.Nodes[1].Do("CLUSTER", "SLOTS").Elems[0].Elems[2]
	assert.Equal(t, "localhost", first.Elems[0].Str)
	assert.Equal(t, "127.0.0.1", first.Elems[3].Field("ip").Str)
	assert.Contains(t, c.Nodes[0].Do("CLUSTER", "NODES").Str, ",localhost myself,master")

	asking, owner := c.Nodes[0], c.Nodes[1]
	waitRedirect := func(host string, port int) {
		t.Helper()
		harness.Wait(t, "the redirect", func() error {
			_, err := asking.Try("GET", harness.TagIn(16000))
			to, _ := harness.MovedTo(err)
			return harness.Unless(to == host+":"+strconv.Itoa(port), "%v", err)
		})
	}
	asking.Do("CONFIG", "SET", "cluster-preferred-endpoint-type", "ip")
	waitRedirect("127.0.0.1", owner.Port)
	owner.Do("CONFIG", "SET", "cluster-announce-ip", "localhost", "cluster-announce-hostname", "", "cluster-announce-port", "1")
	waitRedirect("localhost", 1)
	assert.Contains(t, asking.Do("CLUSTER", "NODES").Str, " localhost:1@")
	assert.Equal(t, "localhost", asking.Do("CLUSTER", "SLOTS").Elems[1].Elems[2].Elems[0].Str)

	// Tools find the nodes by their names, and pass those on to CLUSTER MEET.
	owner.Do("CONFIG", "SET", "cluster-announce-port", "0")
	asking.Do("CONFIG", "SET", "cluster-announce-ip", "localhost")
	waitRedirect("localhost", owner.Port)
	blank := harness.StartNode(t, harness.Clustered(), harness.With("cluster-announce-ip", "localhost"))
	mustShoalCluster(t, asking, "add", blank.Addr())
	assert.Equal(t, "3", clusterInfo(asking)["cluster_known_nodes"])
}
