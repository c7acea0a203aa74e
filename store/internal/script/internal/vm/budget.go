package vm

import "math"

// Go cannot say what one goroutine holds. So each allocation is charged, and when the charges
// reach the allowance a census measures what is still reachable. The Meter is then asked for an
// allowance of twice that, which makes the censuses cost a constant share of the work between them.

const (
	// checkEvery is about how many instructions run between calls of Meter.Check.
	checkEvery = 16 << 10
	// bytesPerStep is how many bytes are read or copied in the time of an instruction.
	bytesPerStep = 16
	// firstAllowance is what a script may allocate unasked.
	firstAllowance = 1 << 20
)

// What things take on a 64-bit machine.
const (
	valueSize    = 24
	stringSize   = 32 // without its bytes, but with what the allocator adds to them
	tableSize    = 96
	functionSize = 64
	upvalueSize  = 56
	threadSize   = 128
	frameSize    = 48
)

// hashSize is what a hash part of so many entries takes, with its index.
func hashSize(capacity int) int { return capacity * (2*valueSize + 2*4) }

// Meter decides how long a script runs and how much memory it gets. An error halts the script.
type Meter interface {
	Check() error
	// Allow returns how much the script may hold, at least need and at most wish.
	Allow(need, wish int64) (int64, error)
}

type budget struct {
	meter   Meter
	fuel    int   // steps until the next check
	charged int64 // what the last census found, and all charges since
	allowed int64
	pinned  int64 // held for the script where no census finds it
}

// unmetered is the budget between runs, when the libraries are set up.
var unmetered = budget{fuel: math.MaxInt, allowed: math.MaxInt64}

// halt is the panic that stops a script. Only Run recovers it.
type halt struct{ cause error }

// Halt stops the script for good.
func (vm *VM) Halt(cause error) {
	vm.raising = false
	panic(halt{cause})
}

// Work accounts for the time of n instructions.
func (vm *VM) Work(n int) {
	vm.fuel -= n
	if vm.fuel < 0 {
		vm.refuel()
	}
}

func (vm *VM) refuel() {
	if err := vm.meter.Check(); err != nil {
		vm.Halt(err)
	}
	vm.fuel = checkEvery
}

// Scan accounts for the time of reading n bytes.
func (vm *VM) Scan(n int) { vm.Work(1 + n/bytesPerStep) }

// Weigh accounts for the time of comparing v with an equal value, or of looking it up in a table.
func (vm *VM) Weigh(v Value) {
	if s, ok := v.object.(*stringObject); ok {
		vm.Work(len(s.text) / bytesPerStep)
	}
}

// Charge accounts for n bytes that are about to be allocated.
func (vm *VM) Charge(n int) {
	vm.fuel -= n / bytesPerStep
	vm.charged += int64(n)
	if vm.charged > vm.allowed {
		vm.renewAllowance(n)
	}
}

// renewAllowance finds out what the script holds, and whether it may have n bytes more.
func (vm *VM) renewAllowance(n int) {
	live := vm.census() + vm.pinned
	vm.charged = live + int64(n)
	// Without some slack, each allocation near the limit would take a census.
	allowed, err := vm.meter.Allow(vm.charged+live/8, vm.charged+live+firstAllowance)
	if err != nil {
		vm.Halt(err)
	}
	vm.allowed = allowed
	vm.refuel()
}

// Collect forgets the script's garbage, and clears it out of weak tables. Go frees it in its own time.
func (vm *VM) Collect() { vm.renewAllowance(0) }

// Memory returns how many bytes the script holds, with its garbage since the last census.
func (vm *VM) Memory() int64 { return vm.charged }

// Pin charges for n bytes that stay in use until the run ends, or until they are pinned as -n.
func (vm *VM) Pin(n int) {
	if n > 0 {
		vm.Charge(n)
	}
	vm.pinned += int64(n)
}
