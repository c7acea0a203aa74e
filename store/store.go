// Package store is Shoal's keyspace: the data types and their commands, expiry
// and eviction. It redirects commands for slots that it does not own ([Store.SetOwners]),
// lists its hottest keys ([Store.HotKeys]) and keeps the fill leases of the LEASE
// commands. It uses no socket and writes no file.
//
// A master runs commands through a [Session], which hands their effects to a
// [Journal] as records. A replica gives those to [Store.Apply]. Slots are copied
// one at a time, in pieces. The last has an applied sequence number, which says which records the slot already holds.
//
// Commands are added in packages under internal; see internal/core.
package store

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/glob"
	"github.com/shoal-cache/shoal/store/internal/script"
	"github.com/shoal-cache/shoal/store/internal/stream"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

// Options configure a Store. The zero Options set no limit.
type Options struct {
	// MaxMemory is the resident size, in bytes, to which the Store keeps its process. 0 is no limit.
	MaxMemory int64
	// Policy is a maxmemory-policy of Redis. The default is allkeys-lfu.
	Policy string
	// StreamIdmpDuration and StreamIdmpMaxSize say for how long a stream remembers an idempotent
	// addition, in whole seconds up to a day, and how many of each producer, up to 10,000. Both default to 100.
	StreamIdmpDuration time.Duration
	StreamIdmpMaxSize  int
}

// Store is a keyspace. It is safe for concurrent use. Only Stats, ResetStats, Len,
// Full, Memory, Configure and Subscribe may be called by whoever holds one of its locks, as an
// Observer does, or a Session between Begin and End.
type Store struct{ db *core.DB }

// New returns an empty Store. It panics if Configure would refuse the Options.
func New(opts Options) *Store {
	s := &Store{core.New(catalog)}
	if err := s.Configure(opts); err != nil {
		panic("store: " + err.Error())
	}
	return s
}

// Configure replaces the Options. Under a lower limit, Maintain evicts the excess.
func (s *Store) Configure(opts Options) (err error) {
	var policy usage.Policy
	if opts.Policy != "" {
		if policy, err = usage.ParsePolicy(opts.Policy); err != nil {
			return err
		}
	}
	idempotency := core.Idempotency{
		Seconds: cmp.Or(int64(opts.StreamIdmpDuration/time.Second), core.DefaultIdempotency.Seconds),
		MaxSize: cmp.Or(int64(opts.StreamIdmpMaxSize), core.DefaultIdempotency.MaxSize),
	}
	if !stream.Allows(idempotency) {
		return errors.New("StreamIdmpDuration or StreamIdmpMaxSize is out of range")
	}
	s.db.SetIdempotency(idempotency)
	s.db.SetLimit(opts.MaxMemory, policy)
	return nil
}

// Close empties the Store and gives its memory back.
func (s *Store) Close() { s.db.Close() }

// Maintain does about a millisecond of expiry, eviction and tidying, and reports
// whether more is urgent. Call it several times a second, on replicas too.
func (s *Store) Maintain(env Env) (more bool) { return s.db.Maintain(env) }

// Apply applies a record to the slots whose applied sequence number is below seq, and sets it to seq.
func (s *Store) Apply(seq uint64, record []byte) error { return s.db.Apply(seq, record) }

// Expect names records that will soon be applied, so that their cache misses overlap.
func (s *Store) Expect(records [][]byte) { s.db.Expect(records) }

// DumpSlot appends a slot's image to dst. appliedSeq is the sequence number of the last record in it.
func (s *Store) DumpSlot(slot int, dst []byte) (image []byte, appliedSeq uint64) {
	return s.db.DumpSlot(slot, dst)
}

// BeginLoad empties the Store, and has Apply skip each slot until it is loaded.
func (s *Store) BeginLoad() { s.db.BeginLoad() }

// LoadSlot replaces a slot with what DumpSlot returned. After an error the slot is empty.
func (s *Store) LoadSlot(slot int, image []byte, appliedSeq uint64) error {
	return s.db.LoadSlot(slot, image, appliedSeq)
}

// ReplaceSlot is a master's write of a whole slot, with one record: it replaces the
// keys with those of an image, which may be nil. After an error the slot is empty.
func (s *Store) ReplaceSlot(slot int, image []byte, env Env) (seq uint64, err error) {
	return s.db.ReplaceSlot(slot, image, env)
}

// PieceBytes is the usual size of a piece.
const PieceBytes = core.PieceBytes

type (
	// Copy sends a slot in pieces while it changes, however large the slot or its values are.
	Copy = core.Copy
	// CopyOptions configure a Copy.
	CopyOptions = core.CopyOptions
	// Piece describes a piece of a Copy.
	Piece = core.Piece
)

// CopySlot starts a Copy, which must be closed. It may never come to a last piece unless writers heed Pace.
func (s *Store) CopySlot(slot int, opts CopyOptions) *Copy { return s.db.CopySlot(slot, opts) }

// CopyChanges is CopySlot for a receiver that has the slot already. The Copy sends only the keys that change
// from now on, and those given to its Include. But if it has to start again, it sends the whole slot.
func (s *Store) CopyChanges(slot int, opts CopyOptions) *Copy { return s.db.CopyChanges(slot, opts) }

// Pace returns nil if a slot may be written now. Otherwise a Copy is behind, and the writer should
// wait for the channel, holding no lock, and then write. A negative slot stands for any.
func (s *Store) Pace(slot int) <-chan struct{} { return s.db.Pace(slot) }

// LoadPiece is LoadSlot for the pieces of a Copy, in their order. Apply skips the slot until the last.
func (s *Store) LoadPiece(slot int, data []byte, piece Piece) error {
	return s.db.LoadPiece(slot, data, piece)
}

// PutPiece is ReplaceSlot for the pieces of a Copy, with one record for each, which the first
// release cannot apply. No command may use the slot meanwhile.
func (s *Store) PutPiece(slot int, data []byte, env Env) (seq uint64, err error) {
	return s.db.PutPiece(slot, data, env)
}

// DropPiece is PutPiece for a piece that removes some of the slot's keys.
func (s *Store) DropPiece(slot int, opts CopyOptions, env Env) (seq uint64, err error) {
	return s.db.DropPiece(slot, opts, env)
}

// Reset empties the Store and sets every applied sequence number to 0.
func (s *Store) Reset() { s.db.Reset() }

// Len returns the number of keys in all databases, with those that have expired unnoticed.
func (s *Store) Len() int { return s.db.Len() }

// Full reports whether memory is over the limit with no key to evict, so that DenyOOM commands fail.
func (s *Store) Full() bool { return s.db.Full() }

// CountSlot returns the number of keys in a slot, with those of the database that it holds.
func (s *Store) CountSlot(slot int) int { return s.db.SlotStats(slot).Keys }

// SlotStats describe a slot.
type SlotStats = core.SlotStats

// SlotStats describes a slot.
func (s *Store) SlotStats(slot int) SlotStats { return s.db.SlotStats(slot) }

// Holds reports whether a key is there, also if it has expired unnoticed.
func (s *Store) Holds(database int, key []byte) bool { return s.db.Holds(database, key) }

// KeysInSlot returns up to limit of a slot's keys in database 0.
func (s *Store) KeysInSlot(slot, limit int) []string { return s.db.KeysInSlot(slot, limit) }

// Digest returns 40 hex digits that are the same for Stores which hold the same at
// now, in Unix milliseconds, and all zeros for an empty one.
func (s *Store) Digest(now int64) string { return s.db.Digest(now) }

// Memory says where the memory of the process is.
type Memory = core.Memory

// Memory measures the process.
func (s *Store) Memory() Memory { return s.db.Memory() }

// GovernRuntime steers Go's garbage collector until ctx ends, so that garbage stays
// within MaxMemory and goes back to the system. It is for a process that runs
// little but this Store.
func (s *Store) GovernRuntime(ctx context.Context) { s.db.Govern(ctx) }

// Stats are a Store's counters.
type Stats = core.Stats

// Stats returns the counters.
func (s *Store) Stats() Stats { return s.db.Stats(time.Now().UnixMilli()) }

// Changes returns how often commands have changed a key. Expiry and eviction do not count, and nothing resets it.
func (s *Store) Changes() int64 { return s.db.Changes() }

// ResetStats zeroes the counters that only rise.
func (s *Store) ResetStats() {
	s.db.ResetStats()
	script.ResetStats(s.db)
}

// Match reports whether s fits a glob pattern, as in KEYS.
func Match[S ~string | ~[]byte](pattern []byte, s S) bool { return glob.Match(pattern, s) }
