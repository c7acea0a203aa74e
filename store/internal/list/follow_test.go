package list

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A chunk holds only a few of these elements, so edits around the bookmark often split and join chunks.
func TestAPatchGoesOnAtTheFirstElementNotSent(t *testing.T) {
	random, l := rand.New(rand.NewPCG(1, 1)), new(chain)
	insert := func(index int) {
		l.insert(index, fmt.Appendf(bytes.Repeat([]byte("x"), random.IntN(3000)), "%d", random.Int()))
	}
	at := func(index int) (element []byte) {
		l.walk(index, false, func(e []byte) bool { element = bytes.Clone(e); return false })
		return element
	}
	f := l.Follow(new(core.Changes)).(*follower)
	for range 5000 {
		for l.count < f.sent+20 {
			insert(l.count)
		}
		switch near := max(f.sent+random.IntN(9)-4, 0); random.IntN(8) {
		case 0, 1, 2, 3:
			insert(near)
		case 4, 5, 6:
			l.cut(near, 1+random.IntN(6))
		default:
			l.remove(at(near), 1, true)
		}
		want := wire.AppendBytes([]byte{stepAppend}, at(f.sent))
		patch, _ := f.Next(nil, 1)
		require.True(t, bytes.Equal(want, patch))
	}
}
