// Package lease gets the right to fill a key, keeps it and uses it. On Shoal that is a
// fill lease. On Redis, which has none, locks.go makes the like of one from scripts.
//
// Invariants:
//   - A Lease stores its value only if the key was neither written nor deleted since it was granted.
//   - A Lease that arrives after its caller has given up is released.
package lease

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

const (
	// A loader that dies frees its lease at once, with its connection. hold is how long
	// one that freezes, or whose host vanishes, keeps others waiting, and any on Redis.
	hold = "4000"
	// ExtendEvery is how often a holder must call Extend.
	ExtendEvery = time.Second
	wait        = "10000" // of one LEASE.GET
	// refusalLasts is how long a server that has no leases is not asked for one.
	refusalLasts = time.Minute
)

// Leases is safe for concurrent use.
type Leases struct {
	ctx     context.Context // ends when the client is closed
	router  *route.Router
	failure func(*route.Request) error
	refused atomic.Pointer[time.Time]
}

// New returns the Leases of a client. failure gives the error of a request that has run.
func New(ctx context.Context, router *route.Router, failure func(*route.Request) error) *Leases {
	return &Leases{ctx: ctx, router: router, failure: failure}
}

// Answer is what the server says of a key. It has a value, a Lease, both (the value is
// due for a refresh) or neither (someone else is loading).
type Answer struct {
	Key   string
	Value []byte // nil if there is none
	// Due says that the value has less to live than the window that was asked about.
	Due   bool
	Lease *Lease
	Err   error
}

// Lease is the right to fill one key.
type Lease struct {
	Key    string
	token  string
	lock   *lock  // nil on Shoal
	hangUp func() // lets go of the private connection on which the token lives
}

// Entry is what to store under a Lease.
type Entry struct {
	Lease *Lease
	Value []byte
	TTL   time.Duration // 0 means no expiry
}

// Ask answers for each key without waiting for anybody's load. A value with less
// than window to live comes with a Lease, if that is free.
//
// It uses the shared connections, which outlive the caller. Each node is asked
// apart, so that the answers of the others are not lost when one is down.
func (ls *Leases) Ask(ctx context.Context, keys []string, window time.Duration) []Answer {
	byNode := map[string][]string{}
	if ctx.Err() == nil {
		for _, key := range keys {
			node := ls.router.Master(slots.Of(key))
			byNode[node] = append(byNode[node], key)
		}
	}
	arrivals := make(chan []Answer)
	for _, group := range byNode {
		go func() {
			answers := ls.ask(group, window)
			select {
			case arrivals <- answers:
			case <-ctx.Done():
				ls.Release(Granted(answers))
			}
		}()
	}
	byKey := make(map[string]Answer, len(keys))
	for len(byKey) < len(keys) && ctx.Err() == nil {
		select {
		case answers := <-arrivals:
			for _, a := range answers {
				byKey[a.Key] = a
			}
		case <-ctx.Done():
		}
	}
	answers := make([]Answer, len(keys))
	for i, key := range keys {
		var arrived bool
		if answers[i], arrived = byKey[key]; !arrived {
			answers[i] = Answer{Key: key, Err: ctx.Err()}
		}
	}
	return answers
}

func (ls *Leases) ask(keys []string, window time.Duration) []Answer {
	if ls.usesLocks() {
		return ls.askLocks(keys, window)
	}
	reqs := make([]route.Request, len(keys))
	for i, key := range keys {
		reqs[i] = leaseGet(key, window)
	}
	ls.router.Batch(ls.ctx, reqs)
	var answers []Answer
	var locked []string
	for i, key := range keys {
		if ls.needsLock(&reqs[i]) {
			locked = append(locked, key)
		} else {
			answers = append(answers, ls.answer(key, &reqs[i], window))
		}
	}
	return append(answers, ls.askLocks(locked, window)...)
}

// Await is Ask for one key, but waits in the server for another's load, where it can.
// It cannot on Redis, for a key that has a value, or with no connection to spare.
func (ls *Leases) Await(ctx context.Context, key string, window time.Duration) Answer {
	if !ls.usesLocks() {
		req := leaseGet(key, window, "WAIT", wait)
		hangUp := ls.router.DoBlocking(ctx, &req)
		a := ls.answer(key, &req, window)
		if a.Lease != nil {
			a.Lease.hangUp = hangUp
			return a
		}
		hangUp()
		if !ls.needsLock(&req) && !errors.Is(a.Err, route.ErrTooManyBlocked) {
			return a
		}
	}
	return ls.Ask(ctx, []string{key}, window)[0]
}

// leaseGet is not a write: a token whose reply was lost dies with the connection.
func leaseGet(key string, window time.Duration, options ...string) route.Request {
	args := append([]string{"LEASE.GET", key, "HOLD", hold}, options...)
	if window > 0 {
		args = append(args, "REFRESH", millis(window))
	}
	return request(key, args...)
}

func (ls *Leases) answer(key string, req *route.Request, window time.Duration) Answer {
	const value, token, ttl = 1, 2, 3
	a := Answer{Key: key, Value: req.Reply.At(value).Bytes, Err: ls.errorOf(req)}
	a.Due = a.Value != nil && isDue(req.Reply.At(ttl).Int, window)
	if token := req.Reply.At(token).String(); token != "" {
		a.Lease = &Lease{Key: key, token: token}
	}
	return a
}

func isDue(pttl int64, window time.Duration) bool { return pttl >= 0 && pttl < roundUp(window) }

func (ls *Leases) errorOf(req *route.Request) error {
	if req.Err != nil && ls.ctx.Err() != nil {
		return route.ErrClosed
	}
	return ls.failure(req)
}

func (ls *Leases) usesLocks() bool {
	refused := ls.refused.Load()
	return refused != nil && time.Since(*refused) < refusalLasts
}

// needsLock recognises a server without leases, and a key that may be a placeholder,
// which an import from Redis can bring to Shoal.
func (ls *Leases) needsLock(req *route.Request) bool {
	if req.Reply.Kind != resp.Error {
		return false
	}
	if strings.HasPrefix(req.Reply.String(), "ERR unknown command") {
		ls.refused.Store(new(time.Now()))
		return true
	}
	return strings.HasPrefix(req.Reply.String(), "WRONGTYPE")
}

// Granted returns the leases among answers.
func Granted(answers []Answer) (held []*Lease) {
	for _, a := range answers {
		if a.Lease != nil {
			held = append(held, a.Lease)
		}
	}
	return held
}

// Extend renews leases, and returns those that may still stand.
func (ls *Leases) Extend(ctx context.Context, held []*Lease) (standing []*Lease) {
	reqs := make([]route.Request, len(held))
	for i, l := range held {
		if l.lock != nil {
			reqs[i] = l.extendLock()
		} else {
			reqs[i] = request(l.Key, "LEASE.EXTEND", l.Key, l.token, hold)
		}
	}
	ls.router.Batch(ctx, reqs)
	for i, l := range held {
		if reqs[i].Err != nil || reqs[i].Reply.Int == 1 {
			standing = append(standing, l)
		}
	}
	return standing
}

// Store returns a request for each entry, after running them. A reply of 1 means that it was stored.
func (ls *Leases) Store(ctx context.Context, entries []Entry) []route.Request {
	reqs := make([]route.Request, len(entries))
	for i, e := range entries {
		switch l := e.Lease; {
		case l.lock != nil:
			reqs[i] = l.storeUnderLock(e.Value, e.TTL)
		case e.TTL > 0:
			reqs[i] = requestWith(l.Key, []string{"LEASE.SET", l.Key, l.token}, e.Value, "PX", millis(e.TTL))
		default:
			reqs[i] = requestWith(l.Key, []string{"LEASE.SET", l.Key, l.token}, e.Value)
		}
		reqs[i].Write = true
	}
	ls.router.Batch(ctx, reqs)
	return reqs
}

// StoreCommand names the command by which Store uses this lease.
func (l *Lease) StoreCommand() string {
	if l.lock != nil {
		return "EVAL"
	}
	return "LEASE.SET"
}

// Release passes leases on to those who wait. One that cannot be released lapses.
// The first goes last, because the waiter who gets that one asks for the rest.
func (ls *Leases) Release(held []*Lease) {
	if len(held) == 0 {
		return
	}
	reqs := make([]route.Request, len(held))
	for i, l := range held {
		if l.lock != nil {
			reqs[i] = l.releaseLock()
		} else {
			reqs[i] = request(l.Key, "LEASE.RELEASE", l.Key, l.token)
		}
	}
	ls.router.Batch(ls.ctx, reqs[1:])
	ls.router.Do(ls.ctx, &reqs[0])
	for _, l := range held {
		l.Close()
	}
}

// Close is for a Lease whose value was stored. Release does it for the others.
func (l *Lease) Close() {
	if l.hangUp != nil {
		l.hangUp()
	}
}

// Beside returns the name of a key that belongs to key. It begins alike, for the
// sake of ACL patterns, and is in the same slot unless key has stray braces.
func Beside(key, purpose string) string { return key + ":shoal:" + purpose + "{" + key + "}" }

func request(key string, args ...string) route.Request {
	return route.Request{Wire: resp.Command(args...), Slot: slots.Of(key)}
}

// requestWith spares a large value the copy into a string.
func requestWith(key string, head []string, value []byte, tail ...string) route.Request {
	const usualRest = 512
	wire := resp.AppendCount(make([]byte, 0, len(value)+len(key)+usualRest), len(head)+1+len(tail))
	for _, arg := range head {
		wire = resp.AppendArg(wire, arg)
	}
	wire = resp.AppendArg(wire, value)
	for _, arg := range tail {
		wire = resp.AppendArg(wire, arg)
	}
	return route.Request{Wire: wire, Slot: slots.Of(key)}
}

func roundUp(d time.Duration) (ms int64) {
	if d <= 0 {
		return 0
	}
	return int64((d-1)/time.Millisecond) + 1
}

func millis(d time.Duration) string { return strconv.FormatInt(roundUp(d), 10) }
