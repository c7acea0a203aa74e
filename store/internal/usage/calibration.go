package usage

import (
	"math"
	"math/bits"
	"sync/atomic"
)

// A count is only a guess at how often a key will be read. When popularity shifts, the keys that have been
// silent since then are worth nothing, whatever their counts. After a scan the very same silence means
// little. So keys are put into classes by count and by age, and each class's guess is corrected by the hits that it really
// gets (after Beckmann, Chen and Cidon, "LHD: Improving Cache Hit Rate by Maximizing Hit Density", 2018).
const (
	countClasses = 3  // used once, two or three times, and more
	ageClasses   = 16 // two for each doubling
	classes      = countClasses * ageClasses
	// Classes are compared with those whose keys were used under so many ticks ago, few of which have been evicted.
	referenceTicks = 11

	// The corrections are renewed once there are so many new hits, but at most once a tick and at least once a turnover.
	hitsPerRenewal = 128
	// Hits are counted in a sample, which halves for each doubling of the keys beyond this.
	keysCountedInFull = 1 << 16
)

// Each class counts as if it had had priorHits more, as expected. That leaves a rare one uncorrected. They rise
// with the count, so that among classes with no hits of late the keys that were used most still go last.
var priorHits = [countClasses]float32{1, 2, 4}

// Calibration learns how far counts mislead. The zero Calibration corrects nothing.
// Hit is safe for concurrent use. One goroutine at a time may call the rest.
type Calibration struct {
	skipMask atomic.Uint32 // a hit is counted if these random bits are all 0
	newHits  [classes]atomic.Uint32

	// hits and expected fade by half with each renewal. expected is the sum of the counts of the keys
	// that were ranked, so it is in proportion to the hits that those counts predict.
	hits, expected [classes]float32
	corrections    [classes]int32 // to a logarithm
	renewed        uint16         // the tick
}

func ageClass(age uint16) int {
	return min(int(logarithm(int64(age)+1)-logarithm(1))/(perLogDoubling/2), ageClasses-1)
}

func (u Usage) class(c Clock) int {
	count := 0
	if level := uint8(u); level > firstLevel+perDoubling*7/4 {
		count = 2
	} else if level > firstLevel+perDoubling/2 {
		count = 1
	}
	return count*ageClasses + ageClass(c.Tick-u.tick())
}

// Spared reports whether a key was used too lately to be evicted. Its hits are of no interest to a Calibration.
func (u Usage) Spared(c Clock) bool { return c.Tick-u.tick() < windowTicks }

// Hit counts a use of a key that is not Spared, and that might have been evicted. u is from before the use.
func (cal *Calibration) Hit(u Usage, c Clock, random uint16) {
	if uint32(random)&cal.skipMask.Load() == 0 {
		cal.newHits[u.class(c)].Add(1)
	}
}

// correct returns the logarithm of a count as corrected, and notes that a key with that count was there to be hit.
func (cal *Calibration) correct(u Usage, c Clock, count int64) int64 {
	class := u.class(c)
	cal.expected[class] += power(count)
	return count + int64(cal.corrections[class])
}

// Renew is called before keys are ranked, with the number that may be evicted.
func (cal *Calibration) Renew(c Clock, keys int) {
	ticks := c.Tick - cal.renewed
	if ticks == 0 || ticks < TicksPerTurnover && cal.pendingHits() < hitsPerRenewal {
		return
	}
	cal.renewed = c.Tick
	cal.skipMask.Store(1<<bits.Len(uint(keys/(2*keysCountedInFull))) - 1)
	for class := range cal.hits {
		cal.hits[class] += float32(cal.newHits[class].Swap(0))
	}
	usual := cal.hitsPerExpected()
	for class, hits := range cal.hits {
		prior := priorHits[class/ageClasses]
		ratio := (hits + prior) / (usual*cal.expected[class] + prior)
		cal.corrections[class] = int32(math.Log2(float64(ratio)) * perLogDoubling)
		cal.hits[class], cal.expected[class] = hits/2, cal.expected[class]/2
	}
	if usual == 0 || ticks > 2*TicksPerTurnover { // nothing was read, or nothing was ranked while the hits came
		cal.hits, cal.expected, cal.corrections = [classes]float32{}, [classes]float32{}, [classes]int32{}
	}
}

func (cal *Calibration) pendingHits() (n int) {
	for class := range cal.newHits {
		n += int(cal.newHits[class].Load())
	}
	return n
}

// hitsPerExpected returns the ratio among the classes that the others are compared with, or 0 if there is none.
func (cal *Calibration) hitsPerExpected() float32 {
	var hits, expected float32
	for class := range cal.hits {
		if class%ageClasses < ageClass(referenceTicks) {
			hits, expected = hits+cal.hits[class], expected+cal.expected[class]
		}
	}
	if hits < 1 || expected < 1 {
		return 0
	}
	return hits / expected
}
