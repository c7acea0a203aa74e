package vm

import (
	"math/rand/v2"
	"reflect"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTableAgreesWithAMap(t *testing.T) {
	vm := New()
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		table, model := vm.NewTable(random.IntN(5), random.IntN(12)), map[string]float64{}
		span := 1 + random.IntN(200)
		for step := range 1000 {
			n := random.IntN(span)
			key := []Value{Number(n), Number(n), Number(step % span), Number(float64(n) + 0.5), vm.Copy("k" + strconv.Itoa(n)), Bool(n%2 == 0)}[random.IntN(6)]
			require.Equal(t, model[key.String()], table.Get(key).number)
			if random.IntN(3) == 0 {
				vm.Set(table, key, Nil)
				delete(model, key.String())
			} else {
				vm.Set(table, key, Number(step+1))
				model[key.String()] = float64(step + 1)
			}
		}
		length := vm.Len(table)
		require.True(t, length == 0 || !table.At(length).IsNil())
		require.True(t, table.At(length+1).IsNil())

		visited := map[string]float64{}
		for key, value := vm.Next(table, Nil); !key.IsNil(); key, value = vm.Next(table, key) {
			visited[key.String()] += value.number
			vm.Set(table, key, Nil) // which a traversal must survive
		}
		require.Equal(t, model, visited)
	}
}

func TestTradingKeysSeldomRebuildsATable(t *testing.T) {
	const keys = 1024
	vm := New()
	table := vm.NewTable(0, keys)
	for i := range keys {
		vm.SetAt(table, -i, True)
	}
	before := vm.Memory()
	for i := range keys {
		vm.SetAt(table, -i, Nil)
		vm.SetAt(table, -i-keys, True)
	}
	assert.LessOrEqual(t, vm.Memory()-before, int64(hashSize(2*keys)))
}

func TestChargesCoverTheRealSizes(t *testing.T) {
	for kind, charge := range map[reflect.Type]uintptr{
		reflect.TypeFor[Value](): valueSize, reflect.TypeFor[stringObject](): stringSize, reflect.TypeFor[Table](): tableSize,
		reflect.TypeFor[Function](): functionSize, reflect.TypeFor[upvalue](): upvalueSize,
		reflect.TypeFor[Thread](): threadSize, reflect.TypeFor[frame](): frameSize,
	} {
		assert.LessOrEqual(t, kind.Size(), charge, kind.Name())
	}
}
