package arena

import (
	"runtime"
	"sync"
)

// largeBlocks holds the blocks that lie in no class: those too big for any, and those spilled.
type largeBlocks struct {
	mu      sync.RWMutex
	blocks  []largeBlock
	unused  []Ref
	regions regions
	spilled map[Ref]uint16 // to their owners
}

type largeBlock struct {
	bytes  []byte // may grow up to its capacity
	extent extent // zero if the block is spilled
}

// alloc returns the zero Ref if the system refuses.
func (l *largeBlocks) alloc(n int) (Ref, []byte) {
	l.mu.Lock()
	e, found := l.reserve(n)
	l.mu.Unlock()
	if !found {
		return 0, nil
	}
	block := e.bytes()[:n]
	populate(block)
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.add(largeBlock{block, e}), block[:n:n]
}

// reserve adds spare address space if it can, which lets a value grow without being copied.
func (l *largeBlocks) reserve(n int) (extent, bool) {
	if e, found := l.regions.take(roundUp(n+n/2, hugePage)); found {
		return e, true
	}
	return l.regions.take(roundUp(n, hugePage))
}

// populate makes a block resident. Left to the copy that fills the block, these page
// faults could not be interrupted by heartbeats.
func populate(block []byte) {
	whole := block[:len(block)&^(hugePage-1)]
	allowHugePages(whole)
	defer forbidHugePages(whole) // the pages stay huge, and the mapping is one again
	for at := 0; at < len(block); at += pageSize {
		if block[at] = 0; (at+pageSize)%hugePage == 0 {
			runtime.Gosched()
		}
	}
}

func (l *largeBlocks) add(b largeBlock) Ref {
	ref := Ref(len(l.blocks))
	if last := len(l.unused) - 1; last >= 0 {
		ref, l.unused = l.unused[last], l.unused[:last]
	} else {
		l.blocks = append(l.blocks, largeBlock{})
	}
	l.blocks[ref] = b
	return ref | largeFlag
}

func (l *largeBlocks) bytes(ref Ref) []byte {
	l.mu.RLock()
	defer l.mu.RUnlock()
	block := l.blocks[ref&^largeFlag].bytes
	return block[:len(block):len(block)]
}

// canResize refuses to drop a page, which would stay resident and uncounted.
func (b *largeBlock) canResize(n int) bool {
	if b.extent.region == nil || n <= maxSmall {
		return false
	}
	return n <= cap(b.bytes) && Footprint(n) >= Footprint(len(b.bytes))
}

// CanResize reports whether Resize would bring a block to n bytes, which are over a megabyte.
func (a *Arena) CanResize(ref Ref, n int) bool {
	a.large.mu.RLock()
	defer a.large.mu.RUnlock()
	return !ref.InClass() && a.large.blocks[ref&^largeFlag].canResize(n)
}

func (l *largeBlocks) resize(ref Ref, n int) (block []byte, was int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := &l.blocks[ref&^largeFlag]
	if !b.canResize(n) {
		return nil, 0
	}
	was, b.bytes = len(b.bytes), b.bytes[:n]
	return b.bytes[:n:n], was
}

func (l *largeBlocks) free(ref Ref) (length int, spilled bool) {
	index := ref &^ largeFlag
	l.mu.Lock()
	b := l.blocks[index]
	l.blocks[index] = largeBlock{}
	l.unused = append(l.unused, index)
	delete(l.spilled, ref)
	l.mu.Unlock()
	if b.extent.region == nil {
		return len(b.bytes), true
	}
	release(b.extent.bytes()) // slow, so without the lock
	l.mu.Lock()
	defer l.mu.Unlock()
	l.regions.put(b.extent)
	return len(b.bytes), false
}

func (l *largeBlocks) discard() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.regions.all {
		unmap(r.mapping)
	}
	l.blocks, l.unused, l.regions, l.spilled = nil, nil, regions{}, nil
}

// Holds reports whether the system would now give blocks of all these sizes, each over a megabyte.
func (a *Arena) Holds(sizes []int) bool {
	l := &a.large
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, n := range sizes {
		e, found := l.reserve(n)
		if !found {
			return false
		}
		defer l.regions.put(e)
	}
	return true
}
