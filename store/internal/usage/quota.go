package usage

// RankedAtOnce is how many keys eviction ranks, before it takes the lowest of them.
const RankedAtOnce = 512

const (
	// One in rankedPerVictim is taken. Looking at more costs time, and at fewer costs hits.
	rankedPerVictim = 8
	// Under LFU it matters little which of the keys that were used only once goes first. So if they
	// are many, as in a cache that mostly takes writes, up to one in usedOncePerVictim of those is taken.
	usedOncePerVictim = 3
)

func (u Usage) usedOnce() bool { return uint8(u) <= firstLevel }

func leastVictims(keys int) int { return (keys + rankedPerVictim - 1) / rankedPerVictim }

// Quota decides how many keys of a sample are evicted. The zero Quota is ready.
type Quota struct{ ranked, usedOnce int }

// Begin starts a sample of so many keys. It returns the most that may be evicted, judging by the sample before.
func (q *Quota) Begin(p Policy, keys int) int {
	most := leastVictims(keys)
	if p.LFU() && q.ranked > 0 {
		most = max(most, keys*q.usedOnce/q.ranked/usedOncePerVictim)
	}
	*q = Quota{}
	return most
}

// Note counts a key of the sample.
func (q *Quota) Note(u Usage) {
	q.ranked++
	if u.usedOnce() {
		q.usedOnce++
	}
}

// Ranked returns how many keys the sample has so far.
func (q *Quota) Ranked() int { return q.ranked }

// Cut returns how many of the sample's lowest keys are evicted, given the Usage of each in rising order of rank.
func (q *Quota) Cut(lowest int, usageOf func(i int) Usage) int {
	victims, most := min(lowest, leastVictims(q.ranked)), min(lowest, q.usedOnce/usedOncePerVictim)
	for victims < most && usageOf(victims).usedOnce() {
		victims++
	}
	return victims
}
