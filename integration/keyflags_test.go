package integration

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/differential"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// ungeneratedCalls are calls with keys that the differential test does not make.
var ungeneratedCalls = []string{
	"object idletime a", "memory usage a", "restore-asking a 0 dump", "fcall f 1 a", "fcall_ro f 1 a", "fcall f 0",
	"spublish a text", "ssubscribe a", "sunsubscribe a", "migrate host 1 a 0 5", "migrate host 1 a 0 5 copy auth2 keys keys",
}

// sampleCalls returns calls of a command that differ in their options and their number of keys.
func sampleCalls(name string, generated [][]string) (calls [][]string) {
	const wanted, longest = 30, 30
	for i := 0; i < len(generated); i += 1 + len(generated)/wanted {
		// In Redis no pattern grants the empty key.
		if len(generated[i]) <= longest && !slices.Contains(generated[i], "") {
			calls = append(calls, generated[i])
		}
	}
	for _, line := range ungeneratedCalls {
		if strings.HasPrefix(line, strings.ReplaceAll(name, "|", " ")+" ") {
			calls = append(calls, strings.Fields(line))
		}
	}
	return calls
}

// keySpecFlags returns the distinct flags of a command's key specifications, in order.
func keySpecFlags(n *harness.Node, name string) (flags []string) {
	const keySpecs = 8
	for _, spec := range n.Do("COMMAND", "INFO", name).Elems[0].Elems[keySpecs].Elems {
		// "incomplete" concerns how a specification finds its keys, not what is done with them.
		flags = append(flags, strings.TrimSuffix(strings.Join(spec.Field("flags").Strings(), " "), " incomplete"))
	}
	return slices.Compact(flags)
}

// keyUses returns what COMMAND GETKEYSANDFLAGS says of a call, and ACL DRYRUN for each user.
func keyUses(conn *harness.Conn, users, call []string) (facts []string) {
	keys, err := conn.Do(slices.Concat([]string{"COMMAND", "GETKEYSANDFLAGS"}, call)...)
	if err != nil {
		return []string{err.Error()}
	}
	for _, key := range keys.Elems {
		facts = append(facts, key.Elems[0].Str+": "+strings.Join(key.Elems[1].Strings(), " "))
	}
	for _, user := range users {
		verdict, err := conn.Do(slices.Concat([]string{"ACL", "DRYRUN", user}, call)...)
		if err != nil {
			verdict.Str = err.Error()
		}
		facts = append(facts, user+": "+verdict.Str)
	}
	return facts
}

// miscounted reports whether Redis finds a call's number of keys wrong. It then refuses to
// name the keys, or guesses one and gives it no flags. Such a call fails on both servers.
func miscounted(facts []string) bool {
	return len(facts) > 0 && (strings.HasPrefix(facts[0], "ERR Invalid arguments") || strings.HasSuffix(facts[0], ": "))
}

func TestKeyFlagsAndPermissionsAreRedis(t *testing.T) {
	t.Parallel()
	shoal, redis := harness.StartNode(t), harness.StartNode(t, harness.Redis())
	users := []string{"reader", "writer", "neither"}
	connect := func(n *harness.Node) *harness.Conn {
		for i, keys := range []string{"%R~*", "%W~*", "resetkeys"} {
			n.Do("ACL", "SETUSER", users[i], "+@all", keys)
		}
		conn, err := harness.Dial(n.Addr())
		require.NoError(t, err)
		t.Cleanup(func() { _ = conn.Close() })
		return conn
	}
	ours, theirs := connect(shoal), connect(redis)
	samples, known, compared := differential.Samples(), commandDocs(redis), 0
	for name := range commandDocs(shoal) {
		if _, shared := known[name]; !shared {
			continue
		}
		flags := keySpecFlags(redis, name)
		assert.Equal(t, flags, keySpecFlags(shoal, name), name)
		if flags == nil {
			continue
		}
		compared++
		valid := false
		for _, call := range sampleCalls(name, samples[name]) {
			want := keyUses(theirs, users, call)
			if miscounted(want) {
				continue
			}
			valid = true
			if !assert.Equal(t, want, keyUses(ours, users, call), "%.40q", call) {
				break
			}
		}
		assert.True(t, valid, "%s needs a generator, or a line in ungeneratedCalls", name)
	}
	assert.Greater(t, compared, 190)
}
