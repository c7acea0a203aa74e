package route

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/client/internal/pipe"
	"github.com/shoal-cache/shoal/client/internal/resp"
)

// A transaction is one request: MULTI, its commands and EXEC leave together, so it can share
// a connection, and is redirected and retried as a whole.
//
// A script goes as a transaction too. It may return any error, also after it has written, and a
// TRYAGAIN or MOVED of its own must not be taken for the server's. In a transaction the server's
// comes in place of EXEC's array, and the script's inside it.

var (
	multi   = resp.Command("MULTI")
	exec    = resp.Command("EXEC")
	unwatch = resp.Command("UNWATCH")
)

// Transaction returns a request that runs commands as one. Its Reply is that of EXEC,
// or the error with which a command was refused.
func Transaction(commands ...[]string) Request {
	size := len(multi) + len(exec)
	for _, args := range commands {
		size += resp.Size(args)
	}
	wire := append(make([]byte, 0, size), multi...)
	for _, args := range commands {
		wire = resp.AppendCommand(wire, args)
	}
	return Request{Wire: append(wire, exec...), expect: pipe.Expect(len(commands) + 2)}
}

// Script returns a request for a command such as EVAL. Its Reply is the script's.
func Script(args []string) Request {
	req := Transaction(args)
	req.script = true
	return req
}

func (req *Request) unwrapScript() {
	req.Wire, req.script, req.expect = req.Wire[len(multi):len(req.Wire)-len(exec)], false, pipe.OneReply
}

// judgeTransaction is judge for the replies from MULTI to EXEC. It leaves in result the one that counts.
func (r *Router) judgeTransaction(req *Request, result *pipe.Result, from string) verdict {
	replies := result.Reply.Elems
	opened, queued, executed := replies[0], replies[1:len(replies)-1], replies[len(replies)-1]
	switch {
	case opened.Kind == resp.Error && req.script: // so it has run by itself
		r.multiDenied.Store(hasPrefix(opened, "NOPERM"))
		result.Reply = queued[0]
	case opened.Kind == resp.Error && req.Write:
		r.multiAllowed.Store(false)
		return verdict{action: unknown, cause: fmt.Errorf("the commands ran one by one, after: %s", opened)}
	case opened.Kind == resp.Error:
		result.Reply = opened
	case executed.Kind == resp.Error:
		result.Reply = whyAborted(queued, executed)
		// A Redis that is full queues nothing, though it runs a script that frees memory.
		if req.script && (hasPrefix(result.Reply, "OOM") || hasPrefix(result.Reply, "NOPERM")) {
			return verdict{action: sendBare}
		}
	case req.script:
		if result.Reply = executed.At(0); !speaksForScript(result.Reply) {
			return verdict{action: deliver}
		}
	default:
		result.Reply = executed
	}
	return judge(result, req.Write, from)
}

// speaksForScript recognises the errors that Shoal puts in the place of a script's reply: it has stopped a long
// script that had not written, or cannot tell a write's fate. A script may use the same codes, so the words count.
func speaksForScript(reply resp.Value) bool {
	if hasPrefix(reply, "TIMEOUT ") {
		return strings.HasSuffix(reply.String(), "may or may not have been applied")
	}
	return hasPrefix(reply, "TRYAGAIN Script stopped")
}

// whyAborted finds the error behind that of EXEC.
func whyAborted(queued []resp.Value, executed resp.Value) resp.Value {
	if i := slices.IndexFunc(queued, func(v resp.Value) bool { return v.Kind == resp.Error }); i >= 0 {
		return queued[i]
	}
	if why, found := strings.CutPrefix(executed.String(), "EXECABORT Transaction discarded because of: "); found {
		if code, _, _ := strings.Cut(why, " "); code == strings.ToUpper(code) {
			executed.Bytes = []byte(why)
		}
	}
	return executed
}

func hasPrefix(v resp.Value, text string) bool {
	return v.Kind == resp.Error && strings.HasPrefix(v.String(), text)
}

// CheckMulti makes sure, once, that the user may begin a transaction. A server that refuses MULTI
// runs the commands behind it all the same. The request that it returns has failed if not.
func (r *Router) CheckMulti(ctx context.Context, slot int) (req Request) {
	if !r.multiAllowed.Load() {
		req = Transaction()
		req.Slot = slot
		r.Do(ctx, &req)
		r.multiAllowed.Store(req.Err == nil && req.Reply.Kind != resp.Error)
	}
	return req
}

// Watch is a connection on which keys are watched. It must end with Exec or Abandon.
type Watch struct {
	router *Router
	node   *node
	conn   *pipe.Conn
	asking bool
}

// Watch runs a WATCH on a connection of its own, for which it waits if the node has none to spare.
// It returns nil if the request has failed.
func (r *Router) Watch(ctx context.Context, req *Request) *Watch {
	for start := time.Now(); r.admit(ctx, req); r.pause(ctx, req.backoff()) {
		w := &Watch{router: r, node: r.pick(req), asking: req.asking}
		var err error
		if w.conn, err = w.node.borrow(true); err != nil {
			if req.failures++; time.Since(start) >= r.config.Timeout {
				req.Err = unavailable(err)
				return nil
			}
			continue
		}
		result := w.attempt(ctx, req)
		done := r.handleResult(ctx, req, w.node, &result, start)
		if done && req.Err == nil && req.Reply.Kind != resp.Error {
			return w
		}
		w.node.giveBack(w.conn, false) // some keys may be watched
		if done {
			break
		}
	}
	return nil
}

// attempt has a limit of its own, since nothing else would notice that just this connection has died.
func (w *Watch) attempt(ctx context.Context, req *Request) pipe.Result {
	limit := w.router.config.Timeout
	defer time.AfterFunc(limit, func() { w.conn.Close(fmt.Errorf("no reply for %v", limit)) }).Stop()
	return w.router.attempt(ctx, w.conn, req)
}

// Exec runs a transaction. It returns false if that was not applied for a reason that may
// pass, such as a failover. The watch is gone then, so the caller has to begin again.
func (w *Watch) Exec(ctx context.Context, req *Request) (done bool) {
	r := w.router
	if !r.admit(ctx, req) {
		w.Abandon()
		return true
	}
	req.asking = w.asking
	result := w.attempt(ctx, req)
	done = r.handleResult(ctx, req, w.node, &result, time.Now())
	w.node.giveBack(w.conn, req.Err == nil && req.Reply.Kind != resp.Error)
	return done
}

// Abandon ends the watch.
func (w *Watch) Abandon() {
	_, err := w.conn.Send(nil, unwatch) // the next user's commands come after it
	w.node.giveBack(w.conn, err == nil)
}
