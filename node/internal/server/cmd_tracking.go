package server

import (
	"slices"
	"sync/atomic"

	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// tracker is what CLIENT TRACKING ON has asked for. Only broken changes once it is set.
type tracker struct {
	broadcast, optIn, optOut, noLoop bool
	prefixes                         []string
	redirect                         int64       // the client that gets the notices; 0 for this one
	broken                           atomic.Bool // that client has been found gone
}

func trackingCommands() []Command {
	const own = anytime | store.NoScript
	return []Command{
		row("client|tracking", -3, own, "connection", "Turns on or off the notices that a key has changed.", clientTracking),
		row("client|caching", 3, own, "connection", "Says whether the next command's keys are tracked.", clientCaching),
		row("client|getredir", 2, own, "connection", "Returns the id of the client that gets this one's notices.", clientGetRedir),
		row("client|trackinginfo", 2, own, "connection", "Describes this connection's tracking.", clientTrackingInfo),
	}
}

func clientTracking(c *Conn, args [][]byte) error {
	t, err := c.server.parseTracker(args[3:])
	switch {
	case err != nil:
		return err
	case is(args[2], "off"):
		c.stopTracking()
	case !is(args[2], "on"):
		return protocol.ErrSyntax
	default:
		if err := t.follow(c.tracker.Load()); err != nil {
			return err
		}
		c.tracker.Store(t)
		c.session.OnRead = c.trackRead
		c.server.tracking.Join(&tracking.Client{
			ID: c.id, Session: c.session, NoLoop: t.noLoop, Broadcast: t.broadcast, Prefixes: t.prefixes, Notify: c.notifier(t),
		})
	}
	return replyOK(c, args)
}

func (s *Server) parseTracker(options [][]byte) (*tracker, error) {
	t := new(tracker)
	for ; len(options) > 0; options = options[1:] {
		switch option := options[0]; {
		case is(option, "bcast"):
			t.broadcast = true
		case is(option, "optin"):
			t.optIn = true
		case is(option, "optout"):
			t.optOut = true
		case is(option, "noloop"):
			t.noLoop = true
		case is(option, "prefix") && len(options) > 1:
			options = options[1:]
			t.prefixes = append(t.prefixes, string(options[0]))
		case is(option, "redirect") && len(options) > 1:
			options = options[1:]
			id, ok := protocol.ParseInt(options[0])
			switch {
			case t.redirect != 0:
				return nil, protocol.Error("ERR A client can only redirect to a single other client")
			case !ok:
				return nil, protocol.ErrNotInteger
			case s.client(id) == nil:
				return nil, protocol.Error("ERR The client ID you want redirect to does not exist")
			}
			t.redirect = id
		default:
			return nil, protocol.ErrSyntax
		}
	}
	return t, nil
}

// follow checks that t may replace old, which is nil if tracking is off, and takes over its prefixes.
func (t *tracker) follow(old *tracker) (err error) {
	const offFirst = " before disabling tracking for this client, and then re-enabling it with a different mode."
	if old == nil {
		old = &tracker{broadcast: t.broadcast}
	}
	switch {
	case !t.broadcast && len(t.prefixes) > 0:
		return protocol.Error("ERR PREFIX option requires BCAST mode to be enabled")
	case t.broadcast != old.broadcast:
		return protocol.Error("ERR You can't switch BCAST mode on/off" + offFirst)
	case t.broadcast && (t.optIn || t.optOut):
		return protocol.Error("ERR OPTIN and OPTOUT are not compatible with BCAST")
	case t.optIn && t.optOut:
		return protocol.Error("ERR You can't specify both OPTIN mode and OPTOUT mode")
	case t.optIn && old.optOut, t.optOut && old.optIn:
		return protocol.Error("ERR You can't switch OPTIN/OPTOUT mode" + offFirst)
	case t.broadcast:
		t.prefixes, err = tracking.AddPrefixes(old.prefixes, t.prefixes)
	}
	return err
}

func (c *Conn) stopTracking() {
	if c.caching = false; c.tracker.Swap(nil) != nil {
		c.session.OnRead = nil
		c.server.tracking.Leave(c.id)
	}
}

// trackRead remembers a key that the running command reads, if the client may keep it.
func (c *Conn) trackRead(slot int, key []byte) {
	if t := c.tracker.Load(); !t.broadcast && (!t.optIn || c.caching) && (!t.optOut || !c.caching) {
		c.server.tracking.Read(c.id, slot, key)
	}
}

// notifier returns the function that delivers the connection's notices under t.
func (c *Conn) notifier(t *tracker) func([]byte, tracking.Cause) {
	if t.redirect == 0 {
		return c.invalidate
	}
	return func(key []byte, cause tracking.Cause) {
		if target := c.server.client(t.redirect); target != nil {
			target.invalidate(key, cause)
			return
		}
		if t.broken.Store(true); c.resp3.Load() {
			out := protocol.Writer{Resp3: true}
			out.Push(2)
			writeInt(&out, "tracking-redir-broken", t.redirect)
			c.outbox.push(out.Buf, nil, 0)
		}
	}
}

// invalidate tells the client that key, or every key if it is nil, is stale. RESP2
// has room for that only on a connection that is subscribed.
func (c *Conn) invalidate(key []byte, cause tracking.Cause) {
	out := protocol.Writer{Buf: make([]byte, 0, 96+len(key)), Resp3: c.resp3.Load()}
	switch {
	case out.Resp3:
		out.Push(2)
		out.BulkString("invalidate")
	case c.subs.Active():
		out.Push(3)
		writeStrings(&out, "message", "__redis__:invalidate")
	default:
		return
	}
	if key == nil {
		out.Null()
	} else {
		out.Array(1)
		out.Bulk(key)
	}
	c.outbox.push(out.Buf, cause.Stream, cause.Seq)
}

func clientCaching(c *Conn, args [][]byte) error {
	switch t, yes := c.tracker.Load(), is(args[2], "yes"); {
	case t == nil:
		return protocol.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case !yes && !is(args[2], "no"):
		return protocol.ErrSyntax
	case yes && !t.optIn:
		return protocol.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case !yes && !t.optOut:
		return protocol.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	}
	c.caching = true
	return replyOK(c, args)
}

// redirectID returns the client that gets the notices: 0 for this one, -1 if tracking is off.
func (t *tracker) redirectID() int64 {
	if t == nil {
		return -1
	}
	return t.redirect
}

func clientGetRedir(c *Conn, _ [][]byte) error {
	c.Out().Int(c.tracker.Load().redirectID())
	return nil
}

func clientTrackingInfo(c *Conn, _ [][]byte) error {
	t, out := c.tracker.Load(), c.Out()
	flags, prefixes := []string{"off"}, []string(nil)
	if t != nil {
		prefixes = t.prefixes
		flags = chosen(
			[]string{"on", "bcast", "optin", "caching-yes", "optout", "caching-no", "noloop", "broken_redirect"},
			true, t.broadcast, t.optIn, t.optIn && c.caching, t.optOut, t.optOut && c.caching, t.noLoop, t.broken.Load())
	}
	out.Map(3)
	out.BulkString("flags")
	out.Set(len(flags))
	writeStrings(out, flags...)
	writeInt(out, "redirect", t.redirectID())
	out.BulkString("prefixes")
	out.Array(len(prefixes))
	writeStrings(out, prefixes...)
	return nil
}

// chosen returns the items for which the condition in the same place holds.
func chosen[T comparable](items []T, conditions ...bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !conditions[slices.Index(items, item)] })
}
