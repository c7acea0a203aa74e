package route

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/client/internal/pipe"
	"github.com/shoal-cache/shoal/client/internal/resp"
)

// AnySlot sends a request to any master.
const AnySlot = -1

const (
	freeRedirects = 3 // followed without a pause; more mean that nodes disagree
	firstPause    = 4 * time.Millisecond
	maxPause      = 64 * time.Millisecond
	maxRound      = 4096 // requests of a batch in flight together
	// parkedAfter is how long a node must keep a blocking command to count as having served it.
	parkedAfter = 150 * time.Millisecond
)

var (
	asking  = resp.Command("ASKING")
	caching = resp.Command("CLIENT", "CACHING", "YES")
)

// Request is one command and, once it has run, its outcome.
type Request struct {
	Wire    []byte
	Slot    int
	Addr    string // if set, the node to ask, once, in place of the slot's owner
	Write   bool   // repeating it could change the outcome
	Replica bool   // a replica may answer
	Track   bool   // ask to be told when the key changes; never in a batch with writes
	// Repeatable says that a Write does no harm if it is applied twice, though its reply may differ.
	Repeatable bool
	// Changes says that it is retried and reported like a read, but may change keys.
	Changes bool

	Reply   resp.Value // may be an error reply
	Err     error      // there is no reply
	Tracked bool       // the server agreed to Track
	// Uncertain says that an attempt went unanswered, and may have been applied.
	Uncertain bool

	expect pipe.Expect // set if Wire is a transaction
	script bool        // Wire is a script between MULTI and EXEC, and Reply is the script's own

	failures int
	redirect *node
	asking   bool
}

// waitsForReplica reports whether the request belongs on the connection for writes.
func (req *Request) waitsForReplica() bool { return req.Write || req.Changes }

func (req *Request) prefix() []byte {
	switch {
	case req.asking:
		return asking
	case req.Track:
		return caching
	default:
		return nil
	}
}

// send queues an attempt.
func (r *Router) send(conn *pipe.Conn, req *Request) (*pipe.Call, error) {
	if req.script && r.multiDenied.Load() {
		req.unwrapScript()
	}
	return conn.SendMany(req.prefix(), req.Wire, req.expect)
}

func (r *Router) attempt(ctx context.Context, conn *pipe.Conn, req *Request) pipe.Result {
	call, err := r.send(conn, req)
	if err != nil {
		return pipe.Result{Err: err}
	}
	return call.Wait(ctx)
}

// Do runs a request on a shared connection of its node.
func (r *Router) Do(ctx context.Context, req *Request) {
	start := time.Now()
	for r.admit(ctx, req) {
		n := r.pick(req)
		result := r.attempt(ctx, n.conn(req.waitsForReplica()), req)
		if r.handleResult(ctx, req, n, &result, start) {
			return
		}
		r.pause(ctx, req.backoff())
	}
}

// DoBlocking runs a request that may wait in the server, on a connection of its
// own. That connection stays open until release is called.
func (r *Router) DoBlocking(ctx context.Context, req *Request) (release func()) {
	var start time.Time
	for r.admit(ctx, req) {
		n := r.pick(req)
		conn, err := n.borrow(true)
		if err != nil {
			req.Err = err
			break
		}
		asked := time.Now()
		result := r.attempt(ctx, conn, req)
		// Time spent waiting as asked is not time spent failing, so what ends a wait is a first failure.
		// A node that stays silent cannot keep this going, since it never gets past the greeting.
		if parked := result.Sent && time.Since(asked) >= parkedAfter; parked || start.IsZero() {
			start, req.failures = time.Now(), 0
		}
		answered := result.Err == nil
		if r.handleResult(ctx, req, n, &result, start) {
			return func() { n.giveBack(conn, answered) }
		}
		n.giveBack(conn, answered)
		r.pause(ctx, req.backoff())
	}
	return func() {}
}

// Batch runs requests together. Those of one slot are sent in order.
func (r *Router) Batch(ctx context.Context, reqs []Request) {
	var givenUp map[int]error // slots that have cost one timeout are not given another
	for chunk := range slices.Chunk(reqs, maxRound) {
		pending := make([]*Request, 0, len(chunk))
		for i := range chunk {
			if chunk[i].Err = givenUp[chunk[i].Slot]; chunk[i].Err == nil {
				pending = append(pending, &chunk[i])
			}
		}
		for start := time.Now(); len(pending) > 0; {
			if pending = r.round(ctx, pending, start); len(pending) > 0 {
				r.pause(ctx, pending[0].backoff())
			}
		}
		for i := range chunk {
			if req := &chunk[i]; errors.Is(req.Err, ErrUnavailable) {
				if givenUp == nil {
					givenUp = map[int]error{}
				}
				givenUp[req.Slot] = req.Err
			}
		}
	}
}

// round makes one attempt at each request and returns those that need another.
func (r *Router) round(ctx context.Context, reqs []*Request, start time.Time) []*Request {
	// A slot keeps its connection for the round, and a connection its first
	// error. Otherwise a new map or a redial could let a later command overtake.
	type lane struct {
		node *node
		conn *pipe.Conn
		err  error
	}
	type key struct {
		slot    int
		addr    string
		replica bool
		asking  bool
	}
	type attempt struct {
		req  *Request
		lane *lane
		call *pipe.Call
	}
	writes := slices.ContainsFunc(reqs, (*Request).waitsForReplica)
	byNode, bySlot := map[*node]*lane{}, map[key]*lane{}
	attempts := make([]attempt, 0, len(reqs))
	for _, req := range reqs {
		if !r.admit(ctx, req) {
			continue
		}
		k := key{req.Slot, req.Addr, req.Replica, req.asking}
		a := attempt{req: req, lane: bySlot[k]}
		if a.lane == nil {
			n := r.pick(req)
			if byNode[n] == nil {
				byNode[n] = &lane{node: n, conn: n.conn(writes)}
			}
			a.lane, bySlot[k] = byNode[n], byNode[n]
		}
		if a.lane.err == nil {
			a.call, a.lane.err = r.send(a.lane.conn, req)
		}
		attempts = append(attempts, a)
	}

	again := reqs[:0]
	for _, a := range attempts {
		result := pipe.Result{Err: a.lane.err}
		if a.call != nil {
			result = a.call.Wait(ctx)
		}
		if !r.handleResult(ctx, a.req, a.lane.node, &result, start) {
			again = append(again, a.req)
		}
	}
	return again
}

// admit reports whether another attempt may start, and sets req.Err if not.
func (r *Router) admit(ctx context.Context, req *Request) bool {
	switch {
	case r.ctx.Err() != nil:
		req.Err = ErrClosed
	case ctx.Err() == nil:
		return !r.shortCircuit(req)
	case req.Err == nil:
		req.Err = ctx.Err()
	default:
		req.Err = fmt.Errorf("%w, after: %w", ctx.Err(), req.Err)
	}
	r.confess(req)
	return false
}

// confess makes the error of a request that has failed for good say so if it may have been applied.
func (r *Router) confess(req *Request) {
	if req.Uncertain {
		r.UnknownOutcomes.Add(1)
		req.Err = fmt.Errorf("%w: %w", ErrUnknownOutcome, req.Err)
	}
}

// handleResult acts on the result of an attempt, and reports whether it was the last.
func (r *Router) handleResult(ctx context.Context, req *Request, n *node, result *pipe.Result, start time.Time) bool {
	var v verdict
	if req.expect != pipe.OneReply && result.Err == nil {
		v = r.judgeTransaction(req, result, n.addr)
	} else {
		v = judge(result, req.Write, n.addr)
	}
	switch v.action {
	case sendBare:
		req.unwrapScript()
		req.failures++
		return false
	case deliver:
		req.Reply, req.Err, req.Tracked = result.Reply, nil, result.PrefixOK && !req.asking
		if req.Uncertain && result.Reply.Kind == resp.Error {
			req.Err = errors.New(result.Reply.String())
			r.confess(req)
		}
		return true
	}
	req.Err = fmt.Errorf("%s: %w", n.addr, v.cause)
	req.redirect, req.asking = nil, false
	req.failures++
	gaveUp := result.Err != nil && ctx.Err() != nil

	switch v.action {
	case reject:
		if req.Err = fmt.Errorf("shoal: %w", req.Err); errors.Is(v.cause, ErrClosed) {
			req.Err = ErrClosed
		}
		r.confess(req)
		return true
	case moved, ask:
		r.Redirects.Add(1)
		req.redirect, req.asking = r.node(v.addr), v.action == ask
		if v.action == moved {
			r.learn(v.slot, req.redirect)
		}
	default:
		if !gaveUp {
			n.noteTrouble()
			n.suspect(0)
			r.requestMap()
		}
	}

	req.Uncertain = req.Uncertain || v.action == unknown
	last := req.Addr != "" || time.Since(start) >= r.config.Timeout
	switch {
	case req.Uncertain && (!req.Repeatable || gaveUp || last):
		r.confess(req)
	case gaveUp:
		req.Err = ctx.Err()
	case last:
		req.Err = unavailable(req.Err)
	default:
		if req.redirect == nil {
			r.Retries.Add(1)
		}
		return false
	}
	return true
}

func (req *Request) backoff() time.Duration {
	if req.redirect != nil && req.failures <= freeRedirects {
		return 0
	}
	const doublings = 8
	limit := min(firstPause<<min(req.failures-1, doublings), maxPause)
	return limit/2 + rand.N(limit/2)
}

func (r *Router) pause(ctx context.Context, d time.Duration) {
	if d == 0 {
		return
	}
	select {
	case <-time.After(d):
	case <-ctx.Done():
	case <-r.ctx.Done():
	}
}
