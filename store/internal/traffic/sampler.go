// Package traffic estimates which keys a keyspace's commands go to.
//
// It samples a few thousand accesses a second, whatever the load, and keeps the last
// second and a half of them. So its memory is fixed, and an access that is not sampled
// costs one random number.
//
// Writes and large accesses may be too few to show in such a sample, and yet be most of the
// work. So each kind is sampled more densely while it is rare. A sample's weight says how densely.
package traffic

import (
	"cmp"
	"maps"
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// window is how long samples are gathered under one rate, and windows how many are kept.
	window  = 300 * time.Millisecond
	windows = 5
	// quota is how many samples a window aims at. Each time it takes that many,
	// the rates are lowered, so a burst of n accesses leaves some quota * log(n).
	quota = 1024
	// rareQuota is how many it aims at among writes, and among bytes.
	rareQuota = 256
	// Large is the size from which an access is sampled by LargeWeight.
	Large = 4 << 10
	// maxName is how much of a key is kept.
	maxName = 512
	// leastShare is the part of a window's accesses below which a key is left out.
	// Such keys are most of the sample, and far from hot.
	leastShare = 0.0025
	// Beside a key's share of the accesses, that of the writes or bytes counts for only so much.
	rareDiscount = 0.2
	// reported is how many keys a report has at most. It is enough for all above 1%.
	reported = 128
)

// Access is one use of a key.
type Access struct {
	Key       []byte
	Database  int
	Write     bool
	MayWrite  bool // it was sampled as a write, even if it then changed nothing
	Bytes     int  // of the request and the reply
	Frequency int  // the key's LFU count
}

// Rates is traffic, for each second.
type Rates struct {
	Reads  float64
	Writes float64 // commands that changed something
	Bytes  float64 // of requests and replies
	// Variance is that of Reads + Writes, which are estimates.
	Variance float64
}

func (r *Rates) uses() float64 { return r.Reads + r.Writes }

// prominence says how much of all a key takes, by the measure in which it takes most.
func (r *Rates) prominence(all *Rates) float64 {
	share := func(part, whole float64) float64 { return part / max(whole, math.SmallestNonzeroFloat64) }
	return max(share(r.uses(), all.uses()), rareDiscount*share(r.Writes, all.Writes), rareDiscount*share(r.Bytes, all.Bytes))
}

func (r *Rates) add(other Rates, scale float64) {
	r.Reads += other.Reads * scale
	r.Writes += other.Writes * scale
	r.Bytes += other.Bytes * scale
	r.Variance += other.Variance * scale * scale
}

// Usage is the traffic of one key.
type Usage struct {
	Key      []byte // its first 512 bytes, which must not be changed
	Database int
	Rates    Rates
	// Frequency is its LFU count at its latest sample, as OBJECT FREQ gives it, or 0 if it was missing.
	Frequency int
}

func busiestFirst(a, b Usage) int {
	return cmp.Or(cmp.Compare(b.Rates.uses(), a.Rates.uses()), slices.Compare(a.Key, b.Key), a.Database-b.Database)
}

// tally is one window's samples. Its Rates are totals, not yet divided by time.
type tally struct {
	began    time.Time
	samples  int
	all      Rates
	mayWrite float64
	keys     map[uint64]Usage // by hash, since names may be cut
}

// Sampler estimates a keyspace's traffic.
type Sampler struct {
	mask       atomic.Uint32 // one access in mask+1 is sampled
	writeMask  atomic.Uint32 // the same for a command that may write; at most mask
	bytesApart atomic.Int64  // a large access is sampled about once in so many bytes
	seed       uint64        // keeps clients from choosing keys that are counted as one

	mu      sync.Mutex
	tallies []tally // oldest first; the last is being gathered
}

// NewSampler returns a Sampler that has seen nothing up to now.
func NewSampler(now time.Time) *Sampler {
	return &Sampler{seed: rand.Uint64(), tallies: []tally{{began: now}}}
}

// Weight returns how many accesses one stands for, given 32 random bits. It is
// mostly 0, and the access must then not be recorded.
func (s *Sampler) Weight(random uint32) int { return weigh(random, s.mask.Load()) }

// WriteWeight is Weight for a command that may write.
func (s *Sampler) WriteWeight(random uint32) int { return weigh(random, s.writeMask.Load()) }

// LargeWeight takes the place of both for an access that has turned out to be Large.
func (s *Sampler) LargeWeight(random uint32, mayWrite bool, bytes int) int {
	mask := &s.mask
	if mayWrite {
		mask = &s.writeMask
	}
	return weigh(random, min(mask.Load(), maskFor(float64(s.bytesApart.Load())/float64(bytes))))
}

func weigh(random, mask uint32) int {
	if random&mask == 0 {
		return int(mask) + 1
	}
	return 0
}

// maskFor returns the mask that samples one access in a little more than apart.
func maskFor(apart float64) uint32 { return 1<<bits.Len32(uint32(apart)) - 1 }

// pace sets the rates at which the traffic of t would have met the quotas.
// In the middle of a window t is only a part of the traffic, so it may only lower them.
func (s *Sampler) pace(t *tally, onlyLower bool) {
	mask, writeMask, bytesApart := maskFor(t.all.uses()/quota), maskFor(t.mayWrite/rareQuota), int64(t.all.Bytes/rareQuota)
	if onlyLower {
		mask, writeMask, bytesApart = max(mask, s.mask.Load()), max(writeMask, s.writeMask.Load()), max(bytesApart, s.bytesApart.Load())
	}
	s.mask.Store(mask)
	s.writeMask.Store(min(writeMask, mask))
	s.bytesApart.Store(bytesApart)
}

// Record counts an access weight times.
func (s *Sampler) Record(a Access, weight int) { s.add(a, float64(weight), true) }

// Count is Record for accesses that were counted, one by one, somewhere else.
func (s *Sampler) Count(a Access, times int) { s.add(a, float64(times), false) }

func (s *Sampler) add(a Access, w float64, sampled bool) {
	sample := Rates{Reads: w, Bytes: w * float64(a.Bytes)}
	if sampled {
		sample.Variance = w * w
	}
	if a.Write {
		sample.Reads, sample.Writes = 0, w
	}
	digest := xxhash.NewWithSeed(s.seed + uint64(a.Database))
	_, _ = digest.Write(a.Key) // it never fails
	hash := digest.Sum64()

	s.mu.Lock()
	defer s.mu.Unlock()
	t := &s.tallies[len(s.tallies)-1]
	usage, known := t.keys[hash]
	if !known {
		usage.Key, usage.Database = slices.Clone(a.Key[:min(len(a.Key), maxName)]), a.Database
	}
	if t.keys == nil {
		t.keys = map[uint64]Usage{}
	}
	usage.Rates.add(sample, 1)
	usage.Frequency = a.Frequency
	t.keys[hash] = usage
	t.all.add(sample, 1)
	if !sampled {
		return
	}
	if a.MayWrite {
		t.mayWrite += w
	}
	if t.samples++; t.samples%quota == 0 {
		s.pace(t, true)
	}
}

// Advance lets old samples go. It must be called several times a window.
func (s *Sampler) Advance(now time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	last := s.tallies[len(s.tallies)-1]
	if now.Sub(last.began) < window*9/10 { // a ticker's jitter must not lengthen it
		return
	}
	s.pace(&last, false)
	next := tally{began: now}
	if len(s.tallies) == windows {
		next.keys = s.tallies[0].keys
		clear(next.keys)
		s.tallies = slices.Delete(s.tallies, 0, 1)
	}
	s.tallies = append(s.tallies, next)
}

// Report returns the most prominent keys up to now, busiest first, and the traffic of all keys.
func (s *Sampler) Report(now time.Time) (busiest []Usage, all Rates) {
	keys := map[uint64]Usage{}
	s.mu.Lock()
	scale := 1 / max(now.Sub(s.tallies[0].began), window).Seconds()
	for _, t := range s.tallies {
		all.add(t.all, scale)
		for hash, usage := range t.keys {
			if usage.Rates.prominence(&t.all) < leastShare {
				continue
			}
			sum := keys[hash]
			sum.Key, sum.Database, sum.Frequency = usage.Key, usage.Database, usage.Frequency
			sum.Rates.add(usage.Rates, scale)
			keys[hash] = sum
		}
	}
	s.mu.Unlock()
	busiest = slices.SortedFunc(maps.Values(keys), func(a, b Usage) int {
		return cmp.Or(cmp.Compare(b.Rates.prominence(&all), a.Rates.prominence(&all)), busiestFirst(a, b))
	})
	busiest = busiest[:min(len(busiest), reported)]
	slices.SortFunc(busiest, busiestFirst)
	return busiest, all
}
