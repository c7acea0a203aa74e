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
	commandCount = flag.Int("commands", 100_000, "how many commands TestSameRepliesAsRedis sends")
	onlySuite    = flag.String("suite", "", "the only suite that the comparisons with Redis use")
	onlyEpisode  = flag.Int("episode", -1, "the only episode that the comparisons with Redis run")
)

func differentialOptions() differential.Options {
	o := differential.Options{Seed: *seed, Commands: *commandCount, Suite: *onlySuite}
	if testing.Short() {
		o.Commands = 1
	}
	if *onlyEpisode >= 0 {
		o.First, o.Commands = *onlyEpisode, 0
	}
	return o
}

func TestSameRepliesAsRedis(t *testing.T) {
	checkCoverage(t, differential.Run(t, differential.Start(t), differentialOptions()))
}

func TestSamePushesAsRedis(t *testing.T) {
	// cost is about how many commands of a pipeline take as long as one whose pushes are compared.
	const cost = 25
	o := differentialOptions()
	o.Commands, o.Pushes = (o.Commands+cost-1)/cost, true
	result := differential.Run(t, differential.Start(t), o)
	checkCoverage(t, result)
	t.Logf("%d keyspace events, %d invalidations", result.Events, result.Invalidations)
	assert.Positive(t, result.Events)
	assert.Positive(t, result.Invalidations)
}

func TestSameRepliesThroughAProxyPort(t *testing.T) {
	t.Parallel()
	// A failover would answer some write with TIMEOUT, so a busy machine must not cause one.
	c := harness.StartCluster(t, 3, 0, harness.Proxied(), harness.With("cluster-node-timeout", "5000"))
	o := differentialOptions()
	o.Commands = (o.Commands + 3) / 4
	checkCoverage(t, differential.RunThroughProxy(t, c, c.Nodes[2], o)) // it owns neither database 1 nor the slot of the keys
}

func checkCoverage(t *testing.T, result differential.Result) {
	t.Logf("seed %d: %d commands, of which both servers refused %d; %d different ones succeeded",
		*seed, result.Commands, result.Errors, len(result.Answered))
	assert.Less(t, result.Errors, result.Commands*2/3, "errors say little about what commands do")
}

// comparedGroups are the groups whose commands must have generators. The others
// describe the server, and have tests of their own.
var comparedGroups = []string{
	"string", "generic", "hash", "list", "set", "sorted-set", "geo", "stream", "bitmap", "hyperloglog", "transactions", "scripting",
}

// notGenerated gives the reason for each command of those groups that has no generator.
var notGenerated = map[string]string{
	"script|debug":    "Redis refuses it in a pipeline",
	"script|kill":     "it needs a script that runs long",
	"function|kill":   "it needs a function that runs long",
	"migrate":         "it needs another server: see TestMigrate",
	"wait":            "only Shoal has a replica here",
	"object|idletime": "Redis answers either this or OBJECT FREQ, and Shoal both",
}

// commandDocs returns what COMMAND DOCS says of each command or subcommand that runs.
func commandDocs(n *harness.Node) map[string]harness.Reply {
	byName := map[string]harness.Reply{}
	var walk func(docs harness.Reply)
	walk = func(docs harness.Reply) {
		for pair := range slices.Chunk(docs.Elems, 2) {
			if subcommands := pair[1].Field("subcommands"); len(subcommands.Elems) > 0 {
				walk(subcommands)
			} else {
				byName[pair[0].Str] = pair[1]
			}
		}
	}
	walk(n.Do("COMMAND", "DOCS"))
	return byName
}

// onlyRefuses reports whether a command is in the table just to say that it is left out.
func onlyRefuses(doc harness.Reply) bool {
	return strings.HasPrefix(doc.Field("summary").Str, "Left out")
}

// comparedCommands returns the names of a node's commands in comparedGroups.
func comparedCommands(t *testing.T, n *harness.Node) (names []string) {
	for name, doc := range commandDocs(n) {
		if slices.Contains(comparedGroups, doc.Field("group").Str) && !strings.HasSuffix(name, "|help") && !onlyRefuses(doc) {
			names = append(names, name)
		}
	}
	require.Contains(t, names, "xgroup|create")
	return names
}

func TestEveryCommandHasAGenerator(t *testing.T) {
	t.Parallel()
	samples := differential.Samples()
	for _, name := range comparedCommands(t, harness.StartNode(t)) {
		assert.NotEqual(t, samples[name] != nil, notGenerated[name] != "", "%s needs either a generator or a reason for none", name)
	}
}

// Clients route by the rows of COMMAND, and some choose a replica by them.
func TestCommandRowsAreRedis(t *testing.T) {
	t.Parallel()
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
	for _, name := range comparedCommands(t, shoal) {
		if notGenerated[name] == "" {
			assert.Equal(t, essence(redis, name), essence(shoal, name), name)
		}
	}
}
