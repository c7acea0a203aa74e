package integration

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

var userCount = flag.Int("users", 150, "how many users TestSameACLVerdictsAsRedis generates")

// aclRules are what generated users are made of. Those in one line are about one thing.
var aclRules = []string{
	"~* ~a* ~a1 ~b? ~[ab]1 ~1 %R~* %R~a* %R~b* %W~a* %W~b1 %RW~c %w~c allkeys resetkeys",
	"&* &a* &a1 &b? &c allchannels resetchannels",
	"+@all +@all +@all +@read +@write +@fast +@slow +@pubsub +@string +@keyspace +@connection +@scripting +@dangerous allcommands",
	"-@all -@read -@write -@admin -@dangerous -@connection -@blocking -@hash -@set -@list -@sortedset -@stream -@transaction -@geo -@bitmap",
	"+get +SET +mget +rename +publish +subscribe +psubscribe +select +config +config|get +client|id +object +psync +module|list",
	"-get -set -mget -select -publish -config -config|set -client -client|id -object|freq -module -replconf",
	"+select|0 +select|1 +get|a1 +GET|B1 +set|c +publish|a1 +ping|a1 +debug|sleep",
}

const (
	userOnlyRules = "on off nopass >p resetpass clearselectors reset"
	badRules      = "nonsense +nosuch -select|0 +select| +config|nosuch +config|get|a +@nosuch (+get ((+get)) (on) +get)"
)

// aclCalls have keys, channels and first arguments that the rules tell apart. Each ? stands for a name.
var aclCalls = []string{
	"get ?", "set ? v", "set ? v get", "strlen ?", "mget ? ? ?", "rename ? ?", "sunionstore ? ? ?", "del ? ?", "copy ? ?", "lmove ? ? left left",
	"publish ? m", "spublish ? m", "ping ?", "ping", "select 0", "select 1", "object freq ?", "config get a", "config set a b", "client id",
	"subscribe ? ?", "ssubscribe ?", "psubscribe ?*", "psubscribe a*", "psubscribe b? a*", "unsubscribe ?", "eval s 2 ? ?",
}

// harmlessCalls store nothing, so they are really sent.
var harmlessCalls = []string{"get ?", "strlen ?", "mget ? ?", "del ? ?", "publish ? m", "ping ?"}

type userGenerator struct{ *rand.Rand }

func (g userGenerator) pick(words string) string {
	list := strings.Fields(words)
	return list[g.IntN(len(list))]
}

func (g userGenerator) permissions() (rules []string) {
	for _, line := range g.Perm(len(aclRules)) {
		for range g.IntN(3) {
			rules = append(rules, g.pick(aclRules[line]))
		}
	}
	return rules
}

// rules returns the arguments of one ACL SETUSER.
func (g userGenerator) rules() []string {
	rules := g.permissions()
	for range g.IntN(3) {
		selector := "(" + strings.Join(g.permissions(), " ") + ")"
		if g.IntN(2) == 0 {
			rules = append(rules, selector)
		} else {
			rules = append(rules, strings.Fields(selector)...)
		}
	}
	if g.IntN(4) == 0 {
		rules = append(rules, g.pick(userOnlyRules))
	}
	if g.IntN(10) == 0 {
		rules = append(rules, g.pick(badRules))
	}
	return rules
}

func (g userGenerator) call(pattern string) []string {
	call := strings.Fields(pattern)
	for i, word := range call {
		if rest, found := strings.CutPrefix(word, "?"); found {
			call[i] = g.pick("a1 a2 b1 B1 c") + rest
		}
	}
	return call
}

// twoServers holds a connection to Shoal and one to the server that it must agree with.
type twoServers struct {
	t            *testing.T
	ours, theirs *harness.Conn
	history      *[]string // the rules so far, for a failure to show
}

func replyText(r harness.Reply) string {
	text := string(r.Kind) + r.Str
	for _, elem := range r.Elems {
		text += "(" + replyText(elem) + ")"
	}
	return text
}

// outcome returns a reply as text, or "closed".
func outcome(conn *harness.Conn, args ...string) string {
	reply, err := conn.Do(args...)
	switch {
	case err == nil:
		return replyText(reply)
	case harness.Code(err) == "":
		return "closed"
	}
	return "-" + err.Error()
}

// agree sends a command to both, and returns the reply that they must share.
func (s twoServers) agree(args ...string) string {
	s.t.Helper()
	want := outcome(s.theirs, args...)
	require.Equal(s.t, want, outcome(s.ours, args...), "%q with -seed %d, after\n%s", args, *seed, strings.Join(*s.history, "\n"))
	return want
}

func (s twoServers) close() {
	_ = s.ours.Close()
	_ = s.theirs.Close()
}

// plainCalls returns a call of each command that both servers have.
func plainCalls(shoal, other *harness.Node) (calls [][]string) {
	const arity = 1
	ours, theirs := commandDocs(shoal), commandDocs(other)
	for _, name := range slices.Sorted(maps.Keys(ours)) {
		if _, shared := theirs[name]; !shared || onlyRefuses(ours[name]) {
			continue
		}
		call := strings.Split(name, "|")
		least := other.Do("COMMAND", "INFO", name).Elems[0].Elems[arity].Int
		for len(call) < int(max(least, -least)) {
			call = append(call, "1")
		}
		calls = append(calls, call)
	}
	return calls
}

func TestSameACLVerdictsAsRedis(t *testing.T) {
	t.Parallel()
	start := func(options ...harness.Option) *harness.Node {
		file := filepath.Join(t.TempDir(), "users.acl")
		require.NoError(t, os.WriteFile(file, nil, 0o600))
		return harness.StartNode(t, append(options, harness.With("aclfile", file))...)
	}
	shoal, redis := start(), start(harness.Redis())
	var history []string
	connect := func() twoServers { return twoServers{t, shoal.Dial(), redis.Dial(), &history} }
	g, admin, plain := userGenerator{rand.New(rand.NewPCG(*seed, 0))}, connect(), plainCalls(shoal, redis)
	setUser := func(rules ...string) {
		history = append(history, fmt.Sprintf("%q", rules))
		admin.agree(slices.Concat([]string{"ACL", "SETUSER", "u"}, rules)...)
	}
	for _, category := range redis.Do("ACL", "CAT").Strings() {
		ours, theirs := shoal.Do("ACL", "CAT", category).Strings(), redis.Do("ACL", "CAT", category).Strings()
		for _, call := range plain {
			name := strings.TrimSuffix(strings.Join(call[:min(2, len(call))], "|"), "|1")
			assert.Equal(t, slices.Contains(theirs, name), slices.Contains(ours, name), "%s in @%s", name, category)
		}
	}
	allowed, refused := 0, 0
	for i := range *userCount {
		history = nil
		admin.agree("ACL", "DELUSER", "u")
		admin.agree("CONFIG", "SET", "acl-pubsub-default", g.pick("resetchannels resetchannels resetchannels allchannels"))
		for range 1 + g.IntN(3) {
			setUser(g.rules()...)
		}
		setUser("on", "nopass")
		if i%20 == 0 {
			admin.agree("ACL", "SAVE")
			admin.agree("ACL", "LOAD")
		}
		admin.agree("ACL", "GETUSER", "u")
		admin.agree("ACL", "LIST")
		for _, pattern := range aclCalls {
			if admin.agree(slices.Concat([]string{"ACL", "DRYRUN", "u"}, g.call(pattern))...) == "+OK" {
				allowed++
			} else {
				refused++
			}
			admin.agree(slices.Concat([]string{"ACL", "DRYRUN", "u"}, plain[g.IntN(len(plain))])...)
		}

		setUser("(+eval)")
		client := connect()
		client.agree("AUTH", "u", "any")
		for range 5 {
			call := g.call(harmlessCalls[g.IntN(len(harmlessCalls))])
			client.agree(call...)
			client.agree(slices.Concat([]string{"EVAL", "return {redis.acl_check_cmd(unpack(ARGV)), redis.pcall(unpack(ARGV))}", "0"}, call)...)
		}
		// A subscriber stays for as long as some selector has its channel.
		client.agree(g.call(g.pick("subscribe psubscribe ssubscribe") + " ?")...)
		setUser(strings.Fields(g.pick("resetchannels clearselectors &b?") + " " + g.pick("on (&a*) (&c)"))...)
		client.agree("PING")
		client.close()
	}
	require.Greater(t, min(allowed, refused), (allowed+refused)/5, "the users are neither all open nor all shut")
}

func TestSameDatabaseVerdictsAsValkey(t *testing.T) {
	t.Parallel()
	shoal, valkey := harness.StartNode(t), harness.StartNode(t, harness.Valkey(t))
	var history []string
	both := twoServers{t, shoal.Dial(), valkey.Dial(), &history}
	calls := append(plainCalls(shoal, valkey), []string{"select", "0"}, []string{"swapdb", "1", "0"})
	// Valkey checks only the database that MOVE and COPY name, and takes some HELP for data.
	// It also lets SYNC hand out databases that the user may not read.
	calls = slices.DeleteFunc(calls, func(call []string) bool {
		return call[0] == "move" || call[0] == "copy" || call[0] == "sync" || slices.Contains(call, "help")
	})
	for i, rules := range []string{"alldbs", "resetdbs", "db=0", "db=1,2", "db=1 (+get ~* db=0)", "db=0 db=1", "db=1 alldbs", "db=", "db=0,x", "db=-1"} {
		user := "u" + strconv.Itoa(i)
		history = []string{rules}
		both.agree(strings.Fields("ACL SETUSER " + user + " +@all ~* &* " + rules)...)
		for _, call := range calls {
			dryRun := slices.Concat([]string{"ACL", "DRYRUN", user}, call)
			assert.Equal(t, outcome(both.theirs, dryRun...), outcome(both.ours, dryRun...), "%q after %s", call, rules)
		}
	}
}
