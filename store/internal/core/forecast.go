package core

import (
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/forecast"
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

// This file tells a master's Forecaster what happens to the keys of its sample. Commands report
// key by key. A slot that is emptied or loaded is only marked, and Maintain reads it anew.

const (
	// A key that is read streakLength times in a row, among the sampled keys of its stripe, is hot.
	// Then only one read in streakLength is reported, which spares its readers the Forecaster's lock.
	// So it is with writes that change little.
	streakLength = 16

	// The sample is weighed each time that the reads have doubled, within these bounds. That takes longer
	// the more keys there are, so a large keyspace begins with a longer gap.
	leastReadsPerWeighing = 1 << 12
	mostReadsPerWeighing  = 1 << 20
)

// sampling is the state with which the Forecaster is fed.
type sampling struct {
	streaks [stripeCount]streak // each under its stripe's lock
	stale   [stripeCount]slotBits

	mu        sync.Mutex // taken before any slot's lock
	exempt    [MaxDatabases]bool
	weighedAt int64 // the reads by then
	weighGap  int64
	refs      []arena.Ref
}

type streak struct {
	hash          uint64
	reads, writes uint64
	// These two are as last reported.
	size     int
	deadline int64
}

// isSkipped reports whether the nth read or write of a streak need not be reported.
func isSkipped(n uint64) bool { return n > streakLength && n%streakLength != 0 }

// skipsWrite counts a write that has left the key so, and reports whether the Forecaster can do without it.
func (s *streak) skipsWrite(size int, deadline int64) bool {
	s.writes++
	isAlike := deadline == s.deadline && max(size-s.size, s.size-size) <= size/64
	if isAlike && isSkipped(s.writes) {
		return true
	}
	s.size, s.deadline = size, deadline
	return false
}

// streak returns that of the Item's key, which is a new one if another key came between.
func (it *Item) streak() *streak {
	s := &it.tx.db.sampling.streaks[it.slot%stripeCount]
	if s.hash != it.hash {
		*s = streak{hash: it.hash}
	}
	return s
}

// slotBits has a bit for each slot of a stripe.
type slotBits [(slotsPerStripe + 63) / 64]atomic.Uint64

// markStale notes that a slot has lost or gained keys in bulk.
func (s *sampling) markStale(slot int) {
	i := slot / stripeCount
	if word, bit := &s.stale[slot%stripeCount][i/64], uint64(1)<<(i%64); word.Load()&bit == 0 {
		word.Or(bit)
	}
}

// markLoaded is markStale for a real slot and its database.
func (s *sampling) markLoaded(slot int) {
	for part := range withVirtual(slot) {
		s.markStale(part)
	}
}

// takeStale returns the slots that are marked, or nil if none is, and clears the marks.
func (s *sampling) takeStale() (stale []bool) {
	for stripe := range s.stale {
		for w := range s.stale[stripe] {
			word := &s.stale[stripe][w]
			if word.Load() == 0 {
				continue
			}
			if stale == nil {
				stale = make([]bool, allSlots)
			}
			for set := lockSet(word.Swap(0)); set != 0; set &= set - 1 {
				stale[(w*64+set.first())*stripeCount+stripe] = true
			}
		}
	}
	return stale
}

// Forecast returns the hit ratio at several sizes. It takes no slot's lock.
func (db *DB) Forecast() forecast.Forecast { return db.forecaster.Forecast() }

func (it *Item) sampled() bool { return it.tx.db.forecaster.Samples(it.hash) }

// sampleKey describes the key whose entry is e, which may be nil.
func (db *DB) sampleKey(slot int, hash uint64, e table.Entry) forecast.Key {
	k := forecast.Key{Hash: hash, Slot: slot, Exempt: db.eviction.exempt.Load()[databaseOf(slot)]}
	k.Size, k.Deadline = db.sizeAndDeadline(slot, e)
	return k
}

func (db *DB) sizeAndDeadline(slot int, e table.Entry) (size int, deadline int64) {
	if e == nil {
		return 0, 0
	}
	return db.stripe(slot).sizeOf(e), e.Times().Deadline
}

func (it *Item) forecastRead() {
	tx, s := it.tx, it.streak()
	if it.entry == nil {
		s.writes = 0 // the miniatures must hear of the write that fills the key
	}
	if s.reads++; isSkipped(s.reads) {
		return
	}
	touch := tx.frame.flags&NoTouch == 0 && !tx.NoTouch
	tx.db.forecaster.Read(tx.db.sampleKey(it.slot, it.hash, it.entry), touch, tx.env.Now)
}

func (it *Item) forecastWrite() {
	db, e := it.tx.db, it.current()
	if !it.streak().skipsWrite(db.sizeAndDeadline(it.slot, e)) {
		db.forecaster.Write(db.sampleKey(it.slot, it.hash, e), it.tx.env.Now)
	}
}

// forecastRefused reports a write that found no room. Its size is guessed from its arguments.
func (tx *Tx) forecastRefused(cmd *Command, args [][]byte) {
	indexes := cmd.KeyIndexes(nil, args)
	size := 0
	for _, arg := range args[1:] {
		size += len(arg)
	}
	for _, i := range indexes {
		if hash := table.Hash(args[i]); tx.db.forecaster.Samples(hash) {
			k := tx.db.sampleKey(slotIn(tx.frame.database, args[i]), hash, nil)
			k.Size = arena.Footprint(table.EntrySize(0, size/len(indexes), table.Times{})) + indexShare
			tx.db.forecaster.Refused(k, tx.env.Now)
		}
	}
}

// advanceForecast is Maintain's part. A replica runs no miniatures, since its master gets the reads.
func (db *DB) advanceForecast(env Env) {
	s := &db.sampling
	if env.Replica && env.Journal == nil { // with a Journal, it is a master that may not write just now
		db.forecaster.Stop()
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if exempt := db.eviction.exempt.Load(); *exempt != s.exempt {
		s.exempt = *exempt
		db.forecaster.Stop()
	}
	l, stats := db.limit.Load(), db.Stats(env.Now)
	reads := stats.Hits + stats.Misses
	begun := db.forecaster.Advance(forecast.State{
		Now: env.Now, Policy: l.policy, MaxMemory: l.maxMemory, Used: stats.UsedMemory,
		Keys: int(stats.Keys), Hits: stats.Hits, Misses: stats.Misses,
	})
	if begun {
		for slot := range allSlots {
			s.markStale(slot)
		}
		s.weighedAt, s.weighGap = reads, min(max(stats.Keys/4, leastReadsPerWeighing), mostReadsPerWeighing)
	}
	if db.forecaster.Threshold() == 0 {
		return
	}
	if stale := s.takeStale(); stale != nil {
		db.seedSample(stale, env.Now)
	}
	if s.weighedAt = min(s.weighedAt, reads); reads >= s.weighedAt+s.weighGap {
		s.weighedAt, s.weighGap = reads, min(2*s.weighGap, mostReadsPerWeighing)
		db.weighSample()
	}
}

// seedSample gives the miniatures the keys that some slots have now.
func (db *DB) seedSample(stale []bool, now int64) {
	s := &db.sampling
	db.forecaster.Forget(func(slot int) bool { return stale[slot] })
	clock := usage.Clock{Tick: uint16(db.tick.Load()), Seconds: uint32(now / 1000)}
	for stripe := range stripeCount {
		var wanted []int
		for slot := stripe; slot < allSlots; slot += stripeCount {
			if stale[slot] {
				wanted = append(wanted, slot)
			}
		}
		if len(wanted) == 0 {
			continue
		}
		if !db.sweeper.locker.lock(db, stripe) {
			for _, slot := range wanted {
				s.markStale(slot) // for the next time
			}
			continue
		}
		for _, slot := range wanted {
			db.visitSample(slot, db.forecaster.Threshold(), func(e table.Entry) {
				u := usage.Usage(e.Usage())
				db.forecaster.Seed(db.sampleKey(slot, table.Hash(e.Key()), e), u.Frequency(clock), u.Idle(clock), now)
			})
		}
		db.unlock(lockOf(stripe))
	}
}

// weighSample tells the Forecaster how much of the memory its sample has.
func (db *DB) weighSample() {
	threshold, largest := db.forecaster.Threshold(), db.forecaster.Largest()
	var sampled int64
	for stripe := range stripeCount {
		if !db.sweeper.locker.lock(db, stripe) {
			return
		}
		for slot := stripe; slot < allSlots; slot += stripeCount {
			db.visitSample(slot, threshold, func(e table.Entry) { sampled += int64(min(db.stripe(slot).sizeOf(e), largest)) })
		}
		db.unlock(lockOf(stripe))
	}
	db.forecaster.Calibrate(threshold, sampled, db.used()-db.ghostBytes())
}

// visitSample visits the keys of a locked slot that are under the threshold.
func (db *DB) visitSample(slot int, threshold uint32, visit func(table.Entry)) {
	s, mem := &db.sampling, db.memory.Load()
	if db.slot(slot).Len() == 0 || threshold == 0 {
		return
	}
	s.refs = db.slot(slot).Below(mem, threshold, s.refs[:0])
	for i := range s.refs {
		visit(entryAt(mem, s.refs, i))
	}
}
