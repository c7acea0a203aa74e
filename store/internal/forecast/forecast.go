// Package forecast says what a keyspace's hit ratio would be with less or more memory. It does
// no I/O, and reads no clock.
//
// It follows Waldspurger and others, "Cache Modeling and Optimization using Miniature Simulations"
// (2017). A key is in the sample if its hash is below a threshold, so the sample sees all uses of
// its keys. A cache for a hundredth of the keys, with a hundredth of the memory, then behaves much
// like the whole. One such miniature runs the keyspace's own policy for each other size.
//
// A miniature's own hit ratio would depend on whether a hot key happens to be in the sample. So only
// the reads are counted that it answers differently from the keyspace, which those of a hot key
// never are. Their number, scaled up, corrects the hit ratio that was measured.
//
// Clients are taken to store a key when they miss it.
package forecast

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/store/internal/usage"
)

// factors are the sizes that are simulated, as multiples of the real one.
var factors = [...]float64{0.5, 2, 4}

const (
	// SampleBits is how many low bits of a key's hash are compared with the threshold.
	SampleBits = 24
	sampleMask = 1<<SampleBits - 1

	// The miniatures take at most one part in memoryShare of the memory, or of leastMemory if that is more.
	memoryShare = 110
	leastMemory = 16 << 20
	// maxCells, for each multiple of the real size, is enough for an error well below 0.01.
	maxCells = 8192
	// plannedLoad is the part of its cells that a full miniature is meant to use.
	plannedLoad = 0.78
	// Sampling at cheapRate takes about a hundredth of a node's CPU. Commands on larger values cost more, and
	// allow more, up to all keys at freeSize bytes. But a sample of fewer than leastKeys would be of no use.
	cheapRate = 1.0 / 36
	freeSize  = 128 << 10
	leastKeys = 320
	// No key counts for more than one part in largestShare of the sample's memory. A huge one
	// would otherwise empty the miniatures.
	largestShare = 32
	// Each call of Advance looks for expired keys in one part in sweepShare of the cells.
	sweepShare = 16
)

// Key is a key of the sample, as the keyspace has it.
type Key struct {
	Hash     uint64
	Slot     int
	Size     int   // with its share of the index; 0 if it is missing
	Deadline int64 // in Unix milliseconds; 0 is none
	Exempt   bool  // from eviction
}

func (k Key) name() name { return name{uint32(k.Hash), uint16(k.Slot)} }

// State is the keyspace at one time.
type State struct {
	Now          int64 // in Unix milliseconds
	Policy       usage.Policy
	MaxMemory    int64 // 0 is none
	Used         int64 // what counts toward it
	Keys         int
	Hits, Misses int64
}

// memory is what the factors multiply.
func (s State) memory() int64 {
	if s.MaxMemory == 0 {
		return s.Used
	}
	return s.MaxMemory
}

// Forecaster runs the miniatures. It is safe for concurrent use. Its lock is taken after any slot's.
type Forecaster struct {
	threshold atomic.Uint32 // 0 while there are no miniatures
	_         [60]byte      // every command reads it, so it has a cache line to itself

	// dataLimit returns how much of a maxmemory may be Used.
	dataLimit func(maxMemory int64) int64

	mu         sync.Mutex
	miniatures [len(factors)]miniature
	state      State
	epoch      int64   // when the miniatures began
	cells      int     // for each multiple of the real size
	planned    float64 // the lowest sampling rate that the keys' sizes have called for since then
	largest    int     // the most that a key counts for
	// skew is how much more memory the sample, scaled up, takes than all keys do. The miniatures
	// get that too, so they differ from the keyspace's part of the sample by just the right amount.
	skew      float64
	lifetime  int64 // in milliseconds, of the key that was last written; 0 if it has no deadline
	sample    estimates
	uncounted totals // the reads and hits from before the counts were reset
	window    window
}

// New returns a Forecaster that samples nothing until Advance is called.
func New(dataLimit func(maxMemory int64) int64) *Forecaster { return &Forecaster{dataLimit: dataLimit} }

// Threshold returns the number that the low SampleBits of a sampled key's hash are below.
func (f *Forecaster) Threshold() uint32 { return f.threshold.Load() }

// Samples reports whether a key is in the sample. It takes no lock.
func (f *Forecaster) Samples(hash uint64) bool { return uint32(hash)&sampleMask < f.threshold.Load() }

func (f *Forecaster) rate() float64 { return float64(f.threshold.Load()) / (1 << SampleBits) }

// moment is a time since the epoch, in steps of momentMillis. It lasts for four years, and is never 0.
type moment uint32

const momentMillis = 32

// instant is the present, in the forms that miniatures need.
type instant struct {
	moment  moment
	seconds uint32
}

func (f *Forecaster) momentOf(millis int64) moment {
	return moment(min(max(millis-f.epoch, 0)/momentMillis+1, math.MaxUint32))
}

func (f *Forecaster) instantOf(now int64) instant {
	return instant{f.momentOf(now), uint32(now / 1000)}
}

func (f *Forecaster) entryOf(k Key) entry {
	e := entry{hash: uint32(k.Hash), slot: uint16(k.Slot), size: uint32(min(k.Size, f.largest)), exempt: k.Exempt}
	if k.Deadline != 0 {
		e.deadline = f.momentOf(k.Deadline)
	}
	return e
}

// admits reports whether a key is still in the sample, once that has been thinned enough for every table to take it.
func (f *Forecaster) admits(k Key) bool {
	for i := range f.miniatures {
		for f.Samples(k.Hash) && f.miniatures[i].crowded() {
			f.thin(f.threshold.Load() * 15 / 16)
		}
	}
	return f.Samples(k.Hash)
}

// thin lowers the threshold.
func (f *Forecaster) thin(threshold uint32) {
	f.threshold.Store(threshold)
	f.removeIf(func(e *entry) bool { return !f.Samples(uint64(e.hash)) })
	f.setCapacities()
}

func (f *Forecaster) removeIf(gone func(*entry) bool) {
	for i := range f.miniatures {
		f.miniatures[i].removeIf(0, len(f.miniatures[i].cells), gone)
	}
}

// Read counts a read of a key, which the keyspace has answered with a hit unless its Size is 0.
// touch says whether that counts as a use.
func (f *Forecaster) Read(k Key, touch bool, now int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.admits(k) {
		return
	}
	at, realHit, weight := f.instantOf(now), k.Size != 0, 1/f.rate()
	if realHit {
		f.sample.hits += weight
	} else {
		f.sample.misses += weight
	}
	for i := range f.miniatures {
		m := &f.miniatures[i]
		switch e := m.read(k.name(), touch, at); {
		case e != nil && realHit:
			e.refillDue = false
		case e != nil:
			f.sample.gains[i] += weight
			e.refillDue = true
		case realHit:
			f.sample.gains[i] -= weight
			m.add(f.entryOf(k), at) // as the client would have
		}
	}
}

// Write notes that a client has changed a key, or deleted it if its Size is 0.
func (f *Forecaster) Write(k Key, now int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if k.Deadline != 0 {
		f.lifetime = max(k.Deadline-now, 1)
	} else if k.Size != 0 {
		f.lifetime = 0
	}
	f.write(k, now)
}

// Refused notes a write that found no room, since a larger cache would have taken it. The command
// did not run, so its deadline is unknown. The key is taken to live as long as the last one that was written.
func (f *Forecaster) Refused(k Key, now int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.lifetime != 0 {
		k.Deadline = now + f.lifetime
	}
	f.write(k, now)
}

func (f *Forecaster) write(k Key, now int64) {
	if !f.admits(k) {
		return
	}
	at, written := f.instantOf(now), f.entryOf(k)
	for i := range f.miniatures {
		if m := &f.miniatures[i]; k.Size == 0 {
			m.remove(k.name())
		} else {
			m.write(written, at)
		}
	}
}

// Forget removes the keys of the slots that were emptied or loaded, before Seed adds those that they have now.
func (f *Forecaster) Forget(inSlot func(slot int) bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.removeIf(func(e *entry) bool { return inSlot(int(e.slot)) })
}

// Seed adds a key that no client was seen to write, with what OBJECT FREQ and IDLETIME say of it.
func (f *Forecaster) Seed(k Key, frequency int, idle, now int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.admits(k) {
		return
	}
	at, e := f.instantOf(now), f.entryOf(k)
	for i := range f.miniatures {
		if m := &f.miniatures[i]; m.find(k.name(), at) == nil && m.makeRoom(at) {
			e.usage = usage.Restore(m.clock(at), frequency, idle)
			m.put(e)
		}
	}
}

// Largest returns the most that a key counts for in Calibrate.
func (f *Forecaster) Largest() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.largest
}

// Calibrate takes the bytes that the keyspace's keys under a threshold have, and those of all its keys.
func (f *Forecaster) Calibrate(threshold uint32, sampled, all int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if threshold != 0 && threshold == f.threshold.Load() {
		f.skew += (float64(sampled)/f.rate() - float64(all) - f.skew) / 2
		f.setCapacities()
	}
}

func (f *Forecaster) setCapacities() {
	f.largest = int(min(max(f.rate()*float64(max(f.state.memory(), leastMemory))/largestShare, 1), math.MaxInt32))
	for i, factor := range factors {
		limit := int64(factor * float64(f.state.memory()))
		if f.state.MaxMemory != 0 {
			limit = f.dataLimit(limit)
		}
		f.miniatures[i].capacity = int64(f.rate() * max(float64(limit)+f.skew, 0))
	}
}

// plan returns how many cells the memory allows for each multiple of the real size, and the sampling
// rate that fills them with keys of the present mean size, as far as the CPU allows.
func plan(s State) (cells int, rate float64) {
	var multiples float64
	for _, factor := range factors {
		multiples += factor
	}
	memory := s.MaxMemory
	if memory == 0 {
		memory = max(s.Used, leastMemory)
	}
	cells = min(int(float64(max(memory, leastMemory)/memoryShare)/multiples)/cellBytes, maxCells)
	meanSize := float64(s.Used) / float64(s.Keys)
	keysWhenFull := float64(memory) / meanSize
	affordable := max(cheapRate+meanSize/freeSize, leastKeys/keysWhenFull)
	return cells, min(plannedLoad*float64(cells)/keysWhenFull, affordable, 1)
}

// Advance must be called several times a second. It reports whether the miniatures have begun anew,
// in which case all keys of the sample must be seeded.
func (f *Forecaster) Advance(s State) (begun bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if s.Policy != f.state.Policy || s.MaxMemory != f.state.MaxMemory {
		f.stop()
	}
	f.state = s
	now := totals{at: s.Now, reads: s.Hits + s.Misses, hits: s.Hits}
	if len(f.window.marks) == 0 || now.reads < f.uncounted.reads+f.window.last.reads { // or the keyspace's counts were reset
		f.uncounted, f.sample, f.window = now, estimates{}, window{}
	}
	f.window.advance(totals{s.Now, now.reads - f.uncounted.reads, now.hits - f.uncounted.hits, f.sample})
	if s.Keys == 0 {
		return false
	}

	cells, rate := plan(s)
	threshold := max(uint32(rate*(1<<SampleBits)), 1)
	if begun = f.outgrown(cells, rate); begun {
		f.begin(cells, threshold)
		f.planned = rate
	} else if f.planned = min(f.planned, rate); threshold < f.threshold.Load()/2 {
		f.thin(threshold) // rather than pay for a large sample until the tables are full
	}
	f.setCapacities()
	at := f.momentOf(s.Now)
	for i := range f.miniatures {
		if m := &f.miniatures[i]; m.timed > 0 {
			m.broom = m.removeIf(m.broom, len(m.cells)/sweepShare, func(e *entry) bool { return e.expired(at) })
		}
	}
	return begun
}

// outgrown reports whether the miniatures should begin anew. A sample cannot grow in any other way.
func (f *Forecaster) outgrown(cells int, rate float64) bool {
	// They lose the keys that the keyspace has evicted, so once it is filling up the reason must be strong.
	tolerated := 3.0
	if f.state.Used < f.state.MaxMemory/2 {
		tolerated = 1.25
	}
	overBudget := f.cells > cells+cells/10
	nearWrap := f.momentOf(f.state.Now) > math.MaxUint32/2
	return f.threshold.Load() == 0 || rate > tolerated*f.planned || cells > 2*f.cells || overBudget || nearWrap
}

func (f *Forecaster) begin(cells int, threshold uint32) {
	f.threshold.Store(threshold)
	f.epoch, f.cells, f.skew = f.state.Now, cells, 0
	for i, factor := range factors {
		f.miniatures[i] = miniature{policy: f.state.Policy, cells: make([]entry, int(factor*float64(cells)))}
	}
}

// Stop lets go of the miniatures and of what they have counted. Advance begins anew.
func (f *Forecaster) Stop() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.stop()
}

func (f *Forecaster) stop() {
	f.threshold.Store(0)
	f.miniatures, f.window = [len(factors)]miniature{}, window{}
}

// Recount has the next Advance begin a new window. The miniatures keep their keys.
func (f *Forecaster) Recount() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.window = window{}
}

// Forecast is the hit ratio at several sizes.
type Forecast struct {
	// Points are for the factors 0.5, 1, 2 and 4. Their ratios are 0 if there are no Reads.
	Points []Point
	// Memory is what the factors multiply: maxmemory, or if Unlimited what is used now.
	Memory    int64
	Unlimited bool
	// Reads is how many the Forecast rests on. They were counted over the last Window.
	Reads  int64
	Window time.Duration
	// Overhead is the memory that the simulation takes, in bytes.
	Overhead int64
}

// Point is the hit ratio with Factor times the memory.
type Point struct{ Factor, HitRatio float64 }

// Forecast returns the hit ratios as of the last Advance.
func (f *Forecaster) Forecast() Forecast {
	f.mu.Lock()
	defer f.mu.Unlock()
	counted := f.window.counted()
	forecast := Forecast{
		Memory: f.state.memory(), Unlimited: f.state.MaxMemory == 0,
		Reads: counted.reads, Window: time.Duration(counted.at) * time.Millisecond,
	}
	for i, factor := range factors {
		forecast.Points = append(forecast.Points, Point{factor, counted.hitRatio(counted.sample.gains[i])})
		forecast.Overhead += f.miniatures[i].overhead()
	}
	forecast.Points = slices.Insert(forecast.Points, 1, Point{1, counted.hitRatio(0)})
	return forecast
}
