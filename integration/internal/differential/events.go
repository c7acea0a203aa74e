package differential

import (
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// The markers are written around each step, so that their events enclose its own.
var (
	markerKey   = tag + "marker"
	endMarker   = []string{"SETRANGE", markerKey, "0", "x"}
	startMarker = []string{"DEL", markerKey}
)

// listener hears the keyspace events of the masters, or of the replicas.
type listener struct {
	nodes both[string]
	conn  both[*harness.Conn]
}

func (r *runner) listen(nodes both[string], classes string) listener {
	r.setEvents(nodes, classes)
	l := listener{nodes, r.connect(nodes, 2)}
	r.do(l.conn, "PSUBSCRIBE", "__keyevent@*")
	return l
}

func (r *runner) stopListening(l listener) {
	disconnect(l.conn)
	r.setEvents(l.nodes, "")
}

func (r *runner) setEvents(nodes both[string], classes string) {
	conn := r.connect(nodes, 2)
	defer disconnect(conn)
	r.do(conn, "CONFIG", "SET", "notify-keyspace-events", classes)
}

// eventsUntil returns the events before a marker's, each as its name, key and database.
func (r *runner) eventsUntil(last string, conn *harness.Conn) (events []string) {
	for {
		message := r.success(conn)
		database, event, _ := strings.Cut(strings.TrimPrefix(message.Elems[2].Str, "__keyevent"), "__:")
		if key := message.Elems[3].Str; key != markerKey {
			events = append(events, event+" "+key+database)
		} else if event == last {
			return events
		}
	}
}

func (r *runner) compareEvents(l listener, steps []step) {
	kind, onReplica := "events on the master", l.nodes == r.replica
	if onReplica {
		kind = "events on the replica"
	}
	for _, s := range steps {
		for _, conn := range l.conn.all() {
			r.eventsUntil("del", conn)
		}
		heard := both[[]string]{r.eventsUntil("setrange", l.conn.redis), r.eventsUntil("setrange", l.conn.shoal)}
		r.result.Events += len(heard.redis)
		if !slices.Equal(s.essentialEvents(heard.redis, onReplica), s.essentialEvents(heard.shoal, onReplica)) {
			r.reportPushes(kind, "", s, heard)
		}
	}
}
