package differential

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	// EpisodeLength is about how many commands an episode has.
	EpisodeLength = 4000
	// batchLength is how many commands are sent before their replies are read.
	batchLength = 1000
	// maxReports ends a run once so many commands have differed.
	maxReports = 12
)

// Options say what to run.
type Options struct {
	Seed     uint64
	First    int    // the number of the first episode
	Commands int    // at least so many are sent, and two episodes for each suite; 0 means one episode
	Suite    string // if set, the only one to use
}

// Result says what was run.
type Result struct {
	Commands int
	Errors   int             // replies that were errors on both servers
	Answered map[string]bool // by name: a command got a reply other than an error
}

// Servers are what a run compares: each is one shard with all slots.
type Servers struct {
	Shoal *harness.Cluster // with a replica
	Redis *harness.Node
	// These are for the episodes that need no cluster.
	LoneShoal, LoneRedis *harness.Node
}

// asShoal starts a Redis with the settings under which it can agree.
var asShoal = []harness.Option{
	harness.Redis(),
	harness.With("hz", "500"), // or a blocked command times out 100 ms late
	harness.With("maxmemory-policy", "allkeys-lfu"),
	// Streams weigh their blocks differently, so only the count of entries can agree.
	harness.With("stream-node-max-bytes", "0"),
}

// Start starts both.
func Start(t harness.T) Servers {
	t.Helper()
	redis := harness.StartCluster(t, 1, 0, asShoal...)
	shoal := harness.StartCluster(t, 1, 1)
	for _, n := range shoal.Nodes {
		// A new copy would hide a replica that had gone wrong, so a busy machine must not cause one.
		n.Do("CONFIG", "SET", "cluster-node-timeout", strconv.FormatInt(harness.WaitLimit.Milliseconds(), 10))
	}
	return Servers{shoal, redis.Nodes[0], harness.StartNode(t), harness.StartNode(t, asShoal...)}
}

type runner struct {
	t        harness.T
	servers  Servers
	replica  *harness.Node
	result   Result
	reported map[string]bool

	// The episode.
	oracle       *harness.Node
	shoalAddr    string
	leavesOut    func(step [][]string) bool // may be nil
	databases    []string                   // that it may use, if it is on standalone servers
	redis, shoal *harness.Conn
	title        string
	history      []*exchange
	answered     int // so many of history have their replies
	diverged     bool
}

// Run fails t for each command whose replies differ, and if the data or the replica do.
func Run(t harness.T, servers Servers, o Options) Result {
	t.Helper()
	r := runner{
		t: t, servers: servers, replica: servers.Shoal.ReplicaOf(""),
		result: Result{Answered: map[string]bool{}}, reported: map[string]bool{},
	}
	if o.Suite != "" && suiteNamed(o.Suite) == nil {
		t.Fatalf("there is no suite %q", o.Suite)
	}
	for n := o.First; len(r.reported) < maxReports; n++ {
		if s := suites[n/2%len(suites)]; o.Suite == "" || o.Suite == s.name {
			r.title = fmt.Sprintf("suite %s, RESP%d, -seed %d -episode %d", s.name, 2+n%2, o.Seed, n)
			round := n / 2 / len(suites)
			r.choose(s.standalone || round%5 == 2 && !s.needsCluster)
			r.episode(newGenerator(s, o.Seed, n), 2+n%2, round%4 == 1)
		}
		if o.Commands == 0 || r.result.Commands >= o.Commands && n+1-o.First >= 2*len(suites) {
			break
		}
	}
	return r.result
}

// choose picks the servers of the next episode.
func (r *runner) choose(standalone bool) {
	r.oracle, r.shoalAddr, r.databases = r.servers.Redis, r.servers.Shoal.MasterOf("").Addr(), nil
	if standalone {
		r.oracle, r.shoalAddr, r.databases = r.servers.LoneRedis, r.servers.LoneShoal.Addr(), usedDatabases
	}
}

func suiteNamed(name string) *suite {
	if i := slices.IndexFunc(suites, func(s *suite) bool { return s.name == name }); i >= 0 {
		return suites[i]
	}
	return nil
}

func (r *runner) episode(g *generator, protocol int, withEvents bool) {
	r.redis, r.shoal = r.connect(r.oracle.Addr(), protocol), r.connect(r.shoalAddr, protocol)
	defer r.redis.Close()
	defer r.shoal.Close()
	var events listeners
	if withEvents {
		events = r.listen()
		defer r.stopListening(events)
	}
	r.history, r.answered, r.diverged = nil, 0, false
	if r.databases != nil {
		r.send([]string{"SELECT", r.databases[0]})
	}
	for len(r.history) < EpisodeLength && !r.diverged {
		step := g.step()
		if r.leavesOut != nil && r.leavesOut(step) {
			continue
		}
		for _, args := range step {
			r.send(args)
		}
		if withEvents {
			r.send(marker)
			r.result.Commands-- // it tests nothing
		}
		if len(r.history)-r.answered >= batchLength {
			r.receive()
		}
	}
	if r.receive(); withEvents && !r.diverged {
		r.compareEvents(events)
	}
	if !r.diverged {
		r.compareData(g)
		for _, database := range r.databases {
			r.send([]string{"SELECT", database})
			r.compareData(g)
		}
	}
	if r.servers.Shoal.WaitEqualData(); r.replica != nil && r.replica.InfoInt("copies_received") > 1 {
		r.t.Fatalf("%s: the replica needed a new copy", r.title)
	}
}

func (r *runner) connect(addr string, protocol int) *harness.Conn {
	conn, err := harness.Dial(addr)
	harness.Must(r.t, err)
	for _, args := range [][]string{{"HELLO", strconv.Itoa(protocol)}, {"FLUSHALL"}, {"FUNCTION", "FLUSH"}} {
		_, err := conn.Do(args...)
		harness.Must(r.t, err)
	}
	return conn
}

func (r *runner) compareData(g *generator) {
	r.send([]string{"KEYS", "*"})
	r.receive()
	start := len(r.history)
	for _, key := range r.history[start-1].redis.Strings() {
		r.send([]string{"TYPE", key})
	}
	r.receive()
	for _, x := range r.history[start:] {
		r.send([]string{"PEXPIRETIME", x.args[1]})
		if s := suiteNamed(x.redis.Str); s != nil {
			g.last["key"] = x.args[1]
			for _, args := range g.expand(parse(s.show)) {
				r.send(args)
			}
		}
	}
	r.receive()
}

func (r *runner) send(args []string) {
	if args[0] == "pause" {
		r.receive()
		time.Sleep(3 * time.Millisecond)
		return
	}
	x := &exchange{args: args}
	if n := len(r.history); n > 0 {
		x.before = r.history[n-1]
	}
	forRedis, forShoal := args, args
	if at := slices.Index(args, ownReply); at >= 0 {
		r.receive()
		forRedis, forShoal = slices.Clone(args), slices.Clone(args)
		forRedis[at], forShoal[at] = x.before.redis.Str, x.before.shoal.Str
	}
	r.redis.Send(forRedis...)
	r.shoal.Send(forShoal...)
	r.history = append(r.history, x)
}

func (r *runner) receive() {
	harness.Must(r.t, r.shoal.Flush())
	harness.Must(r.t, r.redis.Flush())
	for ; r.answered < len(r.history); r.answered++ {
		x := r.history[r.answered]
		x.redis, x.shoal = r.read("Redis", r.redis), r.read("Shoal", r.shoal)
		r.result.Commands++
		switch {
		case r.diverged:
		case !x.agrees():
			r.report(x)
			r.diverged = !isError(x.redis) || !isError(x.shoal)
		case isError(x.redis):
			r.result.Errors++
		default:
			r.result.Answered[nameOf(x.args)] = true
		}
	}
}

func (r *runner) read(server string, conn *harness.Conn) reply {
	answer, err := conn.Receive()
	if err != nil && !isError(answer) {
		r.t.Fatalf("%s: %s did not answer %s: %v", r.title, server, quote(r.history[r.answered].args), err)
	}
	return answer
}

// report shows a command's first difference, after the last commands that had the same key, if it has one.
func (r *runner) report(x *exchange) {
	const shown = 6
	name := nameOf(x.args)
	if r.reported[name] {
		return
	}
	r.reported[name] = true
	key := x.args[max(slices.IndexFunc(x.args, func(arg string) bool { return strings.HasPrefix(arg, tag) }), min(1, len(x.args)-1))]
	var context []string
	for y := x.before; y != nil && len(context) < shown; y = y.before {
		if len(x.args) == 1 || slices.Contains(y.args, key) && !isError(y.redis) {
			context = append(context, fmt.Sprintf("  %.150s => %.100s\n", quote(y.args), render(y.redis)))
		}
	}
	slices.Reverse(context)
	want, got := render(x.redis), render(x.shoal)
	from := 0 // long replies are shown from just before they part
	for from+200 < min(len(want), len(got)) && want[from:from+200] == got[from:from+200] {
		from += 50
	}
	r.t.Errorf("%s\n%s> %.500s\nRedis: %.500s\nShoal: %.500s", r.title, strings.Join(context, ""), quote(x.args), want[from:], got[from:])
}

// quote writes a command as redis-cli reads it.
func quote(args []string) string {
	texts := make([]string, len(args))
	for i, arg := range args {
		if texts[i] = strconv.QuoteToASCII(arg); arg != "" && !strings.ContainsAny(texts[i], `\ '`) {
			texts[i] = arg
		}
	}
	return strings.Join(texts, " ")
}
