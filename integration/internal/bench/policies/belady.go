package policies

import (
	"math"

	"github.com/tidwall/btree"
)

// Belady knows the future, and evicts the key whose next read is furthest away. No policy can do
// better on keys of one size. On keys of many sizes, one that also knew the future could.
func Belady(t Trace, capacity int) []bool {
	const never = math.MaxInt32
	next, upcoming := make([]int32, len(t.Reads)), make([]int32, t.Keys)
	for key := range upcoming {
		upcoming[key] = never
	}
	for i := len(t.Reads) - 1; i >= 0; i-- {
		next[i], upcoming[t.Reads[i]] = upcoming[t.Reads[i]], int32(i)
	}

	// A cached key stands for the read that will hit it.
	var cached btree.Set[int32]
	bytes := 0
	hits := make([]bool, len(t.Reads))
	for i, key := range t.Reads {
		if hits[i] = cached.Contains(int32(i)); hits[i] {
			cached.Delete(int32(i))
			bytes -= t.Size(key)
		}
		if next[i] == never {
			continue
		}
		cached.Insert(next[i])
		for bytes += t.Size(key); bytes > capacity; {
			furthest, _ := cached.PopMax()
			bytes -= t.Size(t.Reads[furthest])
		}
	}
	return hits
}
