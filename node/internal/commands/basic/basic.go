// Package basic holds the commands with which a client opens, tests and ends its connection.
package basic

import (
	"bytes"
	"fmt"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Parts are what the commands use.
type Parts struct {
	Auth      *auth.Service
	Gate      *gate.Gate
	Clustered bool
}

// Family returns the commands.
func Family(f Parts) command.Family {
	const (
		quick     = command.Anytime | store.Fast
		handshake = quick | store.NoScript | store.NoAuth | store.AllowBusy
	)
	return command.Family{Rows: []command.Row{
		command.New("ping", -1, store.Fast, "connection", "Answers PONG, or the message given.", ping).
			With(command.LockFree|command.WhileListening).Tipped("request_policy:all_shards", "response_policy:all_succeeded"),
		command.New("echo", 2, quick, "connection", "Answers the message given.", echo).With(command.LockFree),
		command.New("quit", -1, handshake, "connection", "Closes the connection after its replies.", quit).
			With(command.WhileListening | command.NotQueued | command.Stateful),
		command.New("hello", -1, handshake, "connection", "Chooses the protocol version and describes the node.", f.hello).
			With(command.LockFree | command.Stateful).Hiding(command.AfterAuth),
		command.New("readonly", 1, quick, "cluster", "Lets this connection read from a replica.", setReadOnly(true)).With(command.Stateful),
		command.New("readwrite", 1, quick, "cluster", "Undoes READONLY.", setReadOnly(false)).With(command.Stateful),
		command.New("asking", 1, store.Fast, "cluster", "Has no effect: slots move whole, so Shoal never answers ASK.", command.OK).With(command.Stateful),
	}}
}

func ping(c command.Call, args [][]byte) error {
	switch {
	case len(args) > 2:
		return protocol.WrongArity("ping")
	case c.Caller().Listening():
		c.Out().Array(2)
		c.Out().BulkString("pong")
		c.Out().Bulk(bytes.Join(args[1:], nil))
	case len(args) == 1:
		c.Out().Simple("PONG")
	default:
		c.Out().Bulk(args[1])
	}
	return nil
}

func echo(c command.Call, args [][]byte) error {
	c.Out().Bulk(args[1])
	return nil
}

func quit(c command.Call, args [][]byte) error {
	c.Caller().Quit()
	return command.OK(c, args)
}

func setReadOnly(on bool) command.Handler {
	return func(c command.Call, args [][]byte) error {
		c.Caller().ReadOnly.Store(on)
		return command.OK(c, args)
	}
}

func (f Parts) hello(c command.Call, args [][]byte) error {
	version := c.Caller().Protocol()
	if len(args) > 1 {
		var ok bool
		if version, ok = protocol.ParseInt(args[1]); !ok {
			return protocol.Error("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return protocol.Error("NOPROTO unsupported protocol version")
		}
	}
	if err := f.helloOptions(c.Caller(), args[min(2, len(args)):]); err != nil {
		return err
	}
	c.Caller().Resp3.Store(version == 3)
	c.Out().Resp3 = version == 3

	role := "master"
	if f.Gate.Peek().Role == gate.Replica && !c.Caller().Proxied {
		role = "replica"
	}
	out := c.Out()
	out.Map(7)
	// redis-py keeps no local copies for a server of another name. INFO tells that this is Shoal.
	command.WriteStrings(out, "server", "redis", "version", command.Dialect, "proto")
	out.Int(version)
	out.BulkString("id")
	out.Int(c.Caller().ID)
	command.WriteStrings(out, "mode", command.Mode(f.Clustered && !c.Caller().Proxied), "role", role, "modules")
	out.Array(0)
	return nil
}

func (f Parts) helloOptions(c *caller.Caller, options [][]byte) error {
	var name []byte
	var login [][]byte
	for len(options) > 0 {
		switch {
		case command.Is(options[0], "auth") && len(options) >= 3:
			login, options = options[1:3], options[3:]
		case command.Is(options[0], "setname") && len(options) >= 2:
			name, options = options[1], options[2:]
		default:
			return fmt.Errorf("Syntax error in HELLO option '%.128s'", options[0]) //nolint:staticcheck // Redis's text
		}
	}
	if err := caller.CheckLabel("Client names", name); err != nil {
		return err
	}
	if login != nil {
		if err := f.Auth.Login(c, login[0], login[1]); err != nil {
			return err
		}
	}
	if f.Auth.User(c) == nil {
		return protocol.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> " +
			"option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	if name != nil {
		c.EditProfile(func(p *caller.Profile) { p.Name = string(name) })
	}
	return nil
}
