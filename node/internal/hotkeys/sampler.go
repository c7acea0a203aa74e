// Package hotkeys finds the keys that take a large share of a cluster's traffic.
//
// Each node samples a few thousand accesses a second, whatever its load, and keeps
// the last second and a half of them. So its memory is fixed, and an access that is
// not sampled costs one random number. A key is called hot only if its share is too
// large to be the luck of the sample.
package hotkeys

import (
	"cmp"
	"hash/maphash"
	"maps"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// window is how long samples are gathered under one rate, and windows how many are kept.
	window  = 300 * time.Millisecond
	windows = 5
	// quota is how many samples a window aims at. Each time it takes that many,
	// the rate is halved, so a burst of n accesses leaves some quota * log(n).
	quota = 1024
	// maxName is how much of a key is kept.
	maxName = 512
	// reported is how many keys a node reports. It is enough for all above hotShare.
	reported = 128
)

// Access is one use of a key.
type Access struct {
	Key   []byte
	Write bool
	Bytes int // of the request and the reply
}

// Rates is traffic, for each second.
type Rates struct {
	Reads  float64 `json:"reads"`
	Writes float64 `json:"writes"`
	Bytes  float64 `json:"bytes"`
	// Variance is that of Reads + Writes, which are estimates.
	Variance float64 `json:"variance"`
}

func (r *Rates) uses() float64 { return r.Reads + r.Writes }

func (r *Rates) add(other Rates, scale float64) {
	r.Reads += other.Reads * scale
	r.Writes += other.Writes * scale
	r.Bytes += other.Bytes * scale
	r.Variance += other.Variance * scale * scale
}

// Usage is the traffic of one key.
type Usage struct {
	Key []byte `json:"key"`
	Rates
}

func busiestFirst(a, b Usage) int {
	return cmp.Or(cmp.Compare(b.uses(), a.uses()), slices.Compare(a.Key, b.Key))
}

// tally is one window's samples. Its Rates are totals, not yet divided by time.
type tally struct {
	began   time.Time
	samples int
	all     Rates
	keys    map[uint64]Usage // by hash, since names may be cut
}

// Sampler estimates one node's traffic.
type Sampler struct {
	mask atomic.Uint32 // one access in mask+1 is sampled
	seed maphash.Seed

	mu      sync.Mutex
	tallies []tally // oldest first; the last is being gathered
}

// NewSampler returns a Sampler that has seen nothing up to now.
func NewSampler(now time.Time) *Sampler {
	return &Sampler{seed: maphash.MakeSeed(), tallies: []tally{{began: now}}}
}

// Weight returns how many accesses one stands for, given 32 random bits. It is
// mostly 0, and the access must then not be recorded.
func (s *Sampler) Weight(random uint32) int {
	if mask := s.mask.Load(); random&mask == 0 {
		return int(mask) + 1
	}
	return 0
}

// Record counts an access weight times.
func (s *Sampler) Record(a Access, weight int) {
	w := float64(weight)
	sample := Rates{Reads: w, Bytes: w * float64(a.Bytes), Variance: w * w}
	if a.Write {
		sample.Reads, sample.Writes = 0, w
	}
	hash := maphash.Bytes(s.seed, a.Key)

	s.mu.Lock()
	defer s.mu.Unlock()
	t := &s.tallies[len(s.tallies)-1]
	usage, known := t.keys[hash]
	if !known {
		usage.Key = slices.Clone(a.Key[:min(len(a.Key), maxName)])
	}
	if t.keys == nil {
		t.keys = map[uint64]Usage{}
	}
	usage.add(sample, 1)
	t.keys[hash] = usage
	t.all.add(sample, 1)
	if t.samples++; t.samples%quota == 0 {
		s.mask.Store(s.mask.Load()<<1 | 1)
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
	s.mask.Store(1<<bits.Len32(uint32(last.all.uses()/quota)) - 1)
	next := tally{began: now}
	if len(s.tallies) == windows {
		next.keys = s.tallies[0].keys
		clear(next.keys)
		s.tallies = slices.Delete(s.tallies, 0, 1)
	}
	s.tallies = append(s.tallies, next)
}

// reportVersion is the version of Report's form between peers.
const reportVersion = 1

// Report is a node's recent traffic.
type Report struct {
	Version int     `json:"version"`
	Shard   string  `json:"-"`
	All     Rates   `json:"all"`
	Keys    []Usage `json:"keys"` // the busiest
}

// Report returns the traffic up to now.
func (s *Sampler) Report(now time.Time) Report {
	report, keys := Report{Version: reportVersion}, map[uint64]Usage{}
	s.mu.Lock()
	scale := 1 / max(now.Sub(s.tallies[0].began), window).Seconds()
	for _, t := range s.tallies {
		report.All.add(t.all, scale)
		for hash, usage := range t.keys {
			if usage.uses() < t.all.uses()*hotShare/4 { // most of the sample, and far from hot
				continue
			}
			sum := keys[hash]
			sum.Key = usage.Key
			sum.add(usage.Rates, scale)
			keys[hash] = sum
		}
	}
	s.mu.Unlock()
	report.Keys = slices.SortedFunc(maps.Values(keys), busiestFirst)
	report.Keys = report.Keys[:min(len(report.Keys), reported)]
	return report
}
