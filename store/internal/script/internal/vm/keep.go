package vm

// keeping is the state of a VM whose runs leave values for later runs, as the functions of a library do.
type keeping struct {
	kept []Value
	// measured is what the VM held between two runs, and mayHaveGained the most that later runs have added.
	measured, mayHaveGained int64
}

// Keep has every census count a value that Go holds on to. The VM must not ReuseMemory.
func (vm *VM) Keep(v Value) {
	vm.Charge(valueSize)
	vm.kept = append(vm.kept, v)
}

// Footprint returns about how much the VM holds between runs, without its Programs. It measures
// that anew only once the runs may have added a good part of it, so it is cheap to call after each.
func (vm *VM) Footprint() int64 {
	const share, least = 8, 32 << 10
	if vm.measured == 0 || vm.mayHaveGained > vm.measured/share+least {
		vm.measured, vm.mayHaveGained = vm.census(), 0
	}
	return vm.measured
}
