package stdlib

import (
	"math"
	"sync/atomic"

	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

// Generator is POSIX's lrand48, so that a seed gives the numbers that it does in Redis. As there,
// each script goes on from where the last one left off.
type Generator struct{ state atomic.Uint64 }

// Seed is srand48.
func (g *Generator) Seed(seed uint32) { g.state.Store(uint64(seed)<<16 | 0x330e) }

// next returns a number from 0 up to 1.
func (g *Generator) next() float64 {
	for {
		old := g.state.Load()
		state := (old*0x5deece66d + 0xb) % (1 << 48)
		if g.state.CompareAndSwap(old, state) {
			return float64(state>>17%math.MaxInt32) / math.MaxInt32
		}
	}
}

// Random is the math.random of one VM. Scripts run side by side, so one that sets a seed draws
// from a Generator of its own until it ends.
type Random struct {
	shared, current *Generator
	own             Generator
}

// Attach begins a run that draws from a shared Generator.
func (r *Random) Attach(shared *Generator) { r.shared, r.current = shared, shared }

// Detach ends the run.
func (r *Random) Detach() {
	if r.current == &r.own {
		r.shared.state.Store(r.own.state.Load())
	}
	r.shared, r.current = nil, nil
}

func (r *Random) seed(c vm.Call) int {
	r.own.Seed(uint32(c.IntArg(1)))
	r.current = &r.own
	return 0
}

func (r *Random) draw(c vm.Call) int {
	fraction := r.current.next()
	low, args := 1, c.Top()
	switch args {
	case 0:
		return c.Return(vm.Number(fraction))
	case 1:
	case 2:
		low = c.IntArg(1)
	default:
		return c.Fail("wrong number of arguments")
	}
	high := c.IntArg(args)
	if low > high {
		return c.BadArgument(args, "interval is empty")
	}
	return c.Return(vm.Number(math.Floor(fraction*float64(high-low+1)) + float64(low)))
}
