package core

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/table"
)

// Expiry walks over the stripes, slots and leaves whose earliest deadline has
// passed, and reads the entries there that have one. One step holds one lock and
// ends after sweepReads entries or sweepRemovals removals. Steps follow each other
// at once while at least one entry in worthwhile was removed, so expired keys stay
// under that share of all; otherwise they come once per call of Maintain. A stripe
// that stays locked is left where its walk has come to, until its next turn.
const (
	sweepReads    = 4096
	sweepRemovals = 512
	sweepSteps    = stripeCount
	worthwhile    = 32
)

type sweeper struct {
	now atomic.Int64 // of the last Maintain

	locker timedLocker

	mu     sync.Mutex
	tx     *Tx
	stripe int // whose turn it is
	walks  [stripeCount]walk
	refs   []arena.Ref
	key    []byte
}

// walk is how far expiry has come in a stripe. While it is under way, the stripe's
// soonest tells only of the writes since it began.
type walk struct {
	underWay bool
	hand     hand
	soonest  int64 // among what the hand has passed
}

// Maintain does about a millisecond of expiry, eviction and tidying, and reports
// whether more is urgent. On a replica it only tidies.
func (db *DB) Maintain(env Env) (more bool) {
	db.sweeper.now.Store(env.Now)
	db.sampler.Advance(time.Now()) // rates need a clock that is never set back, which env.Now may be
	db.notePeak()
	db.advanceForecast(env)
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
		read, removed, stay := s.step(env)
		if !stay {
			s.stripe = (s.stripe + 1) % stripeCount
		}
		if reads, removals = reads+read, removals+removed; reads >= 4*sweepReads || removals >= 2*sweepRemovals {
			return removals*worthwhile >= reads
		}
	}
	return false
}

// step sweeps some of the present stripe, and reports whether to stay with it.
func (s *sweeper) step(env Env) (reads, removals int, stay bool) {
	tx, stripe := s.tx, s.stripe
	st, w := &tx.db.stripes[stripe], &s.walks[stripe]
	soonest := st.soonest.Load()
	due := soonest != 0 && soonest < env.Now
	if !due && !w.underWay {
		return 0, 0, false
	}
	if !tx.tryBegin(&s.locker, stripe, env) {
		return 0, 0, false
	}
	defer tx.end()
	if !w.underWay {
		// From here on it is lowered by writes, and at the end by what the hand passed.
		st.soonest.Store(0)
		*w = walk{underWay: true, hand: stripeStart(stripe)}
	}
	for w.hand.stripe() == stripe && reads < sweepReads && removals < sweepRemovals {
		slot, now := w.hand.slot(), env.Now
		if !env.serves(slot) || tx.db.beingImported(slot, env.Now) {
			now = 0
		}
		refs, leaf, next := tx.db.slot(slot).Due(tx.memory, w.hand.cursor(), now, s.refs[:0])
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
			w.soonest = table.Times{Deadline: w.soonest, Soonest: leaf.Soonest()}.Due()
			w.hand = w.hand.advance(next)
		}
	}
	if w.hand.stripe() != stripe {
		st.noteDue(w.soonest)
		w.underWay = false
	}
	s.key = trimmed(s.key, maxIdleKeyBytes)
	return reads, removals, w.underWay
}
