package integration

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// retiredLines are taken by both servers, and shown by neither.
const retiredLines = `
list-max-ziplist-entries 512
list-max-ziplist-value 64
lua-replicate-commands yes
io-threads-do-reads no
dynamic-hz yes
lua-enable-deprecated-api no
`

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestFilesOfRedisAndValkeyLoad(t *testing.T) {
	t.Parallel()
	for name, server := range map[string]func(harness.T) harness.Option{
		"Redis": func(harness.T) harness.Option { return harness.Redis() }, "Valkey": harness.Valkey,
	} {
		t.Run(name, func(t *testing.T) {
			dir, lines := t.TempDir(), retiredLines
			if name == "Valkey" {
				lines += "events-per-io-thread 2\n"
			}
			users := writeFile(t, filepath.Join(dir, "users.acl"), "")
			file := writeFile(t, filepath.Join(dir, "redis.conf"), "enable-debug-command yes\naclfile "+users+"\n")
			retired := writeFile(t, filepath.Join(dir, "retired.conf"), lines)
			other := harness.StartNode(t, server(t), harness.FromFile(file), harness.With("include", retired))

			// Valkey writes the slow log's settings under its own names.
			other.Do("CONFIG", "SET", "slowlog-max-len", "77", "masterauth", "a secret", "maxmemory", "100mb", "notify-keyspace-events", "KEA")
			for _, command := range other.Do("COMMAND", "LIST").Strings() {
				other.Do("ACL", "SETUSER", "every", "+"+command)
				other.Do("ACL", "SETUSER", "none", "-"+command)
			}
			for _, category := range other.Do("ACL", "CAT").Strings() {
				other.Do("ACL", "SETUSER", "none", "-@"+category)
			}
			other.Do("ACL", "SETUSER", "app", "on", ">pw", "~app:*", "+get", "+select|0", "(+set ~tmp:* &news)")
			other.Do("ACL", "SAVE")
			other.Do("DEBUG", "CONFIG-REWRITE-FORCE-ALL") // hidden directives too

			shoal := harness.StartNode(t, harness.FromFile(file), harness.With("include", retired))
			for _, setting := range []string{"slowlog-max-len", "masterauth", "maxmemory", "notify-keyspace-events", "hide-user-data-from-log"} {
				assert.Equal(t, other.Do("CONFIG", "GET", setting).Strings(), shoal.Do("CONFIG", "GET", setting).Strings())
			}
			assert.Equal(t, strings.ReplaceAll(strings.Join(other.Do("ACL", "LIST").Strings(), "\n"), " alldbs", ""),
				strings.Join(shoal.Do("ACL", "LIST").Strings(), "\n"))
			assert.Equal(t, 1, strings.Count(shoal.Log(), "these directives have no effect"))
			assert.Regexp(t, "ACL rules for these commands have no effect.* psync ", shoal.Log())

			// Every name that it shows is known, aliases too, and what it lets CONFIG SET change can be written back.
			var all []string
			for pair := range slices.Chunk(other.Do("CONFIG", "GET", "*").Strings(), 2) {
				all = append(all, pair[0]+` "`+pair[1]+`"`)
				_, theirs := other.Try("CONFIG", "SET", pair[0], pair[1])
				if theirs == nil && pair[0] != "port" {
					_, err := shoal.Try("CONFIG", "SET", pair[0], pair[1])
					assert.NoError(t, err)
				}
			}
			assert.Greater(t, len(all), 200)
			check := harness.Spawn(t, harness.Binary(t), "serve", "--check", writeFile(t, filepath.Join(dir, "all.conf"), strings.Join(all, "\n")))
			assert.Zero(t, check.Wait(), check.Output())
		})
	}
}
