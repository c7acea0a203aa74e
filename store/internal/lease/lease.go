// Package lease holds the LEASE commands, which let one caller rebuild a missing key while
// the rest wait for it. Package tokens keeps the leases, and core voids them when keys change.
package lease

import (
	"errors"
	"math"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	defaultHold = 10 * time.Second
	// maxMillis keeps a HOLD or a WAIT, some 70 years at most, from overflowing.
	maxMillis = math.MaxInt64 / 4 / int64(time.Millisecond)

	// The TTLs that are none, as PTTL gives them.
	noDeadline = -1
	noKey      = -2
)

const (
	writes = core.Write | core.NoScript | core.ByValue
	fast   = writes | core.Fast
)

// Family is the LEASE commands.
var Family = core.Family{
	Group: "lease",
	Commands: []*core.Command{
		{Name: "lease.get", Arity: -2, Flags: writes | core.Blocking, Keys: core.FirstArg, Use: use.Modifies, Run: get, Summary: "Returns a string, or the right to fill it, or waits for whoever has that."},
		{Name: "lease.set", Arity: -4, Flags: writes | core.DenyOOM, Keys: core.FirstArg, Use: use.Updates, Run: set, Summary: "Stores a value if its token still stands."},
		{Name: "lease.extend", Arity: 4, Flags: fast, Keys: core.FirstArg, Use: use.Updates, Run: extend, Summary: "Keeps a token standing for longer."},
		{Name: "lease.release", Arity: 3, Flags: fast, Keys: core.FirstArg, Use: use.Updates, Run: release, Summary: "Gives a token up, so that the next waiter gets one."},
	},
}

func millis(name string, arg []byte, least, most int64) (int64, error) {
	n, ok := protocol.ParseInt(arg)
	switch {
	case !ok:
		return 0, protocol.ErrNotInteger
	case n < least || n > most:
		return 0, errors.New("invalid " + name + " time")
	}
	return n, nil
}

func duration(name string, arg []byte, least int64) (time.Duration, error) {
	n, err := millis(name, arg, least, maxMillis)
	return time.Duration(n) * time.Millisecond, err
}

type getOptions struct {
	hold, wait time.Duration
	refresh    int64 // in milliseconds, since a TTL can be too long for a Duration
	yield      bool
}

func parseGet(args [][]byte) (o getOptions, err error) {
	for o.hold = defaultHold; len(args) > 0 && err == nil; {
		used := 2
		switch {
		case core.Is(args[0], "yield"):
			o.yield, used = true, 1
		case len(args) < 2:
			return o, protocol.ErrSyntax
		case core.Is(args[0], "hold"):
			o.hold, err = duration("HOLD", args[1], 1)
		case core.Is(args[0], "wait"):
			o.wait, err = duration("WAIT", args[1], 0)
		case core.Is(args[0], "refresh"):
			o.refresh, err = millis("REFRESH", args[1], 0, math.MaxInt64)
		default:
			err = protocol.ErrSyntax
		}
		args = args[used:]
	}
	return o, err
}

func get(tx *core.Tx, args [][]byte) error {
	key := args[1]
	o, err := parseGet(args[2:])
	if err != nil {
		return err
	}
	it, err := tx.Open(key, core.String)
	if err != nil {
		return err
	}
	if !tx.Env().Woken {
		it.CountRead()
	}
	if it.Exists() {
		state, token, ttl := "hit", "", int64(noDeadline)
		if deadline := it.Deadline(); deadline != 0 {
			if ttl = deadline - tx.Now(); ttl < o.refresh {
				// If no lease is to be had, the value is still good.
				if token, _ = tx.Leases().Grant(tx.SlotOf(key), key, tx, o.hold); token != "" {
					state = "refresh"
				}
			}
		}
		writeReply(tx.Out, state, it.Bytes(), token, ttl)
		return nil
	}
	switch token, err := tx.Leases().Grant(tx.SlotOf(key), key, tx, o.hold); {
	case err != nil:
		return err
	case token != "":
		writeReply(tx.Out, "fill", nil, token, noKey)
	case o.wait == 0 || !tx.Wait(o.block(tx, key)):
		writeBusy(tx.Out)
	}
	return nil
}

// block says how a LEASE.GET waits.
func (o getOptions) block(tx *core.Tx, key []byte) core.Block {
	b := core.Block{Keys: [][]byte{key}, Timeout: o.wait, OnTimeout: writeBusy, GivesWay: core.ToHolders}
	if tx.Leases().Holds(tx.SlotOf(key), key, tx) {
		b.GivesWay = core.AsHolder // its loader may need the connection for anything
	}
	if o.yield {
		b.GivesWay = core.ToAll
	}
	return b
}

// writeBusy writes the reply of a LEASE.GET that may wait no longer.
func writeBusy(out *protocol.Writer) { writeReply(out, "busy", nil, "", noKey) }

func writeReply(out *protocol.Writer, state string, value []byte, token string, ttl int64) {
	out.Array(4)
	out.BulkString(state)
	if value == nil {
		out.Null()
	} else {
		out.Bulk(value)
	}
	if token == "" {
		out.Null()
	} else {
		out.BulkString(token)
	}
	out.Int(ttl)
}

func writeStood(tx *core.Tx, stood bool) error {
	if stood {
		tx.Out.Int(1)
	} else {
		tx.Out.Int(0)
	}
	return nil
}

func set(tx *core.Tx, args [][]byte) error {
	var deadline int64
	if len(args) > 4 {
		if len(args) != 6 || !core.Is(args[4], "px") {
			return protocol.ErrSyntax
		}
		ttl, err := millis("PX", args[5], 1, math.MaxInt64-tx.Now())
		if err != nil {
			return err
		}
		deadline = tx.Now() + ttl
	}
	stood := tx.Leases().Fill(tx.SlotOf(args[1]), args[1], args[2])
	if stood {
		tx.Find(args[1]).SetString(args[3], deadline)
	}
	return writeStood(tx, stood)
}

func extend(tx *core.Tx, args [][]byte) error {
	hold, err := duration("HOLD", args[3], 1)
	if err != nil {
		return err
	}
	return writeStood(tx, tx.Leases().Extend(tx.SlotOf(args[1]), args[1], args[2], hold))
}

func release(tx *core.Tx, args [][]byte) error {
	return writeStood(tx, tx.Leases().Release(tx.SlotOf(args[1]), args[1], args[2]))
}
