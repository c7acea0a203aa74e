package str

import (
	"math"
	"math/big"
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

const (
	errBounds  protocol.Error = "ERR LBOUND can't be greater than UBOUND"
	errApplied protocol.Error = "ERR applied increment would overflow"
)

// increment holds the options of INCREX. A number that is not given is nil.
type increment struct {
	step, lower, upper      []byte
	float, saturate         bool
	persist, onlyIfTimeless bool
	times                   options
	deadline                int64
}

// The operands of INCREX, as its errors name them.
var operandNames = [...]string{"Increment", "LBOUND", "UBOUND"}

func (o *increment) operands() [3][]byte { return [...][]byte{o.step, o.lower, o.upper} }

func parseIncrement(words [][]byte) (o increment, err error) {
	times := &o.times
	for ; len(words) > 0; words = words[1:] {
		var operand *[]byte
		switch word := words[0]; {
		case o.step == nil && (core.Is(word, "byint") || core.Is(word, "byfloat")):
			operand, o.float = &o.step, core.Is(word, "byfloat")
		case o.lower == nil && core.Is(word, "lbound"):
			operand = &o.lower
		case o.upper == nil && core.Is(word, "ubound"):
			operand = &o.upper
		case times.unit == 0 && !o.persist && arg.UnitOf(word) != 0:
			operand, times.unit = &times.time, arg.UnitOf(word)
		case times.unit == 0 && !o.persist && !o.onlyIfTimeless && core.Is(word, "persist"):
			o.persist = true
		case !o.persist && !o.onlyIfTimeless && core.Is(word, "enx"):
			o.onlyIfTimeless = true
		case !o.saturate && core.Is(word, "saturate"):
			o.saturate = true
		default:
			return o, protocol.ErrSyntax
		}
		if operand != nil {
			if words = words[1:]; len(words) == 0 {
				return o, protocol.ErrSyntax
			}
			*operand = append([]byte{}, words[0]...)
		}
		if operand == &o.step {
			if err := o.checkStep(); err != nil {
				return o, err
			}
		}
	}
	return o, nil
}

// checkStep comes before the later options are read, for Redis's order of errors.
func (o *increment) checkStep() error {
	if !o.float {
		if _, ok := protocol.ParseInt(o.step); !ok {
			return protocol.Error("ERR Increment is not an integer or out of range")
		}
	} else if step, ok := arg.Extended(o.step); !ok {
		return protocol.Error("ERR Increment is not a valid float")
	} else if step.IsInf() {
		return protocol.Error("ERR BYFLOAT increment cannot be Infinity")
	}
	return nil
}

// findDeadline comes after the numbers are checked, for Redis's order of errors.
func (o *increment) findDeadline(tx *core.Tx) (err error) {
	if o.onlyIfTimeless && o.times.unit == 0 {
		return protocol.Error("ERR ENX flag requires an expiration")
	}
	o.deadline, err = o.times.deadline(tx, "increx")
	return err
}

func incrEx(tx *core.Tx, args [][]byte) error {
	o, err := parseIncrement(args[2:])
	switch {
	case err != nil:
		return err
	case o.float:
		return o.addFloat(tx, args[1])
	}
	return o.addInt(tx, args[1])
}

func (o *increment) addInt(tx *core.Tx, key []byte) error {
	numbers := [...]int64{1, math.MinInt64, math.MaxInt64}
	for i, text := range o.operands() {
		if n, ok := protocol.ParseInt(text); ok {
			numbers[i] = n
		} else if text != nil {
			return core.Errorf("%s is not an integer or out of range", operandNames[i])
		}
	}
	step, lower, upper := numbers[0], numbers[1], numbers[2]
	if lower > upper {
		return errBounds
	}
	if err := o.findDeadline(tx); err != nil {
		return err
	}
	it, old, err := openInt(tx, key)
	if err != nil {
		return err
	}
	sum, fits := arg.AddInts(old, step)
	if !fits {
		sum = math.MaxInt64 ^ step>>63 // the end that it passed
	}
	if bounded := min(max(sum, lower), upper); o.saturate || fits && bounded == sum {
		if sum = bounded; sum-old > 0 != (sum > old) || sum-old < 0 != (sum < old) {
			return errApplied
		}
		o.store(tx, it, strconv.AppendInt(tx.Scratch(20), sum, 10), "incrby")
	} else {
		sum = old
	}
	tx.Out.Array(2)
	tx.Out.Int(sum)
	tx.Out.Int(sum - old)
	return nil
}

func (o *increment) addFloat(tx *core.Tx, key []byte) error {
	numbers := [...]*big.Float{nil, new(big.Float).SetInf(true), new(big.Float).SetInf(false)}
	for i, text := range o.operands() {
		if f, ok := arg.Extended(text); ok {
			numbers[i] = f
		} else if text != nil {
			return core.Errorf("%s is not a valid float", operandNames[i])
		}
	}
	step, lower, upper := numbers[0], numbers[1], numbers[2]
	// A bound that is not given is finite.
	if lower.Cmp(upper) > 0 || lower.IsInf() && lower.Cmp(upper) == 0 && (o.lower == nil || o.upper == nil) {
		return errBounds
	}
	if err := o.findDeadline(tx); err != nil {
		return err
	}
	it, old, err := openFloat(tx, key)
	if err != nil {
		return err
	}
	if old.IsInf() {
		return protocol.Error("ERR value cannot be Infinity")
	}
	sum, fits := arg.AddExtended(old, step)
	if sum.Cmp(lower) < 0 {
		sum, fits = lower, false
	} else if sum.Cmp(upper) > 0 {
		sum, fits = upper, false
	}
	if !fits && !o.saturate {
		sum = old
	}
	applied, ok := arg.AddExtended(sum, new(big.Float).Neg(old))
	if !ok || !arg.Finite(sum) {
		return protocol.Error("ERR applied increment would be Infinity")
	}
	if fits || o.saturate {
		o.store(tx, it, arg.AppendExtended(nil, sum), "incrbyfloat")
	}
	tx.Out.Array(2)
	replyExtended(tx.Out, sum)
	replyExtended(tx.Out, applied)
	return nil
}

func replyExtended(out *protocol.Writer, f *big.Float) {
	if out.Resp3 {
		out.Buf = append(arg.AppendExtended(append(out.Buf, ','), f), "\r\n"...)
	} else {
		out.Bulk(arg.AppendExtended(nil, f))
	}
}

func (o *increment) store(tx *core.Tx, it *core.Item, value []byte, event string) {
	timed := o.deadline != 0 && (!o.onlyIfTimeless || it.Deadline() == 0)
	if timed && o.deadline <= tx.Now() {
		it.Drop()
		return
	}
	it.SetBytes(core.String, value)
	it.Notify(core.StringEvent, event)
	switch {
	case o.persist:
		it.Persist()
	case timed:
		it.ExpireAt(o.deadline)
	default:
		recordKeptDeadline(tx, it)
	}
}
