package route

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shoal-cache/shoal/client/internal/pipe"
	"github.com/shoal-cache/shoal/client/internal/resp"
)

const heartbeatEvery = time.Second

// hello follows each command on a Line, since those have no reply unless they fail. Every user
// may send it, also to a node that is busy, and it tells the node's role.
var hello = resp.Command("HELLO", "3")

var errNotMaster = errors.New("the node is not a master")

// Line is a connection on which a subscriber listens. It closes itself when its node falls silent.
type Line struct {
	node   *node
	conn   *pipe.Conn
	config LineConfig
}

// LineConfig says what a Line is for. Its functions must not block.
type LineConfig struct {
	// MasterOnly closes the Line if its node is a replica, which may miss a shard's messages unawares.
	MasterOnly bool
	OnPush     func(*Line, resp.Value)
	OnEnd      func(*Line) // it comes once, and after the last push
}

// Route returns the address of a slot's master. If that is in trouble, and need not be the one, any other node will do.
func (r *Router) Route(slot int, masterOnly bool) string {
	n := r.pick(&Request{Slot: slot})
	if n.troubled() && !masterOnly {
		n = r.informants()[0]
	}
	return n.addr
}

// Comings rises whenever the map shows that a node has failed, come back, joined or left.
func (r *Router) Comings() uint64 { return r.comings.Load() }

// Listen starts to connect to addr and returns at once.
func (r *Router) Listen(addr string, config LineConfig) (*Line, error) {
	l := &Line{node: r.node(addr), config: config}
	settings := r.pipeConfig()
	settings.OnPush = func(push resp.Value) { config.OnPush(l, push) }
	var err error
	if l.conn, err = l.node.hold(settings); err != nil {
		return nil, err
	}
	go l.keep()
	return l, nil
}

// keep sends heartbeats until the Line ends.
func (l *Line) keep() {
	defer l.config.OnEnd(l)
	defer l.node.giveBack(l.conn, false)
	for {
		select {
		case <-l.conn.Ended():
			return
		case <-time.After(heartbeatEvery):
		}
		if l.dropped() {
			l.conn.Close(errors.New("the node has left the cluster"))
			continue
		}
		_ = l.Send().Wait(context.Background()) // a failure ends the Line
	}
}

// dropped reports whether the cluster has disowned the node. It may still answer, but it hears no messages.
func (l *Line) dropped() bool {
	l.node.router.mu.Lock()
	defer l.node.router.mu.Unlock()
	return l.node.role == dropped && !l.node.router.owns(l.node)
}

// Close ends the Line. It does not wait.
func (l *Line) Close() { l.conn.Close(ErrClosed) }

// Sent is a command on its way through a Line. Nobody need wait for it.
type Sent struct {
	line *Line
	call *pipe.Call
	err  error
}

// Send queues a command such as SUBSCRIBE, or with no arguments just a heartbeat. It does not block.
func (l *Line) Send(args ...string) Sent {
	wire := hello
	if len(args) > 0 {
		wire = append(resp.Command(args...), hello...)
	}
	call, err := l.conn.SendMany(nil, wire, pipe.UntilSuccess)
	return Sent{l, call, err}
}

// Outcome is what became of a command on a Line.
type Outcome struct {
	Refusal resp.Value // an error reply that no retry will cure
	Err     error      // any other failure
	Retry   bool       // Err may pass; the map has been corrected, or asked for
}

// Wait returns once the command has been confirmed, or has failed.
func (s Sent) Wait(ctx context.Context) Outcome {
	l, r := s.line, s.line.node.router
	result := pipe.Result{Err: s.err}
	if s.call != nil {
		limit := r.config.Timeout
		defer time.AfterFunc(limit, func() { l.conn.Close(fmt.Errorf("no reply for %v", limit)) }).Stop()
		result = s.call.Wait(ctx)
	}
	// The first reply is the command's error, or else that to hello.
	if result.Reply = result.Reply.At(0); l.config.MasterOnly && !r.Standalone() && result.Reply.Field("role").String() == "replica" {
		result.Err = errNotMaster
		l.conn.Close(errNotMaster)
	}
	switch v := judge(&result, false, l.node.addr); v.action {
	case deliver:
		if hasPrefix(result.Reply, "BUSY") { // with a script
			return Outcome{Err: v.cause, Retry: true}
		}
		if result.Reply.Kind == resp.Error {
			return Outcome{Refusal: result.Reply}
		}
		return Outcome{}
	case moved:
		r.Redirects.Add(1)
		r.learn(v.slot, r.node(v.addr))
		return Outcome{Err: v.cause, Retry: true}
	default:
		// A Line that was closed on purpose has ErrClosed too, and says nothing of its node or of the client.
		closed := errors.Is(v.cause, ErrClosed)
		if !closed && ctx.Err() == nil {
			l.node.noteTrouble()
			r.requestMap()
		}
		return Outcome{Err: fmt.Errorf("%s: %w", l.node.addr, v.cause), Retry: v.action != reject || closed}
	}
}
