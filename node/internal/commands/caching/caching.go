// Package caching holds CLIENT TRACKING and its fellows, with which a client keeps local copies of keys.
package caching

import (
	"slices"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Parts are what the commands use.
type Parts struct {
	Table   *tracking.Table
	Callers caller.Directory
}

// Family returns the commands.
func Family(f Parts) command.Family {
	const own = command.Anytime | store.NoScript
	rows := []command.Row{
		command.New("client|tracking", -3, own, "connection", "Turns on or off the notices that a key has changed.", f.clientTracking).
			With(command.Stateful).Reaching(broadcastKeys),
		command.New("client|caching", 3, own, "connection", "Says whether the next command's keys are tracked.", clientCaching).With(command.Stateful),
		command.New("client|getredir", 2, own, "connection", "Returns the id of the client that gets this one's notices.", clientGetRedir),
		command.New("client|trackinginfo", 2, own, "connection", "Describes this connection's tracking.", clientTrackingInfo),
	}
	return command.Family{
		Rows: rows, Traits: command.LockFree | command.KeepsCaching,
		Info: []command.Section{
			{Title: "Clients", Write: func(i *command.Info) { i.Int("tracking_clients", f.Table.Stats().Clients) }},
			{Title: "Stats", Write: f.infoTracking},
		},
		Forget: func(c command.Call) { f.stopTracking(c.Caller()) },
	}
}

func (f Parts) infoTracking(i *command.Info) {
	stats := f.Table.Stats()
	i.Int("tracking_total_keys", stats.Keys)
	i.Int("tracking_total_items", stats.Readers)
	i.Int("tracking_total_prefixes", stats.Prefixes)
}

func (f Parts) clientTracking(c command.Call, args [][]byte) error {
	t, err := f.parseMode(args[3:])
	switch {
	case err != nil:
		return err
	case command.Is(args[2], "off"):
		f.stopTracking(c.Caller())
	case !command.Is(args[2], "on"):
		return protocol.ErrSyntax
	default:
		if err := t.Follow(c.Caller().Tracking.Load()); err != nil {
			return err
		}
		f.startTracking(c.Caller(), t)
	}
	return command.OK(c, args)
}

func (f Parts) parseMode(options [][]byte) (*tracking.Mode, error) {
	t := new(tracking.Mode)
	for ; len(options) > 0; options = options[1:] {
		switch option := options[0]; {
		case command.Is(option, "bcast"):
			t.Broadcast = true
		case command.Is(option, "optin"):
			t.OptIn = true
		case command.Is(option, "optout"):
			t.OptOut = true
		case command.Is(option, "noloop"):
			t.NoLoop = true
		case command.Is(option, "prefix") && len(options) > 1:
			options = options[1:]
			t.Prefixes = append(t.Prefixes, string(options[0]))
		case command.Is(option, "redirect") && len(options) > 1:
			options = options[1:]
			id, ok := protocol.ParseInt(options[0])
			switch {
			case t.Redirect != 0:
				return nil, protocol.Error("ERR A client can only redirect to a single other client")
			case !ok:
				return nil, protocol.ErrNotInteger
			case f.Callers.Caller(id) == nil:
				return nil, protocol.Error("ERR The client ID you want redirect to does not exist")
			}
			t.Redirect = id
		default:
			return nil, protocol.ErrSyntax
		}
	}
	return t, nil
}

func (f Parts) startTracking(c *caller.Caller, t *tracking.Mode) {
	t.Notify = f.notifier(c, t)
	if c.Tracking.Store(t); c.AtEntry {
		return // the owners track for it
	}
	c.Store.OnRead = func(slot int, key []byte) {
		if t.Tracks(c.Caching) {
			f.Table.Read(c.ID, slot, key)
		}
	}
	f.Table.Join(&tracking.Client{ID: c.ID, Session: c.Store, NoLoop: t.NoLoop, Broadcast: t.Broadcast, Prefixes: t.Prefixes, Notify: t.Notify})
}

func (f Parts) stopTracking(c *caller.Caller) {
	c.Caching = false
	if c.Tracking.Swap(nil) != nil {
		c.Store.OnRead = nil
		f.Table.Leave(c.ID)
	}
}

// notifier returns the function that delivers the connection's notices under t.
func (f Parts) notifier(c *caller.Caller, t *tracking.Mode) func([][]byte, tracking.Cause) {
	if t.Redirect == 0 {
		return func(keys [][]byte, cause tracking.Cause) { invalidate(c, keys, cause) }
	}
	return func(keys [][]byte, cause tracking.Cause) {
		if target := f.Callers.Caller(t.Redirect); target != nil {
			invalidate(target, keys, cause)
			return
		}
		if t.Broken.Store(true); c.Resp3.Load() {
			out := protocol.Writer{Resp3: true}
			out.Push(2)
			command.WriteInt(&out, "tracking-redir-broken", t.Redirect)
			c.Push(out.Buf, nil, 0)
		}
	}
}

// invalidate tells the client that keys are stale, or every key if there are none. RESP2
// has room for that only on a connection that is subscribed.
func invalidate(c *caller.Caller, keys [][]byte, cause tracking.Cause) {
	size := 80
	for _, key := range keys {
		size += 16 + len(key)
	}
	out := protocol.Writer{Buf: make([]byte, 0, size), Resp3: c.Resp3.Load() || c.Forwarded}
	switch {
	case out.Resp3:
		out.Push(2)
		out.BulkString("invalidate")
	case c.Subscriptions.Active():
		out.Push(3)
		command.WriteStrings(&out, "message", "__redis__:invalidate")
	default:
		return
	}
	if len(keys) == 0 {
		out.Null()
	} else {
		out.Array(len(keys))
	}
	for _, key := range keys {
		out.Bulk(key)
	}
	c.Push(out.Buf, cause.Stream, cause.Seq)
}

func clientCaching(c command.Call, args [][]byte) error {
	switch t, yes := c.Caller().Tracking.Load(), command.Is(args[2], "yes"); {
	case t == nil:
		return protocol.Error("ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN or OPTOUT mode enabled")
	case !yes && !command.Is(args[2], "no"):
		return protocol.ErrSyntax
	case yes && !t.OptIn:
		return protocol.Error("ERR CLIENT CACHING YES is only valid when tracking is enabled in OPTIN mode.")
	case !yes && !t.OptOut:
		return protocol.Error("ERR CLIENT CACHING NO is only valid when tracking is enabled in OPTOUT mode.")
	}
	c.Caller().Caching = true
	return command.OK(c, args)
}

func clientGetRedir(c command.Call, _ [][]byte) error {
	c.Out().Int(c.Caller().Tracking.Load().RedirectID())
	return nil
}

func clientTrackingInfo(c command.Call, _ [][]byte) error {
	t, out := c.Caller().Tracking.Load(), c.Out()
	flags, prefixes := []string{"off"}, []string(nil)
	if t != nil {
		prefixes = t.Prefixes
		flags = flagsOf(t, c.Caller().Caching)
	}
	out.Map(3)
	out.BulkString("flags")
	out.Set(len(flags))
	command.WriteStrings(out, flags...)
	command.WriteInt(out, "redirect", t.RedirectID())
	out.BulkString("prefixes")
	out.Array(len(prefixes))
	command.WriteStrings(out, prefixes...)
	return nil
}

func flagsOf(t *tracking.Mode, caching bool) []string {
	flags := []string{"on"}
	add := func(flag string, applies bool) {
		if applies {
			flags = append(flags, flag)
		}
	}
	add("bcast", t.Broadcast)
	add("optin", t.OptIn)
	add("caching-yes", t.OptIn && caching)
	add("optout", t.OptOut)
	add("caching-no", t.OptOut && caching)
	add("noloop", t.NoLoop)
	add("broken_redirect", t.Broken.Load())
	return flags
}

// broadcastKeys is "*" for a CLIENT TRACKING with BCAST, which would tell the names of all keys.
func broadcastKeys(args [][]byte) []byte {
	if slices.ContainsFunc(args[3:], func(arg []byte) bool { return command.Is(arg, "bcast") }) {
		return []byte("*")
	}
	return nil
}
