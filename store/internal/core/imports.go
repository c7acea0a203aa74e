package core

import (
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// An import replays another server's writes here. Each slot, real or virtual, keeps how far each import has come in
// it. That is written in the same record as the writes, and goes wherever the keys go: into copies, snapshots and
// moves. It is dropped when they are. So an importer that has lost a reply can send its writes again, and one whose
// keys were lost finds out.
//
// The other server alone decides when a key has expired, since its later write may yet prolong the key. So while an
// import stands, its slot is like a replica's: expired keys are hidden from reads, and stay.

// MaxImports is how many can stand in one slot.
const MaxImports = 16

// Progress is how far one import has come in one slot.
type Progress struct {
	ID       int64
	Offset   int64
	Failures int64 // how many of its commands have failed
	Until    int64 // the Unix millisecond after which it has lapsed, as if it had ended
}

func (db *DB) importsOf(slot int) []Progress { return db.imports[uint(slot)%stripeCount][slot] }

func (db *DB) hasImports(slot int) bool { return len(db.importsOf(slot)) > 0 }

func (db *DB) beingImported(slot int, now int64) bool {
	return slices.ContainsFunc(db.importsOf(slot), func(p Progress) bool { return p.Until >= now })
}

func (db *DB) setImports(slot int, imports []Progress) {
	bySlot := &db.imports[uint(slot)%stripeCount]
	switch {
	case len(imports) > 0 && *bySlot == nil:
		*bySlot = map[int][]Progress{slot: imports}
	case len(imports) > 0:
		(*bySlot)[slot] = imports
	case db.hasImports(slot):
		if delete(*bySlot, slot); len(*bySlot) == 0 {
			*bySlot = nil
		}
	default:
		return
	}
	db.slot(slot).version++
}

// appendImports appends a string that loadImports reads.
func (db *DB) appendImports(dst []byte, slot int) []byte {
	list := make([]byte, 0, 64)
	for _, p := range db.importsOf(slot) {
		for _, n := range [...]int64{p.ID, p.Offset, p.Failures, p.Until} {
			list = wire.AppendInt(list, n)
		}
	}
	return wire.AppendBytes(dst, list)
}

func (tx *Tx) loadImports(slot int, list []byte) error {
	if err := tx.Require(Imports); err != nil {
		return err
	}
	imports := tx.db.importsOf(slot)[:0]
	r := wire.Reader{Rest: list}
	for r.More() && len(imports) < MaxImports {
		imports = append(imports, Progress{ID: r.Int(), Offset: r.Int(), Failures: r.Int(), Until: r.Int()})
	}
	if r.Err != nil || r.More() {
		tx.db.setImports(slot, nil)
		return wire.ErrDamaged
	}
	tx.db.setImports(slot, imports)
	return nil
}

// HidesExpired reports whether what is past its deadline in this key is to be hidden, and not removed.
func (it *Item) HidesExpired() bool {
	tx := it.tx
	if tx.env.Replica {
		return true
	}
	return tx.frame.flags&ReadOnly != 0 && !tx.importing && tx.db.beingImported(it.slot, tx.env.Now)
}

// Lane is the keys that one database has in one real slot.
type Lane struct {
	tx   *Tx
	slot int
}

// OpenLane selects a database for the rest of a command that has a RoutingKey, and returns its Lane in the key's slot.
func (tx *Tx) OpenLane(key []byte, database int64) (Lane, error) {
	switch slot := slotIn(0, key); {
	case tx.frame.database != 0:
		return Lane{}, Errorf("database 0 must be selected")
	case database == 0:
		return tx.lane(slot), nil
	case database < 0 || database >= MaxDatabases || DatabaseSlot(int(database)) != slot:
		return Lane{}, Errorf("the key's slot does not hold database %d", database)
	}
	tx.frame.database = int(database)
	return tx.lane(virtualSlot(int(database))), nil
}

func (tx *Tx) lane(slot int) Lane {
	tx.seen = max(tx.seen, tx.db.slot(slot).appliedSeq) // any answer may tell of an earlier write
	return Lane{tx, slot}
}

// Progress returns that of an import, with an Offset of 0 if it does not stand in the Lane.
func (l Lane) Progress(id int64) Progress {
	for _, p := range l.tx.db.importsOf(l.slot) {
		if p.ID == id && p.Until >= l.tx.env.Now {
			return p
		}
	}
	return Progress{ID: id}
}

// Admit returns nil if SetProgress may be called for an import.
func (l Lane) Admit(id int64) error {
	others := 0
	for _, p := range l.tx.db.importsOf(l.slot) {
		if p.ID != id && p.Until >= l.tx.env.Now {
			others++
		}
	}
	if others >= MaxImports {
		return Errorf("%d other imports are writing to the slot", others)
	}
	if err := l.tx.requireToLoad(l.slot); err != nil {
		return err
	}
	return l.tx.Require(Imports)
}

// SetProgress saves that of an import, or with an Offset of 0 ends it. It forgets those that have lapsed.
func (l Lane) SetProgress(p Progress) {
	tx := l.tx
	imports := slices.DeleteFunc(tx.db.importsOf(l.slot), func(old Progress) bool { return old.ID == p.ID || old.Until < tx.env.Now })
	if p.Offset != 0 {
		imports = append(imports, p)
	}
	tx.db.setImports(l.slot, imports)
	if tx.wrote = true; tx.recording {
		record := tx.db.appendImports(tx.startEffect(opImports, l.slot), l.slot)
		tx.buffers.record = record
	}
}

// Holds reports whether a key belongs to the Lane.
func (l Lane) Holds(key []byte) bool { return belongs(key, l.slot) }

// Prefetch is Tx.Prefetch for one of its keys.
func (l Lane) Prefetch(key []byte) { l.tx.Prefetch(key, l.slot) }

// Whole reports whether the Lane is all of its database.
func (l Lane) Whole() bool { return isVirtual(l.slot) }

// Keys returns the names of the Lane's keys, expired or not.
func (l Lane) Keys() (keys [][]byte) {
	for e := range l.tx.db.entries(l.slot) {
		keys = append(keys, slices.Clone(e.Key()))
	}
	return keys
}

// Run runs a command whose keys the Lane holds, as a part of the same unit. It writes the reply to out, or returns
// it as an error. Unless at is 0, the command takes that Unix millisecond for now, and finds no key expired.
func (l Lane) Run(cmd *Command, args [][]byte, at int64, out *protocol.Writer) error {
	tx, now := l.tx, l.tx.env.Now
	if at != 0 {
		tx.env.Now, tx.importing = at, true
	}
	err := tx.run(cmd, args, l.slot, out)
	tx.env.Now, tx.importing = now, false
	return err
}
