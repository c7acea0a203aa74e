package str

import (
	"math"
	"math/big"
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

func incr(tx *core.Tx, args [][]byte) error { return add(tx, args[1], 1) }

func decr(tx *core.Tx, args [][]byte) error { return add(tx, args[1], -1) }

func incrBy(tx *core.Tx, args [][]byte) error {
	n, err := core.Int(args[2])
	if err != nil {
		return err
	}
	return add(tx, args[1], n)
}

func decrBy(tx *core.Tx, args [][]byte) error {
	n, err := core.Int(args[2])
	if err != nil {
		return err
	}
	if n == math.MinInt64 {
		return protocol.Error("ERR decrement would overflow")
	}
	return add(tx, args[1], -n)
}

func openInt(tx *core.Tx, key []byte) (it *core.Item, n int64, err error) {
	if it, err = tx.Open(key, core.String); err == nil && it.Exists() {
		n, err = core.Int(it.Bytes())
	}
	return it, n, err
}

func openFloat(tx *core.Tx, key []byte) (*core.Item, *big.Float, error) {
	it, err := tx.Open(key, core.String)
	if err != nil || !it.Exists() {
		return it, new(big.Float), err
	}
	f, ok := arg.Extended(it.Bytes())
	if !ok {
		return nil, nil, protocol.ErrNotFloat
	}
	return it, f, nil
}

func add(tx *core.Tx, key []byte, step int64) error {
	it, n, err := openInt(tx, key)
	if err != nil {
		return err
	}
	sum, ok := arg.AddInts(n, step)
	if !ok {
		return arg.ErrOverflow
	}
	var digits [20]byte
	it.SetBytes(core.String, strconv.AppendInt(digits[:0], sum, 10))
	it.Announce(core.StringEvent, "incrby")
	tx.Out.Int(sum)
	return nil
}

func incrByFloat(tx *core.Tx, args [][]byte) error {
	it, f, err := openFloat(tx, args[1])
	if err != nil {
		return err
	}
	step, ok := arg.Extended(args[2])
	if !ok {
		return protocol.ErrNotFloat
	}
	sum, ok := arg.AddExtended(f, step)
	if !ok {
		return arg.ErrNotFinite
	}
	it.SetBytes(core.String, arg.AppendExtended(nil, sum))
	it.Notify(core.StringEvent, "incrbyfloat")
	recordKeptDeadline(tx, it)
	tx.Out.Bulk(it.Bytes())
	return nil
}

// recordKeptDeadline sends a string to replicas so that they do not take its deadline for a new one.
func recordKeptDeadline(tx *core.Tx, it *core.Item) {
	if it.Deadline() != 0 {
		tx.Effect(it, []byte("set"), it.Key, it.Bytes(), []byte("keepttl"))
	}
}
