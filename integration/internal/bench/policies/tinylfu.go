package policies

// WTinyLFU follows Einziger, Friedman and Manes, "TinyLFU: A Highly Efficient Cache Admission Policy" (2017). A key that
// leaves a small LRU window enters a segmented LRU only if it has been read more often than the key it would displace.
// The window is fixed at 1%, and the counts are exact, where the paper has a sketch.
func WTinyLFU(t Trace, capacity int) []bool {
	const mostUses, readsPerKeyBeforeAging = 15, 10
	windowRoom := capacity / 100
	mainRoom := capacity - windowRoom
	window, probation, protected := newQueue(t), newQueue(t), newQueue(t)
	uses := make([]uint8, t.Keys)
	admit := func(key int32) {
		for probation.bytes+protected.bytes+t.Size(key) > mainRoom {
			if probation.bytes == 0 || uses[key] <= uses[probation.oldest()] {
				return
			}
			probation.pop()
		}
		probation.push(key)
	}

	hits, sinceAging := make([]bool, len(t.Reads)), 0
	for i, key := range t.Reads {
		uses[key] = min(uses[key]+1, mostUses)
		cached := len(window.place) + len(probation.place) + len(protected.place)
		if sinceAging++; sinceAging > readsPerKeyBeforeAging*(cached+1) {
			sinceAging = 0
			for k := range uses {
				uses[k] /= 2
			}
		}
		if hits[i] = probation.remove(key) || protected.remove(key); hits[i] {
			for protected.push(key); protected.bytes > mainRoom*4/5; {
				probation.push(protected.pop())
			}
			continue
		}
		hits[i] = window.remove(key)
		for window.push(key); window.bytes > windowRoom; {
			admit(window.pop())
		}
	}
	return hits
}
