package codec

import (
	"encoding/binary"
	"math"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

const (
	// maxPackDepth is the nesting past which a table is packed as nil, which also ends cycles.
	maxPackDepth = 16
	// maxDepth bounds the nesting of what is decoded, and of JSON that is encoded.
	maxDepth = 8000
)

// MessagePack's type bytes. Those of one family follow each other in order of size.
const (
	tagFixMap   = 0x80
	tagFixArray = 0x90
	tagFixStr   = 0xa0
	tagNil      = 0xc0
	tagFalse    = 0xc2
	tagTrue     = 0xc3
	tagFloat32  = 0xca
	tagFloat64  = 0xcb
	tagUint8    = 0xcc
	tagInt8     = 0xd0
	tagStr8     = 0xd9
	tagArray16  = 0xdc
	tagMap16    = 0xde
	tagFixNeg   = 0xe0
)

func wholeNumber(v vm.Value) (int64, bool) {
	f, ok := v.AsNumber()
	n := number.Truncate(f)
	return n, ok && float64(n) == f
}

type packer struct {
	vm.Buffer
	call vm.Call
}

func packMessage(c vm.Call) int {
	if c.Top() == 0 {
		return c.BadArgument(0, "MessagePack pack needs input.")
	}
	p := packer{c.NewBuffer(), c}
	defer p.Release()
	for i := range c.Top() {
		p.value(c.Arg(i+1), 0)
	}
	return c.Return(p.Value())
}

// tagged writes a type byte and the low size bytes of n.
func (p *packer) tagged(tag byte, n uint64, size int) {
	var word [8]byte
	binary.BigEndian.PutUint64(word[:], n)
	p.Grow(1 + size)
	p.Bytes = append(append(p.Bytes, tag), word[len(word)-size:]...)
}

// fitted writes n in the first size of a family, which begins with tag and size, that holds bits.
func (p *packer) fitted(tag byte, size int, n, bits uint64) {
	for ; size < 8 && bits>>(8*size) != 0; size *= 2 {
		tag++
	}
	p.tagged(tag, n, size)
}

func (p *packer) header(n int, fixed byte, fixedLimit int, tag byte, size int) {
	if n < fixedLimit {
		p.AddByte(fixed | byte(n))
	} else {
		p.fitted(tag, size, uint64(n), uint64(n))
	}
}

func (p *packer) value(v vm.Value, depth int) {
	p.call.Work(1)
	switch v.Type() {
	case vm.TypeBoolean:
		if v.IsTrue() {
			p.AddByte(tagTrue)
		} else {
			p.AddByte(tagFalse)
		}
	case vm.TypeNumber:
		p.number(v)
	case vm.TypeString:
		text, _ := v.AsString()
		p.header(len(text), tagFixStr, 32, tagStr8, 1)
		p.Add(text)
	case vm.TypeTable:
		p.table(v.AsTable(), depth)
	default:
		p.AddByte(tagNil)
	}
}

func (p *packer) number(v vm.Value) {
	f, _ := v.AsNumber()
	switch n, whole := wholeNumber(v); {
	case whole && -32 <= n && n <= math.MaxInt8:
		p.AddByte(byte(n))
	case whole && n > 0:
		p.fitted(tagUint8, 1, uint64(n), uint64(n))
	case whole:
		p.fitted(tagInt8, 1, uint64(n), uint64(^n)<<1)
	case float64(float32(f)) == f:
		p.tagged(tagFloat32, uint64(math.Float32bits(float32(f))), 4)
	default:
		p.tagged(tagFloat64, math.Float64bits(f), 8)
	}
}

func (p *packer) table(t *vm.Table, depth int) {
	if depth == maxPackDepth {
		p.AddByte(tagNil)
		return
	}
	count, greatest, isList := listShape(p.call, t)
	if isList && count == greatest {
		p.header(count, tagFixArray, 16, tagArray16, 2)
		for i := range count {
			p.value(t.At(i+1), depth+1)
		}
		return
	}
	p.header(count, tagFixMap, 16, tagMap16, 2)
	for key, value := range t.All() {
		p.value(key, depth+1)
		p.value(value, depth+1)
	}
}

// unpacker leaves each value on the stack, where it is counted while it grows.
type unpacker struct {
	vm.Call
	rest string
}

func unpackAll(c vm.Call) int {
	u := unpacker{c, c.StringArg(1)}
	return u.values(math.MaxInt)
}

func unpackOne(c vm.Call) int   { return unpackPart(c, c.StringArg(1), 1, c.IntArgOr(2, 0)) }
func unpackLimit(c vm.Call) int { return unpackPart(c, c.StringArg(1), c.IntArg(2), c.IntArgOr(3, 0)) }

// unpackPart returns the offset of what is left, or -1, and up to limit values.
func unpackPart(c vm.Call, input string, limit, offset int) int {
	switch {
	case offset < 0 || limit < 0:
		return c.Fail("Invalid request to unpack with offset of %d and limit of %d.", offset, len(input))
	case offset > len(input):
		return c.Fail("Start offset %d greater than input length %d.", offset, len(input))
	case offset == 0 && limit == 0:
		return unpackAll(c)
	}
	u := unpacker{c, input[offset:]}
	c.Push(vm.Number(-1))
	count := u.values(limit)
	if u.rest != "" {
		c.Replace(c.Top()-count, vm.Number(len(input)-len(u.rest)))
	}
	return count + 1
}

func (u *unpacker) values(limit int) (count int) {
	for ; u.rest != "" && count < limit; count++ {
		u.CheckResults(1, "stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
		u.value(0)
	}
	return count
}

func (u *unpacker) take(n uint64) (taken string) {
	if n > uint64(len(u.rest)) {
		u.Fail("Missing bytes in input.")
	}
	taken, u.rest = u.rest[:n], u.rest[n:]
	return taken
}

func (u *unpacker) uint(size uint64) (n uint64) {
	for _, b := range []byte(u.take(size)) {
		n = n<<8 | uint64(b)
	}
	return n
}

func (u *unpacker) value(depth int) {
	if u.Work(1); depth > maxDepth {
		u.Fail("stack overflow (in function mp_decode_to_lua_type)")
	}
	switch tag := u.uint(1); {
	case tag < tagFixMap || tag >= tagFixNeg:
		u.Push(vm.Number(int(int8(tag))))
	case tag < tagFixArray:
		u.table(tag-tagFixMap, true, depth)
	case tag < tagFixStr:
		u.table(tag-tagFixArray, false, depth)
	case tag < tagNil:
		u.Push(u.Copy(u.take(tag - tagFixStr)))
	case tag >= tagMap16:
		u.table(u.uint(2<<(tag-tagMap16)), true, depth)
	case tag >= tagArray16:
		u.table(u.uint(2<<(tag-tagArray16)), false, depth)
	case tag >= tagStr8:
		u.Push(u.Copy(u.take(u.uint(1 << (tag - tagStr8)))))
	default:
		u.Push(u.scalar(tag))
	}
}

func (u *unpacker) scalar(tag uint64) vm.Value {
	switch {
	case tag == tagNil:
		return vm.Nil
	case tag == tagFalse, tag == tagTrue:
		return vm.Bool(tag == tagTrue)
	case tag == tagFloat32:
		return vm.Number(float64(math.Float32frombits(uint32(u.uint(4)))))
	case tag == tagFloat64:
		return vm.Number(math.Float64frombits(u.uint(8)))
	case tagUint8 <= tag && tag < tagInt8:
		return vm.Number(u.uint(1 << (tag - tagUint8)))
	case tagInt8 <= tag && tag < tagInt8+4:
		size := uint64(1) << (tag - tagInt8)
		return vm.Number(signExtend(u.uint(size), int(size)))
	}
	u.Fail("Bad data format in input.")
	return vm.Nil
}

func signExtend(n uint64, size int) int64 {
	unused := 64 - 8*min(size, 8)
	return int64(n<<unused) >> unused
}

func (u *unpacker) table(count uint64, isMap bool, depth int) {
	t := u.NewTable(0, 0)
	u.Push(t.Value())
	for i := range count {
		if isMap {
			u.value(depth + 1)
		} else {
			u.Push(vm.Number(i + 1))
		}
		u.value(depth + 1)
		u.Set(t, u.Arg(u.Top()-1), u.Arg(u.Top()))
		u.SetTop(u.Top() - 2)
	}
}
