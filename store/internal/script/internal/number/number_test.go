package number

import (
	"math"
	"math/big"
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAppend(t *testing.T) {
	for f, want := range map[float64]string{
		0: "0", -3: "-3", 0.1: "0.1", 1e14: "1e+14", 99999999999999: "99999999999999", 1e-4: "0.0001", 1e-5: "1e-05",
		1.0 / 3: "0.33333333333333", 1 << 53: "9.007199254741e+15", 123456.5: "123456.5", math.Inf(-1): "-inf",
	} {
		assert.Equal(t, want, string(Append(nil, f, Digits)))
	}
	assert.Equal(t, "-0", string(Append(nil, math.Copysign(0, -1), Digits)))
	assert.Equal(t, "-nan", string(Append(nil, Invalid(), Digits)))
	assert.Equal(t, "1.23e+03", string(Append(nil, 1234, 3)))
}

func TestShortDecimalRoundsAsStrconv(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 20_000 {
		text := strconv.FormatFloat(random.NormFloat64()*1e4, 'f', random.IntN(10), 64)
		want, err := strconv.ParseFloat(text, 64)
		require.NoError(t, err)
		got, length := ShortDecimal(text + ",")
		require.Equal(t, want, got, text)
		require.Len(t, text, length)
	}
}

func TestPowRoundsCorrectly(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 5000 {
		x, n := random.Float64()*20, random.IntN(121)-60
		exact := new(big.Float).SetPrec(4000).SetInt64(1)
		for range max(n, -n) {
			if n > 0 {
				exact.Mul(exact, big.NewFloat(x))
			} else {
				exact.Quo(exact, big.NewFloat(x))
			}
		}
		want, _ := exact.Float64()
		require.Equal(t, want, Pow(x, float64(n)), "%v^%d", x, n)
	}
	assert.Equal(t, []float64{-8, 0, math.Inf(1), 1, 1e-5, 4, 5e-324},
		[]float64{Pow(-2, 3), Pow(0, 3), Pow(10, 400), Pow(0, 0), Pow(10, -5), Pow(256, 0.25), Pow(2, -1074)})
	assert.Equal(t, []float64{math.E, math.Ln10, 0}, []float64{Exp(1), Log(10), Log(1)})
}
