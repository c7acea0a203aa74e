package harness

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

const retryPause = 2 * time.Millisecond

// ErrNotSent marks a command that reached no server.
var ErrNotSent = errors.New("not sent")

// Router is a minimal cluster client for one goroutine. Unlike stock clients it hides no
// outcome. The first argument of each command is its key.
type Router struct {
	Timeout time.Duration // for each reply; WaitLimit at first

	seeds  []string
	owners map[int]string // by slot
	conns  map[string]*Conn
}

// NewRouter returns a Router that asks any of seeds when it knows no better.
func NewRouter(seeds []string) *Router {
	return &Router{Timeout: WaitLimit, seeds: seeds, owners: map[int]string{}, conns: map[string]*Conn{}}
}

// Close closes all connections.
func (r *Router) Close() {
	for _, conn := range r.conns {
		conn.Close()
	}
}

// Once sends a command to the node believed to serve it, and learns from the outcome.
func (r *Router) Once(args ...string) (Reply, error) {
	slot := Slot(args[1])
	addr, ok := r.owners[slot]
	if !ok {
		addr = r.seeds[rand.IntN(len(r.seeds))]
	}
	reply, err := r.At(addr, args...)
	if next, moved := MovedTo(err); moved {
		r.owners[slot] = next
	} else if err != nil {
		delete(r.owners, slot)
	} else {
		r.owners[slot] = addr
	}
	return reply, err
}

// At sends a command to one node.
func (r *Router) At(addr string, args ...string) (Reply, error) {
	conn := r.conns[addr]
	if conn == nil {
		var err error
		if conn, err = Dial(addr); err != nil {
			return Reply{}, fmt.Errorf("%w: %w", ErrNotSent, err)
		}
		r.conns[addr] = conn
	}
	conn.Timeout = r.Timeout
	reply, err := conn.Do(args...)
	if err != nil && Code(err) == "" {
		conn.Close()
		delete(r.conns, addr)
	}
	return reply, err
}

// Do repeats Once, for up to WaitLimit, while it is certain that nothing was applied.
func (r *Router) Do(args ...string) (Reply, error) {
	watch := startStopwatch()
	for attempt := 0; ; attempt++ {
		reply, err := r.Once(args...)
		if !Refused(err) || watch.running() > WaitLimit {
			return reply, err
		}
		if attempt > 0 {
			time.Sleep(retryPause)
		}
	}
}

// Refused reports whether a Router's error means that the command had no effect.
func Refused(err error) bool { return NotApplied(err) || errors.Is(err, ErrNotSent) }
