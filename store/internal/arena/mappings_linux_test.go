package arena

import (
	"bytes"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

func countMappings(t *testing.T) int {
	maps, err := os.ReadFile("/proc/self/maps")
	require.NoError(t, err)
	return bytes.Count(maps, []byte("\n"))
}

func TestLargeBlocksShareMappings(t *testing.T) {
	a := new(Arena)
	defer a.Discard()
	before := countMappings(t)
	var refs []Ref
	for range 100 {
		ref, _ := a.Alloc(hugePage+100_000, 0)
		refs = append(refs, ref)
	}
	assert.Less(t, countMappings(t)-before, 25)
	for i := 0; i < len(refs); i += 2 {
		a.Free(refs[i])
	}
	assert.Less(t, countMappings(t)-before, 25, "gaps cost none either")
}

func TestHugePagesCostNoMappings(t *testing.T) {
	if err := unix.Madvise(nil, unix.MADV_COLLAPSE); err != nil {
		t.Skip("this kernel needs lasting advice:", err)
	}
	a := new(Arena)
	defer a.Discard()
	for size := 8 << 10; size < 64<<10; size += size / 12 {
		for range 3 << 20 / size {
			a.Alloc(size, 0)
		}
	}
	before := countMappings(t)
	for a.Promote() {
		continue
	}
	assert.Less(t, countMappings(t)-before, 10)
}
