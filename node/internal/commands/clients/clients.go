// Package clients holds the subcommands of CLIENT that name, list and end connections.
package clients

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Parts are what the commands use.
type Parts struct {
	Callers caller.Directory
	Auth    *auth.Service
}

// filter picks callers.
type filter = func(*caller.Caller) bool

// Family returns the commands.
func Family(f Parts) command.Family {
	const own, admin = command.Anytime | store.NoScript, command.Anytime | store.NoScript | store.Admin
	return command.Family{Traits: command.LockFree | command.KeepsCaching, Rows: []command.Row{
		command.New("client|id", 2, own, "connection", "Returns the connection's id.", clientID),
		command.New("client|setname", 3, own, "connection", "Names the connection.", clientSetName),
		command.New("client|getname", 2, own, "connection", "Returns the connection's name.", clientGetName),
		command.New("client|setinfo", 4, own, "connection", "Records the client library's name or version.", clientSetInfo),
		command.New("client|info", 2, own, "connection", "Describes this connection.", clientInfo),
		command.New("client|list", -2, admin, "connection", "Describes the node's connections.", f.clientList),
		command.New("client|kill", -3, admin, "connection", "Closes the connections that match.", f.clientKill),
		command.New("client|unblock", -3, admin, "connection", "Ends another connection's blocking command.", f.clientUnblock),
		command.New("client|no-evict", 3, admin, "connection", "Exempts this connection from maxmemory-clients.",
			clientSwitch(func(p *caller.Profile, on bool) { p.NoEvict = on })),
		command.New("client|no-touch", 3, own, "connection", "Keeps this connection's reads from counting as uses of a key.",
			clientSwitch(func(p *caller.Profile, on bool) { p.NoTouch = on })),
	}}
}

func clientID(c command.Call, _ [][]byte) error {
	c.Out().Int(c.Caller().ID)
	return nil
}

func clientSetName(c command.Call, args [][]byte) error {
	if err := caller.CheckLabel("Client names", args[2]); err != nil {
		return err
	}
	c.Caller().EditProfile(func(p *caller.Profile) { p.Name = string(args[2]) })
	return command.OK(c, args)
}

func clientGetName(c command.Call, _ [][]byte) error {
	if name := c.Caller().Profile().Name; name != "" {
		c.Out().BulkString(name)
	} else {
		c.Out().Null()
	}
	return nil
}

func clientSetInfo(c command.Call, args [][]byte) error {
	isName := command.Is(args[2], "lib-name")
	if !isName && !command.Is(args[2], "lib-ver") {
		return protocol.Error(fmt.Sprintf("ERR Unrecognized option '%.128s'", args[2]))
	}
	if err := caller.CheckLabel(string(args[2]), args[3]); err != nil {
		return err
	}
	c.Caller().EditProfile(func(p *caller.Profile) {
		if isName {
			p.LibName = string(args[3])
		} else {
			p.LibVersion = string(args[3])
		}
	})
	return command.OK(c, args)
}

func clientSwitch(set func(p *caller.Profile, on bool)) command.Handler {
	return func(c command.Call, args [][]byte) error {
		on := command.Is(args[2], "on")
		if !on && !command.Is(args[2], "off") {
			return protocol.ErrSyntax
		}
		c.Caller().EditProfile(func(p *caller.Profile) { set(p, on) })
		return command.OK(c, args)
	}
}

func (f Parts) clientUnblock(c command.Call, args [][]byte) error {
	cause := caller.ErrTimedOut
	switch {
	case len(args) > 4:
		return protocol.ErrSyntax
	case len(args) == 3 || command.Is(args[3], "timeout"):
	case command.Is(args[3], "error"):
		cause = caller.ErrUnblocked
	default:
		return protocol.Error("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")
	}
	id, ok := protocol.ParseInt(args[2])
	if !ok {
		return protocol.ErrNotInteger
	}
	if other := f.Callers.Caller(id); other != nil && other.Unblock(cause) {
		c.Out().Int(1)
	} else {
		c.Out().Int(0)
	}
	return nil
}

func clientInfo(c command.Call, _ [][]byte) error {
	c.Out().Verbatim(c.Caller().Describe(time.Now()))
	return nil
}

func (f Parts) clientList(c command.Call, args [][]byte) error {
	match := func(*caller.Caller) bool { return true }
	switch {
	case len(args) == 2:
	case len(args) == 4 && command.Is(args[2], "type"):
		var err error
		if match, err = typeFilter(args[3]); err != nil {
			return err
		}
	case len(args) > 3 && command.Is(args[2], "id"):
		ids := map[int64]bool{}
		for _, arg := range args[3:] {
			id, ok := protocol.ParseInt(arg)
			if !ok {
				return protocol.Error("ERR Invalid client ID")
			}
			ids[id] = true
		}
		match = func(other *caller.Caller) bool { return ids[other.ID] }
	default:
		return protocol.ErrSyntax
	}
	clients, now := f.Callers.Callers(), time.Now()
	slices.SortFunc(clients, func(a, b *caller.Caller) int { return cmp.Compare(a.ID, b.ID) })
	var list strings.Builder
	for _, other := range clients {
		if match(other) {
			list.WriteString(other.Describe(now))
		}
	}
	c.Out().Verbatim(list.String())
	return nil
}

func (f Parts) clientKill(c command.Call, args [][]byte) error {
	if len(args) == 3 {
		match, _ := f.killFilter([]byte("addr"), args[2])
		if caller.Kill(f.Callers, match) == 0 {
			return protocol.Error("ERR No such client")
		}
		return command.OK(c, args)
	}
	if len(args)%2 != 0 {
		return protocol.ErrSyntax
	}
	var filters []filter
	skipMe := true
	for pair := range slices.Chunk(args[2:], 2) {
		if command.Is(pair[0], "skipme") && (command.Is(pair[1], "yes") || command.Is(pair[1], "no")) {
			skipMe = command.Is(pair[1], "yes")
			continue
		}
		match, err := f.killFilter(pair[0], pair[1])
		if err != nil {
			return err
		}
		filters = append(filters, match)
	}
	c.Out().Int(caller.Kill(f.Callers, func(other *caller.Caller) bool {
		skipped := skipMe && other == c.Caller()
		return !skipped && !slices.ContainsFunc(filters, func(match filter) bool { return !match(other) })
	}))
	return nil
}

func (f Parts) killFilter(name, value []byte) (filter, error) {
	n, isInt := protocol.ParseInt(value)
	switch {
	case command.Is(name, "id"):
		if !isInt || n < 1 {
			return nil, protocol.Error("ERR client-id should be greater than 0")
		}
		return func(c *caller.Caller) bool { return c.ID == n }, nil
	case command.Is(name, "maxage"):
		if !isInt || n < 1 {
			return nil, protocol.Error("ERR maxage should be greater than 0")
		}
		return func(c *caller.Caller) bool { return int64(time.Since(c.Created)/time.Second) >= n }, nil
	case command.Is(name, "addr"):
		return func(c *caller.Caller) bool { return c.RemoteAddr().String() == string(value) }, nil
	case command.Is(name, "laddr"):
		return func(c *caller.Caller) bool { return c.LocalAddr().String() == string(value) }, nil
	case command.Is(name, "type"):
		return typeFilter(value)
	case command.Is(name, "user"):
		if !f.Auth.Knows(string(value)) {
			return nil, protocol.Error(fmt.Sprintf("ERR No such user '%.128s'", value))
		}
		return func(c *caller.Caller) bool { return c.UserName() == string(value) }, nil
	}
	return nil, protocol.ErrSyntax
}

func typeFilter(kind []byte) (filter, error) {
	switch {
	case command.Is(kind, "normal"), command.Is(kind, "pubsub"):
		return func(c *caller.Caller) bool { return c.Subscriptions.Active() == command.Is(kind, "pubsub") }, nil
	case command.Is(kind, "master"), command.Is(kind, "replica"), command.Is(kind, "slave"):
		return func(*caller.Caller) bool { return false }, nil
	}
	return nil, protocol.Error(fmt.Sprintf("ERR Unknown client type '%.128s'", kind))
}
