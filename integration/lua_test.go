package integration

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
	"github.com/shoal-cache/shoal/integration/internal/luagen"
)

var (
	programCount = flag.Uint64("programs", 5000, "how many Lua programs TestSameLuaAsRedis runs")
	firstProgram = flag.Uint64("program", 0, "the number of the first")
)

// address is in the error of a program that raises a function or a coroutine.
var address = regexp.MustCompile(`: 0x[0-9a-f]+`)

// evalAll runs scripts in a pipeline, and returns the lines of each one's log, or its error.
func evalAll(t *testing.T, conn *harness.Conn, scripts []string) (results [][]string) {
	for _, script := range scripts {
		conn.Send("EVAL", script, "0")
	}
	for _, script := range scripts {
		reply, err := conn.Receive()
		if reply.Kind == '-' {
			results = append(results, []string{"-" + address.ReplaceAllString(reply.Str, "")})
			continue
		}
		require.NoError(t, err, script)
		results = append(results, append(reply.Strings(), string(reply.Kind)+reply.Str))
	}
	return results
}

func TestSameLuaAsRedis(t *testing.T) {
	t.Parallel()
	const batch, maxReports = 100, 5
	shoal, redis := harness.StartNode(t).Dial(), harness.StartNode(t, harness.Redis()).Dial()
	count := *programCount
	if testing.Short() {
		count = min(count, 5*batch)
	}
	var differing, failed, lines int
	for first, end := *firstProgram, *firstProgram+count; first < end; first += batch {
		var programs []string
		for number := first; number < min(first+batch, end); number++ {
			programs = append(programs, luagen.Program(*seed, number))
		}
		want, got := evalAll(t, redis, programs), evalAll(t, shoal, programs)
		for i, program := range programs {
			require.NotContains(t, want[i][0], "Error compiling", program)
			lines += len(want[i]) - 1
			if strings.HasPrefix(want[i][0], "-") {
				failed++
			}
			if !slices.Equal(want[i], got[i]) {
				differing++
				t.Errorf("-seed %d -program %d -programs 1: %s\n%s", *seed, first+uint64(i), firstDifference(want[i], got[i]), program)
				require.Less(t, differing, maxReports)
			}
		}
	}
	t.Logf("seed %d: %d programs logged %d lines, and %d ended in an error", *seed, count, lines, failed)
	assert.LessOrEqual(t, failed, int(count)/4+1, "a program that fails loses its log")
}

func firstDifference(want, got []string) string {
	i := 0
	for i < min(len(want), len(got))-1 && want[i] == got[i] {
		i++
	}
	return fmt.Sprintf("at line %d of the log, Redis has %q and Shoal %q", i+1, want[i], got[i])
}
