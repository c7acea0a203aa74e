package lease

import (
	"bytes"
	"errors"
	"math"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// Group is the group of the commands.
const Group = "lease"

const (
	defaultHold = 10 * time.Second
	// maxMillis keeps a client's figure, some 70 years at most, from overflowing.
	maxMillis = math.MaxInt64 / 4 / int64(time.Millisecond)

	// The TTLs that are none, as PTTL gives them.
	noDeadline = -1
	noKey      = -2
)

// Commands returns LEASE.GET, SET, EXTEND and RELEASE.
func (t *Table) Commands() []*store.Command {
	define := func(name string, arity int, flags store.Flags, summary string, run func(store.Tx, [][]byte) error) *store.Command {
		return store.Define(store.Command{
			Name: name, Arity: arity, Flags: flags | store.Write | store.NoScript,
			Keys: store.KeyRange{First: 1, Last: 1, Step: 1}, Group: Group, Summary: summary,
		}, run)
	}
	return []*store.Command{
		define("lease.get", -2, store.Blocking, "Returns a string, or the right to fill it, or waits for whoever has that.", t.leaseGet),
		define("lease.set", -4, store.DenyOOM, "Stores a value if its token still stands.", t.leaseSet),
		define("lease.extend", 4, store.Fast, "Keeps a token standing for longer.", t.leaseExtend),
		define("lease.release", 3, store.Fast, "Gives a token up, so that the next waiter gets one.", t.leaseRelease),
	}
}

func millis(name string, arg []byte, least int64) (time.Duration, error) {
	n, ok := protocol.ParseInt(arg)
	switch {
	case !ok:
		return 0, protocol.ErrNotInteger
	case n < least || n > maxMillis:
		return 0, errors.New("invalid " + name + " time")
	}
	return time.Duration(n) * time.Millisecond, nil
}

func is(arg []byte, word string) bool { return bytes.EqualFold(arg, []byte(word)) }

type getOptions struct{ hold, wait, refresh time.Duration }

func parseGet(args [][]byte) (o getOptions, err error) {
	for o.hold = defaultHold; len(args) > 0 && err == nil; args = args[2:] {
		switch {
		case len(args) < 2:
			return o, protocol.ErrSyntax
		case is(args[0], "hold"):
			o.hold, err = millis("HOLD", args[1], 1)
		case is(args[0], "wait"):
			o.wait, err = millis("WAIT", args[1], 0)
		case is(args[0], "refresh"):
			o.refresh, err = millis("REFRESH", args[1], 0)
		default:
			err = protocol.ErrSyntax
		}
	}
	return o, err
}

func (t *Table) leaseGet(tx store.Tx, args [][]byte) error {
	key := args[1]
	o, err := parseGet(args[2:])
	if err != nil {
		return err
	}
	value, deadline, err := tx.Get(key)
	if err != nil {
		return err
	}
	if value != nil {
		state, token, ttl := "hit", "", int64(noDeadline)
		if deadline != 0 {
			if ttl = deadline - tx.Now(); ttl < o.refresh.Milliseconds() {
				// If no lease is to be had, the value is still good.
				if token, _ = t.grant(slots.Of(key), key, tx.Session(), o.hold); token != "" {
					state = "refresh"
				}
			}
		}
		writeReply(tx.Out(), state, value, token, ttl)
		return nil
	}
	switch token, err := t.grant(slots.Of(key), key, tx.Session(), o.hold); {
	case err != nil:
		return err
	case token != "":
		writeReply(tx.Out(), "fill", nil, token, noKey)
	case o.wait == 0 || !tx.Block(store.Block{Keys: args[1:2], Timeout: o.wait}):
		WriteBusy(tx.Out())
	}
	return nil
}

// WriteBusy writes the reply of a LEASE.GET that may wait no longer.
func WriteBusy(out *protocol.Writer) { writeReply(out, "busy", nil, "", noKey) }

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

func writeStood(tx store.Tx, stood bool) error {
	if stood {
		tx.Out().Int(1)
	} else {
		tx.Out().Int(0)
	}
	return nil
}

func (t *Table) leaseSet(tx store.Tx, args [][]byte) error {
	var deadline int64
	if len(args) > 4 {
		if len(args) != 6 || !is(args[4], "px") {
			return protocol.ErrSyntax
		}
		ttl, err := millis("PX", args[5], 1)
		if err != nil {
			return err
		}
		deadline = tx.Now() + ttl.Milliseconds()
	}
	stood := t.fill(args[1], args[2])
	if stood {
		tx.Set(args[1], args[3], deadline)
	}
	return writeStood(tx, stood)
}

func (t *Table) leaseExtend(tx store.Tx, args [][]byte) error {
	hold, err := millis("HOLD", args[3], 1)
	if err != nil {
		return err
	}
	return writeStood(tx, t.extend(args[1], args[2], hold))
}

func (t *Table) leaseRelease(tx store.Tx, args [][]byte) error {
	return writeStood(tx, t.release(args[1], args[2]))
}
