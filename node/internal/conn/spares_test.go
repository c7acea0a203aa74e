package conn

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestSparesAreReusedBoundedAndDropped(t *testing.T) {
	var p sparePool
	first := p.take(500_000)
	p.put(first)
	assert.NotSame(t, &first[:1][0], &p.take(1_000_000)[:1][0], "it is too small")
	assert.Same(t, &first[:1][0], &p.take(501_000)[:1][0])
	assert.NotSame(t, &first[:1][0], &p.take(501_000)[:1][0], "it is in use")

	for range 20 {
		p.put(make([]byte, 1<<20))
	}
	assert.Len(t, p.free, maxSpareBytes>>20)
	p.dropIfUnwanted()
	assert.NotEmpty(t, p.free)
	p.dropIfUnwanted()
	assert.Empty(t, p.free)
}
