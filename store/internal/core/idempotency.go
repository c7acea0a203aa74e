package core

// Idempotency says how long a stream remembers an idempotent addition, and how many of each producer.
type Idempotency struct{ Seconds, MaxSize int64 }

// DefaultIdempotency is Redis's.
var DefaultIdempotency = Idempotency{Seconds: 100, MaxSize: 100}

// SetIdempotency sets what streams take at their first idempotent use.
func (db *DB) SetIdempotency(limits Idempotency) { db.idempotency.Store(&limits) }

// Idempotency returns that. It is this node's setting, on which no effect may depend.
func (db *DB) Idempotency() Idempotency { return *db.idempotency.Load() }
