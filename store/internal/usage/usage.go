// Package usage decides which keys are worth keeping. It does no I/O, and reads
// no clock.
//
// Each key carries a count of its accesses that halves as new keys pass through
// the cache, so it ages by traffic: not at all while everything fits, and fast
// when popularity shifts and misses pour in. A key is worth its count divided
// by its size. The newest keys are spared, so that what was just written can be
// read; after that, a key seen once is the first to go, which is what resists
// scans. Ghosts remember the counts of evicted keys, so that a key that keeps
// coming back earns its place. A Calibration corrects the counts by the hits
// that keys like them really get.
//
// Counts are kept as logarithms: aging and weighing are then subtractions.
package usage

import "math"

const (
	// TicksPerTurnover is how often the Clock ticks while as many bytes are added
	// as the cache holds.
	TicksPerTurnover = 64

	perDoubling   = 8  // levels between a count and twice that
	firstLevel    = 24 // the level of a count of one
	ticksPerLevel = 32 // so a count halves in four turnovers
	// perLogDoubling is what a doubling adds to a logarithm.
	perLogDoubling = perDoubling * ticksPerLevel
	// A key unused for silenceTicks/n counts for at most n, whatever its past, so
	// that yesterday's favorites go soon.
	silenceTicks = 250
	// windowTicks is how long after its last use a key is spared.
	windowTicks = 2
	secondsMask = 1<<23 - 1
	grown       = 1 << 47
	// redisFirst is what OBJECT FREQ says of a new key.
	redisFirst = 5
)

// Draw advances Knuth's linear generator, and returns 32 random bits.
func Draw(state *uint64) uint32 {
	*state = *state*6364136223846793005 + 1442695040888963407
	return uint32(*state >> 32)
}

// Clock is the present, in traffic and in time. Both wrap around.
type Clock struct {
	Tick    uint16
	Seconds uint32
}

// Usage is a key's level (8 bits), the tick (16) and second (23) of its last use,
// and whether it was added or grew in that tick.
type Usage uint64

func at(c Clock, level int) Usage {
	return Usage(level) | Usage(c.Tick)<<8 | Usage(c.Seconds&secondsMask)<<24
}

// New returns the Usage of a key that is seen for the first time.
func New(c Clock) Usage { return at(c, firstLevel) }

// Restore returns the Usage for which Frequency and Idle give these values.
func Restore(c Clock, frequency int, idleSeconds int64) Usage {
	c.Seconds -= uint32(min(idleSeconds, maxIdle))
	return at(c, min(frequency+firstLevel-redisFirst, math.MaxUint8))
}

func (u Usage) tick() uint16 { return uint16(u >> 8) }

// level returns the level as aged by now, which may be below zero.
func (u Usage) level(c Clock) int {
	steps := (c.Tick - u.tick()&^(ticksPerLevel-1)) / ticksPerLevel
	return int(uint8(u)) - int(steps)
}

// Touch counts one access. random is any 16 random bits.
func (u Usage) Touch(c Clock, random uint16) Usage {
	level := max(u.level(c), 0)
	touched := at(c, level+int((rise[level]+uint32(random))>>16))
	if u.tick() == c.Tick {
		touched |= u & grown
	}
	return touched
}

// Grow marks a key that was just added or enlarged, and is to be spared above all.
func (u Usage) Grow(c Clock) Usage { return at(c, max(u.level(c), 0)) | grown }

// rise[level] is what one more access adds to a level, in 65536ths.
var rise = func() (rise [256]uint32) {
	for level := range len(rise) - 1 {
		count := math.Exp2(float64(level-firstLevel) / perDoubling)
		rise[level] = uint32(perDoubling * math.Log2(1+1/count) * (1 << 16))
	}
	return rise
}()

// Frequency returns the logarithmic counter that OBJECT FREQ shows.
func (u Usage) Frequency(c Clock) int { return max(u.level(c)-firstLevel+redisFirst, 0) }

// maxIdle leaves the last hour before the wrap to mean a clock that was behind.
const maxIdle = secondsMask - 3600

// Idle returns the seconds since the last use.
func (u Usage) Idle(c Clock) int64 {
	if idle := (c.Seconds - uint32(u>>24)) & secondsMask; idle <= maxIdle {
		return int64(idle)
	}
	return 0
}

// worth ranks a key of the given size in bytes for LFU. The lowest goes first.
func (u Usage) worth(c Clock, size int, cal *Calibration) int64 {
	age := int64(c.Tick - u.tick())
	plausible := firstLevel*ticksPerLevel + logarithm(silenceTicks) - logarithm(age+1)
	count := min(int64(uint8(u))*ticksPerLevel-age, plausible)
	if u.Spared(c) {
		count += (windowTicks-age)<<32 + int64(u&grown)
	} else {
		count = cal.correct(u, c, count)
	}
	return count - logarithm(int64(size))
}

// logarithm is in ticks of aging, plus a constant. The bits of a float are its
// logarithm, to within a tenth of a doubling.
func logarithm(n int64) int64 {
	return int64(math.Float32bits(float32(n))) * perLogDoubling >> 23
}

// power undoes logarithm for a count that has no constant added. One far below a single use is as good as none.
func power(count int64) float32 {
	return math.Float32frombits(uint32((max(count, -8*perLogDoubling) + logarithm(1)) << 23 / perLogDoubling))
}

// Recency ranks a key for LRU. The lowest goes first.
func (u Usage) Recency(c Clock) int64 {
	return int64(u/grown) - (u.Idle(c)<<17 | int64(c.Tick-u.tick())<<1)
}

// Count is Touch for an access that must not make the key recent.
func (u Usage) Count(c Clock, random uint16) Usage {
	level := min(int(uint8(u))+int((rise[max(u.level(c), 0)]+uint32(random))>>16), math.MaxUint8)
	return u&^0xFF | Usage(level)
}
