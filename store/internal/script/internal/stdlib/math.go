package stdlib

import (
	"math"

	"github.com/shoal-cache/shoal/store/internal/script/internal/number"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

func mathLibrary(m *vm.VM, random *Random) *vm.Table {
	funcs := map[string]vm.Func{
		"random": random.draw, "randomseed": random.seed,
		"max":   extreme(func(a, b float64) bool { return a > b }),
		"min":   extreme(func(a, b float64) bool { return a < b }),
		"ldexp": func(c vm.Call) int { return c.Return(vm.Number(math.Ldexp(c.NumberArg(1), c.IntArg(2)))) },
		"frexp": func(c vm.Call) int {
			fraction, exponent := math.Frexp(c.NumberArg(1))
			return c.Return(vm.Number(fraction), vm.Number(exponent))
		},
		"modf": func(c vm.Call) int {
			whole, fraction := math.Modf(c.NumberArg(1))
			if math.IsInf(whole, 0) {
				fraction = math.Copysign(0, whole)
			}
			return c.Return(vm.Number(whole), vm.Number(fraction))
		},
	}
	for name, f := range map[string]func(float64) float64{
		"abs": math.Abs, "ceil": math.Ceil, "floor": math.Floor, "sqrt": math.Sqrt,
		"exp": withNaN(number.Exp, math.NaN()), "log": withNaN(number.Log, math.NaN()), "log10": withNaN(log10, math.NaN()),
		"sin": withNaN(math.Sin, number.Invalid()), "cos": withNaN(math.Cos, number.Invalid()), "tan": withNaN(math.Tan, number.Invalid()),
		"asin": withNaN(math.Asin, math.NaN()), "acos": withNaN(math.Acos, math.NaN()), "atan": withNaN(math.Atan, math.NaN()),
		"sinh": math.Sinh, "cosh": math.Cosh, "tanh": math.Tanh,
		"deg": func(x float64) float64 { return x / (math.Pi / 180) },
		"rad": func(x float64) float64 { return x * (math.Pi / 180) },
	} {
		funcs[name] = func(c vm.Call) int { return c.Return(vm.Number(f(c.NumberArg(1)))) }
	}
	for name, f := range map[string]func(x, y float64) float64{"atan2": math.Atan2, "fmod": fmod, "mod": fmod, "pow": number.Pow} {
		funcs[name] = func(c vm.Call) int {
			y := c.NumberArg(2) // Redis finds fault with this one first
			return c.Return(vm.Number(f(c.NumberArg(1), y)))
		}
	}
	library := m.Library(funcs)
	m.Define(library, "pi", vm.Number(math.Pi))
	m.Define(library, "huge", vm.Number(math.Inf(1)))
	return library
}

// withNaN gives a function C's NaNs, whose sign shows in tostring: an argument that is NaN comes
// back as it is, and any other outside the domain gives the one named.
func withNaN(f func(float64) float64, outOfDomain float64) func(float64) float64 {
	return func(x float64) float64 {
		if math.IsNaN(x) {
			return x
		}
		if y := f(x); !math.IsNaN(y) {
			return y
		}
		return outOfDomain
	}
}

func fmod(x, y float64) float64 {
	if math.IsNaN(x) || math.IsNaN(y) {
		return x + y
	}
	if remainder := math.Mod(x, y); !math.IsNaN(remainder) {
		return remainder
	}
	return number.Invalid()
}

// log10 is exact for powers of ten, as C's is and Go's is not.
func log10(x float64) float64 {
	log := math.Log10(x)
	if whole := math.Round(log); math.Pow10(int(whole)) == x && x > 0 && !math.IsInf(x, 0) {
		return whole
	}
	return log
}

func extreme(beats func(a, b float64) bool) vm.Func {
	return func(c vm.Call) int {
		best := c.NumberArg(1)
		for i := 2; i <= c.Top(); i++ {
			if f := c.NumberArg(i); beats(f, best) {
				best = f
			}
		}
		return c.Return(vm.Number(best))
	}
}
