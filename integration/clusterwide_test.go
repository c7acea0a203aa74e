package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// runShoal runs a line of plain words against a node, and returns all that it prints.
func runShoal(t *testing.T, n *harness.Node, line string) (string, error) {
	out, err := exec.Command(harness.Binary(t), strings.Fields(line+" --addr "+n.Addr())...).CombinedOutput()
	return string(out), err
}

func mustRunShoal(t *testing.T, n *harness.Node, line string) string {
	t.Helper()
	out, err := runShoal(t, n, line)
	require.NoError(t, err, out)
	return out
}

func settingOf(n *harness.Node, name string) string { return n.Do("CONFIG", "GET", name).Strings()[1] }

func canLogIn(n *harness.Node, user, password string) bool {
	_, err := n.Dial().Do("AUTH", user, password)
	return err == nil
}

func TestSettingsAndUsersOfAWholeCluster(t *testing.T) {
	t.Parallel()
	users := filepath.Join(t.TempDir(), "users.acl")
	require.NoError(t, os.WriteFile(users, []byte("user filed on >old ~* +@all\n"), 0o600))
	c := harness.StartCluster(t, 3, 0, harness.With("aclfile", users), harness.With("timeout", "100"))
	first, second, away := c.Nodes[0], c.Nodes[1], c.Nodes[2]

	away.Kill()
	out := mustRunShoal(t, first, "config set timeout 200 slowlog-log-slower-than -1")
	assert.Contains(t, out, "2 of 3 nodes")
	assert.Contains(t, out, away.Addr())
	mustRunShoal(t, first, "acl setuser app on >hunter2 ~app:* +@all -acl|setuser")
	mustRunShoal(t, second, "acl setuser app -hset")
	assert.Regexp(t, `(?m)^user app on \S+ #[0-9a-f]{64} ~app:\* .*-hset\n`, mustRunShoal(t, first, "acl list"))

	// A user may delete itself, and still gets the reply.
	deleting := second.Dial()
	plain{t, deleting}.converse("AUTH filed old => OK")
	_, err := deleting.Do("ACL", "CLUSTER-DELUSER", "filed")
	require.NoError(t, err)
	_, err = deleting.Do("PING")
	require.Error(t, err)

	second.Term()
	out, err = runShoal(t, first, "config set timeout 300")
	require.Error(t, err)
	assert.Contains(t, out, "nothing was changed")
	assert.Contains(t, out, second.Addr())

	second.Start()
	away.Start()
	for _, n := range c.Nodes {
		n.Do("ACL", "LOAD")
		assert.Equal(t, "200", settingOf(n, "timeout"))
		assert.Equal(t, []bool{true, false}, []bool{canLogIn(n, "app", "hunter2"), canLogIn(n, "filed", "old")})
		saved, err := os.ReadFile(filepath.Join(n.Dir, "shoal-nodes.json"))
		require.NoError(t, err)
		assert.NotContains(t, string(saved)+n.Log(), "hunter2")
	}
	plain{t, first.Dial()}.converse("AUTH app hunter2 => OK\nACL CLUSTER-SETUSER app ~* => NOPERM...")

	first.Do("ACL", "SAVE")
	filed, err := os.ReadFile(users)
	require.NoError(t, err)
	assert.NotContains(t, string(filed), "user app", "it would outlive its deletion there")

	second.Do("CONFIG", "SET", "timeout", "5")
	harness.Wait(t, "a warning", func() error {
		out, _ := runShoal(t, first, "status")
		return harness.Unless(strings.Contains(out, "timeout differs on "+second.Addr()), "%s", out)
	})
	mustRunShoal(t, first, "config unset timeout")
	assert.Equal(t, "100", settingOf(away, "timeout"))
	assert.Regexp(t, `^NAME .*\nslowlog-log-slower-than +-1 +the cluster\n$`, mustRunShoal(t, away, "config get"))

	// A node that is met gets the settings, and one that leaves drops them.
	blank := harness.StartNode(t, harness.Clustered())
	blank.Meet(first)
	harness.Wait(t, "the new node's settings and users", func() error {
		hasSetting := settingOf(blank, "slowlog-log-slower-than") == "-1"
		return harness.Unless(hasSetting && canLogIn(blank, "app", "hunter2"), "it has its own")
	})
	app := blank.Dial()
	plain{t, app}.converse("AUTH app hunter2 => OK\nCLUSTER RESET => OK")
	_, err = app.Do("PING")
	require.Error(t, err, "its user has gone")
	assert.False(t, canLogIn(blank, "app", "hunter2"))
	assert.Equal(t, "10000", settingOf(blank, "slowlog-log-slower-than"))
}

func TestTheClustersDefaultUserAndRequirepass(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t, harness.Clustered())
	n.Do("CONFIG", "SET", "requirepass", "old")
	passwordFile := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(passwordFile, []byte("old"), 0o600))
	out := mustRunShoal(t, n, "acl setuser default >new --password-file "+passwordFile)
	assert.Contains(t, out, "requirepass is still the peers' secret")

	plain{t, n.Dial()}.converse("AUTH new => OK\nCONFIG SET masterauth other => OK")
	assert.NotContains(t, mustRunShoal(t, n, "acl setuser default <old --password-file "+passwordFile), "peers' secret")
}

func TestAReleasedNodeGetsTheSettingsOnceItIsUpgraded(t *testing.T) {
	t.Parallel()
	c := harness.NewCluster(t, 3, 0)
	upgraded, old := c.Nodes[0], c.Nodes[2]
	old.Configure(harness.UseBinary(harness.ReleaseBinary(t, harness.Releases[0])))
	c.Start()
	c.Form()

	out, err := runShoal(t, old, "config set timeout 200")
	require.Error(t, err)
	assert.Contains(t, out, "upgrade it")
	assert.Regexp(t, old.Addr()+".*its version has no cluster-wide settings", mustRunShoal(t, upgraded, "config set timeout 200"))
	out, _ = runShoal(t, upgraded, "status") // its verdict is no concern here
	assert.Contains(t, out, "node "+old.Addr()+" differs")

	old.Term()
	old.Configure(harness.UseBinary(harness.Binary(t)))
	old.Start()
	assert.Equal(t, "200", settingOf(old, "timeout"))
}
