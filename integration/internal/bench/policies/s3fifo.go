package policies

// S3FIFO follows Yang and others, "FIFO Queues are All You Need for Cache Eviction" (2023). A new key waits
// in a small queue, and enters the main one only if it is read there, or comes back soon after it has left.
func S3FIFO(t Trace, capacity int) []bool {
	const smallShare, mostUses = 10, 3
	small, main, ghosts := newQueue(t), newQueue(t), newQueue(t)
	uses := make([]uint8, t.Keys)
	evictSmall := func() {
		key := small.pop()
		if uses[key] > 0 {
			uses[key] = 0
			main.push(key)
			return
		}
		for ghosts.push(key); ghosts.bytes > capacity-capacity/smallShare; {
			ghosts.pop()
		}
	}
	evictMain := func() {
		if key := main.pop(); uses[key] > 0 {
			uses[key]--
			main.push(key)
		}
	}

	hits := make([]bool, len(t.Reads))
	for i, key := range t.Reads {
		if hits[i] = small.has(key) || main.has(key); hits[i] {
			uses[key] = min(uses[key]+1, mostUses)
			continue
		}
		if ghosts.remove(key) {
			main.push(key)
		} else {
			small.push(key)
		}
		for small.bytes+main.bytes > capacity {
			if small.bytes > capacity/smallShare {
				evictSmall()
			} else {
				evictMain()
			}
		}
	}
	return hits
}
