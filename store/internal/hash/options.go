package hash

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

const (
	errNotPositive protocol.Error = "ERR Number of fields must be a positive integer"
	errNumFields   protocol.Error = "ERR Parameter `numFields` should be greater than 0"
	errFieldCount  protocol.Error = "ERR invalid number of fields"
)

func parseDeadline(tx *core.Tx, unit arg.Unit, text []byte, name string) (int64, error) {
	n, err := core.Int(text)
	if err != nil {
		return 0, err
	}
	if n < 0 {
		return 0, protocol.Error("ERR invalid expire time, must be >= 0")
	}
	deadline, ok := unit.Deadline(n, tx.Now())
	if !ok || deadline > protocol.MaxFieldDeadline {
		return 0, arg.InvalidExpire(name)
	}
	return max(deadline, 1), nil // 0 would mean none
}

// openFields opens the hash of a command of the form NAME key FIELDS count field...
func openFields(tx *core.Tx, args [][]byte) (h hash, fields [][]byte, err error) {
	h, err = open(tx, args[1])
	switch n, ok := protocol.ParseInt(args[3]); {
	case err != nil:
	case !core.Is(args[2], "fields"):
		err = protocol.Error("ERR Mandatory argument FIELDS is missing or not at the right position")
	case !ok || n < 1:
		err = errNotPositive
	case n != int64(len(args)-4):
		err = protocol.Error("ERR The `numfields` parameter must match the number of arguments")
	}
	return h, args[4:], err
}

// grammar describes a command whose FIELDS may stand anywhere among its options.
type grammar struct {
	width    int // arguments for each field
	badCount protocol.Error
	tooShort protocol.Error // for a FIELDS with fewer than least words after it
	least    int
	// option reads the option at the start of words, and returns its length, or 0 if it is none.
	option func(words [][]byte) (int, error)
}

func (g grammar) parse(words [][]byte) (fields [][]byte, err error) {
	for n := 0; len(words) > 0; words = words[n:] {
		if !core.Is(words[0], "fields") {
			if n, err = g.option(words); err == nil && n == 0 {
				err = core.Errorf("unknown argument: %.128s", words[0])
			}
		} else if fields != nil {
			err = protocol.Error("ERR FIELDS keyword specified multiple times")
		} else {
			fields, err = g.fields(words[1:])
			n = 2 + len(fields)
		}
		if err != nil {
			return nil, err
		}
	}
	if fields == nil {
		return nil, protocol.Error("ERR missing FIELDS argument")
	}
	return fields, nil
}

func (g grammar) fields(words [][]byte) ([][]byte, error) {
	if len(words) < g.least {
		return nil, g.tooShort
	}
	n, ok := protocol.ParseInt(words[0])
	if !ok || n < 1 || n > math.MaxInt32 {
		return nil, g.badCount
	}
	if n > int64((len(words)-1)/g.width) {
		return nil, protocol.Error("ERR wrong number of arguments")
	}
	return words[1:][:int(n)*g.width], nil
}

// lifetime is the option of HGETEX and HSETEX that says what becomes of deadlines.
type lifetime struct {
	deadline int64
	other    bool // PERSIST or KEEPTTL
}

func (l *lifetime) read(tx *core.Tx, words [][]byte, command, other, otherShown string) (n int, err error) {
	switch unit := arg.UnitOf(words[0]); {
	case unit == 0 && !core.Is(words[0], other):
		return 0, nil
	case *l != lifetime{}:
		return 0, core.Errorf("Only one of EX, PX, EXAT, PXAT or %s arguments can be specified", otherShown)
	case unit == 0:
		l.other = true
		return 1, nil
	case len(words) < 2:
		return 0, protocol.Error("ERR missing expire time")
	default:
		l.deadline, err = parseDeadline(tx, unit, words[1], command)
		return 2, err
	}
}
