package codec

import (
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

const (
	// maxIntSize is the widest integer in a struct, and nativeAlign what "!" alone asks for.
	maxIntSize  = 32
	nativeAlign = 8
)

// layout reads a format of the struct library, with the sizes of a 64-bit little-endian machine.
type layout struct {
	vm.Call
	rest      string
	bigEndian bool
	align     int
}

// item is a field of a struct.
type item struct {
	letter  byte
	size    int // 0 if that depends on the value
	padding int
}

func newLayout(c vm.Call) *layout {
	format := c.StringArg(1)
	c.Scan(len(format))
	format, _, _ = strings.Cut(format, "\x00")
	return &layout{Call: c, rest: format, align: 1}
}

func (l *layout) count(otherwise int) int {
	digits := l.rest[:len(l.rest)-len(strings.TrimLeft(l.rest, "0123456789"))]
	if l.rest = l.rest[len(digits):]; digits == "" {
		return otherwise
	}
	n, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		l.Fail("integral size overflow")
	}
	return int(n)
}

// next returns the field that would begin at offset, if there is one more.
func (l *layout) next(offset int) (it item, found bool) {
	for l.rest != "" {
		l.Work(1)
		it.letter, l.rest = l.rest[0], l.rest[1:]
		switch it.letter {
		case ' ':
		case '<', '>':
			l.bigEndian = it.letter == '>'
		case '!':
			if l.align = l.count(nativeAlign); bits.OnesCount(uint(l.align)) != 1 {
				l.Fail("alignment %d is not a power of 2", l.align)
			}
		default:
			if it.size = l.sizeOf(it.letter); it.size > 0 && it.letter != 'c' {
				unit := min(it.size, l.align)
				it.padding = (unit - offset&(unit-1)) & (unit - 1)
			}
			return it, true
		}
	}
	return it, false
}

func (l *layout) sizeOf(letter byte) int {
	switch letter {
	case 's':
		return 0
	case 'b', 'B', 'x':
		return 1
	case 'h', 'H':
		return 2
	case 'f':
		return 4
	case 'l', 'L', 'T', 'd':
		return 8
	case 'c':
		return l.count(1)
	case 'i', 'I':
		size := l.count(4)
		if size > maxIntSize {
			l.Fail("integral size %d is larger than limit of %d", size, maxIntSize)
		}
		return size
	}
	return l.BadArgument(1, "invalid format option '%s'", []byte{letter})
}

func packStruct(c vm.Call) int {
	l, out, arg := newLayout(c), c.NewBuffer(), 1
	defer out.Release()
	c.Push(vm.Nil) // Redis calls a missing argument nil
	for it, more := l.next(0); more; it, more = l.next(len(out.Bytes)) {
		out.Add(strings.Repeat("\x00", it.padding))
		if it.letter == 'x' {
			out.AddByte(0)
			continue
		}
		if arg++; it.letter == 'c' || it.letter == 's' {
			packString(c, &out, it, arg)
			continue
		}
		n, field := encodeNumber(it.letter, c.NumberArg(arg)), make([]byte, it.size)
		for i := range field {
			field[i], n = byte(n), n>>8
		}
		if l.bigEndian {
			slices.Reverse(field)
		}
		out.Add(string(field))
	}
	return c.Return(out.Value())
}

func packString(c vm.Call, out *vm.Buffer, it item, arg int) {
	text := c.StringArg(arg)
	if len(text) < it.size {
		c.BadArgument(arg+1, "string too short")
	} else if it.size > 0 {
		text = text[:it.size]
	}
	if out.Add(text); it.letter == 's' {
		out.AddByte(0)
	}
}

func encodeNumber(letter byte, f float64) uint64 {
	switch letter {
	case 'f':
		return uint64(math.Float32bits(float32(f)))
	case 'd':
		return math.Float64bits(f)
	}
	return number.Unsigned(f)
}

func (l *layout) decodeNumber(letter byte, field []byte) vm.Value {
	if !l.bigEndian {
		slices.Reverse(field)
	}
	var n uint64
	for _, b := range field {
		n = n<<8 | uint64(b)
	}
	switch letter {
	case 'f':
		return vm.Number(float64(math.Float32frombits(uint32(n))))
	case 'd':
		return vm.Number(math.Float64frombits(n))
	case 'b', 'h', 'i', 'l':
		return vm.Number(signExtend(n, len(field)))
	}
	return vm.Number(n)
}

func unpackStruct(c vm.Call) int {
	l, data, at, base := newLayout(c), c.StringArg(2), c.OffsetArgOr(3, 1)-1, c.Top()
	if at < 0 {
		return c.BadArgument(3, "offset must be 1 or greater")
	}
	take := func(size int) string {
		if size < 0 || at > len(data) || size > len(data)-at {
			c.BadArgument(2, "data string too short")
		}
		at += size
		return data[at-size : at]
	}
	for it, more := l.next(at); more; it, more = l.next(at) {
		c.CheckResults(2, "stack overflow (too many results)")
		at += it.padding
		switch field := take(it.size); {
		case it.letter == 'x':
		case it.letter == 's':
			size := strings.IndexByte(data[at:], 0)
			if size < 0 {
				return c.Fail("unfinished string in data")
			}
			c.Push(c.Copy(take(size + 1)[:size]))
		case it.letter != 'c':
			c.Push(l.decodeNumber(it.letter, []byte(field)))
		case it.size > 0:
			c.Push(c.Copy(field))
		default:
			size, isNumber := c.ToNumber(c.Arg(c.Top()))
			if !isNumber || c.Top() == base {
				return c.Fail("format 'c0' needs a previous size")
			}
			c.Replace(c.Top(), c.Copy(take(int(number.Truncate(size)))))
		}
	}
	c.Push(vm.Number(at + 1))
	return c.Top() - base
}

func structSize(c vm.Call) int {
	l, size := newLayout(c), 0
	for it, more := l.next(0); more; it, more = l.next(size) {
		if it.letter == 's' {
			return c.BadArgument(1, "option 's' has no fixed size")
		} else if it.letter == 'c' && it.size == 0 {
			return c.BadArgument(1, "option 'c0' has no fixed size")
		}
		size += it.padding + it.size
	}
	return c.Return(vm.Number(size))
}
