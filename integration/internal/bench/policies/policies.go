// Package policies simulates well-known eviction policies on a trace, as yardsticks for hit ratios. It does no I/O.
package policies

import "container/list"

// Trace is the reads of a client that stores each key that it misses.
type Trace struct {
	Reads []int32 // keys, numbered from 0
	Keys  int     // above every key
	Size  func(key int32) int
}

// Policy returns whether each read of a trace is a hit, in a cache of so many bytes.
type Policy func(t Trace, capacity int) []bool

// queue holds keys from the oldest to the newest.
type queue struct {
	size  func(key int32) int
	order list.List
	place map[int32]*list.Element
	bytes int
}

func newQueue(t Trace) *queue { return &queue{size: t.Size, place: map[int32]*list.Element{}} }

func (q *queue) push(key int32) {
	q.place[key] = q.order.PushBack(key)
	q.bytes += q.size(key)
}

// remove reports whether the key was there.
func (q *queue) remove(key int32) bool {
	e, found := q.place[key]
	if found {
		q.order.Remove(e)
		delete(q.place, key)
		q.bytes -= q.size(key)
	}
	return found
}

func (q *queue) has(key int32) bool { return q.place[key] != nil }

func (q *queue) oldest() int32 { return q.order.Front().Value.(int32) }

func (q *queue) pop() int32 {
	key := q.oldest()
	q.remove(key)
	return key
}
