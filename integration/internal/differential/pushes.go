package differential

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// pushSteps is how many steps an episode has if it compares pushes.
const pushSteps = 400

// step is the commands of one rule, as they were answered.
type step struct {
	recipe
	exchanges []*exchange
	sender    string
}

func (s step) String() string {
	lines := []string{"from " + s.sender}
	for _, x := range s.exchanges {
		lines = append(lines, fmt.Sprintf("%.300s => %.100s", quote(x.args), render(x.redis)))
	}
	return strings.Join(lines, "\n")
}

// keys returns the arguments that may be keys.
func (s recipe) keys() []string {
	return slices.DeleteFunc(slices.Concat(s...), func(arg string) bool { return arg != "" && !strings.HasPrefix(arg, tag) })
}

// pushEpisode gives each step to one of several clients, each with another mode of tracking. It compares
// what they are told after every step, and at the end the keyspace events of the masters and the replicas.
func (r *runner) pushEpisode(g *generator, n int) {
	const everyEvent = "EAmnoc"
	r.history, r.answered, r.diverged = nil, 0, false
	plain := r.connect(r.master, 2)
	defer disconnect(plain)
	r.flush(plain)
	listeners := []listener{r.listen(r.master, everyEvent)}
	if r.databases == nil { // standalone servers have no replicas
		listeners = append(listeners, r.listen(r.replica, everyEvent))
	}
	r.do(plain, endMarker...)
	r.do(plain, startMarker...)
	trackers := r.startTrackers(n)
	var steps []step
	for len(steps) < pushSteps && !r.diverged {
		commands, sender := recipe(g.step()), trackers[g.IntN(len(trackers))]
		if commands.splitsRedis() {
			continue
		}
		if !commands.suits(sender) {
			sender = tracker{name: "a client without tracking", conn: plain}
		}
		if sender.caching != "" && g.oneIn(2) {
			r.do(sender.conn, "CLIENT", "CACHING", sender.caching)
		}
		s := r.play(commands, sender, plain)
		steps = append(steps, s)
		r.do(plain, endMarker...)
		if !r.diverged && !r.compareInvalidations(s, trackers) {
			r.untrack(commands, plain, trackers)
		}
		r.do(plain, startMarker...)
	}
	for _, t := range trackers {
		t.close()
	}
	for _, l := range listeners {
		if !r.diverged {
			r.compareEvents(l, steps)
		}
		r.stopListening(l)
	}
}

// play sends commands one at a time, since Redis joins the broadcasts of a pipeline.
func (r *runner) play(commands recipe, sender tracker, plain both[*harness.Conn]) step {
	r.conn = sender.conn
	start := len(r.history)
	for _, args := range commands {
		if args[0] == "pause" {
			r.letExpire(r.history[len(r.history)-1].args, plain)
			continue
		}
		r.send(args)
		r.receive()
	}
	return step{commands, r.history[start:], sender.name}
}

// letExpire removes what a command gave a short deadline. Otherwise it
// would be up to each server whether the next command finds it first.
func (r *runner) letExpire(args []string, plain both[*harness.Conn]) {
	time.Sleep(pauseLength)
	r.do(plain, "EVAL", "redis.pcall('hget', KEYS[1], ARGV[1])", "1", args[1], args[len(args)-1])
}

// reportPushes shows the first difference of its kind after each command.
func (r *runner) reportPushes(kind, receiver string, s step, pushes both[[]string]) {
	topic := kind + " of " + nameOf(s.exchanges[len(s.exchanges)-1].args)
	if !r.reported[topic] {
		r.reported[topic] = true
		r.t.Errorf("%s: %s %s\n%.1000s\nRedis: %.500q\nShoal: %.500q", r.title, kind, receiver, s, pushes.redis, pushes.shoal)
	}
}
