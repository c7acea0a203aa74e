package arena

import "encoding/binary"

const (
	// One call of Compact moves at most compactBlocks blocks or about compactBytes,
	// and gives back at most releaseStep.
	compactBlocks = 256
	compactBytes  = 512 << 10
	releaseStep   = 4 << 20
	// holesPerMove is how many holes cost as much to drop as one block to move.
	holesPerMove = 8
)

// Owners is the caller's side of compaction.
type Owners interface {
	// Lock takes an owner's lock. It returns false, holding nothing, if that
	// takes too long or the Arena is no longer in use.
	Lock(owner uint16) bool
	Unlock(owner uint16)
	// Moved is told, under the lock, that a block has a new Ref.
	Moved(owner uint16, from, to Ref)
}

// Compact takes one bounded step to shrink the class that wastes most. It returns
// false if there was no waste, or if an owner's lock was not to be had. The caller
// holds no owner's lock, and nothing else is held while Compact waits for one.
func (a *Arena) Compact(owners Owners) bool {
	worst, most := 0, int64(0)
	for id := range a.classes {
		if spare := a.classes[id].spare.Load(); spare > most {
			worst, most = id, spare
		}
	}
	if most == 0 {
		return false
	}
	c, size := &a.classes[worst], classSize(worst)
	defer a.trim(c, size)
	for range min(compactBlocks, compactBytes/size+1) {
		owner, movable := c.lastOwner()
		if !movable {
			break
		}
		if owner == noOwner {
			continue
		}
		if !owners.Lock(owner) {
			return false
		}
		if from, to := c.moveLast(owner); to != 0 {
			owners.Moved(owner, from, to)
		}
		owners.Unlock(owner)
	}
	return true
}

// trim gives back some of the memory past the end of a class.
func (a *Arena) trim(c *class, size int) {
	a.tidying.Lock()
	defer a.tidying.Unlock()
	a.waste.Add(-c.releaseTail(size))
	a.retireChunk(c)
}

// lastOwner drops a few holes from the array's end, and returns the owner of
// what is then last, if holes remain.
func (c *class) lastOwner() (owner uint16, movable bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holes == c.top {
		c.top, c.holes, c.hole = 0, 0, 0
	}
	for range holesPerMove {
		if c.holes == 0 {
			return 0, false
		}
		_, last := c.block(c.top - 1)
		if owner = binary.LittleEndian.Uint16(last); owner != noOwner {
			break
		}
		c.unlinkHole(c.top - 1)
		c.top--
	}
	return owner, true
}

// moveLast moves the last block into a hole, if it still belongs to owner.
func (c *class) moveLast(owner uint16) (from, to Ref) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.holes == 0 {
		return 0, 0
	}
	from, last := c.block(c.top - 1)
	if binary.LittleEndian.Uint16(last) != owner {
		return 0, 0
	}
	to, hole := c.unlinkHole(c.hole - 1)
	copy(hole, last)
	c.top--
	return from, to
}

// releaseTail gives back memory past the array's end, and returns how much.
func (c *class) releaseTail(size int) int64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.top == c.touched {
		return 0
	}
	ch := c.chunks[(c.touched-1)/c.perChunk]
	keep := max(c.top, ch.first, c.touched-releaseStep/size)
	from := roundUp((keep-ch.first)*size, pageSize)
	to := roundUp((c.touched-ch.first)*size, pageSize)
	if from < ch.huge {
		// Or the kernel would fill the rest of the huge page in again.
		whole := from &^ (hugePage - 1)
		forbidHugePages(ch.mem[whole:ch.huge])
		to, ch.huge = max(to, ch.huge), whole
	}
	release(ch.mem[from:to])
	freed := int64((c.touched - keep) * size)
	c.touched = keep
	c.spare.Add(-freed)
	return freed
}

// Promote backs one more full stretch of a class with a huge page, which spares
// most TLB misses and costs no memory. It reports whether it found one.
func (a *Arena) Promote() bool {
	a.tidying.Lock()
	defer a.tidying.Unlock()
	for id := range a.classes {
		c := &a.classes[id]
		if !c.unpromoted.Load() {
			continue
		}
		if stretch := c.nextStretch(); stretch != nil {
			collapse(stretch)
			return true
		}
	}
	return false
}

func (c *class) nextStretch() []byte {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, ch := range c.chunks {
		// The margin keeps a class whose end wavers from splitting and joining one page.
		const margin = hugePage / 4
		if ch.huge < chunkSize && ch.huge+hugePage+margin <= (c.top-ch.first)*ch.size {
			ch.huge += hugePage
			return ch.mem[ch.huge-hugePage : ch.huge]
		}
	}
	c.unpromoted.Store(false)
	return nil
}
