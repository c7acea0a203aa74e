package integration

import (
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestRedisCLIModes(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t)
	argv := func(args ...string) []string {
		return append([]string{harness.Tool(t, "redis-cli"), "-h", n.IP, "-p", strconv.Itoa(n.Port)}, args...)
	}
	pipe := exec.Command(argv()[0], argv("--pipe")[1:]...)
	pipe.Stdin = strings.NewReader("SET small v\r\n" + string(harness.AppendCommand(nil, "SET", "large", strings.Repeat("v", 5000))))
	output, err := pipe.CombinedOutput()
	require.NoError(t, err)
	assert.Contains(t, string(output), "errors: 0, replies: 2")

	assert.ElementsMatch(t, []string{"small", "large"}, strings.Fields(cli(t, n, "--scan")))
	assert.Regexp(t, `Biggest +string found .*large.* has 5000 bytes`, cli(t, n, "--bigkeys"))
	assert.Regexp(t, `Biggest +string found .*large.* has 5\d{3} bytes`, cli(t, n, "--memkeys"))

	rdb := harness.Spawn(t, argv("--rdb", filepath.Join(t.TempDir(), "dump.rdb"))...)
	assert.Zero(t, rdb.Wait())
	assert.Contains(t, rdb.Output(), "Transfer finished with success")

	stat := harness.Spawn(t, argv("--stat", "-i", "0.001")...)
	harness.Wait(t, "--stat prints two keys", func() error {
		return harness.Unless(strings.Contains(stat.Output(), "\n2  "), "it has printed %q", stat.Output())
	})
}
