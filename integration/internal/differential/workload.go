package differential

import (
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// Suites returns the names of all suites.
func Suites() (names []string) {
	for _, s := range suites {
		names = append(names, s.name)
	}
	return names
}

// Exercise sends one standalone server about so many commands of a suite, and ignores its errors. Its keys
// lose their hash tag, and so lie in many slots. Every few steps are a transaction. Commands that leavesOut names are not sent.
func Exercise(t harness.T, n *harness.Node, suite string, seed uint64, commands int, leavesOut ...string) {
	const transactionOneIn, transactionSteps = 8, 4
	g, conn := newGenerator(suiteNamed(suite), seed, 0), n.Dial()
	defer conn.Close()
	var last harness.Reply
	for commands > 0 {
		step := g.step()
		if suite != "transaction" && g.oneIn(transactionOneIn) {
			for range transactionSteps {
				step = append(step, g.step()...)
			}
			step = slices.Concat([][]string{{"MULTI"}}, step, [][]string{{"EXEC"}})
		}
		for _, args := range step {
			if args[0] == "pause" {
				time.Sleep(pauseLength)
				continue
			}
			if slices.Contains(leavesOut, nameOf(args)) {
				continue
			}
			for i, arg := range args {
				if args[i] = strings.ReplaceAll(arg, tag, ""); arg == ownReply {
					args[i] = last.Str
				}
			}
			var err error
			if last, err = conn.Do(args...); harness.Code(err) == "" {
				harness.Must(t, err)
			}
			commands--
		}
	}
}
