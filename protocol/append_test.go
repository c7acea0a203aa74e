package protocol

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAppendIsAppend(t *testing.T) {
	data := make([]byte, 3*piece+1)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	sizes := []int{0, 1, piece - 1, piece, piece + 1, len(data)}
	for _, have := range sizes {
		for _, more := range sizes {
			got := Append(slices.Clone(data[:have]), data[:more])
			assert.True(t, bytes.Equal(slices.Concat(data[:have], data[:more]), got), "%d and %d bytes", have, more)
		}
	}
}

func TestALongReplyLetsOthersRun(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const pieces = 32
	w, value := Writer{Buf: make([]byte, 0, (pieces+1)*piece)}, make([]byte, pieces*piece)
	var done atomic.Bool
	go func() { w.Bulk(value); done.Store(true) }()
	turns := 0
	for ; !done.Load(); turns++ {
		runtime.Gosched()
	}
	assert.Greater(t, turns, pieces/2)
}
