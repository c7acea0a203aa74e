package core

import (
	"github.com/shoal-cache/shoal/store/internal/table"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

// SetBytes makes a copy of value the key's packed value, and keeps its deadlines.
func (it *Item) SetBytes(id TypeID, value []byte) {
	times := it.times()
	it.secure(len(value), times)
	it.write(table.Kind(id), value, times)
}

// SetObject makes object the key's value, and keeps its deadlines.
func (it *Item) SetObject(id TypeID, object Object) {
	handle := it.tx.db.holdObject(it.slot, object)
	it.write(table.Kind(id)|onHeap, handle[:], it.times())
}

// PutBytes replaces whatever the key held with a copy of value. A deadline of 0 is none.
func (it *Item) PutBytes(id TypeID, value []byte, deadline int64) {
	it.secure(len(value), table.Times{Deadline: deadline})
	it.announceOverwrite(id)
	it.write(table.Kind(id), value, table.Times{Deadline: deadline})
}

// SetString does what SET does, events included. A deadline of 0 is none.
func (it *Item) SetString(value []byte, deadline int64) {
	it.PutBytes(String, value, deadline)
	it.notifySet(deadline)
}

func (it *Item) notifySet(deadline int64) {
	it.Notify(StringEvent, "set")
	if deadline != 0 {
		it.Notify(GenericEvent, "expire")
	}
}

// PutObject replaces whatever the key held with object.
func (it *Item) PutObject(id TypeID, object Object, deadline int64) {
	it.announceOverwrite(id)
	handle := it.tx.db.holdObject(it.slot, object)
	it.write(table.Kind(id)|onHeap, handle[:], table.Times{Deadline: deadline})
}

func (it *Item) announceOverwrite(id TypeID) {
	switch {
	case it.tx.db.events.Load() == nil || !it.Exists() || it.tx.frame.edits:
	case it.tx.frame.supplants:
		it.Notify(NewEvent, "new")
	default:
		it.notifyOverwritten(it.Type() != id)
	}
}

func (it *Item) notifyOverwritten(typeChanged bool) {
	it.Notify(OverwrittenEvent, "overwritten")
	if typeChanged {
		it.Notify(TypeChangedEvent, "type_changed")
	}
}

// Supplant runs put, which gives the key a whole value and sends the command's events. Redis deletes
// the old value first in such a command. So the key is announced as new, and only last as overwritten.
func (it *Item) Supplant(put func() error) error {
	if !it.Exists() {
		return put()
	}
	before := it.Type()
	it.tx.frame.supplants = true
	err := put()
	it.tx.frame.supplants = false
	if err == nil {
		it.notifyOverwritten(it.Type() != before)
	}
	return err
}

// Splice replaces the bytes from index from up to index to of a packed value with
// a gap of n bytes, and returns the gap, which the caller must fill. It creates a
// missing key. Growing a value bit by bit takes time linear in its final length.
func (it *Item) Splice(id TypeID, from, to, n int) []byte {
	old, times := it.Bytes(), it.times()
	it.secure(len(old)-(to-from)+n, times)
	it.reshape(table.Kind(id), old[:from], n, old[to:], times)
	return it.entry.Value()[from : from+n]
}

// Grow pads a string with zeros to at least n bytes, creating it if need be, and
// returns all of it to be edited in place.
func (it *Item) Grow(n int) []byte {
	if length := len(it.Bytes()); n > length || it.entry == nil {
		clear(it.Splice(String, length, length, n-length))
	}
	it.dirty = true
	return it.Bytes()
}

// SetDeadline changes the deadline of a key that exists. 0 is none.
func (it *Item) SetDeadline(deadline int64) {
	it.setTimes(table.Times{Deadline: deadline, Soonest: it.Soonest()})
}

// ExpireAt does what EXPIRE does to a key that exists, events included.
func (it *Item) ExpireAt(deadline int64) {
	if deadline <= it.tx.env.Now {
		it.Drop()
		return
	}
	it.SetDeadline(deadline)
	it.Edited(0, 0)
	it.Changed(GenericEvent, "expire")
}

// Persist does what PERSIST does, and reports whether there was a deadline.
func (it *Item) Persist() bool {
	if it.Deadline() == 0 {
		return false
	}
	it.SetDeadline(0)
	it.Edited(0, 0)
	it.Changed(GenericEvent, "persist")
	return true
}

// SetSoonest says when Type.Expire is next needed for a key that exists. 0 is never.
func (it *Item) SetSoonest(soonest int64) {
	it.setTimes(table.Times{Deadline: it.Deadline(), Soonest: soonest})
}

func (it *Item) setTimes(times table.Times) {
	if times != it.times() {
		it.secure(len(it.entry.Value()), times)
		it.reshape(it.entry.Kind(), it.entry.Value(), 0, nil, times)
	}
}

// Changed says that the command changed the value, which must be said of an Object
// or of bytes edited in place, and sends a keyspace event unless event is "".
func (it *Item) Changed(class EventClass, event string) {
	it.dirty = true
	if event != "" {
		it.Notify(class, event)
	}
}

// Announce is Changed for a ByValue command, which has replicas send the same event. A string
// counts as edited, and any other value as overwritten.
func (it *Item) Announce(class EventClass, event string) {
	it.named, it.class, it.event = true, class, event
	it.Changed(class, event)
}

// Delete removes the key, and reports whether it existed. It sends no event.
func (it *Item) Delete() bool {
	if it.current() == nil {
		it.tx.noteChange(it.slot, it.Key, Missing)
		if it.sampled() {
			it.forecastWrite() // a larger cache may have had it
		}
		return false
	}
	it.remove()
	it.dirty = true
	return true
}

// Drop removes the key if it exists, with the event "del".
func (it *Item) Drop() bool {
	existed := it.Delete()
	if existed {
		it.Notify(GenericEvent, "del")
	}
	return existed
}

// MoveTo gives the value of a key that exists, with its deadlines and its usage, to another key.
func (it *Item) MoveTo(dst *Item) {
	dst.secure(len(it.Bytes()), it.times())
	dst.announceOverwrite(it.Type())
	kind, value, used := it.entry.Kind(), it.entry.Value(), it.entry.Usage()
	if object := it.Object(); object != nil {
		handle := it.tx.db.holdObject(dst.slot, object)
		value = handle[:]
	}
	dst.write(kind, value, it.times())
	dst.entry.SetUsage(used)
	if dst.slot == it.slot {
		it.tx.db.slot(it.slot).copies.valueMoves(it.Key, dst.Key)
	}
	it.Delete()
}

func (it *Item) write(kind table.Kind, value []byte, times table.Times) {
	if e := it.current(); e != nil {
		it.release(e)
	}
	it.reshape(kind, value, 0, nil, times)
}

// release lets go of the value in the key's entry.
func (it *Item) release(e table.Entry) {
	if copies := it.tx.db.slot(it.slot).copies; copies != nil {
		copies.valueGoes(it.Key)
	}
	it.tx.db.releaseObject(it.slot, e)
}

// reshape makes the value head, then gap arbitrary bytes, then tail. Both may be
// parts of the old value.
func (it *Item) reshape(kind table.Kind, head []byte, gap int, tail []byte, times table.Times) {
	tx, old := it.tx, it.current()
	if tx.env.Replica && !tx.replaying {
		panic("core: a write on a replica")
	}
	mem := tx.memory
	before := it.times()
	size := table.EntrySize(len(it.Key), len(head)+gap+len(tail), times)
	e := old
	if old != nil && size != len(old) {
		e = mem.Resize(it.place.Ref(), size)
	}
	if e != nil {
		e.Fill(kind, head, gap, tail, times)
		if times != before {
			it.place.Update(it.place.Ref(), times.Due())
		}
	} else {
		ref := tx.secured
		if ref == 0 {
			ref, e = mem.Alloc(size, uint16(it.slot))
		} else {
			e, tx.secured = mem.Bytes(ref), 0
		}
		e.SetKey(it.Key)
		e.Fill(kind, head, gap, tail, times)
		if old != nil {
			e.SetUsage(old.Usage())
			mem.Free(it.place.Ref())
			it.place.Update(ref, times.Due())
		} else {
			e.SetUsage(uint64(it.firstUsage()))
			var inserted bool
			if it.place, inserted = tx.db.slot(it.slot).Insert(mem, it.slot, it.hash, ref, times.Due()); !inserted {
				tx.db.releaseObject(it.slot, e)
				mem.Free(ref)
				tx.refuse(ErrSlotFull)
			}
			tx.db.countNewKey(it.slot)
			it.Notify(NewEvent, "new")
		}
	}
	if times != before {
		tx.db.retime(it.slot, before, times)
	}
	tx.db.slot(it.slot).bytes += int64(size - len(old))
	if size > len(old) {
		tx.db.age(size - len(old))
		e.SetUsage(uint64(usage.Usage(e.Usage()).Grow(tx.clock())))
	}
	tx.version++
	it.entry, it.version, it.dirty = e, tx.version, true
}

func (it *Item) firstUsage() usage.Usage {
	if ghosts := it.tx.db.ghosts.Load(); ghosts != nil {
		return ghosts.Admit(it.hash, it.tx.clock(), it.tx.random())
	}
	return usage.New(it.tx.clock())
}

// remove frees a key that exists, and tells nobody.
func (it *Item) remove() {
	tx, e := it.tx, it.current()
	ref := it.place.Ref()
	it.release(e)
	tx.db.slot(it.slot).bytes -= int64(len(e))
	if e.Timed() {
		tx.db.retime(it.slot, e.Times(), table.Times{})
	}
	tx.db.slot(it.slot).Remove(tx.memory, it.slot, it.place)
	tx.memory.Free(ref)
	if s := tx.db.slot(it.slot); s.copies != nil && s.Len() == 0 {
		s.copies.slotEmptied()
	}
	tx.db.countsOf(it.slot).keys.Add(-1)
	tx.version++
	it.entry, it.version = nil, tx.version
}

// forget removes a key that no command asked to be removed, with an effect of its own.
func (it *Item) forget(cause Cause) {
	it.remove()
	it.tx.recordDelete(it, cause)
	it.tx.noteChange(it.slot, it.Key, cause)
	it.announceRemoval(cause)
}

func (it *Item) announceRemoval(cause Cause) {
	if it.tx.replaying {
		cause = Written // only a master tells of an expiry or an eviction, so that a cluster counts each once
	}
	switch cause {
	case Expired:
		it.tx.db.expired.Add(1)
		it.Notify(ExpiredEvent, "expired")
	case Evicted:
		it.tx.db.evicted.Add(1)
		it.Notify(EvictedEvent, "evicted")
	default:
		it.Notify(GenericEvent, "del")
	}
}

// expire removes the key if it is past its deadline, or else up to limit parts
// that are. It returns how many things it removed.
func (it *Item) expire(limit int) int {
	tx, times := it.tx, it.entry.Times()
	gone := times.Deadline != 0 && times.Deadline < tx.env.Now
	switch {
	case it.HidesExpired():
		if it.hidden = gone; gone {
			it.entry = nil
		}
	case gone:
		it.forget(Expired)
		return 1
	case times.Soonest != 0 && times.Soonest < tx.env.Now:
		return it.expireParts(tx.env.Now, limit)
	}
	return 0
}

func (it *Item) expireParts(now int64, limit int) int {
	tx, id := it.tx, it.Type()
	n := tx.db.catalog.types[id].Expire(it, now, limit)
	it.remeasure()
	it.dirty = false
	if id == Hash && !tx.replaying { // the count is of fields
		tx.db.expiredParts.Add(int64(n))
	}
	tx.recordExpiry(it, now, limit)
	tx.noteChange(it.slot, it.Key, Expired)
	return n
}

func (it *Item) remeasure() {
	if e := it.current(); e != nil && e.Kind()&onHeap != 0 {
		it.tx.db.measure(it.slot, it.tx.db.stripe(it.slot).objects.of(e))
	}
}
