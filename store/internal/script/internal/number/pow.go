package number

import "math"

// Pow is Lua's ^ operator. C rounds a power correctly in all but rare cases, where math.Pow is
// often some units off in the last place. A script would see that in 1.1^10, or in a 10^23
// that is not 1e23. So Pow computes exp(y * log x) with twice the precision, and rounds once.
func Pow(x, y float64) float64 {
	if power, ok := wholePower(x, y); ok {
		return power
	}
	rough := math.Pow(x, y)
	switch size := math.Abs(rough); {
	case math.IsNaN(rough) && math.IsNaN(x):
		if math.Abs(math.Mod(y, 2)) == 1 {
			return math.Abs(x) // C drops the sign of a NaN for an odd power
		}
		return x
	case math.IsNaN(rough) && math.IsNaN(y):
		return y
	case math.IsNaN(rough):
		return Invalid()
	case size < 0x1p-1000 || math.IsInf(size, 0) || math.Abs(x) == 1:
		return rough
	case y == 0 || y == 0.5:
		return rough // one rounding at most
	}
	power, scale := exp(log(math.Abs(x)).times(wide{y, 0}))
	return math.Copysign(math.Ldexp(power.high, scale), rough)
}

// wholePower computes the common powers by repeated squaring, which is much quicker.
func wholePower(x, y float64) (power float64, ok bool) {
	n := int(y)
	if float64(n) != y || n < 0 || n > 1024 {
		return 0, false
	}
	result := wide{1, 0}
	for square := (wide{x, 0}); n > 0; n >>= 1 {
		if n&1 == 1 {
			result = result.times(square)
		}
		square = square.times(square)
	}
	// Near zero the low halves underflow, and beyond the range they are NaN.
	return result.high, math.Abs(result.high) > 0x1p-900
}

// Exp is math.Exp, rounded as in C.
func Exp(x float64) float64 {
	if math.IsNaN(x) || math.Abs(x) > 690 {
		return math.Exp(x)
	}
	power, scale := exp(wide{x, 0})
	return math.Ldexp(power.high, scale)
}

// Log is math.Log, rounded as in C.
func Log(x float64) float64 {
	if x > 0 && x <= math.MaxFloat64 {
		return log(x).high
	}
	return math.Log(x)
}

// wide is a double-double: a number of about 106 bits, as a float64 and its rounding error.
type wide struct{ high, low float64 }

var ln2 = wide{math.Ln2, math.Ln2 - 0x1.62e42fefa39efp-1}

// sum returns a + b exactly.
func sum(a, b float64) wide {
	high := a + b
	fromB := high - a
	return wide{high, (a - (high - fromB)) + (b - fromB)}
}

func (a wide) plus(b wide) wide {
	s := sum(a.high, b.high)
	return sum(s.high, s.low+a.low+b.low)
}

func (a wide) times(b wide) wide {
	high := float64(a.high * b.high)
	return sum(high, math.FMA(a.high, b.high, -high)+a.high*b.low+a.low*b.high)
}

// exp returns e^x as power * 2^scale.
func exp(x wide) (power wide, scale int) {
	const halvings = 8
	twos := math.Round(x.high / math.Ln2)
	r := x.plus(ln2.times(wide{-twos, 0}))
	r = wide{r.high / (1 << halvings), r.low / (1 << halvings)}

	// r is so small that only the first two terms of the series of e^r - 1 need to be wide.
	h := r.high
	tail := h * h * h * (1.0/6 + h*(1.0/24+h*(1.0/120+h*(1.0/720+h/5040))))
	excess := r.plus(r.times(wide{r.high / 2, r.low / 2})).plus(wide{tail, 0})
	for range halvings {
		excess = excess.times(excess.plus(wide{2, 0})) // (1+e)² - 1
	}
	return excess.plus(wide{1, 0}), int(twos)
}

// log improves math.Log by one step of Newton's method.
func log(x float64) wide {
	fraction, twos := math.Frexp(x)
	if fraction < math.Sqrt2/2 {
		fraction, twos = fraction*2, twos-1
	}
	guess := math.Log(fraction)
	inverse, scale := exp(wide{-guess, 0})
	correction := inverse.times(wide{math.Ldexp(fraction, scale), 0}).plus(wide{-1, 0})
	return correction.plus(wide{guess, 0}).plus(ln2.times(wide{float64(twos), 0}))
}
