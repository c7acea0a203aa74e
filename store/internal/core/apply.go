package core

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// maxIdleArgs is how many arguments the applier keeps room for between records.
const maxIdleArgs = 16 << 10

// applier is the state with which records are applied and images loaded.
type applier struct {
	locker timedLocker // for closing holes

	mu      sync.Mutex
	tx      *Tx
	effects []effect
	args    [][]byte
	replies protocol.Writer
}

// effect is a parsed op. Its strings are parts of the record.
type effect struct {
	op        byte
	slot      int
	key, data []byte
	event     []byte
	time      int64
	number    int64
	args      [][]byte
}

// readVersion reads the start of a record, an image or a piece.
func readVersion(r *wire.Reader, newest byte) (version byte, err error) {
	if version = r.Byte(); r.Err == nil && (version == 0 || version > newest) {
		return 0, fmt.Errorf("the data has format version %d, and this build reads up to version %d", version, newest)
	}
	return version, r.Err
}

// parse checks a whole record, and returns the locks that it needs. It keeps the first effects
// in a.effects, and returns the rest to be read again: parsed, they take many times their length.
func (a *applier) parse(record []byte) (locks lockSet, rest wire.Reader, err error) {
	r := wire.Reader{Rest: record}
	if _, err := readVersion(&r, databasesVersion); err != nil {
		return 0, rest, err
	}
	for r.More() {
		e := a.read(&r)
		if locks |= lockOf(e.slot); e.flushesMany() {
			locks = allLocks
		}
		if len(a.effects) < maxIdleItems {
			a.effects, rest = append(a.effects, e), r
		} else {
			a.dropArgs(&e)
		}
	}
	return locks, rest, r.Err
}

// read parses the next effect. A command's arguments are added to a.args.
func (a *applier) read(r *wire.Reader) effect {
	e := effect{op: r.Byte(), slot: int(r.Byte()) | int(r.Byte())<<8}
	switch e.op {
	case opPut:
		e.key, e.time, e.data = r.Bytes(), r.Int(), r.Bytes()
	case opPutNamed:
		e.key, e.time, e.data = r.Bytes(), r.Int(), r.Bytes()
		e.number, e.event = r.Int(), r.Bytes()
	case opDelete:
		e.key, e.number = r.Bytes(), r.Int()
	case opCommand:
		e.time = r.Int()
		first, n := len(a.args), r.Int()
		a.args = slices.Grow(a.args, int(min(n, int64(len(r.Rest))))) // each takes a byte at least
		for ; n > 0 && r.Err == nil; n-- {
			a.args = append(a.args, r.Bytes())
		}
		e.args = a.args[first:]
	case opExpire:
		e.key, e.time, e.number = r.Bytes(), r.Int(), r.Int()
	case opFlush, opFlushDatabase:
	case opImports:
		e.data = r.Bytes()
	case opSlot, opAnnex, opPiece:
		if e.data = r.Bytes(); isVirtual(e.slot) {
			r.Fail()
		}
	default:
		r.Fail()
	}
	if e.slot >= allSlots || e.slot == virtualSlot(0) {
		r.Fail()
	}
	return e
}

// dropArgs takes back the arguments of the effect that was read last.
func (a *applier) dropArgs(e *effect) {
	clear(e.args)
	a.args = a.args[:len(a.args)-len(e.args)]
}

// Apply applies a record to the slots whose applied sequence number is below seq, and sets it to seq.
func (db *DB) Apply(seq uint64, record []byte) error {
	if l := db.limit.Load(); l.maxMemory != 0 {
		// A replica evicts nothing, but has its master's holes and garbage.
		db.awaitCollector(l, len(record))
		db.closeHoles(l, len(record), &db.applier.locker)
	}
	a := &db.applier
	a.mu.Lock()
	defer a.mu.Unlock()
	defer a.rest()
	locks, rest, err := a.parse(record)
	if err != nil {
		return fmt.Errorf("record %d: %w", seq, err)
	}
	a.begin(locks)
	for i := 0; i < len(a.effects) && err == nil; i++ {
		err = a.applyOnce(&a.effects[i], seq)
	}
	for rest.More() && err == nil {
		e := a.read(&rest)
		err = a.applyOnce(&e, seq)
		a.dropArgs(&e)
	}
	a.tx.endAt(seq)
	if err != nil {
		return fmt.Errorf("record %d: %w", seq, err)
	}
	return nil
}

// applyOnce skips an effect that its slot already has.
func (a *applier) applyOnce(e *effect, seq uint64) (err error) {
	if e.flushesMany() {
		a.flush(e.op, seq)
	} else if a.tx.db.slot(e.slot).appliedSeq < seq {
		a.tx.markChanged(e.slot)
		err = a.apply(e)
		a.tx.closeItems(0)
	}
	return err
}

func (a *applier) begin(locks lockSet) {
	a.tx.beginForReplication(locks, Env{Now: a.tx.db.sweeper.now.Load()})
	if a.tx.replaying = true; a.tx.env.Now == 0 {
		a.tx.env.Now = time.Now().UnixMilli() // only OBJECT IDLETIME depends on it
	}
}

// rest lets go of the record.
func (a *applier) rest() {
	clear(a.effects)
	clear(a.args)
	a.effects, a.args = trimmed(a.effects, maxIdleItems), trimmed(a.args, maxIdleArgs)
}

func (a *applier) apply(e *effect) error {
	tx := a.tx
	if err := tx.requireToLoad(e.slot); err != nil {
		return err
	}
	switch e.op {
	case opCommand:
		return a.replay(e)
	case opFlushDatabase:
		tx.db.clearSlot(e.slot)
		tx.noteFlushed(databaseOf(e.slot))
		return nil
	case opImports:
		return tx.loadImports(e.slot, e.data)
	case opSlot:
		tx.markLoaded(e.slot)
		tx.noteCleared(e.slot)
		return tx.loadSlot(e.slot, e.data, false)
	case opPiece:
		tx.markLoaded(e.slot)
		return tx.loadPiece(e.slot, e.data, false)
	case opAnnex:
		if e.slot != annexSlot {
			return wire.ErrDamaged
		}
		return tx.db.applyToAnnex(e.data)
	}
	if !belongs(e.key, e.slot) {
		return wire.ErrDamaged
	}
	it := tx.open(e.slot, e.key)
	switch {
	case e.op == opPut, e.op == opPutNamed:
		return it.applyPut(e)
	case !it.Exists():
	case e.op == opDelete:
		it.forget(Cause(min(e.number, int64(Evicted))))
	case tx.db.catalog.types[it.Type()].Expire == nil:
		return wire.ErrDamaged
	default:
		it.expireParts(e.time, int(e.number))
	}
	return nil
}

func (it *Item) applyPut(e *effect) error {
	tx, named, class := it.tx, e.op == opPutNamed, EventClass(e.number)
	if it.Exists() {
		it.touch()
	}
	tx.frame.edits = named && class == StringEvent
	err := it.Load(e.data, e.time)
	tx.frame.edits = false
	switch {
	case err != nil:
		return err
	case named && tx.db.wants(class):
		it.Notify(class, string(e.event))
	case !named && it.Type() == String:
		it.notifySet(e.time)
	}
	tx.noteChange(e.slot, e.key, Written)
	return nil
}

func (a *applier) replay(e *effect) error {
	cmd, err := a.tx.db.catalog.Resolve(e.args)
	if err != nil {
		return err
	}
	if !a.isEffect(cmd, e) {
		return wire.ErrDamaged
	}
	now := a.tx.env.Now
	a.tx.env.Now, a.tx.frame.database = e.time, databaseOf(e.slot)
	err = a.tx.run(cmd, e.args, e.slot, &a.replies)
	a.tx.env.Now, a.replies.Buf = now, trimmed(a.replies.Buf, maxPooledBytes)
	if err != nil {
		return fmt.Errorf("%s: %w", cmd.Name, err)
	}
	return nil
}

// isEffect reports whether a master can have recorded a command: a write to keys of its slot alone.
func (a *applier) isEffect(cmd *Command, e *effect) bool {
	a.tx.indexes = cmd.KeyIndexes(trimmed(a.tx.indexes, maxIdleItems), e.args)
	for _, i := range a.tx.indexes {
		if !belongs(e.args[i], e.slot) {
			return false
		}
	}
	return cmd.Flags&(Write|AnyKeys|AllKeys) == Write && len(a.tx.indexes) > 0
}
