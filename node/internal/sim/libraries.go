package sim

import (
	"fmt"
	"strings"
	"time"
)

// Libraries of functions belong to a shard, not to a slot. So there are two checks. A client loads
// libraries of new names during each round, and each must be in the shard that acknowledged it. And
// every shard with slots must have the one that all had at the start, also a shard that is new.

const (
	commonLibrary = "common"
	libraryPause  = 400 * time.Millisecond
)

// loaded is a FUNCTION LOAD whose outcome is known.
type loaded struct {
	name, shard string
	refusal     error
}

// loadCommand loads a library with one function, which has and returns its name.
func loadCommand(name string) []string {
	source := fmt.Sprintf("#!lua name=%[1]s\nredis.register_function('%[1]s', function() return '%[1]s' end)", name)
	return []string{"FUNCTION", "LOAD", "REPLACE", source}
}

func (m *machine) loadLibrary(name string) error {
	_, err := m.world.do(m.addr(), loadCommand(name)...)
	return err
}

// loadLibraries is the client.
func (l *workload) loadLibraries() {
	for l.pause(libraryPause) {
		master := l.masterOf(l.random.IntN(keyCount))
		if master == nil {
			continue
		}
		load := loaded{name: fmt.Sprint("at", time.Since(l.began).Microseconds()), shard: master.shard()}
		load.refusal = master.loadLibrary(load.name)
		code := codeOf(load.refusal)
		known := load.refusal == nil || code != "" && code != "TIMEOUT"
		if known && master.shard() == load.shard {
			l.mu.Lock()
			l.round.loaded = append(l.round.loaded, load)
			l.mu.Unlock()
		}
	}
}

// hasLibrary calls the function of a library on the master of a slot.
func (w *world) hasLibrary(slot int, name string) (has bool) {
	w.awaitAll(func() error {
		master := w.masterOfSlot(slot)
		if master == nil {
			return fmt.Errorf("slot %d has no master", slot)
		}
		reply, err := w.do(master.addr(), "FCALL", name, "1", keyNames()[slot])
		if has = reply == name; err != nil && strings.Contains(err.Error(), "Function not found") {
			return nil
		}
		return err
	})
	return has
}

// checkLibraries checks each shard that has slots, and leaves it with the common library.
func (w *world) checkLibraries(loads []loaded, mayBeMissing bool) {
	for _, m := range w.machines() {
		view := m.masterView()
		if view == nil || view.Slots.Len() == 0 {
			continue
		}
		slot := view.Slots.Ranges()[0].First
		for _, load := range loads {
			if load.shard == m.shard() {
				w.checkLoad(slot, load, mayBeMissing)
			}
		}
		switch {
		case w.hasLibrary(slot, commonLibrary):
		case mayBeMissing:
			w.mustDo(slot, loadCommand(commonLibrary)...)
		default:
			w.fail(fmt.Errorf("%w: the shard of %s lacks the common library", ErrNotLinearizable, m.name))
		}
	}
}

func (w *world) checkLoad(slot int, load loaded, mayBeMissing bool) {
	switch has := w.hasLibrary(slot, load.name); {
	case has && load.refusal != nil:
		w.fail(fmt.Errorf("%w: library %s was loaded in spite of %w", ErrUntruthful, load.name, load.refusal))
	case has:
		w.mustDo(slot, "FUNCTION", "DELETE", load.name)
	case load.refusal == nil && !mayBeMissing:
		w.fail(fmt.Errorf("%w: library %s is missing", ErrNotLinearizable, load.name))
	}
}
