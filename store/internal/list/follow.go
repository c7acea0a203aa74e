package list

import (
	"bytes"
	"slices"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A chain is copied from its head, so the receiver's is the start of the sender's. A patch is a run of steps.
const (
	stepAppend     = iota + 1 // element
	stepInsert                // index, element
	stepCut                   // index, count
	stepRemove                // count, element; the first that equal it
	stepRemoveLast            // the same, for the last
)

type follower struct {
	of      *chain
	changes *core.Changes
	sent    int // the elements below this index
	next    bookmark
}

// A bookmark is where the first element that was not sent begins. It saves each patch a walk
// over up to half of the chain. A change to its chunk clears it.
type bookmark struct {
	chunk  *chunk
	offset int
}

// Follow implements core.Object.
func (l *chain) Follow(changes *core.Changes) core.Follower {
	f := &follower{of: l, changes: changes}
	l.followers = append(l.followers, f)
	return f
}

func (f *follower) Stop() {
	f.of.followers = slices.DeleteFunc(f.of.followers, func(other *follower) bool { return other == f })
}

func (f *follower) Next(dst []byte, room int) ([]byte, float64) {
	if f.sent == f.of.count {
		return dst, 1
	}
	if f.next.chunk == nil {
		c, i := f.of.locate(f.sent)
		f.next = bookmark{c, c.run().offset(i, c.count)}
	}
	for end := len(dst) + max(room, 1); f.next.chunk != nil && len(dst) < end; f.sent++ {
		dst = wire.AppendBytes(append(dst, stepAppend), f.next.take())
	}
	return dst, core.Share(f.sent, f.of.count)
}

// take returns the element at the bookmark, and moves on.
func (b *bookmark) take() (element []byte) {
	r := b.chunk.run()
	if element, b.offset = r.after(b.offset); b.offset == len(r) {
		*b = bookmark{chunk: b.chunk.next}
	}
	return element
}

// clearBookmarks is called when a chunk changes or goes.
func (l *chain) clearBookmarks(c *chunk) {
	for _, f := range l.followers {
		if f.next.chunk == c {
			f.next = bookmark{}
		}
	}
}

func (f *follower) note(step byte, n int, element []byte) {
	f.changes.Add(func(dst []byte) []byte { return wire.AppendBytes(wire.AppendInt(append(dst, step), int64(n)), element) })
}

// These are called before the chain changes.

func (f *follower) inserting(index int, element []byte) {
	if index < f.sent {
		f.note(stepInsert, index, element)
		f.sent++
	} else if index == f.sent {
		f.next = bookmark{} // the element may go into the chunk before
	}
}

func (f *follower) cutting(index, n int) {
	if n = min(n, f.sent-index); n > 0 {
		f.changes.Add(func(dst []byte) []byte {
			return wire.AppendInt(wire.AppendInt(append(dst, stepCut), int64(index)), int64(n))
		})
		f.sent -= n
	}
}

func (f *follower) removing(target []byte, limit int, backward bool) {
	step, index, direction := byte(stepRemove), 0, 1
	if backward {
		step, index, direction = stepRemoveLast, f.of.count-1, -1
	}
	amongSent := 0
	f.of.walk(index, backward, func(element []byte) bool {
		if bytes.Equal(element, target) {
			if limit--; index < f.sent {
				amongSent++
			}
		}
		index += direction
		return limit > 0 && (backward || index < f.sent)
	})
	if amongSent > 0 {
		f.note(step, amongSent, target)
		f.sent -= amongSent
	}
}

func patchChain(old core.Object, patch []byte) (core.Object, error) {
	l, _ := old.(*chain)
	if l == nil {
		l = new(chain)
	}
	r := &wire.Reader{Rest: patch}
	for r.More() {
		if !l.takeStep(r) {
			r.Fail()
		}
	}
	if r.Err != nil || l.count == 0 {
		return nil, r.Err
	}
	return l, nil
}

// takeStep reports whether the step made sense.
func (l *chain) takeStep(r *wire.Reader) bool {
	step := r.Byte()
	if step == stepAppend {
		l.insert(l.count, r.Bytes())
		return true
	}
	number := r.Int()
	if number > int64(l.count) {
		return false
	}
	switch n := int(number); step {
	case stepInsert:
		l.insert(n, r.Bytes())
		return true
	case stepCut:
		count := r.Int()
		sound := count > 0 && count <= int64(l.count-n)
		if sound {
			l.cut(n, int(count))
		}
		return sound
	case stepRemove, stepRemoveLast:
		return n > 0 && l.remove(r.Bytes(), n, step == stepRemoveLast) == n
	}
	return false
}
