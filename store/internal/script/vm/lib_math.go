package vm

import (
	"math"
	"math/rand/v2"
	"time"
)

var started = time.Now()

func (vm *VM) openMath() {
	funcs := map[string]Func{
		"random": mathRandom, "randomseed": mathRandomSeed,
		"max":   extreme(func(a, b float64) bool { return a > b }),
		"min":   extreme(func(a, b float64) bool { return a < b }),
		"ldexp": func(c Call) int { return c.Return(Number(math.Ldexp(c.NumberArg(1), c.IntArg(2)))) },
		"frexp": func(c Call) int {
			fraction, exponent := math.Frexp(c.NumberArg(1))
			return c.Return(Number(fraction), Number(exponent))
		},
		"modf": func(c Call) int {
			whole, fraction := math.Modf(c.NumberArg(1))
			if math.IsInf(whole, 0) {
				fraction = math.Copysign(0, whole)
			}
			return c.Return(Number(whole), Number(fraction))
		},
	}
	for name, f := range map[string]func(float64) float64{
		"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "sqrt": math.Sqrt, "exp": math.Exp, "log": math.Log, "log10": log10,
		"sin": math.Sin, "cos": math.Cos, "tan": math.Tan, "asin": math.Asin, "acos": math.Acos, "atan": math.Atan,
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / (math.Pi / 180) },
		"rad": func(x float64) float64 { return x * (math.Pi / 180) },
	} {
		funcs[name] = func(c Call) int { return c.Return(Number(f(c.NumberArg(1)))) }
	}
	for name, f := range map[string]func(x, y float64) float64{"atan2": math.Atan2, "fmod": math.Mod, "mod": math.Mod, "pow": math.Pow} {
		funcs[name] = func(c Call) int { return c.Return(Number(f(c.NumberArg(1), c.NumberArg(2)))) }
	}
	library := vm.Library(funcs)
	library.RawSetString("pi", Number(math.Pi))
	library.RawSetString("huge", Number(math.Inf(1)))
	vm.SetGlobal("math", vm.Freeze(library))
	vm.SetGlobal("os", vm.Freeze(vm.Library(map[string]Func{
		"clock": func(c Call) int { return c.Return(Number(time.Since(started).Seconds())) },
	})))
	reseed := func() { vm.chance = rand.Uint64() }
	reseed()
	vm.OnReset(reseed)
}

// log10 is exact for powers of ten, as C's is and Go's is not.
func log10(x float64) float64 {
	log := math.Log10(x)
	if whole := math.Round(log); math.Pow10(int(whole)) == x && x > 0 && !math.IsInf(x, 0) {
		return whole
	}
	return log
}

func extreme(beats func(a, b float64) bool) Func {
	return func(c Call) int {
		best := c.NumberArg(1)
		for i := 2; i <= c.L.GetTop(); i++ {
			if f := c.NumberArg(i); beats(f, best) {
				best = f
			}
		}
		return c.Return(Number(best))
	}
}

// mathRandomSeed and mathRandom are POSIX's srand48 and lrand48, so that a seed
// gives the numbers that it does in Redis.
func mathRandomSeed(c Call) int {
	c.chance = uint64(uint32(c.IntArg(1)))<<16 | 0x330e
	return 0
}

func mathRandom(c Call) int {
	c.chance = (c.chance*0x5deece66d + 0xb) % (1 << 48)
	fraction := float64(c.chance>>17%math.MaxInt32) / math.MaxInt32
	low, args := 1, c.L.GetTop()
	switch args {
	case 0:
		return c.Return(Number(fraction))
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
	return c.Return(Number(math.Floor(fraction*float64(high-low+1)) + float64(low)))
}
