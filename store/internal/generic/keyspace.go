package generic

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

func dbSize(tx *core.Tx, _ [][]byte) error {
	tx.Out.Int(int64(tx.Len()))
	return nil
}

func flush(empty func(*core.Tx)) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		if len(args) > 2 || len(args) == 2 && !core.Is(args[1], "sync") && !core.Is(args[1], "async") {
			return protocol.ErrSyntax
		}
		empty(tx)
		tx.Out.OK()
		return nil
	}
}

func randomKey(tx *core.Tx, _ [][]byte) error {
	if key := tx.RandomKey(); key != nil {
		tx.Out.Bulk(key)
	} else {
		tx.Out.Null()
	}
	return nil
}

// walker is Tx.Scan or Tx.Roam.
type walker func(cursor uint64, count int, visit func(key []byte, id core.TypeID)) uint64

// writeKeys writes the keys that a scan finds, and returns how many.
func writeKeys(tx *core.Tx, walk walker, cursor uint64, o arg.Scan) (n int, next uint64) {
	next = walk(cursor, o.Count, func(key []byte, id core.TypeID) {
		if o.Matches(key) && (o.Type == nil || core.Is(o.Type, id.String())) {
			tx.Out.Bulk(key)
			n++
		}
	})
	return n, next
}

func keys(tx *core.Tx, args [][]byte) error {
	start := len(tx.Out.Buf)
	n, _ := writeKeys(tx, tx.Scan, 0, arg.Scan{Count: math.MaxInt, Pattern: append([]byte{}, args[1]...)})
	arg.Enclose(tx.Out, start, func() { tx.Out.Array(n) })
	return nil
}

func scan(tx *core.Tx, args [][]byte) error {
	cursor, err := arg.Cursor(args[1])
	if err != nil {
		return err
	}
	o, err := arg.ParseScan("scan", args[2:])
	if err != nil {
		return err
	}
	start, walk := len(tx.Out.Buf), tx.Scan
	if o.BySlot && !tx.Roaming { // an entry node finds the owner by itself
		if err := tx.CheckRoam(cursor); err != nil {
			return err
		}
	}
	if o.BySlot || tx.Roaming {
		walk = tx.Roam
	}
	n, next := writeKeys(tx, walk, cursor, o)
	arg.EncloseScan(tx.Out, start, n, next)
	return nil
}
