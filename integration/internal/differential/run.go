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
	// pauseLength is that of the word "pause" in a rule.
	pauseLength = 3 * time.Millisecond
	// maxReports ends a run once so many commands have differed.
	maxReports = 12
)

// Options say what to run.
type Options struct {
	Seed     uint64
	First    int    // the number of the first episode
	Commands int    // at least so many are sent, and one round of episodes; 0 means one episode
	Suite    string // if set, the only one to use
	Pushes   bool   // compare keyspace events and invalidations too, in shorter and slower episodes
}

// Result says what was run.
type Result struct {
	Commands int
	Errors   int             // replies that were errors on both servers
	Answered map[string]bool // by name: a command got a reply other than an error

	Events, Invalidations int // that Redis sent
}

// Servers are what a run compares: each is a master with all slots, and its replica.
type Servers struct {
	Shoal, Redis *harness.Cluster
	// These are for the episodes that need no cluster.
	LoneShoal, LoneRedis *harness.Node
}

// both holds a thing of each server.
type both[T any] struct{ redis, shoal T }

func (b both[T]) all() []T { return []T{b.redis, b.shoal} }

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
	redis := harness.StartCluster(t, 1, 1, asShoal...)
	shoal := harness.StartCluster(t, 1, 1)
	for _, n := range shoal.Nodes {
		// A new copy would hide a replica that had gone wrong, so a busy machine must not cause one.
		n.Do("CONFIG", "SET", "cluster-node-timeout", strconv.FormatInt(harness.WaitLimit.Milliseconds(), 10))
	}
	return Servers{shoal, redis, harness.StartNode(t), harness.StartNode(t, asShoal...)}
}

type runner struct {
	t        harness.T
	servers  Servers
	replica  both[string] // addresses
	result   Result
	reported map[string]bool

	// The episode.
	leavesOut     func(step [][]string) bool // may be nil
	master        both[string]               // addresses
	databases     []string                   // that it may use, if it is on standalone servers
	conn          both[*harness.Conn]        // takes the next command
	title         string
	history       []*exchange
	answered      int // so many of history have their replies
	diverged      bool
	invalidations map[*harness.Conn][]reply // that have come, and have yet to be compared
}

// Run fails t for each command whose replies differ, and if the data or the replica do.
func Run(t harness.T, servers Servers, o Options) Result {
	t.Helper()
	r := runner{
		t: t, servers: servers, result: Result{Answered: map[string]bool{}}, reported: map[string]bool{},
		invalidations: map[*harness.Conn][]reply{},
		replica:       both[string]{servers.Redis.ReplicaOf("").Addr(), servers.Shoal.ReplicaOf("").Addr()},
	}
	if o.Suite != "" && suiteNamed(o.Suite) == nil {
		t.Fatalf("there is no suite %q", o.Suite)
	}
	play := func(g *generator, n int) { r.replyEpisode(g, 2+n%2, false) }
	perSuite := 2 // one in each protocol
	if o.Pushes {
		play, perSuite = r.pushEpisode, 1
	}
	for n := o.First; len(r.reported) < maxReports; n++ {
		if s := suites[n/perSuite%len(suites)]; o.Suite == "" || o.Suite == s.name {
			r.title = fmt.Sprintf("suite %s, -seed %d -episode %d", s.name, o.Seed, n)
			round := n / perSuite / len(suites)
			r.choose(s.standalone || round%5 == 2 && !s.needsCluster)
			play(newGenerator(s, o.Seed, n), n)
			r.checkReplica()
		}
		if o.Commands == 0 || r.result.Commands >= o.Commands && n+1-o.First >= perSuite*len(suites) {
			break
		}
	}
	return r.result
}

// choose picks the servers of the next episode.
func (r *runner) choose(standalone bool) {
	r.master, r.databases = both[string]{r.servers.Redis.MasterOf("").Addr(), r.servers.Shoal.MasterOf("").Addr()}, nil
	if standalone {
		r.master, r.databases = both[string]{r.servers.LoneRedis.Addr(), r.servers.LoneShoal.Addr()}, usedDatabases
	}
}

func suiteNamed(name string) *suite {
	if i := slices.IndexFunc(suites, func(s *suite) bool { return s.name == name }); i >= 0 {
		return suites[i]
	}
	return nil
}

// replyEpisode sends long pipelines on one connection. withEvents also compares the masters' keyspace events.
func (r *runner) replyEpisode(g *generator, protocol int, withEvents bool) {
	r.history, r.answered, r.diverged = nil, 0, false
	r.title += fmt.Sprintf(", RESP%d", protocol)
	r.conn = r.connect(r.master, protocol)
	defer disconnect(r.conn)
	r.flush(r.conn)
	var events listener
	var steps []step
	if withEvents {
		events = r.listen(r.master, "EA")
		defer r.stopListening(events)
		r.do(r.conn, endMarker...)
		r.do(r.conn, startMarker...)
	}
	for len(r.history) < EpisodeLength && !r.diverged {
		commands, start := g.step(), len(r.history)
		if r.leavesOut != nil && r.leavesOut(commands) {
			continue
		}
		for _, args := range commands {
			r.send(args)
		}
		if withEvents {
			steps = append(steps, step{commands, r.history[start:], "a pipeline"})
			r.send(endMarker)
			r.send(startMarker)
			r.result.Commands -= 2 // they test nothing
		}
		if len(r.history)-r.answered >= batchLength {
			r.receive()
		}
	}
	if r.receive(); withEvents && !r.diverged {
		r.compareEvents(events, steps)
	}
	if !r.diverged {
		r.compareData(g)
		for _, database := range r.databases {
			r.send([]string{"SELECT", database})
			r.compareData(g)
		}
	}
}

func (r *runner) checkReplica() {
	if r.servers.Shoal.WaitEqualData(); r.servers.Shoal.ReplicaOf("").InfoInt("copies_received") > 1 {
		r.t.Fatalf("%s: the replica needed a new copy", r.title)
	}
}

func (r *runner) connect(to both[string], protocol int) (conn both[*harness.Conn]) {
	var err error
	conn.redis, err = harness.Dial(to.redis)
	harness.Must(r.t, err)
	conn.shoal, err = harness.Dial(to.shoal)
	harness.Must(r.t, err)
	r.do(conn, "HELLO", strconv.Itoa(protocol))
	if r.databases != nil {
		r.do(conn, "SELECT", r.databases[0])
	}
	return conn
}

// flush removes what earlier episodes have left.
func (r *runner) flush(conn both[*harness.Conn]) {
	r.do(conn, "FLUSHALL")
	r.do(conn, "FUNCTION", "FLUSH")
}

func disconnect(conn both[*harness.Conn]) {
	conn.redis.Close()
	conn.shoal.Close()
}

// do runs a command that must succeed, and whose replies are not compared.
func (r *runner) do(conn both[*harness.Conn], args ...string) both[reply] {
	for _, c := range conn.all() {
		c.Send(args...)
		harness.Must(r.t, c.Flush())
	}
	return both[reply]{r.success(conn.redis), r.success(conn.shoal)}
}

func (r *runner) success(conn *harness.Conn) reply {
	answer, err := r.nextReply(conn)
	harness.Must(r.t, err)
	return answer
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
		time.Sleep(pauseLength)
		return
	}
	x := &exchange{args: args}
	if n := len(r.history); n > 0 {
		x.before = r.history[n-1]
	}
	forRedis, forShoal := args, args
	if at := max(slices.Index(args, ownReply), slices.Index(args, otherReply)); at >= 0 {
		r.receive()
		forRedis, forShoal = slices.Clone(args), slices.Clone(args)
		forRedis[at], forShoal[at] = x.before.redis.Str, x.before.shoal.Str
		if args[at] == otherReply {
			forRedis[at], forShoal[at] = forShoal[at], forRedis[at]
		}
	}
	r.conn.redis.Send(forRedis...)
	r.conn.shoal.Send(forShoal...)
	r.history = append(r.history, x)
}

func (r *runner) receive() {
	harness.Must(r.t, r.conn.shoal.Flush())
	harness.Must(r.t, r.conn.redis.Flush())
	for ; r.answered < len(r.history); r.answered++ {
		x := r.history[r.answered]
		x.redis, x.shoal = r.read("Redis", r.conn.redis), r.read("Shoal", r.conn.shoal)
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
	answer, err := r.nextReply(conn)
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
