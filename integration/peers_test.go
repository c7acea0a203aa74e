package integration

import (
	"net"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestPeersNeedTheSameSecret(t *testing.T) {
	t.Parallel()
	c, load, intact := busyCluster(t, harness.With("masterauth", "the secret"))
	c.Nodes[0].Kill()
	load.waitProgress()
	c.Start()
	mustShoalCluster(t, c.Nodes[1], "move", "0-10", "--to", c.Nodes[1].Addr())
	intact()

	for secret, complaint := range map[string]string{"": "only one of the two nodes has a secret", "another": "different secrets"} {
		stranger := harness.StartNode(t, harness.Clustered(), harness.With("masterauth", secret))
		stranger.Meet(c.Nodes[1])
		c.Nodes[1].Meet(stranger)
		harness.Wait(t, "the refusal", func() error { return harness.Unless(strings.Contains(stranger.Log(), complaint), "%s", stranger.Log()) })
		assert.Equal(t, "1", clusterInfo(stranger)["cluster_known_nodes"])
		assert.Equal(t, "6", clusterInfo(c.Nodes[1])["cluster_known_nodes"])
		assert.NotContains(t, c.Nodes[1].Log(), "the secret")
	}
}

func TestAPasswordSetLaterGuardsThePeerPortToo(t *testing.T) {
	t.Parallel()
	n, stranger := harness.StartNode(t, harness.Clustered()), harness.StartNode(t, harness.Clustered())
	n.Do("CONFIG", "SET", "requirepass", "sesame")
	stranger.Meet(n)
	harness.Wait(t, "the refusal", func() error { return harness.Unless(strings.Contains(stranger.Log(), "has a secret"), "none") })
}

func TestPeerPortStaysOnLoopbackWithoutASecret(t *testing.T) {
	t.Parallel()
	p := harness.Spawn(t, harness.Binary(t), "serve", "--port", strconv.Itoa(harness.Ports(t, 1)), "--dir", t.TempDir(),
		"--cluster-enabled", "yes", "--bind", "0.0.0.0")
	assert.Equal(t, 1, p.Wait())
	assert.Contains(t, p.Output(), "will not open it beyond loopback without a secret")
}

func TestClusterOnIPv6(t *testing.T) {
	t.Parallel()
	probe, err := net.Listen("tcp6", "[::1]:0")
	if err != nil {
		t.Skip("this host has no IPv6 loopback")
	}
	probe.Close()
	c := harness.NewCluster(t, 3, 1, harness.AtIP("::1"))
	for _, n := range c.Nodes {
		n.Configure(harness.With("join", c.Nodes[0].Addr()))
	}
	c.Start()
	c.WaitHealthy()
	own, err := client.New(client.Options{Addrs: c.Addrs()[:1]})
	require.NoError(t, err)
	defer own.Close()
	mustShoalCluster(t, c.Nodes[0], "move", "0-16000", "--to", c.MasterOf(harness.TagIn(0)).Addr())
	for _, slot := range []int{0, 8000, 16383} {
		require.NoError(t, own.Set(t.Context(), harness.TagIn(slot), []byte("v"), 0))
	}
}
