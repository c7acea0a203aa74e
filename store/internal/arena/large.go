package arena

import (
	"runtime"
	"sync"
)

// largeBlocks holds the blocks that are mappings of their own.
type largeBlocks struct {
	mu     sync.RWMutex
	blocks []largeBlock
	unused []Ref
}

type largeBlock struct {
	mapping []byte
	length  int
}

func (l *largeBlocks) alloc(n int) (Ref, []byte) {
	// Spare address space is free, and lets a value grow without being copied.
	mapping := mapMemory(roundUp(n+n/2, hugePage))
	allowHugePages(mapping[:n&^(hugePage-1)])
	// Left to the copy that fills the block, these page faults could not be interrupted by heartbeats.
	for at := 0; at < n; at += pageSize {
		if mapping[at] = 0; (at+pageSize)%hugePage == 0 {
			runtime.Gosched()
		}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	ref := Ref(len(l.blocks))
	if last := len(l.unused) - 1; last >= 0 {
		ref, l.unused = l.unused[last], l.unused[:last]
	} else {
		l.blocks = append(l.blocks, largeBlock{})
	}
	l.blocks[ref] = largeBlock{mapping, n}
	return ref | largeFlag, mapping[:n:n]
}

func (l *largeBlocks) bytes(ref Ref) []byte {
	l.mu.RLock()
	defer l.mu.RUnlock()
	b := l.blocks[ref&^largeFlag]
	return b.mapping[:b.length:b.length]
}

// resize refuses to drop a page, which would stay resident and uncounted.
func (l *largeBlocks) resize(ref Ref, n int) (block []byte, was int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	b := &l.blocks[ref&^largeFlag]
	if n <= maxSmall || n > len(b.mapping) || Footprint(n) < Footprint(b.length) {
		return nil, 0
	}
	was, b.length = b.length, n
	return b.mapping[:n:n], was
}

func (l *largeBlocks) free(ref Ref) (length int) {
	ref &^= largeFlag
	l.mu.Lock()
	b := l.blocks[ref]
	l.blocks[ref] = largeBlock{}
	l.unused = append(l.unused, ref)
	l.mu.Unlock()
	unmap(b.mapping)
	return b.length
}

func (l *largeBlocks) discard() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, b := range l.blocks {
		if b.mapping != nil {
			unmap(b.mapping)
		}
	}
	l.blocks, l.unused = nil, nil
}
