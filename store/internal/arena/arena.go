// Package arena hands out blocks of memory that the garbage collector neither
// scans nor counts. It holds the store's only unsafe code and assembly.
//
// Blocks of one size class lie in one dense array. A freed block is a hole that
// the next allocation fills; Compact moves the array's last blocks into its
// holes and gives the tail back to the kernel, which is how memory passes from
// one class to another. A block too big for any class lies in a region,
// on pages of its own.
//
// Invariants:
//   - Every block has an owner, a number that stands for one of the caller's
//     locks. A block is used, resized, freed and moved only under that lock.
//   - A slice of a block is valid until the block is freed or moved.
//   - A class's memory stays mapped while the Arena is reachable, so a stale
//     Ref may be given to Glance and Prefetch without any lock.
//   - A new block holds arbitrary bytes.
package arena

import (
	"encoding/binary"
	"sync"
	"sync/atomic"
)

// Ref names a block, in RefBits bits. The zero Ref names none.
type Ref uint64

const (
	// RefBits is the width of a Ref: a flag, a chunk and an offset in 8-byte steps.
	RefBits = 1 + chunkIDBits + offsetBits
	// Prefix is what the arena keeps before each block: its owner and its unused
	// length. A block therefore starts 4 bytes past a multiple of 8.
	Prefix = 4

	chunkIDBits = 15
	offsetBits  = 22
	chunkSize   = 8 << offsetBits
	largeFlag   = 1 << (RefBits - 1)
	cacheLine   = 64
)

// Arena is safe for concurrent use. The zero Arena is ready.
type Arena struct {
	chunks  [1 << chunkIDBits]atomic.Pointer[chunk]
	pool    chunkPool
	classes [classCount]class
	large   largeBlocks
	tidying sync.Mutex // held while pages are given back or joined; taken before a class's lock

	used    atomic.Int64
	waste   atomic.Int64
	spilled atomic.Int64 // the part of used that is on the Go heap
}

// Used returns the bytes in blocks, with their prefixes and rounding.
func (a *Arena) Used() int64 { return a.used.Load() }

// Waste returns the resident bytes outside blocks, which Compact can give back.
func (a *Arena) Waste() int64 { return a.waste.Load() }

// Footprint returns what a block of n bytes adds to Used.
func Footprint(n int) int {
	if n > maxSmall {
		return roundUp(n, pageSize)
	}
	return classSize(classOf(n))
}

// Alloc returns a new block of n bytes, which is spilled if need be. owner must be below 65535.
func (a *Arena) Alloc(n int, owner uint16) (Ref, []byte) { return a.alloc(n, owner, true) }

// TryAlloc is Alloc that returns the zero Ref rather than spill.
func (a *Arena) TryAlloc(n int, owner uint16) (Ref, []byte) { return a.alloc(n, owner, false) }

func (a *Arena) alloc(n int, owner uint16, maySpill bool) (Ref, []byte) {
	if n > maxSmall {
		ref, block := a.large.alloc(n)
		if ref == 0 {
			return a.spill(n, owner, maySpill)
		}
		a.used.Add(int64(Footprint(n)))
		return ref, block
	}
	id := classOf(n)
	c := &a.classes[id]
	c.mu.Lock()
	ref, block := a.take(c, id)
	if ref == 0 {
		c.mu.Unlock()
		return a.spill(n, owner, maySpill)
	}
	binary.LittleEndian.PutUint16(block, owner)
	c.mu.Unlock()
	a.used.Add(int64(len(block)))
	binary.LittleEndian.PutUint16(block[2:], uint16(len(block)-Prefix-n))
	return ref, block[Prefix : Prefix+n : Prefix+n]
}

// Free ends a block's life.
func (a *Arena) Free(ref Ref) {
	if !ref.InClass() {
		length, spilled := a.large.free(ref)
		a.used.Add(-int64(Footprint(length)))
		if spilled {
			a.spilled.Add(-int64(Footprint(length)))
		}
		return
	}
	ch, offset := a.locate(ref)
	c := ch.class
	c.mu.Lock()
	c.pushHole(ch.first + offset/ch.size)
	c.spare.Add(int64(ch.size))
	c.mu.Unlock()
	a.used.Add(-int64(ch.size))
	a.waste.Add(int64(ch.size))
}

// Bytes returns a block.
func (a *Arena) Bytes(ref Ref) []byte {
	if !ref.InClass() {
		return a.large.bytes(ref)
	}
	ch, offset := a.locate(ref)
	block := ch.mem[offset : offset+ch.size]
	end := len(block) - int(binary.LittleEndian.Uint16(block[2:]))
	return block[Prefix:end:end]
}

// Resize changes a block's length where it lies, or returns nil if it cannot.
// It leaves the block's bytes as they are.
func (a *Arena) Resize(ref Ref, n int) []byte {
	if !ref.InClass() {
		block, was := a.large.resize(ref, n)
		if block != nil {
			a.used.Add(int64(Footprint(n) - Footprint(was)))
		}
		return block
	}
	ch, offset := a.locate(ref)
	if Footprint(n) != ch.size || n > maxSmall {
		return nil
	}
	block := ch.mem[offset : offset+ch.size]
	binary.LittleEndian.PutUint16(block[2:], uint16(len(block)-Prefix-n))
	return block[Prefix : Prefix+n : Prefix+n]
}

// Glance returns the first n bytes of a block that is InClass, without the
// cache miss that learning its length costs. Unless the owner's lock is held,
// they are only a hint, and the Arena must be kept alive while they are read.
func (a *Arena) Glance(ref Ref, n int) []byte {
	ch, offset := a.locate(ref)
	return ch.mem[offset+Prefix : offset+Prefix+n]
}

// Prefetch asks the processor to load the first cache lines of a block, up to
// the given number. Any Ref is harmless.
func (a *Arena) Prefetch(ref Ref, lines int) {
	ch, offset := a.locate(ref)
	if ch == nil || !ref.InClass() {
		return
	}
	end := min(offset+ch.size, offset&^(cacheLine-1)+lines*cacheLine, len(ch.mem))
	for at := offset &^ (cacheLine - 1); at < end; at += cacheLine {
		PrefetchByte(&ch.mem[at])
	}
}

// PrefetchHead is Prefetch of one line, but quicker.
func (a *Arena) PrefetchHead(ref Ref) {
	if ch, offset := a.locate(ref); ch != nil && ref.InClass() && offset < len(ch.mem) {
		PrefetchByte(&ch.mem[offset])
	}
}

// Discard gives back the memory of an Arena whose blocks are no longer used.
func (a *Arena) Discard() {
	a.tidying.Lock()
	defer a.tidying.Unlock()
	a.large.discard()
	for id := range a.classes {
		a.classes[id].discard()
	}
	a.discardChunks()
}

func (a *Arena) locate(ref Ref) (*chunk, int) {
	return a.chunks[ref>>offsetBits&(1<<chunkIDBits-1)].Load(), int(ref&(1<<offsetBits-1)) << 3
}

func roundUp(n, powerOfTwo int) int { return (n + powerOfTwo - 1) &^ (powerOfTwo - 1) }

// InClass reports whether a block lies in a size class. A small one does, unless it is spilled.
func (ref Ref) InClass() bool { return ref&largeFlag == 0 }

// Mapped reports whether Glance may be given a Ref of unknown origin.
func (a *Arena) Mapped(ref Ref, n int) bool {
	ch, offset := a.locate(ref)
	return ch != nil && ref.InClass() && offset+Prefix+n <= len(ch.mem)
}
