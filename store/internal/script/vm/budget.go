package vm

import (
	lua "github.com/yuin/gopher-lua"

	"github.com/shoal-cache/shoal/store/internal/arena"
)

// Go cannot say what one goroutine holds. So each allocation is charged, at its
// size or above, and when the charges reach the allowance a census measures what is
// still reachable. The Meter is then asked for an allowance of twice that, which
// makes the censuses cost a constant share of the work done between them.

const (
	// checkEvery is how many instructions run between calls of Meter.Check.
	checkEvery = 4096
	// bytesPerStep is how many bytes a library function handles in the time of an instruction.
	bytesPerStep = 16
	// firstAllowance is what a script may allocate unasked.
	firstAllowance = 1 << 20
	// minStepCost is what an instruction is charged for the numbers and closures it may make.
	minStepCost = 16

	// What values take in gopher-lua, rounded up.
	slotSize     = 16
	numberSize   = 8
	stringSize   = 24
	tableSize    = 96
	hashSize     = 640 // two maps, once a table has a key outside its array
	entrySize    = 160
	functionSize = 96
	upvalueSize  = 64
	threadSize   = maxThreadSlots*slotSize + maxThreadCalls*96

	// sharedString is the length from which the census counts a string once, however often it is held.
	sharedString = 128
)

// Meter decides how long a script runs and how much memory it gets. An error halts the script.
type Meter interface {
	Check() error
	// Allow returns how much the script may hold, at least need and at most wish.
	Allow(need, wish int64) (int64, error)
}

type budget struct {
	meter    Meter
	halt     error
	fuel     int // steps until the next check
	stepCost int
	charged  int64 // what the last census found, and all charges since
	allowed  int64
	pinned   int64 // held for the script where no census finds it
}

// refuel reports whether the script may go on.
func (vm *VM) refuel() bool {
	if vm.halt == nil {
		vm.halt = vm.meter.Check()
	}
	if vm.halt == nil && vm.afford(int64(checkEvery*vm.stepCost)) {
		vm.fuel = checkEvery
	}
	return vm.halt == nil
}

func (vm *VM) afford(n int64) bool {
	if vm.charged += n; vm.charged > vm.allowed && vm.halt == nil {
		live := vm.census() + vm.pinned
		vm.charged = live + n
		// Without some slack, each allocation near the limit would take a census.
		vm.allowed, vm.halt = vm.meter.Allow(vm.charged+live/8, vm.charged+live+firstAllowance)
	}
	return vm.halt == nil
}

// Halt stops the script for good.
func (c Call) Halt(cause error) int {
	if c.fuel = -1; c.halt == nil {
		c.halt = cause
	}
	return c.Raise(lua.LFalse)
}

// Work accounts for the time of n instructions.
func (c Call) Work(n int) {
	if c.fuel -= n; c.fuel < 0 && !c.refuel() {
		c.Halt(nil)
	}
}

// Scan accounts for the time of reading n bytes.
func (c Call) Scan(n int) { c.Work(1 + n/bytesPerStep) }

// Charge accounts for n bytes that are about to be allocated.
func (c Call) Charge(n int) {
	if !c.afford(int64(n)) {
		c.Halt(nil)
	}
	c.Work(n / (bytesPerStep * bytesPerStep))
}

// Pin charges for n bytes that stay in use until the run ends, or until they are pinned as -n.
func (c Call) Pin(n int) {
	if n > 0 {
		c.Charge(n)
	}
	c.pinned += int64(n)
}

// String charges for a string that has just been made.
func (c Call) String(s string) Value {
	c.Charge(stringSize + len(s))
	return lua.LString(s)
}

// Copy returns b as a string.
func Copy[B ~string | ~[]byte](c Call, b B) Value {
	c.Charge(stringSize + len(b))
	return owning(append([]byte(nil), b...)) // a part of a string would keep the whole alive
}

// owning makes a string of bytes that nothing else will use.
func owning(b []byte) Value { return lua.LString(arena.StringOf(b)) }

// Buffer builds a string within the script's allowance. It must be released.
type Buffer struct {
	Call  Call
	Bytes []byte
	held  int
}

// Grow makes room for n more bytes.
func (b *Buffer) Grow(n int) {
	if n > cap(b.Bytes)-len(b.Bytes) {
		size := max(len(b.Bytes)+n, len(b.Bytes)*3/2, 64)
		b.Call.Pin(size - b.held)
		b.Bytes, b.held = append(make([]byte, 0, size), b.Bytes...), size
	}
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

// Value ends the Buffer's use, and returns its contents.
func (b *Buffer) Value() Value {
	if cap(b.Bytes) > len(b.Bytes)+len(b.Bytes)/8 {
		return Copy(b.Call, b.Bytes)
	}
	return owning(b.Bytes)
}

// Release stops counting the Buffer.
func (b *Buffer) Release() { b.Call.Pin(-b.held) }

// census measures the values that the script can still reach.
type census struct {
	size    int64
	seen    map[arena.Address]struct{}
	pending []Value
}

func (vm *VM) census() int64 {
	c := census{seen: map[arena.Address]struct{}{}}
	c.add(vm.globals)
	c.stack(*stackOf.of(vm.main))
	for len(c.pending) > 0 {
		last := len(c.pending) - 1
		v := c.pending[last]
		c.pending = c.pending[:last]
		c.open(v)
	}
	return c.size
}

func first[T any](c *census, p *T) bool {
	_, again := c.seen[arena.AddressOf(p)]
	c.seen[arena.AddressOf(p)] = struct{}{}
	return !again
}

func (c *census) add(v Value) {
	var fresh bool
	switch v := v.(type) {
	case lua.LNumber:
		c.size += numberSize
	case lua.LString:
		if len(v) < sharedString || first(c, &arena.BytesOf(string(v))[0]) {
			c.size += int64(stringSize + len(v))
		}
	case *Table:
		fresh = first(c, v)
	case *lua.LFunction:
		fresh = first(c, v)
	case *State:
		fresh = first(c, v)
	}
	if fresh {
		c.pending = append(c.pending, v)
	}
}

func (c *census) open(v Value) {
	switch v := v.(type) {
	case *Table:
		c.size += int64(sizeOf(v))
		c.add(v.Metatable)
		for _, element := range *tableArray.of(v) {
			c.add(element)
		}
		for _, key := range *tableKeys.of(v) {
			c.add(key)
			c.add(v.RawGetH(key))
		}
	case *lua.LFunction:
		c.size += int64(functionSize + numberSize*len(v.Upvalues))
		for _, up := range v.Upvalues {
			c.upvalue(up)
		}
	case *State:
		c.stack(*stackOf.of(v))
	}
}

// upvalue follows an upvalue's links too: closed or not, it keeps them alive.
func (c *census) upvalue(up *lua.Upvalue) {
	for ; up != nil && first(c, up); up = *upvalueNext.of(up) {
		c.size += upvalueSize
		c.add(up.Value())
		c.stack(*upvalueStack.of(up))
	}
}

func (c *census) stack(r *registry) {
	if r == nil || !first(c, r) {
		return
	}
	values := *stackValues.of(r)
	c.size += int64(max(threadSize, len(values)*slotSize))
	for _, v := range values {
		c.add(v)
	}
}

func sizeOf(t *Table) int {
	size := tableSize + slotSize*cap(*tableArray.of(t))
	if keys := *tableKeys.of(t); keys != nil || *tableNames.of(t) != nil {
		size += hashSize + entrySize*len(keys)
	}
	return size
}
