package sim

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A client imports as "shoal import" does: it sends each batch again until it has an answer. Every batch adds
// one to a counter, in a slot that moves with key 0. So the counter must end at the import's offset.

const (
	importPause = 100 * time.Millisecond
	importHold  = 24 * time.Hour
)

var importSlot = keySlot(0) + movedSlots/2

// imported is one round's import.
type imported struct {
	id, offset int64
	gap        error // set if the slot has lost its offset
}

// next sends the batch after the last that was acknowledged. It returns nil if that needs no other try.
func (i *imported) next(w *world) error {
	master, key := w.masterOfSlot(importSlot), keyNames()[importSlot]
	if master == nil {
		return errors.New("the import's slot has no master")
	}
	command := strings.Fields(fmt.Sprintln("IMPORT.APPLY", key, 0, i.id, i.offset, i.offset+1, importHold.Milliseconds(), 1))
	if i.offset == 0 {
		command = append(command, "2", "DEL", key)
	}
	c, err := w.dial(master.addr())
	if err != nil {
		return err
	}
	defer c.Close()
	switch _, err := c.do(timeout, append(command, "2", "INCR", key)...); {
	case err == nil:
		i.offset++
	case codeOf(err) == "GAP":
		i.gap = err
	default:
		return err
	}
	return nil
}

// importCount is the client.
func (l *workload) importCount() {
	i := imported{id: time.Since(l.began).Microseconds()}
	for i.gap == nil && l.pause(importPause) {
		_ = i.next(l.world) // it is sent again
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.round.imported = i
}

// checkImport also holds after a loss that is excused: the keys and the offset go back together, or the answer is GAP.
func (w *world) checkImport(i imported, mayBeMissing bool) {
	if i.gap == nil {
		w.awaitAll(func() error { return i.next(w) })
	}
	key := keyNames()[importSlot]
	count := w.mustDo(importSlot, "GET", key)
	switch {
	case i.gap != nil && !mayBeMissing:
		w.fail(fmt.Errorf("%w: %w", ErrNotLinearizable, i.gap))
	case i.gap == nil && count != strconv.FormatInt(i.offset, 10):
		w.fail(fmt.Errorf("%w: an import of %d increments has made %q", ErrNotLinearizable, i.offset, count))
	}
	w.mustDo(importSlot, "IMPORT.END", key, "0", strconv.FormatInt(i.id, 10))
}
