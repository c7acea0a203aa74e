package usage

import (
	"math/bits"
	"sync/atomic"
)

// Ghosts remembers the counts of evicted keys, in four bytes each. It may forget
// or confuse keys. It is safe for concurrent use.
type Ghosts struct {
	// Each is 16 bits of a key's hash, then the tick at which its level reaches 0.
	cells []atomic.Uint32
}

const (
	// GhostBytes is the memory that one ghost takes.
	GhostBytes = 4
	// A cache has GhostsPerKey for each key, within one part in ghostShare of its memory.
	GhostsPerKey = 2
	ghostShare   = 32
	ghostWays    = 4
	// maxGhostLife tells a tick that is to come from one that has passed.
	maxGhostLife = 256 * ticksPerLevel
)

// NewGhosts returns room for about n ghosts.
func NewGhosts(n int) *Ghosts {
	return &Ghosts{cells: make([]atomic.Uint32, (n/ghostWays+1)*ghostWays)}
}

// Fitted returns the Ghosts for a cache with so many keys to evict from, and so much memory: g, unless
// it is nil or far from the right size. It returns nil if the policy has no use for any.
func (g *Ghosts) Fitted(p Policy, keys int, memory int64) *Ghosts {
	switch wanted := min(GhostsPerKey*keys, int(memory/ghostShare/GhostBytes)); {
	case !p.LFU() || wanted <= 0:
		return nil
	case g == nil || g.Len() < wanted/2 || g.Len() > 2*wanted+64:
		return NewGhosts(wanted)
	}
	return g
}

// Bytes returns the memory that g takes, which is none if it is nil.
func (g *Ghosts) Bytes() int64 {
	if g == nil {
		return 0
	}
	return int64(g.Len() * GhostBytes)
}

// Len returns how many ghosts there is room for.
func (g *Ghosts) Len() int { return len(g.cells) }

func (g *Ghosts) bucket(hash uint64) (bucket []atomic.Uint32, tag uint32) {
	i, _ := bits.Mul64(hash, uint64(len(g.cells)/ghostWays))
	return g.cells[i*ghostWays:][:ghostWays], uint32(hash)<<16 | 1<<16
}

// Home returns the memory that Remember and Admit will read for a key, so that it can be prefetched.
func (g *Ghosts) Home(hash uint64) *atomic.Uint32 {
	bucket, _ := g.bucket(hash)
	return &bucket[0]
}

func life(cell uint32, c Clock) int {
	if left := uint16(cell) - c.Tick; cell != 0 && left <= maxGhostLife {
		return int(left)
	}
	return 0
}

// Remember notes an evicted key, in place of the faintest ghost nearby.
func (g *Ghosts) Remember(hash uint64, u Usage, c Clock) {
	bucket, tag := g.bucket(hash)
	faintest, least := 0, maxGhostLife
	for i := range bucket {
		if left := life(bucket[i].Load(), c); left < least {
			faintest, least = i, left
		}
	}
	bucket[faintest].Store(tag | uint32(u.tick()+uint16(uint8(u))*ticksPerLevel))
}

// Admit returns the Usage of a key that is being added.
func (g *Ghosts) Admit(hash uint64, c Clock, random uint16) Usage {
	bucket, tag := g.bucket(hash)
	for i := range bucket {
		if cell := bucket[i].Load(); cell&^0xFFFF == tag {
			bucket[i].Store(0)
			return at(c, min(life(cell, c)/ticksPerLevel, 255)).Touch(c, random)
		}
	}
	return New(c)
}
