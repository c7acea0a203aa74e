package core

import (
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A large value is copied from its start to its end, in patches. At any moment the receiver
// holds a part of it, and a change to that part is noted as it happens. Each patch is those
// changes, and then more of the rest. So after each, the receiver's part is exactly as the
// sender has it, and is a sound value of its type, which can itself be copied.

// Follower is a large value's side of one copy.
type Follower interface {
	// Next appends what Type.Patch reads: about room bytes that were not sent yet, and at
	// least one element if any is left. It returns the share that has been sent, which is 1 for all.
	Next(dst []byte, room int) (patch []byte, share float64)
	// Stop ends the noting of changes.
	Stop()
}

// Share is what Follower.Next returns when sent of total elements have gone.
func Share(sent, total int) float64 {
	if sent >= total {
		return 1
	}
	return float64(sent) / float64(total)
}

// Changes holds the changes to the part of a value that was sent, as the start of its next patch.
type Changes struct {
	steps []byte
	limit int
	lost  bool // one came when it was full, so the value must be sent anew
}

// Add notes a change, which write appends.
func (c *Changes) Add(write func(dst []byte) []byte) {
	if c.lost = c.lost || len(c.steps) > c.limit; !c.lost {
		c.steps = write(c.steps)
	}
}

// followed is a key whose value a Copy sends in patches.
type followed struct {
	key      string
	follower Follower // nil once the key no longer holds that value
	changes  Changes
	counted  int     // how much of changes the Copy has accounted for
	share    float64 // as the follower last said
	active   bool    // it is in Copy.active
	// edited says that the running command has told how it changed a string. See Item.Edited.
	edited bool
}

// A string's patch is runs of bytes, each behind the string's length and the run's offset.
func appendRun(dst, value []byte, from, to int) []byte {
	return wire.AppendBytes(wire.AppendInt(wire.AppendInt(dst, int64(len(value))), int64(from)), value[from:to])
}

// stringFollower follows a string, which can grow but not shrink while it is followed.
type stringFollower struct {
	value func() []byte
	sent  int
}

func (f *stringFollower) Next(dst []byte, room int) ([]byte, float64) {
	value, from := f.value(), f.sent
	f.sent = min(from+max(room, 1), len(value))
	return appendRun(dst, value, from, f.sent), Share(f.sent, len(value))
}

func (*stringFollower) Stop() {}

// Edited says that the command has changed the bytes [from, to) of a string, or added them. A command
// that says so must name every byte that it changes. If it says nothing, a copy sends the whole string again.
func (it *Item) Edited(from, to int) {
	for c := it.tx.db.slot(it.slot).copies; c != nil; c = c.next {
		f := c.followed[string(it.Key)]
		if f == nil {
			continue
		}
		f.edited = true
		if s, isString := f.follower.(*stringFollower); isString && from < min(to, s.sent) {
			f.changes.Add(func(dst []byte) []byte { return appendRun(dst, it.Bytes(), from, min(to, s.sent)) })
		}
	}
}

func (it *Item) patchString(patch []byte) error {
	const longest = 1 << 32
	for r := (wire.Reader{Rest: patch}); r.More(); {
		length, offset, run := r.Int(), r.Int(), r.Bytes()
		if r.Err != nil || length > longest || offset > length-int64(len(run)) {
			return wire.ErrDamaged
		}
		copy(it.Grow(int(length))[offset:], run)
		it.Edited(int(offset), int(offset)+len(run))
	}
	return nil
}

// patch applies a patch to a key that is missing, or holds what the patches before it have built.
func (it *Item) patch(id TypeID, patch []byte) error {
	if id >= typeCount || it.Exists() && it.Type() != id {
		return wire.ErrDamaged
	}
	if it.tx.memory.Exhausted() {
		return ErrNoMemory
	}
	if id == String {
		return it.patchString(patch)
	}
	t, old := &it.tx.db.catalog.types[id], it.Object()
	if t.Patch == nil || it.Exists() && old == nil {
		return wire.ErrDamaged
	}
	object, err := t.Patch(old, patch)
	if err == nil {
		err = it.tx.requireFor(t, object)
	}
	switch {
	case err != nil:
		return err
	case object == nil && old != nil:
		it.remove()
	case object != nil && old == nil:
		it.SetObject(id, object)
	}
	it.remeasure()
	if t.Soonest != nil && it.Exists() {
		it.SetSoonest(t.Soonest(it))
	}
	return nil
}
