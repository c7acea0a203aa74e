package replay

import (
	"bytes"
	"slices"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/lanes"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/scratch"
)

// A queue's consumers move each job to a list in another lane, and the source does not say which job that was. Asking the
// target each time would hold up the stream. So the Replayer remembers the end of such a list, and keeps that up to date.

const (
	maxEnds = 256
	// An end takes at most maxEndBytes, of which each element takes elementBytes besides its own.
	maxEndBytes, elementBytes = 64 << 10, 64
	// A read takes from minRead to maxRead elements. Reading two shows that a list of one has no more.
	minRead, maxRead = 2, 64
)

// listEnd is the elements at one end of a list, as it is after all writes so far.
type listEnd struct {
	name     string
	left     bool
	elements [][]byte // the outermost first
	bytes    int
	whole    bool // the list has no others
	nextRead int  // how many to read once they are used up
}

// listEnds has at most one for each lane. It does no I/O.
type listEnds map[lanes.Lane]*listEnd

// outermost returns the element that a pop would take. If that is unknown, it returns how many elements to read.
func (ends listEnds) outermost(k key, left bool) (element []byte, toRead int) {
	switch e := ends[k.lane()]; {
	case e == nil || e.name != k.name || e.left != left:
		return nil, minRead
	case len(e.elements) == 0:
		return nil, e.nextRead
	default:
		return e.elements[0], 0
	}
}

// learn takes the answer to a read of so many elements, the outermost first.
func (ends listEnds) learn(k key, left bool, asked int, elements [][]byte) {
	if len(ends) >= maxEnds {
		clear(ends)
	}
	e := &listEnd{name: k.name, left: left, whole: true, nextRead: minRead}
	for _, element := range elements {
		e.pushInner(element)
	}
	if e.whole && e.bytes <= maxEndBytes/2 { // twice as many would fit
		e.nextRead = min(2*asked, maxRead)
	}
	e.whole = e.whole && len(elements) < asked
	ends[k.lane()] = e
}

// pushInner hears of a push at the list's other end.
func (e *listEnd) pushInner(element []byte) {
	if e.whole = e.whole && e.bytes+len(element)+elementBytes <= maxEndBytes; e.whole {
		e.elements, e.bytes = append(e.elements, bytes.Clone(element)), e.bytes+len(element)+elementBytes
	}
}

// note must hear of each write, in order.
func (ends listEnds) note(w lanes.Write) {
	e := ends[w.Lane]
	if e == nil {
		return
	}
	names := scratch.Keys(w.Args)
	if len(names) > 0 && !slices.ContainsFunc(names, func(name []byte) bool { return string(name) == e.name }) {
		return
	}
	pop, innerPush := "rpop", "lpush"
	if e.left {
		pop, innerPush = "lpop", "rpush"
	}
	switch {
	case is(w.Args[0], innerPush):
		for _, element := range w.Args[2:] {
			e.pushInner(element)
		}
	case is(w.Args[0], pop) && len(w.Args) == 2 && len(e.elements) > 0:
		e.bytes -= len(e.elements[0]) + elementBytes
		e.elements[0], e.elements = nil, e.elements[1:]
	case is(w.Args[0], pop) && !e.whole && len(e.elements) == 0: // nothing was known, and nothing is
	default:
		delete(ends, w.Lane)
	}
}
