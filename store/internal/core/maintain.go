package core

import (
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
)

// Expiry walks over the stripes, slots and leaves whose earliest deadline has
// passed, and reads the entries there that have one. One step holds one lock and
// ends after sweepReads entries or sweepRemovals removals. Steps follow each other
// at once while at least one entry in worthwhile was removed, so expired keys stay
// under that share of all; otherwise they come once per call of Maintain.
const (
	sweepReads    = 4096
	sweepRemovals = 512
	sweepSteps    = stripeCount
	worthwhile    = 32
)

type sweeper struct {
	now atomic.Int64 // of the last Maintain

	mu      sync.Mutex
	tx      *Tx
	hand    hand
	soonest int64 // among what the hand has passed in its stripe
	refs    []arena.Ref
	key     []byte
}

// Maintain does about a millisecond of expiry, eviction and tidying, and reports
// whether more is urgent. On a replica it only tidies.
func (db *DB) Maintain(env Env) (more bool) {
	db.sweeper.now.Store(env.Now)
	db.notePeak()
	if env.Replica {
		db.forgive() // its master may have a higher limit
	} else {
		more = db.sweep(env)
		more = db.shrink(env) || more
	}
	return db.tidy() || more
}

func (db *DB) sweep(env Env) (more bool) {
	s := &db.sweeper
	s.mu.Lock()
	defer s.mu.Unlock()
	reads, removals := 0, 0
	for range sweepSteps {
		st := &db.stripes[s.hand.stripe()]
		starting := s.hand == stripeStart(s.hand.stripe())
		if soonest := st.soonest.Load(); starting && (soonest == 0 || soonest >= env.Now) {
			s.hand = stripeStart(s.hand.stripe()+1) % handEnd
			continue
		}
		read, removed := s.step(env, st, starting)
		if reads, removals = reads+read, removals+removed; reads >= 4*sweepReads || removals >= 2*sweepRemovals {
			return removals*worthwhile >= reads
		}
	}
	return false
}

func (s *sweeper) step(env Env, st *stripe, starting bool) (reads, removals int) {
	tx, stripe := s.tx, s.hand.stripe()
	tx.begin(lockOf(stripe), env)
	defer tx.end()
	if starting {
		// From here on it is lowered by writes, and at the end by what the hand passed.
		st.soonest.Store(0)
		s.soonest = 0
	}
	for s.hand.stripe() == stripe && reads < sweepReads && removals < sweepRemovals {
		slot, now := s.hand.slot(), env.Now
		if !env.serves(slot) {
			now = 0
		}
		refs, leaf, next := tx.db.slot(slot).Due(tx.memory, s.hand.cursor(), now, s.refs[:0])
		for i := range refs {
			e := entryAt(tx.memory, refs, i)
			if due := e.Times().Due(); due >= env.Now || removals >= sweepRemovals {
				leaf.Note(due)
				continue
			}
			s.key = append(s.key[:0], e.Key()...)
			it := tx.open(slot, s.key)
			removals += it.expire(sweepRemovals)
			leaf.Note(it.times().Due())
			tx.closeItems(0)
		}
		if s.refs, reads = refs, reads+len(refs); removals < sweepRemovals {
			s.soonest = table.Times{Deadline: s.soonest, Soonest: leaf.Soonest()}.Due()
			s.hand = s.hand.advance(next)
		}
	}
	if s.hand.stripe() != stripe {
		st.noteDue(s.soonest)
		s.hand %= handEnd
	}
	s.key = trimmed(s.key, maxIdleKeyBytes)
	return reads, removals
}

// owners lets the arena move the blocks of one Memory.
type owners struct {
	db     *DB
	memory *table.Memory
}

func (o owners) Lock(owner uint16) bool {
	o.db.lock(lockOf(table.SlotOf(owner)))
	if o.db.memory.Load() != o.memory {
		o.Unlock(owner)
		return false
	}
	return true
}

func (o owners) Unlock(owner uint16) { o.db.unlock(lockOf(table.SlotOf(owner))) }

func (o owners) Moved(owner uint16, from, to arena.Ref) {
	o.db.slot(table.SlotOf(owner)).Moved(o.memory, owner, from, to)
}

// tidy gives back one step's worth of unused memory, if there is enough to matter.
func (db *DB) tidy() (more bool) {
	const tolerated = 256 << 10
	mem := db.memory.Load()
	if (db.purging.Load() || mem.Waste() > tolerated+mem.Used()/128) && mem.Compact(owners{db, mem}) {
		return true
	}
	db.purging.Store(false)
	return mem.Promote()
}
