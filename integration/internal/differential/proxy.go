package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// splitCommands are those whose keys a proxy port takes in several slots of database 0.
var splitCommands = []string{"MGET", "MSET", "DEL", "UNLINK", "EXISTS", "TOUCH"}

// RunThroughProxy is Run for the proxy port of entry, against a standalone Redis. Each suite
// has an episode in database 1, which lies on one shard, and then one in the spread database 0.
func RunThroughProxy(t harness.T, cluster *harness.Cluster, entry *harness.Node, o Options) Result {
	t.Helper()
	redis := harness.StartNode(t, asShoal...)
	r := runner{
		t: t, servers: Servers{Shoal: cluster}, master: both[string]{redis.Addr(), entry.ProxyAddr()},
		result: Result{Answered: map[string]bool{}}, reported: map[string]bool{}, invalidations: map[*harness.Conn][]reply{},
	}
	keyFinder := redis.Dial()
	for n := o.First; len(r.reported) < maxReports; n++ {
		s, round, spread := suites[n/2%len(suites)], n/2/len(suites), n%2 == 1
		protocol := 2 + (n/2+round)%2
		r.databases = []string{strconv.Itoa(1 - n%2)}
		r.leavesOut = func(step [][]string) bool {
			return slices.ContainsFunc(step, isOwnOnAProxy) || spread && needsTwoSlots(keyFinder, step)
		}
		if !s.standalone && (o.Suite == "" || o.Suite == s.name) {
			r.title = fmt.Sprintf("suite %s through a proxy port, database %s, -seed %d -episode %d", s.name, r.databases[0], o.Seed, n)
			r.replyEpisode(newGenerator(s, o.Seed, n), protocol, !spread && (n/2+round)%3 == 0)
		}
		if o.Commands == 0 || r.result.Commands >= o.Commands && n+1-o.First >= 2*len(suites) {
			break
		}
	}
	return r.result
}

// isOwnOnAProxy reports whether a proxy port must answer a command otherwise than Redis in any database.
func isOwnOnAProxy(args []string) bool {
	isDB := func(arg string) bool { return strings.EqualFold(arg, "DB") }
	switch strings.ToUpper(args[0]) {
	case "MOVE":
		return true
	case "COPY":
		return slices.ContainsFunc(args, isDB)
	case "SSUBSCRIBE":
		return len(args) > 2 // it has several replies where the suite counts on CROSSSLOT
	}
	return false
}

// needsTwoSlots reports whether a step has keys in several slots, other than in a command that is split.
func needsTwoSlots(redis *harness.Conn, step [][]string) bool {
	if len(step) == 1 && slices.Contains(splitCommands, strings.ToUpper(step[0][0])) {
		return false
	}
	used := map[int]bool{}
	for _, args := range step {
		if strings.HasPrefix(strings.ToUpper(args[0]), "SORT") && slices.ContainsFunc(args[1:], mayReachFar) {
			return true
		}
		if strings.HasPrefix(args[0], "EVALSHA") && args[2] == "0" {
			return true // it goes to any shard, and so may come after a later EVAL of its script
		}
		keys, _ := redis.Do(append([]string{"COMMAND", "GETKEYS"}, args...)...) // an error has no keys
		for _, key := range keys.Strings() {
			used[harness.Slot(key)] = true
		}
	}
	return len(used) > 1
}

// mayReachFar reports whether an argument of SORT is a pattern, or makes one of the next, that may not keep to the slot.
func mayReachFar(arg string) bool {
	return strings.EqualFold(arg, "GET") || strings.Contains(arg, "*") && !strings.HasPrefix(arg, tag)
}
