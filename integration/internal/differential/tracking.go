package differential

import (
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const invalidationChannel = "__redis__:invalidate"

// trackingMode is the options of CLIENT TRACKING ON that choose the keys.
type trackingMode struct {
	options []string
	caching string // the word that CLIENT CACHING takes, if any
}

var trackingModes = []trackingMode{
	{},
	{options: []string{"OPTIN"}, caching: "YES"},
	{options: []string{"OPTOUT"}, caching: "NO"},
	{options: []string{"BCAST"}},
	{options: []string{"BCAST", "PREFIX", tag + "b", "PREFIX", tag + "a", "PREFIX", tag + "\x00"}},
}

// deliveries are the ways in which invalidations reach a client.
var deliveries = []struct {
	protocol int
	redirect bool
}{{3, false}, {3, true}, {2, true}}

// tracker is a client with tracking on.
type tracker struct {
	trackingMode
	name             string
	broadcastsNoLoop bool
	// conn sends its commands, and inbox gets its invalidations. They differ if those are redirected.
	conn, inbox both[*harness.Conn]
}

func (t tracker) close() {
	disconnect(t.conn)
	disconnect(t.inbox)
}

// startTrackers returns one for each mode. Six episodes in a row try each with every delivery, with and without NOLOOP.
func (r *runner) startTrackers(episode int) (trackers []tracker) {
	for i, mode := range trackingModes {
		variant := episode + episode/len(suites) + i
		delivery := deliveries[variant%len(deliveries)]
		on := append([]string{"CLIENT", "TRACKING", "ON"}, mode.options...)
		if variant%2 == 1 {
			on = append(on, "NOLOOP")
		}
		t := tracker{trackingMode: mode, name: fmt.Sprintf("%s %+v", quote(on), delivery), conn: r.connect(r.master, delivery.protocol)}
		t.broadcastsNoLoop = slices.Contains(on, "BCAST") && slices.Contains(on, "NOLOOP")
		if !delivery.redirect {
			t.inbox = t.conn
			r.do(t.conn, on...)
		} else {
			t.inbox = r.connect(r.master, delivery.protocol)
			r.redirect(t, on)
		}
		trackers = append(trackers, t)
	}
	return trackers
}

func (r *runner) redirect(t tracker, on []string) {
	ids := r.do(t.inbox, "CLIENT", "ID")
	r.do(t.inbox, "SUBSCRIBE", invalidationChannel)
	for i, conn := range t.conn.all() {
		conn.Send(slices.Concat(on, []string{"REDIRECT", ids.all()[i].Str})...)
		r.success(conn)
	}
}

// nextReply reads a connection up to a reply, and keeps the invalidations that come first.
func (r *runner) nextReply(conn *harness.Conn) (reply, error) {
	for {
		message, err := conn.Receive()
		words := message.Strings()
		pushed := message.Kind == '>' && words[0] == "invalidate"
		published := len(words) == 3 && words[0] == "message" && words[1] == invalidationChannel
		if !pushed && !published {
			return message, err
		}
		r.invalidations[conn] = append(r.invalidations[conn], message)
	}
}

// flushInboxes reads all that the trackers have been sent. A server answers PING after that.
func (r *runner) flushInboxes(trackers []tracker) {
	var inboxes []*harness.Conn
	for _, t := range trackers {
		inboxes = append(inboxes, t.inbox.all()...)
	}
	for _, conn := range inboxes {
		conn.Send("PING")
		harness.Must(r.t, conn.Flush())
	}
	for _, conn := range inboxes {
		r.success(conn)
	}
}

// takeInvalidations returns the messages that an inbox has had, but for those about the marker. Their order means nothing.
func (r *runner) takeInvalidations(inbox *harness.Conn) (messages []string) {
	for _, message := range r.invalidations[inbox] {
		if keys := message.Elems[len(message.Elems)-1]; !slices.Equal(keys.Strings(), []string{markerKey}) {
			messages = append(messages, render(message))
		}
	}
	delete(r.invalidations, inbox)
	slices.Sort(messages)
	return messages
}

// compareInvalidations reports whether every tracker was told the same by both servers.
func (r *runner) compareInvalidations(s step, trackers []tracker) (same bool) {
	same = true
	r.flushInboxes(trackers)
	for _, t := range trackers {
		told := both[[]string]{r.takeInvalidations(t.inbox.redis), r.takeInvalidations(t.inbox.shoal)}
		r.result.Invalidations += len(told.redis)
		if s.runs("pause") { // the expiry may share a broadcast with the write before it
			told = both[[]string]{slices.Compact(told.redis), slices.Compact(told.shoal)}
		}
		if slices.Equal(told.redis, told.shoal) {
			continue
		}
		if same = false; s.invalidatesAlike() {
			r.reportPushes("invalidations", "to "+t.name, s, told)
		}
	}
	return same
}

// untrack has both servers forget who read the keys of some commands, so that one difference causes no others.
func (r *runner) untrack(commands recipe, plain both[*harness.Conn], trackers []tracker) {
	const touch = `
		if redis.call('exists', KEYS[1]) == 1 then
			redis.call('rename', KEYS[1], KEYS[2]) redis.call('rename', KEYS[2], KEYS[1])
		else
			redis.call('set', KEYS[1], '') redis.call('del', KEYS[1])
		end`
	if commands.runs("swapdb") {
		r.do(plain, "FLUSHDB") // it ends the tracking of every key
		r.do(plain, endMarker...)
	}
	for _, key := range commands.keys() {
		r.do(plain, "EVAL", touch, "2", key, tag+"aside")
	}
	r.flushInboxes(trackers)
	clear(r.invalidations)
}
