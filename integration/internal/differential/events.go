package differential

import (
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// marker is written after each step, so that its event parts the events of the steps.
var marker = []string{"SETRANGE", tag + "marker", "0", "x"}

// listeners hear the keyspace events of an episode.
type listeners struct{ redis, shoal *harness.Conn }

func (r *runner) listen() listeners {
	subscribe := func(addr string) *harness.Conn {
		r.setEvents(addr, "EA")
		conn, err := harness.Dial(addr)
		harness.Must(r.t, err)
		_, err = conn.Do("PSUBSCRIBE", "__keyevent@*")
		harness.Must(r.t, err)
		return conn
	}
	return listeners{subscribe(r.oracle.Addr()), subscribe(r.shoalAddr)}
}

func (r *runner) stopListening(l listeners) {
	l.redis.Close()
	l.shoal.Close()
	r.setEvents(r.oracle.Addr(), "")
	r.setEvents(r.shoalAddr, "")
}

func (r *runner) setEvents(addr, classes string) {
	conn, err := harness.Dial(addr)
	harness.Must(r.t, err)
	defer conn.Close()
	_, err = conn.Do("CONFIG", "SET", "notify-keyspace-events", classes)
	harness.Must(r.t, err)
}

// untilMarker returns the events of one step, each as its database and name, and its key.
func (r *runner) untilMarker(conn *harness.Conn) (events []string) {
	for {
		message, err := conn.Receive()
		harness.Must(r.t, err)
		event := strings.TrimPrefix(message.Elems[2].Str, "__keyevent")
		if key := message.Elems[3].Str; key != marker[1] {
			events = append(events, event, key)
		} else if strings.HasSuffix(event, ":setrange") {
			return events
		}
	}
}

func (r *runner) compareEvents(l listeners) {
	var step []string
	for _, x := range r.history {
		if !slices.Equal(x.args, marker) {
			step = append(step, quote(x.args)+" => "+render(x.redis))
			continue
		}
		want, got := r.untilMarker(l.redis), r.untilMarker(l.shoal)
		if name := nameOf(x.before.args); !slices.Equal(want, got) && !r.reported[name] {
			r.reported[name] = true
			r.t.Errorf("%s\n%.1000s\nRedis's events: %.500s\nShoal's events: %.500s", r.title, strings.Join(step, "\n"), quote(want), quote(got))
		}
		step = nil
	}
}
