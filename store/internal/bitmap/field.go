package bitmap

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

type verb uint8

const (
	get verb = iota
	set
	incrBy
)

// overflow says what becomes of a value that does not fit its field.
type overflow uint8

const (
	wrap overflow = iota
	saturate
	fail
)

// step is one operation of BITFIELD.
type step struct {
	verb          verb
	overflow      overflow
	signed        bool
	width, offset int64
	operand       int64
}

func (s *step) parse(args [][]byte) (err error) {
	kind := args[0]
	if len(kind) > 0 && (kind[0] == 'i' || kind[0] == 'u') {
		s.signed = kind[0] == 'i'
		s.width, _ = protocol.ParseInt(kind[1:])
	}
	if s.width < 1 || s.width > 64 || s.width == 64 && !s.signed {
		return protocol.Error("ERR Invalid bitfield type. Use something like i16 u8. Note that u64 is not supported but i64 is.")
	}
	if s.offset, err = parseOffset(args[1], s.width); err == nil && s.verb != get {
		s.operand, err = core.Int(args[2])
	}
	return err
}

func parseOverflow(word []byte) (overflow, error) {
	for i, name := range [...]string{wrap: "wrap", saturate: "sat", fail: "fail"} {
		if core.Is(word, name) {
			return overflow(i), nil
		}
	}
	return 0, protocol.Error("ERR Invalid OVERFLOW type specified")
}

// parseSteps also returns how many bits the steps that write need, or 0 if none does.
func parseSteps(args [][]byte) (steps []step, needed int64, err error) {
	var s step
	for len(args) > 0 {
		s = step{overflow: s.overflow}
		n := 4
		switch word := args[0]; {
		case len(args) > 1 && core.Is(word, "overflow"):
			if s.overflow, err = parseOverflow(args[1]); err != nil {
				return nil, 0, err
			}
			args = args[2:]
			continue
		case len(args) > 2 && core.Is(word, "get"):
			n = 3
		case len(args) > 3 && core.Is(word, "set"):
			s.verb = set
		case len(args) > 3 && core.Is(word, "incrby"):
			s.verb = incrBy
		default:
			return nil, 0, protocol.ErrSyntax
		}
		if err := s.parse(args[1:]); err != nil {
			return nil, 0, err
		}
		if s.verb != get {
			needed = max(needed, s.offset+s.width)
		}
		steps, args = append(steps, s), args[n:]
	}
	return steps, needed, nil
}

// truncate returns the value that the low bits of n stand for.
func (s *step) truncate(n uint64) int64 {
	spare := 64 - s.width
	if s.signed {
		return int64(n<<spare) >> spare
	}
	return int64(n << spare >> spare)
}

func (s *step) read(b []byte) int64 {
	var n uint64
	for i := range s.width {
		n = n<<1 | bitAt(b, s.offset+i)
	}
	return s.truncate(n)
}

func (s *step) write(b []byte, n int64) {
	for i := range s.width {
		putBit(b, s.offset+i, uint64(n)>>(s.width-1-i)&1)
	}
}

// next returns what the step makes of a value, unless it overflows and must fail.
func (s *step) next(old int64) (n int64, ok bool) {
	least, most := int64(0), int64(math.MaxInt64)>>(63-min(s.width, 63))
	if s.signed {
		most = math.MaxInt64 >> (64 - s.width)
		least = -most - 1
	}
	if s.verb == set {
		old = 0
	}
	n = old + s.operand
	wrapped := n > old != (s.operand > 0)
	switch {
	case !wrapped && least <= n && n <= most:
		return n, true
	case s.overflow != saturate:
		return s.truncate(uint64(n)), s.overflow == wrap
	case s.operand > 0, s.verb == set && !s.signed: // to SET, a negative number is a huge unsigned one
		return most, true
	}
	return least, true
}

func bitField(tx *core.Tx, args [][]byte) error { return runSteps(tx, args, true) }

func bitFieldRO(tx *core.Tx, args [][]byte) error { return runSteps(tx, args, false) }

func runSteps(tx *core.Tx, args [][]byte, mayWrite bool) error {
	steps, needed, err := parseSteps(args[2:])
	if err != nil {
		return err
	}
	if needed > 0 && !mayWrite {
		return protocol.Error("ERR BITFIELD_RO only supports the GET subcommand")
	}
	it, err := tx.Open(args[1], core.String)
	if err != nil {
		return err
	}
	if needed == 0 {
		it.CountRead()
	}
	b, grown := reach(it, needed)
	changed := false
	tx.Out.Array(len(steps))
	for _, s := range steps {
		answer := s.read(b)
		if s.verb != get {
			n, ok := s.next(answer)
			if !ok {
				tx.Out.Null()
				continue
			}
			if s.write(b, n); grown || n != answer {
				changed = true
				it.Edited(int(s.offset/8), int((s.offset+s.width+7)/8))
			}
			if s.verb == incrBy {
				answer = n
			}
		}
		tx.Out.Int(answer)
	}
	if changed {
		it.Changed(core.StringEvent, "setbit")
	}
	return nil
}

// bitFieldUse counts a BITFIELD as a read if it has nothing but GET and OVERFLOW.
func bitFieldUse(args [][]byte) use.Flags {
	for rest := args[2:]; len(rest) > 0; {
		switch {
		case core.Is(rest[0], "get") && len(rest) >= 3:
			rest = rest[3:]
		case core.Is(rest[0], "overflow") && len(rest) >= 2:
			rest = rest[2:]
		default:
			return use.RW | use.Access | use.Update
		}
	}
	return use.RO | use.Access
}
