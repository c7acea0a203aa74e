package integration

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/differential"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var (
	commandCount = flag.Int("commands", 150_000, "how many commands TestSameRepliesAsRedis sends")
	onlySuite    = flag.String("suite", "", "the only suite that TestSameRepliesAsRedis uses")
	onlyEpisode  = flag.Int("episode", -1, "the only episode that TestSameRepliesAsRedis runs")
)

func TestSameRepliesAsRedis(t *testing.T) {
	o := differential.Options{Seed: *seed, Commands: *commandCount, Suite: *onlySuite}
	if testing.Short() {
		o.Commands = 1
	}
	if *onlyEpisode >= 0 {
		o.First, o.Commands = *onlyEpisode, 0
	}
	result := differential.Run(t, differential.Start(t), o)
	t.Logf("seed %d: %d commands, of which both servers refused %d; %d different ones succeeded",
		o.Seed, result.Commands, result.Errors, len(result.Answered))
	assert.Less(t, result.Errors, result.Commands*2/3, "errors say little about what commands do")
}

// comparedGroups are the groups whose commands must have generators. The others
// describe the server, and have tests of their own.
var comparedGroups = []string{
	"string", "generic", "hash", "list", "set", "sorted-set", "geo", "stream", "bitmap", "hyperloglog", "transactions", "scripting",
}

// notGenerated gives the reason for each command of those groups that has no generator.
var notGenerated = map[string]string{
	"migrate":         "it moves whole slots",
	"wait":            "only Shoal has a replica here",
	"waitaof":         "only Shoal has a replica here",
	"object|idletime": "Redis answers either this or OBJECT FREQ, and Shoal both",
}

// commandGroups returns the group of each command or subcommand that a node runs.
func commandGroups(n *harness.Node) map[string]string {
	groups := map[string]string{}
	var walk func(docs harness.Reply)
	walk = func(docs harness.Reply) {
		for pair := range slices.Chunk(docs.Elems, 2) {
			if subcommands := pair[1].Field("subcommands"); len(subcommands.Elems) > 0 {
				walk(subcommands)
			} else {
				groups[pair[0].Str] = pair[1].Field("group").Str
			}
		}
	}
	walk(n.Do("COMMAND", "DOCS"))
	return groups
}

func TestEveryCommandHasAGenerator(t *testing.T) {
	groups, generated := commandGroups(harness.StartNode(t)), differential.Generated()
	require.Equal(t, "stream", groups["xgroup|create"])
	for name, group := range groups {
		if slices.Contains(comparedGroups, group) && !strings.HasSuffix(name, "|help") {
			assert.NotEqual(t, generated[name], notGenerated[name] != "", "%s needs either a generator or a reason for none", name)
		}
	}
}

// Clients route by the rows of COMMAND, and some choose a replica by them.
func TestCommandRowsAreRedis(t *testing.T) {
	shoal, redis := harness.StartNode(t), harness.StartNode(t, harness.Redis())
	essence := func(n *harness.Node, name string) (facts []string) {
		row := n.Do("COMMAND", "INFO", name).Elems[0]
		require.False(t, row.Null, name)
		for _, flag := range []string{"write", "readonly", "denyoom", "blocking", "movablekeys"} {
			if slices.Contains(row.Elems[2].Strings(), flag) {
				facts = append(facts, flag)
			}
		}
		return append(facts, "arity "+row.Elems[1].Str, "keys "+strings.Join(row.Strings()[3:6], " "))
	}
	for name, group := range commandGroups(shoal) {
		if slices.Contains(comparedGroups, group) && notGenerated[name] == "" {
			assert.Equal(t, essence(redis, name), essence(shoal, name), name)
		}
	}
}
