package collection

import (
	"math/rand/v2"

	"github.com/shoal-cache/shoal/protocol"
)

const (
	// ErrRange refuses a count that asks for too much.
	ErrRange protocol.Error = "ERR value is out of range"

	// maxRepeatedBytes limits a reply whose elements may repeat, which the size of
	// the collection does not.
	maxRepeatedBytes = 64 << 20
	// leastReplyBytes is the length of an empty string's reply.
	leastReplyBytes = 6
)

// SampleSize returns how many of size elements Sample picks.
func SampleSize(count, size int) int {
	if count < 0 && size > 0 {
		return -count
	}
	return max(min(count, size), 0)
}

// Sample calls write with random indexes below size: up to count different ones,
// or if count is negative, that many which may repeat.
func Sample(out *protocol.Writer, count, size int, write func(index int)) error {
	switch n := SampleSize(count, size); {
	case count < 0:
		start := len(out.Buf)
		for ; n > 0; n-- {
			if n > (maxRepeatedBytes-(len(out.Buf)-start))/leastReplyBytes {
				return ErrRange
			}
			write(rand.IntN(size))
		}
	case n == size:
		for i := range n {
			write(i)
		}
	default:
		// A shuffle that is cut short, of an array of which only the changes are kept.
		shifts := map[int]int{}
		for last := size - 1; last >= size-n; last-- {
			i := rand.IntN(last + 1)
			write(i + shifts[i])
			shifts[i] = last + shifts[last] - i
		}
	}
	return nil
}
