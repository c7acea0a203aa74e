package server

import (
	"bytes"
	"fmt"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// dialect is the version of Redis whose replies Shoal gives. Clients choose their
// commands by it.
const dialect = "8.8.0"

func connectionCommands() []Command {
	const handshake = anytime | store.NoScript | store.Fast | store.NoAuth | store.AllowBusy
	return []Command{
		row("ping", -1, store.Fast, "connection", "Answers PONG, or the message given.", ping),
		row("echo", 2, anytime|store.Fast, "connection", "Answers the message given.", echo),
		row("select", 2, anytime|store.Fast, "connection", "Chooses database 0, the only one.", selectDB),
		row("quit", -1, handshake, "connection", "Closes the connection after its replies.", quit),
		row("reset", 1, handshake, "connection", "Makes the connection as good as new.", reset),
		row("hello", -1, handshake, "connection", "Chooses the protocol version and describes the node.", hello),
		row("auth", -2, handshake, "connection", "Logs in.", auth),
		row("readonly", 1, anytime|store.Fast, "cluster", "Lets this connection read from a replica.", setReadOnly(true)),
		row("readwrite", 1, anytime|store.Fast, "cluster", "Undoes READONLY.", setReadOnly(false)),
		row("asking", 1, store.Fast, "cluster", "Has no effect: slots move whole, so Shoal never answers ASK.", replyOK),
	}
}

func replyOK(c *Conn, _ [][]byte) error {
	c.Out().OK()
	return nil
}

func ping(c *Conn, args [][]byte) error {
	switch {
	case len(args) > 2:
		return protocol.WrongArity("ping")
	case c.listening():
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

func echo(c *Conn, args [][]byte) error {
	c.Out().Bulk(args[1])
	return nil
}

func selectDB(c *Conn, args [][]byte) error {
	switch db, ok := protocol.ParseInt(args[1]); {
	case !ok:
		return protocol.ErrNotInteger
	case db == 0:
		return replyOK(c, args)
	case c.server.opts.Config.Current().ClusterEnabled:
		return protocol.Error("ERR SELECT is not allowed in cluster mode")
	}
	return protocol.Error("ERR DB index is out of range")
}

func quit(c *Conn, args [][]byte) error {
	c.quitting.Store(true)
	return replyOK(c, args)
}

func reset(c *Conn, _ [][]byte) error {
	c.replies = repliesOn
	c.discard()
	if c.subs.Active() {
		c.server.broker.hub.Leave(&c.subs)
		c.takeMessages()
	}
	c.readOnly.Store(false)
	c.setResp3(false)
	c.stopTracking()
	c.server.monitors.set(c, false)
	c.account.Store(nil)
	c.editProfile(func(p *profile) { *p = profile{libName: p.libName, libVersion: p.libVersion} })
	c.Out().Simple("RESET")
	return nil
}

func setReadOnly(on bool) func(*Conn, [][]byte) error {
	return func(c *Conn, args [][]byte) error {
		c.readOnly.Store(on)
		return replyOK(c, args)
	}
}

func (c *Conn) setResp3(on bool) {
	c.resp3.Store(on)
	c.ws.out.Resp3 = on
}

func hello(c *Conn, args [][]byte) error {
	version := c.protocolVersion()
	if len(args) > 1 {
		var ok bool
		if version, ok = protocol.ParseInt(args[1]); !ok {
			return protocol.Error("ERR Protocol version is not an integer or out of range")
		}
		if version != 2 && version != 3 {
			return protocol.Error("NOPROTO unsupported protocol version")
		}
	}
	if err := helloOptions(c, args[min(2, len(args)):]); err != nil {
		return err
	}
	c.setResp3(version == 3)

	role := "master"
	if c.server.opts.Gate.Peek().Role == gate.Replica {
		role = "replica"
	}
	out := c.Out()
	out.Map(7)
	writeStrings(out, "server", "shoal", "version", dialect, "proto")
	out.Int(version)
	out.BulkString("id")
	out.Int(c.id)
	writeStrings(out, "mode", c.server.mode(), "role", role, "modules")
	out.Array(0)
	return nil
}

func helloOptions(c *Conn, options [][]byte) error {
	var name []byte
	var login [][]byte
	for len(options) > 0 {
		switch {
		case is(options[0], "auth") && len(options) >= 3:
			login, options = options[1:3], options[3:]
		case is(options[0], "setname") && len(options) >= 2:
			name, options = options[1], options[2:]
		default:
			return fmt.Errorf("Syntax error in HELLO option '%.128s'", options[0]) //nolint:staticcheck // Redis's text
		}
	}
	if err := checkLabel("Client names", name); err != nil {
		return err
	}
	if login != nil {
		if err := c.login(login[0], login[1]); err != nil {
			return err
		}
	}
	if c.user() == nil {
		return protocol.Error("NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO <proto> AUTH <user> <pass> " +
			"option can be used to authenticate the client and select the RESP protocol version at the same time")
	}
	if name != nil {
		return c.setName(name)
	}
	return nil
}

func (c *Conn) protocolVersion() int64 {
	if c.resp3.Load() {
		return 3
	}
	return 2
}

func (s *Server) mode() string {
	if s.opts.Config.Current().ClusterEnabled {
		return "cluster"
	}
	return "standalone"
}

func writeStrings(out *protocol.Writer, texts ...string) {
	for _, text := range texts {
		out.BulkString(text)
	}
}
