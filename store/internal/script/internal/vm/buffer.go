package vm

import (
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
)

const (
	minBuffer = 256
	// maxSpare bounds the bytes that a VM keeps for its next Buffer.
	maxSpare = 32 << 10
)

// Buffer builds a string within the script's allowance. It must be released.
type Buffer struct {
	Bytes  []byte
	vm     *VM
	pinned int
}

// NewBuffer returns an empty Buffer.
func (vm *VM) NewBuffer() Buffer {
	b := Buffer{Bytes: vm.spare[:0], vm: vm}
	vm.spare = nil
	return b
}

// Grow makes room for n more bytes.
func (b *Buffer) Grow(n int) {
	if n > cap(b.Bytes)-len(b.Bytes) {
		b.reallocate(n)
	}
}

func (b *Buffer) reallocate(n int) {
	size := max(len(b.Bytes)+n, len(b.Bytes)*3/2, minBuffer)
	b.vm.Pin(size - b.pinned)
	b.Bytes, b.pinned = append(make([]byte, 0, size), b.Bytes...), size
}

// Add appends a string.
func (b *Buffer) Add(s string) {
	b.Grow(len(s))
	b.Bytes = append(b.Bytes, s...)
}

// AddByte appends a byte.
func (b *Buffer) AddByte(c byte) {
	b.Grow(1)
	b.Bytes = append(b.Bytes, c)
}

// AddNumber appends f with so many significant digits.
func (b *Buffer) AddNumber(f float64, digits int) {
	b.Grow(number.MaxLength)
	b.Bytes = number.Append(b.Bytes, f, digits)
}

// AddText appends a string or a number, and reports whether v is one.
func (b *Buffer) AddText(v Value) bool {
	if f, ok := v.AsNumber(); ok {
		b.AddNumber(f, number.Digits)
		return true
	}
	text, ok := v.AsString()
	b.Add(text)
	return ok
}

// Value ends the Buffer's use, and returns its contents.
func (b *Buffer) Value() Value {
	isLong := len(b.Bytes) > maxSpare
	isSnug := cap(b.Bytes) <= len(b.Bytes)+len(b.Bytes)/8
	if isLong && isSnug { // the string takes over the bytes, which have been charged for
		return Value{object: &stringObject{text: arena.StringOf(b.Bytes)}}
	}
	return b.vm.CopyBytes(b.Bytes)
}

// Release stops counting the Buffer.
func (b *Buffer) Release() {
	b.vm.Pin(-b.pinned)
	if cap(b.Bytes) <= maxSpare {
		b.vm.spare = b.Bytes
	}
}
