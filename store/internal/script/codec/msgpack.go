package codec

import (
	"encoding/binary"
	"math"

	lua "github.com/yuin/gopher-lua"

	"github.com/shoal-cache/shoal/store/internal/script/vm"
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
	f, ok := v.(lua.LNumber)
	n := vm.Truncate(float64(f))
	return n, ok && lua.LNumber(n) == f
}

type packer struct{ vm.Buffer }

func packMessage(c vm.Call) int {
	if c.L.GetTop() == 0 {
		return c.BadArgument(0, "MessagePack pack needs input.")
	}
	p := packer{vm.Buffer{Call: c}}
	defer p.Release()
	for i := range c.L.GetTop() {
		p.value(c.L.Get(i+1), 0)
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
	p.Call.Work(1)
	switch v := v.(type) {
	case lua.LBool:
		if v {
			p.AddByte(tagTrue)
		} else {
			p.AddByte(tagFalse)
		}
	case lua.LNumber:
		p.number(v)
	case lua.LString:
		p.header(len(v), tagFixStr, 32, tagStr8, 1)
		p.Add(string(v))
	case *vm.Table:
		p.table(v, depth)
	default:
		p.AddByte(tagNil)
	}
}

func (p *packer) number(f lua.LNumber) {
	switch n, whole := wholeNumber(f); {
	case whole && -32 <= n && n <= math.MaxInt8:
		p.AddByte(byte(n))
	case whole && n > 0:
		p.fitted(tagUint8, 1, uint64(n), uint64(n))
	case whole:
		p.fitted(tagInt8, 1, uint64(n), uint64(^n)<<1)
	case lua.LNumber(float32(f)) == f:
		p.tagged(tagFloat32, uint64(math.Float32bits(float32(f))), 4)
	default:
		p.tagged(tagFloat64, math.Float64bits(float64(f)), 8)
	}
}

func (p *packer) table(t *vm.Table, depth int) {
	if depth == maxPackDepth {
		p.AddByte(tagNil)
		return
	}
	count, greatest, isList := listShape(p.Call, t)
	if isList && count == greatest {
		p.header(count, tagFixArray, 16, tagArray16, 2)
		for i := range count {
			p.value(vm.At(t, i+1), depth+1)
		}
		return
	}
	p.header(count, tagFixMap, 16, tagMap16, 2)
	for key, value := range vm.All(t) {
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
	c.L.Push(vm.Number(-1))
	count := u.values(limit)
	if u.rest != "" {
		c.L.Replace(-count-1, vm.Number(len(input)-len(u.rest)))
	}
	return count + 1
}

func (u *unpacker) values(limit int) (count int) {
	for ; u.rest != "" && count < limit; count++ {
		u.CheckResults(count, "stack overflow (too many return values at once; use unpack_one or unpack_limit instead.)")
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
		u.L.Push(vm.Number(int(int8(tag))))
	case tag < tagFixArray:
		u.table(tag-tagFixMap, true, depth)
	case tag < tagFixStr:
		u.table(tag-tagFixArray, false, depth)
	case tag < tagNil:
		u.L.Push(vm.Copy(u.Call, u.take(tag-tagFixStr)))
	case tag >= tagMap16:
		u.table(u.uint(2<<(tag-tagMap16)), true, depth)
	case tag >= tagArray16:
		u.table(u.uint(2<<(tag-tagArray16)), false, depth)
	case tag >= tagStr8:
		u.L.Push(vm.Copy(u.Call, u.take(u.uint(1<<(tag-tagStr8)))))
	default:
		u.L.Push(u.scalar(tag))
	}
}

func (u *unpacker) scalar(tag uint64) vm.Value {
	switch {
	case tag == tagNil:
		return lua.LNil
	case tag == tagFalse, tag == tagTrue:
		return lua.LBool(tag == tagTrue)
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
	return nil
}

func signExtend(n uint64, size int) int64 {
	unused := 64 - 8*min(size, 8)
	return int64(n<<unused) >> unused
}

func (u *unpacker) table(count uint64, isMap bool, depth int) {
	t := u.NewList(0)
	u.L.Push(t)
	for i := range count {
		if isMap {
			u.value(depth + 1)
		} else {
			u.L.Push(vm.Number(i + 1))
		}
		u.value(depth + 1)
		u.Set(t, u.L.Get(-2), u.L.Get(-1))
		u.L.Pop(2)
	}
}
