package client

import (
	"context"
	"sync/atomic"
	"time"
)

// Stats counts what a client has done since it was made.
type Stats struct {
	Hits            uint64 // keys read and found, local hits included
	Misses          uint64 // keys read and not found
	LocalReads      uint64 // hits and misses that a local copy answered
	Loads           uint64 // calls of a loader
	LoadErrors      uint64 // of those, the ones that failed or panicked
	Redirects       uint64 // MOVED and ASK replies
	Retries         uint64 // commands tried again for any other reason
	UnknownOutcomes uint64 // writes that ended in ErrUnknownOutcome
	HotKeys         int    // keys that are hot now, and so read through a local copy
}

// Event describes a finished call to [Options.OnEvent].
type Event struct {
	// Op is the method's name, such as "Get", or a step of GetOrLoad: "Load" for
	// the call of the loader, "Store" for the write of its result.
	Op string
	// Key is the key, if the call has exactly one.
	Key      string
	Duration time.Duration
	Err      error
	// Context is that of the call, and so holds its trace. It may have ended.
	Context context.Context
	// Command is what the call asks of the server, in capitals: "GET" for Get, "HGETALL" or
	// "CONFIG GET" for such a Do, "EXEC" for a transaction. It is "" for "Load", for a
	// Pipeline of different commands, and for a name that the server does not know.
	Command string
}

type counters struct{ hits, misses, localReads, loads, loadErrors atomic.Uint64 }

// Stats returns the client's counters.
func (c *Client) Stats() Stats {
	stats := Stats{
		Hits:            c.counters.hits.Load(),
		Misses:          c.counters.misses.Load(),
		LocalReads:      c.counters.localReads.Load(),
		Loads:           c.counters.loads.Load(),
		LoadErrors:      c.counters.loadErrors.Load(),
		Redirects:       c.router.Redirects.Load(),
		Retries:         c.router.Retries.Load(),
		UnknownOutcomes: c.router.UnknownOutcomes.Load(),
	}
	if c.near != nil {
		stats.HotKeys = c.near.Len()
	}
	return stats
}

func (c *Client) countRead(found bool) {
	if found {
		c.counters.hits.Add(1)
	} else {
		c.counters.misses.Add(1)
	}
}

// begun is a call that has yet to be reported.
type begun struct {
	ctx     context.Context
	command string
	at      time.Time
}

// begin reads the clock only if somebody listens.
func (c *Client) begin(ctx context.Context, command string) (call begun) {
	if c.options.OnEvent != nil {
		call = begun{ctx, command, time.Now()}
	}
	return call
}

// report is deferred, and so takes the address of the call's error.
func (c *Client) report(op, key string, call begun, err *error) {
	if c.options.OnEvent != nil {
		c.options.OnEvent(Event{Op: op, Key: key, Duration: time.Since(call.at), Err: *err, Context: call.ctx, Command: call.command})
	}
}

// reportCommand is report for a caller's own command, which is known only once it has been prepared.
func (c *Client) reportCommand(op string, cmd *command, call begun, err *error) {
	if cmd.spec != nil {
		call.command = cmd.spec.name
	}
	c.report(op, soleKey(cmd.keys), call, err)
}

func soleKey(keys []string) string {
	if len(keys) != 1 {
		return ""
	}
	return keys[0]
}
