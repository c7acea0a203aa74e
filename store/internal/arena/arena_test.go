package arena

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestClassesFitTheirBlocks(t *testing.T) {
	for n := range maxSmall + 1 {
		if size := Footprint(n); size < n+Prefix || size%8 != 0 || size > minBlock+Prefix+n+n/16 {
			t.Fatalf("%d bytes get a block of %d", n, size)
		}
	}
}

// model gives each owner at most one block, and knows what that must hold.
type model struct {
	refs     [2000]Ref
	contents [2000][]byte
}

func (*model) Lock(uint16) bool { return true }
func (*model) Unlock(uint16)    {}

func (m *model) Moved(owner uint16, from, to Ref) {
	if m.refs[owner] == from {
		m.refs[owner] = to
	}
}

func TestBlocksKeepTheirBytesThroughCompaction(t *testing.T) {
	source := rand.NewChaCha8([32]byte{1})
	random, a, m := rand.New(source), new(Arena), new(model)
	defer a.Discard()
	for step := range 30_000 {
		owner, n := random.IntN(len(m.refs)), random.IntN(1<<random.IntN(6+step/5000%2*8))
		if step%3000 == 0 {
			n += maxSmall - 8
		}
		var block []byte
		if ref := m.refs[owner]; ref != 0 {
			require.True(t, bytes.Equal(m.contents[owner], a.Bytes(ref)), "step %d", step)
			if block = a.Resize(ref, n); block == nil {
				a.Free(ref)
			}
		}
		if block == nil {
			m.refs[owner], block = a.Alloc(n, uint16(owner))
		}
		_, _ = source.Read(block)
		if m.contents[owner] = bytes.Clone(block); step%50 == 0 {
			a.Compact(m)
		}
	}
	used := 0
	for owner, ref := range m.refs {
		assert.True(t, bytes.Equal(m.contents[owner], a.Bytes(ref)))
		used += Footprint(len(m.contents[owner]))
	}
	assert.EqualValues(t, used, a.Used())
	for _, ref := range m.refs {
		a.Free(ref)
	}
	for a.Compact(m) {
		continue
	}
	assert.Equal(t, [2]int64{}, [2]int64{a.Used(), a.Waste()})
}

func TestLargeBlocksNeverOverlap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	var space regions
	var taken []extent
	for range 2000 {
		if i := random.IntN(60); i < len(taken) {
			space.put(taken[i])
			taken = slices.Delete(taken, i, i+1)
			continue
		}
		e, found := space.take(hugePage * (1 + random.IntN(1<<random.IntN(7))))
		require.True(t, found)
		for _, other := range taken {
			require.False(t, other.region == e.region && other.from < e.to && e.from < other.to)
		}
		taken = append(taken, e)
	}
	for _, e := range taken {
		space.put(e)
	}
	assert.Empty(t, space.all, "all address space is given back")
}

func TestBlocksSpillWhenChunkIDsRunOut(t *testing.T) {
	a, m := new(Arena), new(model)
	a.pool.last = len(a.chunks) - 2
	last, _ := a.Alloc(100, 0)
	refused, _ := a.TryAlloc(5000, 0)
	assert.Zero(t, refused)
	count := 0
	for ; !a.Exhausted(); count++ {
		var block []byte
		m.refs[count], block = a.Alloc(5000, uint16(count))
		block[4999] = byte(count)
	}
	assert.False(t, a.Unspill(m))

	a.Free(last)
	a.Compact(m) // frees the chunk for another class
	for a.Unspill(m) {
		continue
	}
	assert.False(t, a.Exhausted())
	assert.EqualValues(t, count*Footprint(5000), a.Used())
	for i, ref := range m.refs[:count] {
		require.True(t, ref.InClass())
		require.Equal(t, byte(i), a.Bytes(ref)[4999])
	}
}

func TestCopyIsCopyAtAnyAlignmentAndOverlap(t *testing.T) {
	const large = 256 << 10
	original := make([]byte, 3*large)
	_, _ = rand.NewChaCha8([32]byte{}).Read(original)
	for _, to := range []int{0, 1, 63, 64, large - 1, large + 1, 2*large - 64} {
		for _, length := range []int{0, 100, large - 1, large, large + 63} {
			got, want := slices.Clone(original), slices.Clone(original)
			Copy(got[to:], got[large:][:length])
			copy(want[to:], want[large:][:length])
			require.True(t, bytes.Equal(want, got), "%d bytes to %d", length, to)

			Copy(got[to:], original[7:][:length])
			copy(want[to:], original[7:][:length])
			require.True(t, bytes.Equal(want, got), "%d bytes from elsewhere to %d", length, to)
		}
	}
}
