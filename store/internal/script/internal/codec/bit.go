package codec

import (
	"fmt"
	"math"
	"math/bits"

	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

var bitFuncs = map[string]vm.Func{
	"tobit":   unary(func(a uint32) uint32 { return a }),
	"bnot":    unary(func(a uint32) uint32 { return ^a }),
	"bswap":   unary(bits.ReverseBytes32),
	"band":    folded(func(a, b uint32) uint32 { return a & b }),
	"bor":     folded(func(a, b uint32) uint32 { return a | b }),
	"bxor":    folded(func(a, b uint32) uint32 { return a ^ b }),
	"lshift":  shift(func(a uint32, n int) uint32 { return a << n }),
	"rshift":  shift(func(a uint32, n int) uint32 { return a >> n }),
	"arshift": shift(func(a uint32, n int) uint32 { return uint32(int32(a) >> n) }),
	"rol":     shift(bits.RotateLeft32),
	"ror":     shift(func(a uint32, n int) uint32 { return bits.RotateLeft32(a, -n) }),
	"tohex":   toHex,
}

// wordArg rounds an argument to the nearest whole number, modulo 2^32. Adding
// 1.5 * 2^52 leaves exactly that in the low bits.
func wordArg(c vm.Call, n int) uint32 { return uint32(math.Float64bits(c.NumberArg(n) + 3<<51)) }

func unary(op func(uint32) uint32) vm.Func {
	return func(c vm.Call) int { return c.Return(vm.Number(int32(op(wordArg(c, 1))))) }
}

func folded(op func(a, b uint32) uint32) vm.Func {
	return func(c vm.Call) int {
		word := wordArg(c, 1)
		for i := 2; i <= c.Top(); i++ {
			word = op(word, wordArg(c, i))
		}
		return c.Return(vm.Number(int32(word)))
	}
}

func shift(op func(uint32, int) uint32) vm.Func {
	return func(c vm.Call) int { return c.Return(vm.Number(int32(op(wordArg(c, 1), int(wordArg(c, 2)%32))))) }
}

func toHex(c vm.Call) int {
	const most = 8
	word, digits, format := wordArg(c, 1), most, "%08x"
	if c.Top() > 1 {
		digits = int(int32(wordArg(c, 2)))
	}
	if digits < 0 {
		digits, format = -digits, "%08X"
	}
	return c.Return(c.String(fmt.Sprintf(format, word)[most-min(digits, most):]))
}
