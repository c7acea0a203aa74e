package client

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
)

// spec is what the server's COMMAND table says about a command.
type spec struct {
	name                                    string // in capitals, as for [Event]
	readOnly, writes, blocking, movableKeys bool
	runsScript                              bool
	firstKey, lastKey, keyStep              int
	subcommands                             map[string]*spec
}

// stateful commands change the connection, or depend on what it did before, and
// a connection is shared by all callers. A test in package node holds this to the server's rows.
var stateful = map[string]bool{
	"asking": true, "auth": true, "hello": true, "quit": true, "reset": true, "select": true,
	"readonly": true, "readwrite": true, "monitor": true, "sync": true, "psync": true, "replconf": true,
	"multi": true, "exec": true, "discard": true, "watch": true, "unwatch": true, "wait": true, "waitaof": true,
	"subscribe": true, "psubscribe": true, "ssubscribe": true,
	"unsubscribe": true, "punsubscribe": true, "sunsubscribe": true,
	"client|reply": true, "client|tracking": true, "client|caching": true, "script|debug": true,
	"feed|start": true, "feed|add": true, "feed|check": true, "feed|next": true,
}

func parseSpec(row resp.Value) *spec {
	const flags, firstKey, lastKey, keyStep, subcommands = 2, 3, 4, 5, 9
	s := &spec{
		name:        strings.Replace(strings.ToUpper(row.At(0).String()), "|", " ", 1),
		firstKey:    int(row.At(firstKey).Int),
		lastKey:     int(row.At(lastKey).Int),
		keyStep:     max(int(row.At(keyStep).Int), 1),
		subcommands: map[string]*spec{},
	}
	for _, flag := range row.At(flags).Elems {
		switch flag.String() {
		case "readonly":
			s.readOnly = true
		case "write":
			s.writes = true
		case "blocking":
			s.blocking = true
		case "movablekeys":
			s.movableKeys = true
		}
	}
	for _, sub := range row.At(subcommands).Elems {
		s.subcommands[sub.At(0).String()] = parseSpec(sub)
	}
	return s
}

// specOf asks the server about each command once. A command that it does not
// describe, or may not describe to this user, counts as one that writes any key.
// MOVED still takes it to its node.
func (c *Client) specOf(ctx context.Context, addr string, args []string) (*spec, error) {
	if len(args) == 0 {
		return nil, errors.New("shoal: empty command")
	}
	name := strings.ToLower(args[0])
	var subname string
	if len(args) > 1 && len(args[1]) <= maxSubcommandName {
		subname = name + "|" + strings.ToLower(args[1])
	}
	if stateful[name] || stateful[subname] {
		return nil, fmt.Errorf("shoal: this %s needs a connection of its own, and the client's are shared", strings.ToUpper(name))
	}
	if s := scriptCommands[name]; s != nil {
		return s, nil
	}
	cached, _ := c.specs.Load(name)
	s, ok := cached.(*spec)
	if !ok {
		req := route.Request{Wire: resp.Command("COMMAND", "INFO", name), Slot: route.AnySlot, Addr: addr}
		if c.router.Do(ctx, &req); req.Err != nil {
			return nil, req.Err
		}
		row := req.Reply.At(0)
		if row.Kind != resp.Array { // not remembered, so that the server's table bounds ours
			return &spec{writes: true}, nil
		}
		s = parseSpec(row)
		c.specs.Store(name, s)
	}
	if sub := s.subcommands[subname]; sub != nil {
		return sub, nil
	}
	return s, nil
}

const maxSubcommandName = 32

// scriptCommands are known without asking, since a user who may not send COMMAND runs scripts too.
var scriptCommands = map[string]*spec{
	"eval": {name: "EVAL", runsScript: true}, "eval_ro": {name: "EVAL_RO", runsScript: true, readOnly: true},
	"evalsha": {name: "EVALSHA", runsScript: true}, "evalsha_ro": {name: "EVALSHA_RO", runsScript: true, readOnly: true},
	"fcall": {name: "FCALL", runsScript: true}, "fcall_ro": {name: "FCALL_RO", runsScript: true, readOnly: true},
}

// keysOf returns no keys for a malformed command, so that the server says why.
func (c *Client) keysOf(ctx context.Context, s *spec, args []string) (keys []string, err error) {
	if !s.movableKeys && !s.runsScript {
		last := s.lastKey
		if last < 0 {
			last += len(args)
		}
		for i := s.firstKey; i > 0 && i <= min(last, len(args)-1); i += s.keyStep {
			keys = append(keys, args[i])
		}
		return keys, nil
	}
	if s.runsScript {
		const count, first = 2, 3 // common enough to be spared the round trip below
		if len(args) > first {
			if n, err := strconv.Atoi(args[count]); err == nil && n > 0 && n <= len(args)-first {
				keys = args[first : first+n]
			}
		}
		return keys, nil
	}
	req := route.Request{Wire: resp.Command(append([]string{"COMMAND", "GETKEYS"}, args...)...), Slot: route.AnySlot}
	c.router.Do(ctx, &req)
	for _, key := range req.Reply.Elems {
		keys = append(keys, key.String())
	}
	return keys, req.Err
}
