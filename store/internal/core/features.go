package core

import (
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
)

// Features is a set of things that the first release can neither apply nor load. A master
// uses one only while all who read its records understand it. From then on the keyspace
// may hold it, so neither a copy nor a slot goes to a node that does not.
type Features uint32

// The features, in the order of featureNames.
const (
	// Streams2 is XNACK, idempotent additions, trimming with DELREF or ACKED, and version 2 of a stream's dump.
	Streams2 Features = 1 << iota
	// Databases is keys in a database other than 0.
	Databases
	// Functions is an Annex whose replicated part is not empty.
	Functions
	// NamedEvents is opPutNamed. It leaves nothing in the keyspace, and so is never in use: see allows.
	NamedEvents
	// Imports is the progress of an import, which a slot keeps beside its keys.
	Imports
	// RedisPayloads has DUMP answer in Redis's format. It too is never in use. Any node may be sent such a payload, so all must have it.
	RedisPayloads
)

var featureNames = [...]string{"streams-2", "databases", "functions", "named-events", "imports", "rdb"}

// FeatureNames returns the names under which nodes list all Features.
func FeatureNames() []string { return slices.Clone(featureNames[:]) }

// Readers reports whether all who read a master's records understand a feature. inUse says
// that the keyspace has it already. It is called while slots are locked, and must not block.
type Readers func(feature string, inUse bool) bool

type features struct {
	readers Readers       // nil if all understand everything
	inUse   atomic.Uint32 // Features, since the keyspace was last reset; it grows only under mu

	mu     sync.Mutex
	barred [len(featureNames)]int // by so many calls of Confine
}

// SetReaders must be called before the keyspace is used.
func (db *DB) SetReaders(readers Readers) { db.features.readers = readers }

// Require must be called before a command makes use of features, and may refuse it.
func (tx *Tx) Require(wanted Features) error {
	for i, name := range featureNames {
		if wanted&(1<<i) != 0 && !tx.db.features.use(i, tx.replaying) {
			return Errorf("this needs the feature %s, which a node of an older version lacks; upgrade every node first", name)
		}
	}
	return nil
}

// use notes that feature i is in use, if it may be or a master has decided so.
func (f *features) use(i int, decided bool) bool {
	if !decided && !f.understood(i) {
		return false
	}
	if f.isInUse(i) {
		return true
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !decided && f.barred[i] > 0 {
		return false
	}
	f.inUse.Or(1 << i)
	return true
}

// setInUse is for features whose use can be told at any time, from what the keyspace holds.
func (f *features) setInUse(set Features, inUse bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if inUse {
		f.inUse.Or(uint32(set))
	} else {
		f.inUse.And(^uint32(set))
	}
}

// allows reports whether a record may have one feature, for which the first release has another form.
func (f *features) allows(feature Features) bool {
	return f.understood(bits.TrailingZeros32(uint32(feature)))
}

// Allows reports whether a feature for which the first release has another form may be used.
func (tx *Tx) Allows(feature Features) bool { return tx.db.features.allows(feature) }

func (f *features) isInUse(i int) bool { return f.inUse.Load()&(1<<i) != 0 }

func (f *features) understood(i int) bool {
	return f.readers == nil || f.readers(featureNames[i], f.isInUse(i))
}

// UsableFeatures names those that all readers understand.
func (db *DB) UsableFeatures() (names []string) {
	for i, name := range featureNames {
		if db.features.understood(i) {
			names = append(names, name)
		}
	}
	return names
}

// Confine keeps the keyspace to the named features until release is called, so that
// it can be sent to a node that knows no others. It fails if another is in use.
func (db *DB) Confine(names []string) (release func(), err error) {
	f := &db.features
	f.mu.Lock()
	defer f.mu.Unlock()
	var lacking []int
	for i, name := range featureNames {
		if slices.Contains(names, name) {
			continue
		}
		if f.isInUse(i) {
			return nil, fmt.Errorf("the data uses the feature %s, which a node of an older version lacks; upgrade every node first", name)
		}
		lacking = append(lacking, i)
	}
	for _, i := range lacking {
		f.barred[i]++
	}
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		for _, i := range lacking {
			f.barred[i]--
		}
	}, nil
}

// requireFor is Require for a value that comes from outside.
func (tx *Tx) requireFor(t *Type, object Object) error {
	if t.Needs == nil || object == nil {
		return nil
	}
	return tx.Require(t.Needs(object))
}
