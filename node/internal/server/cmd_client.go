package server

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/pubsub"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// maxLabel bounds a client's name and those of its library, which live as long as it does.
const maxLabel = 1024

func clientCommands() []Command {
	const own, admin = anytime | store.NoScript, anytime | store.NoScript | store.Admin
	return []Command{
		row("client|id", 2, own, "connection", "Returns the connection's id.", clientID),
		row("client|setname", 3, own, "connection", "Names the connection.", clientSetName),
		row("client|getname", 2, own, "connection", "Returns the connection's name.", clientGetName),
		row("client|setinfo", 4, own, "connection", "Records the client library's name or version.", clientSetInfo),
		row("client|info", 2, own, "connection", "Describes this connection.", clientInfo),
		row("client|list", -2, admin, "connection", "Describes the node's connections.", clientList),
		row("client|kill", -3, admin, "connection", "Closes the connections that match.", clientKill),
		row("client|reply", 3, own, "connection", "Turns replies on or off, or skips the next.", clientReply),
		row("client|unblock", -3, admin, "connection", "Ends another connection's blocking command.", clientUnblock),
		row("client|pause", -3, admin, "connection", "Holds all commands, or all writes, for a time.", clientPause),
		row("client|unpause", 2, admin, "connection", "Ends a pause.", clientUnpause),
		row("client|no-evict", 3, admin, "connection", "Exempts this connection from maxmemory-clients.",
			clientSwitch(func(p *profile, on bool) { p.noEvict = on })),
		row("client|no-touch", 3, own, "connection", "Keeps this connection's reads from counting as uses of a key.",
			clientSwitch(func(p *profile, on bool) { p.noTouch = on })),
	}
}

func (c *Conn) editProfile(edit func(*profile)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(&c.profile)
	c.session.NoTouch = c.profile.noTouch
}

func (c *Conn) readProfile() profile {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.profile
}

// checkLabel keeps out of CLIENT LIST whatever could pass for another field or line.
func checkLabel(what string, label []byte) error {
	if len(label) > maxLabel {
		return fmt.Errorf("%s cannot be longer than %d bytes", what, maxLabel)
	}
	if bytes.ContainsFunc(label, func(r rune) bool { return r < '!' || r > '~' }) {
		return protocol.Error("ERR " + what + " cannot contain spaces, newlines or special characters.")
	}
	return nil
}

func (c *Conn) setName(name []byte) error {
	err := checkLabel("Client names", name)
	if err == nil {
		c.editProfile(func(p *profile) { p.name = string(name) })
	}
	return err
}

func clientID(c *Conn, _ [][]byte) error {
	c.Out().Int(c.id)
	return nil
}

func clientSetName(c *Conn, args [][]byte) error {
	c.Out().OK()
	return c.setName(args[2])
}

func clientGetName(c *Conn, _ [][]byte) error {
	if name := c.readProfile().name; name != "" {
		c.Out().BulkString(name)
	} else {
		c.Out().Null()
	}
	return nil
}

func clientSetInfo(c *Conn, args [][]byte) error {
	isName := is(args[2], "lib-name")
	if !isName && !is(args[2], "lib-ver") {
		return protocol.Error(fmt.Sprintf("ERR Unrecognized option '%.128s'", args[2]))
	}
	if err := checkLabel(string(args[2]), args[3]); err != nil {
		return err
	}
	c.editProfile(func(p *profile) {
		if isName {
			p.libName = string(args[3])
		} else {
			p.libVersion = string(args[3])
		}
	})
	return replyOK(c, args)
}

func clientSwitch(set func(p *profile, on bool)) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		on := is(args[2], "on")
		if !on && !is(args[2], "off") {
			return protocol.ErrSyntax
		}
		c.editProfile(func(p *profile) { set(p, on) })
		return replyOK(c, args)
	}
}

func clientReply(c *Conn, args [][]byte) error {
	switch {
	case is(args[2], "on"):
		c.replies = repliesOn
	case is(args[2], "off"):
		c.replies = repliesOff
	case !is(args[2], "skip"):
		return protocol.ErrSyntax
	case c.replies != repliesOff:
		c.replies = skipNext
	}
	return replyOK(c, args)
}

func clientUnblock(c *Conn, args [][]byte) error {
	cause := errUnblockedTimeout
	switch {
	case len(args) > 4:
		return protocol.ErrSyntax
	case len(args) == 3 || is(args[3], "timeout"):
	case is(args[3], "error"):
		cause = errUnblocked
	default:
		return protocol.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, ok := protocol.ParseInt(args[2])
	if !ok {
		return protocol.ErrNotInteger
	}
	if other := c.server.client(id); other != nil && other.interrupt(cause) {
		c.Out().Int(1)
	} else {
		c.Out().Int(0)
	}
	return nil
}

func clientInfo(c *Conn, _ [][]byte) error {
	c.last.Store(c.run.cmd)
	c.Out().Verbatim(c.describe(time.Now()))
	return nil
}

func clientList(c *Conn, args [][]byte) error {
	c.last.Store(c.run.cmd)
	match := func(*Conn) bool { return true }
	switch {
	case len(args) == 2:
	case len(args) == 4 && is(args[2], "type"):
		var err error
		if match, err = typeFilter(args[3]); err != nil {
			return err
		}
	case len(args) > 3 && is(args[2], "id"):
		ids := map[int64]bool{}
		for _, arg := range args[3:] {
			id, ok := protocol.ParseInt(arg)
			if !ok {
				return protocol.Error("ERR Invalid client ID")
			}
			ids[id] = true
		}
		match = func(other *Conn) bool { return ids[other.id] }
	default:
		return protocol.ErrSyntax
	}
	clients, now := c.server.clients(), time.Now()
	slices.SortFunc(clients, func(a, b *Conn) int { return cmp.Compare(a.id, b.id) })
	var list strings.Builder
	for _, other := range clients {
		if match(other) {
			list.WriteString(other.describe(now))
		}
	}
	c.Out().Verbatim(list.String())
	return nil
}

// describe returns the connection's line in CLIENT LIST.
func (c *Conn) describe(now time.Time) string {
	p := c.readProfile()
	t := c.tracker.Load()
	flags := chosen([]byte("PxbtRBreT"), c.subs.Active(), c.queued.Load() > 0,
		c.blocked(), t != nil, t != nil && t.broken.Load(), t != nil && t.broadcast, c.readOnly.Load(), p.noEvict, p.noTouch)
	if c.monitoring.Load() {
		flags = append([]byte("O"), flags...)
	}
	subs, _ := c.server.broker.hub.Describe(&c.subs)
	last := "NULL"
	if cmd := c.last.Load(); cmd != nil {
		last = cmd.spec.Name
	}
	idle := time.Duration(c.server.clock(now) - c.lastActive.Load())
	return fmt.Sprintf("id=%d addr=%s laddr=%s fd=%d name=%s age=%d idle=%d flags=%s db=0 sub=%d psub=%d ssub=%d "+
		"multi=%d omem=%d tot-mem=%d cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s\n",
		c.id, c.socket.RemoteAddr(), c.socket.LocalAddr(), c.outbox.fd, p.name, now.Sub(c.created)/time.Second,
		idle/time.Second, cmp.Or(string(flags), "N"), subs[pubsub.Channel], subs[pubsub.Pattern], subs[pubsub.Shard],
		c.queued.Load()-1, c.outbox.unsent(), c.holding(now).total, last, c.userName(), t.redirectID(),
		c.protocolVersion(), p.libName, p.libVersion)
}

func clientKill(c *Conn, args [][]byte) error {
	if len(args) == 3 {
		match, _ := c.killFilter([]byte("addr"), args[2])
		if c.server.kill(match) == 0 {
			return protocol.Error("ERR No such client")
		}
		return replyOK(c, args)
	}
	if len(args)%2 != 0 {
		return protocol.ErrSyntax
	}
	var filters []func(*Conn) bool
	skipMe := true
	for pair := range slices.Chunk(args[2:], 2) {
		if is(pair[0], "skipme") && (is(pair[1], "yes") || is(pair[1], "no")) {
			skipMe = is(pair[1], "yes")
			continue
		}
		filter, err := c.killFilter(pair[0], pair[1])
		if err != nil {
			return err
		}
		filters = append(filters, filter)
	}
	c.Out().Int(c.server.kill(func(other *Conn) bool {
		return (other != c || !skipMe) && !slices.ContainsFunc(filters, func(match func(*Conn) bool) bool { return !match(other) })
	}))
	return nil
}

func (s *Server) kill(match func(*Conn) bool) (killed int64) {
	for _, c := range s.clients() {
		if match(c) {
			c.quit()
			killed++
		}
	}
	return killed
}

func (c *Conn) killFilter(name, value []byte) (func(*Conn) bool, error) {
	n, isInt := protocol.ParseInt(value)
	switch {
	case is(name, "id"):
		if !isInt || n < 1 {
			return nil, protocol.Error("ERR client-id should be greater than 0")
		}
		return func(c *Conn) bool { return c.id == n }, nil
	case is(name, "maxage"):
		if !isInt || n < 1 {
			return nil, protocol.Error("ERR maxage should be greater than 0")
		}
		return func(c *Conn) bool { return int64(time.Since(c.created)/time.Second) >= n }, nil
	case is(name, "addr"):
		return func(c *Conn) bool { return c.socket.RemoteAddr().String() == string(value) }, nil
	case is(name, "laddr"):
		return func(c *Conn) bool { return c.socket.LocalAddr().String() == string(value) }, nil
	case is(name, "type"):
		return typeFilter(value)
	case is(name, "user"):
		if c.server.users.Load().Find(string(value)) == nil {
			return nil, protocol.Error(fmt.Sprintf("ERR No such user '%.128s'", value))
		}
		return func(c *Conn) bool { return c.userName() == string(value) }, nil
	}
	return nil, protocol.ErrSyntax
}

func typeFilter(kind []byte) (func(*Conn) bool, error) {
	switch {
	case is(kind, "normal"), is(kind, "pubsub"):
		return func(c *Conn) bool { return c.subs.Active() == is(kind, "pubsub") }, nil
	case is(kind, "master"), is(kind, "replica"), is(kind, "slave"):
		return func(*Conn) bool { return false }, nil
	}
	return nil, protocol.Error(fmt.Sprintf("ERR Unknown client type '%.128s'", kind))
}
