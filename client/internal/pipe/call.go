package pipe

import (
	"context"
	"sync"

	"github.com/shoal-cache/shoal/client/internal/resp"
)

// Call is one command on its way through a Conn.
type Call struct {
	conn *Conn
	done chan struct{} // receives once, when result is final

	// Guarded by conn.mu.
	prefix, wire []byte
	withdrawn    bool

	expect    Expect
	prefixDue bool // the next reply answers the prefix
	result    Result
}

// Expect says which replies answer a Call. A positive number is how many. Unless
// it is OneReply, they become the elements of the Result's Reply.
type Expect int

const (
	OneReply Expect = 0
	// UntilSuccess takes errors, and then one reply that is none. It suits a command that
	// answers only if it fails, as SUBSCRIBE does, when one that never fails follows it.
	UntilSuccess Expect = -1
)

// take reports whether reply is the last for the call.
func (call *Call) take(reply resp.Value) bool {
	all := &call.result.Reply
	switch {
	case call.prefixDue:
		call.prefixDue, call.result.PrefixOK = false, reply.Kind != resp.Error
		return false
	case call.expect == OneReply:
		*all = reply
		return true
	}
	if all.Elems == nil {
		all.Kind, all.Elems = resp.Array, make([]resp.Value, 0, max(call.expect, 1))
	}
	all.Elems = append(all.Elems, reply)
	if call.expect == UntilSuccess {
		return reply.Kind != resp.Error
	}
	return len(all.Elems) == int(call.expect)
}

// Result is how a Call ended.
type Result struct {
	Reply    resp.Value
	PrefixOK bool  // there was a prefix and the server accepted it
	Err      error // there is no reply
	Sent     bool  // the server may have received the command
}

var calls = sync.Pool{New: func() any { return &Call{done: make(chan struct{}, 1)} }}

// Wait returns the call's result, or gives up when ctx ends. A command that has
// not been sent by then never is. Wait may be called once.
func (call *Call) Wait(ctx context.Context) Result {
	if cancelled := ctx.Done(); cancelled == nil {
		<-call.done
	} else if !call.await(cancelled) {
		return Result{Err: ctx.Err(), Sent: !call.withdraw()}
	}
	result := call.result
	*call = Call{done: call.done}
	calls.Put(call)
	return result
}

// await prefers a result to a cancellation, since it says more.
func (call *Call) await(cancelled <-chan struct{}) bool {
	select {
	case <-call.done:
		return true
	case <-cancelled:
	}
	select {
	case <-call.done:
		return true
	default:
		return false
	}
}

func (call *Call) withdraw() bool {
	call.conn.mu.Lock()
	defer call.conn.mu.Unlock()
	call.withdrawn = call.wire != nil
	call.wire = nil
	return call.withdrawn
}

func (call *Call) fail(err error, sent bool) {
	call.result = Result{Err: err, Sent: sent}
	call.done <- struct{}{}
}
