// Package collection holds what the commands of lists, sets and sorted sets share:
// ranges of indexes, counts, random picks, and popping from the first of many keys.
package collection

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// The errors of counts.
const (
	ErrNegative protocol.Error = "ERR value is out of range, must be positive"
	ErrNoKeys   protocol.Error = "ERR numkeys should be greater than 0"
	ErrLimit    protocol.Error = "ERR LIMIT can't be negative"
)

// View returns the bytes of a string without copying them. They must not be changed.
func View(s string) []byte { return arena.BytesOf(s) }

// AtLeast reads an integer that is no less than least, or else returns refusal.
func AtLeast(arg []byte, least int64, refusal protocol.Error) (int, error) {
	n, ok := protocol.ParseInt(arg)
	if !ok || n < least {
		return 0, refusal
	}
	return int(min(n, math.MaxInt)), nil
}

// Signed reads an integer that can be negated.
func Signed(arg []byte) (int, error) {
	n, err := core.Int(arg)
	if n == math.MinInt64 {
		return 0, core.Errorf("value is out of range, value must between %d and %d", n+1, -(n + 1))
	}
	return int(max(-math.MaxInt, min(n, math.MaxInt))), err
}

// Float is protocol.ParseFloat, made quick for integers.
func Float(arg []byte) (float64, bool) {
	if n, isInt := protocol.ParseInt(arg); isInt {
		return float64(n), true
	}
	return protocol.ParseFloat(arg)
}

// Indexes is a range that includes both ends. A negative index counts from the end.
type Indexes struct{ Start, Stop int64 }

// ParseIndexes reads a range.
func ParseIndexes(start, stop []byte) (r Indexes, err error) {
	if r.Start, err = core.Int(start); err == nil {
		r.Stop, err = core.Int(stop)
	}
	return r, err
}

// Within returns the part [from, to) of n elements that the range covers.
func (r Indexes) Within(n int) (from, to int) {
	if r.Start < 0 {
		r.Start = max(r.Start+int64(n), 0)
	}
	if r.Stop < 0 {
		r.Stop += int64(n)
	}
	if r.Stop = min(r.Stop, int64(n-1)); r.Start > r.Stop {
		return 0, 0
	}
	return int(r.Start), int(r.Stop) + 1
}

// Changed announces a change that left a collection with n elements, and deletes it if that is none.
func Changed(it *core.Item, class core.EventClass, event string, n int) {
	if it.Changed(class, event); n == 0 {
		it.Drop()
	}
}

// ReplyBit answers 1 or 0.
func ReplyBit(out *protocol.Writer, bit bool) {
	if bit {
		out.Int(1)
	} else {
		out.Int(0)
	}
}

// OpenScan reads the arguments of the scan with this name. Those after the cursor matter only if the key exists.
func OpenScan(tx *core.Tx, name string, args [][]byte, id core.TypeID) (it *core.Item, cursor uint64, scan arg.Scan, err error) {
	if cursor, err = arg.Cursor(args[2]); err == nil {
		it, err = tx.Open(args[1], id)
	}
	if err == nil && it.Exists() {
		scan, err = arg.ParseScan(name, args[3:])
	}
	return it, cursor, scan, err
}
