package server

import (
	"strings"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// step dispatches a request for a command that needs more than a handler: it is
// routed by slot, or has no single reply. It returns false as dispatch does.
type step func(c *Conn, r *request) (done bool)

// route gives the named commands a step in place of the usual dispatch.
func (s *Server) route(how step, names ...string) {
	for _, name := range names {
		cmd := s.commands.byName[name]
		cmd.step, cmd.keyed = how, cmd.spec.Keys != store.KeyRange{}
	}
}

// restricted reports whether the connection is in a mode that changes what commands do.
func (c *Conn) restricted() bool { return c.txn != nil || c.listening() }

// listening reports whether the client takes every reply for a message, as a subscriber does in RESP2.
func (c *Conn) listening() bool { return c.subs.Active() && !c.resp3.Load() }

// intercept handles a request that is refused or on a restricted connection, unless it is to run as usual.
func (c *Conn) intercept(r *request) (done, handled bool) {
	switch {
	case r.refusal != "" && r.name() == "exec":
		c.discard()
		c.reject(r, abortedBecause+strings.TrimPrefix(string(r.refusal), "ERR "))
		return true, true
	case c.txn != nil:
		return c.enqueue(r)
	case r.refusal != "":
		return false, false
	}
	switch r.cmd.spec.Name {
	case "subscribe", "psubscribe", "ssubscribe", "unsubscribe", "punsubscribe", "sunsubscribe", "ping", "quit", "reset":
		return false, false
	}
	c.reject(r, "ERR Can't execute '"+r.cmd.spec.Name+"': only (P|S)SUBSCRIBE / (P|S)UNSUBSCRIBE / PING / QUIT / RESET are allowed in this context")
	return true, true
}

// permit enters the gate under a View that allows the request. If it cannot, it
// returns a refusal, or else has suspended the connection.
func (c *Conn) permit(r *request) (refusal string, allowed bool) {
	if !c.admitted(r) {
		if refusal, allowed = c.reroute(r); !allowed {
			return refusal, false
		}
	}
	c.heldSince = time.Time{}
	return "", true
}

// callRouted runs one of the node's commands inside the gate, where its slot is served.
func callRouted(c *Conn, r *request) (done bool) {
	refusal, allowed := c.permit(r)
	if allowed {
		c.call(r)
	} else if refusal != "" {
		c.reject(r, refusal)
	}
	return allowed || refusal != ""
}

// runInto runs one of the node's commands as a part of another, with its reply on out.
func (c *Conn) runInto(out *protocol.Writer, cmd *command, args [][]byte) error {
	own := c.ws.out
	c.ws.out = *out
	c.nested++
	start, err := len(out.Buf), cmd.run(c, args)
	if wait := c.postponed; wait != nil {
		c.postponed = nil
		err = wait(expired)
	}
	c.nested--
	if err != nil {
		c.ws.out.Buf = c.ws.out.Buf[:start]
	}
	written := c.ws.out
	c.ws.out, c.ws.out.Resp3 = own, c.resp3.Load()
	*out = written
	return err
}

// lockFree reports whether one of the node's commands may run while its
// connection holds slots' locks.
func (cmd *command) lockFree() bool {
	switch cmd.spec.Group {
	case "connection", "pubsub", "transactions":
		return true
	}
	return cmd.spec.Name == "time" || cmd.spec.Name == "cluster|keyslot"
}
