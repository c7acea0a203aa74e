package arena

import (
	"runtime"
	"sync"
	"sync/atomic"
)

// chunk is a stretch of address space that holds part of one class.
type chunk struct {
	mem   []byte
	size  int // of each block
	class *class
	id    int
	first int // index in the class of the chunk's first block
	huge  int // bytes backed by huge pages; guarded by Arena.tidying
}

// chunkPool hands out chunks. One that a class has emptied stays mapped, and serves
// the next class that grows.
type chunkPool struct {
	mu      sync.Mutex // taken after a class's lock
	last    int        // the highest id so far
	emptied []*chunk
}

// The chunks of a discarded Arena are unmapped only once it has been collected.
var (
	discardedChunks atomic.Int64
	collecting      atomic.Bool
)

// addChunk extends a class, and reports whether it could.
func (a *Arena) addChunk(c *class, size int) bool {
	id, mem := a.freeChunk()
	if mem == nil {
		return false
	}
	ch := &chunk{mem: mem, size: size, class: c, id: id, first: c.top}
	c.perChunk = chunkSize / size
	c.chunks = append(c.chunks, ch)
	a.chunks[id].Store(ch)
	return true
}

// freeChunk returns no memory if the system refuses, or if a Ref could not name another chunk.
func (a *Arena) freeChunk() (id int, mem []byte) {
	p := &a.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if last := len(p.emptied) - 1; last >= 0 {
		ch := p.emptied[last]
		p.emptied = p.emptied[:last]
		return ch.id, ch.mem
	}
	if p.last+1 == len(a.chunks) {
		return 0, nil
	}
	mapping, mem := mapAligned(chunkSize)
	if mapping == nil {
		return 0, nil
	}
	runtime.AddCleanup(a, unmap, mapping)
	p.last++
	return p.last, mem
}

// retireChunk passes on the last chunk of a class if nothing of it is resident.
func (a *Arena) retireChunk(c *class) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.chunks) - 1
	if last < 0 || c.touched > c.chunks[last].first {
		return
	}
	a.pool.mu.Lock()
	defer a.pool.mu.Unlock()
	a.pool.emptied = append(a.pool.emptied, c.chunks[last])
	c.chunks = c.chunks[:last]
}

// discardChunks gives back the pages of all chunks.
func (a *Arena) discardChunks() {
	a.pool.mu.Lock()
	count := a.pool.last
	a.pool.mu.Unlock()
	for id := 1; id <= count; id++ {
		mem := a.chunks[id].Load().mem
		forbidHugePages(mem)
		for at := 0; at < len(mem); at += releaseStep {
			release(mem[at : at+releaseStep])
		}
	}
	discardedChunks.Add(int64(count))
	runtime.AddCleanup(a, func(count int) { discardedChunks.Add(-int64(count)) }, count)
}

// collectDiscarded starts a collection if that would free address space.
func collectDiscarded() {
	if discardedChunks.Load() > 0 && collecting.CompareAndSwap(false, true) {
		go func() {
			defer collecting.Store(false)
			runtime.GC()
		}()
	}
}
