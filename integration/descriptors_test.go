package integration

import (
	"net"
	"net/http"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// crowd opens connections that say nothing.
func crowd(t *testing.T, addr string, count int) {
	t.Helper()
	for range count {
		conn, err := net.Dial("tcp", addr)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
	}
}

func infoOver(t *testing.T, conn *harness.Conn) map[string]string {
	t.Helper()
	reply, err := conn.Do("INFO")
	require.NoError(t, err)
	return harness.Fields(reply.Str)
}

func TestFailoverWithMoreClientsThanDescriptors(t *testing.T) {
	t.Parallel()
	c := harness.StartCluster(t, 3, 1, harness.Under(harness.Tool(t, "prlimit"), "--nofile=1024"))
	sample.Write(t, c.Masters()...)
	key := c.Tags()[0]
	master, replica := c.MasterOf(key), c.ReplicaOf(key)
	assert.Contains(t, master.Log(), "maxclients follows the limit on open files")
	heir := replica.Dial()

	t.Run("crowded", func(t *testing.T) {
		for _, n := range c.Nodes {
			early := n.Dial()
			crowd(t, n.Addr(), 1100)
			harness.Wait(t, "the node to be full", func() error {
				info := infoOver(t, early)
				return harness.Unless(info["maxclients"] == "920" && info["rejected_connections"] != "0", "maxclients is %s", info["maxclients"])
			})
		}
		master.Kill()
		harness.Wait(t, "the failover", func() error {
			_, err := heir.Do("SET", key, "written while crowded")
			return err
		})
	})
	master.Start()
	c.WaitHealthy() // which fails if a node has exited
	sample.Check(t, c.Masters()...)
}

func TestLimitLoweredOnARunningNode(t *testing.T) {
	t.Parallel()
	prlimit := harness.Tool(t, "prlimit")
	n := harness.NewNode(t, harness.Clustered(), harness.Under(prlimit, "--nofile=1024"))
	url := withHTTP(t, n)
	n.Start()
	operator := n.Dial()
	crowd(t, n.Addr(), 400)
	harness.Wait(t, "the clients to connect", func() error {
		connected, _ := strconv.Atoi(infoOver(t, operator)["connected_clients"])
		return harness.Unless(connected > 400, "%d have", connected)
	})
	require.NoError(t, exec.Command(prlimit, "--pid", strconv.Itoa(n.PID()), "--nofile=256").Run())
	harness.Wait(t, "the quiet clients to be closed", func() error {
		info := infoOver(t, operator)
		return harness.Unless(info["maxclients"] == "160" && info["connected_clients"] == "160", "%s of %s", info["connected_clients"], info["maxclients"])
	})
	_, err := operator.Do("CONFIG", "SET", "maxclients", "161")
	require.ErrorContains(t, err, "The operating system is not able to handle the specified number of clients, try with 160")

	crowd(t, strings.TrimPrefix(url, "http://"), 200)
	waitHTTP(t, url+"/healthz", http.StatusOK)
	_, err = operator.Do("CLUSTER", "SAVECONFIG")
	require.NoError(t, err)
}
