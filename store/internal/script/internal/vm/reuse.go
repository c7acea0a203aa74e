package vm

import "github.com/shoal-cache/shoal/store/internal/arena"

// Most scripts make a few tables and strings that all die when the run ends. Making them anew each
// time, and collecting them, would cost more than running the script. So the first that a run
// makes are those of the run before. Any beyond them come from Go's heap.

const (
	reusedTables  = 64
	reusedStrings = 256
	reusedBytes   = 8 << 10
	// maxReusedPart is the most places that a reused table keeps in each part.
	maxReusedPart = 32
)

// reuse is the memory that passes from one run to the next.
type reuse struct {
	tables     []*Table // each an allocation of its own, so that one can be let go without the rest
	tablesUsed int
	tracking   bool // new tables are added to them

	strings     [reusedStrings]stringObject // they point only into bytes, so a dead one keeps nothing alive
	bytes       [reusedBytes]byte
	stringsUsed int
	bytesUsed   int
}

// ReuseMemory lets each run overwrite the values of the one before. It is for scripts that can
// leave none behind, and the caller must keep none either, not even the text of a string.
func (vm *VM) ReuseMemory() { vm.reuse = new(reuse) }

// begin starts a run.
func (r *reuse) begin() {
	if r == nil {
		return
	}
	for _, t := range r.tables[:r.tablesUsed] {
		t.array, t.entries, t.index = emptied(t.array, maxReusedPart), emptied(t.entries, maxReusedPart), emptied(t.index, 2*maxReusedPart)
		t.meta, t.room, t.frozen = nil, 0, false
	}
	r.tablesUsed, r.stringsUsed, r.bytesUsed, r.tracking = 0, 0, 0, true
}

func emptied[T any](part []T, most int) []T {
	if cap(part) > most {
		return nil
	}
	clear(part)
	return part[:0]
}

// letGo forgets the tables. A census calls it, since it does not count what a dead one holds.
func (r *reuse) letGo() {
	if r != nil {
		r.tables, r.tablesUsed, r.tracking = nil, 0, false
	}
}

// table returns an empty table, whose parts may have some capacity.
func (r *reuse) table() *Table {
	if r == nil || !r.tracking || r.tablesUsed == reusedTables {
		return new(Table)
	}
	if r.tablesUsed == len(r.tables) {
		r.tables = append(r.tables, new(Table))
	}
	r.tablesUsed++
	return r.tables[r.tablesUsed-1]
}

// string returns a string of n bytes with those bytes, or nil if there is no room.
func (r *reuse) string(n int) (*stringObject, []byte) {
	if r == nil || r.stringsUsed == reusedStrings || n > reusedBytes-r.bytesUsed {
		return nil, nil
	}
	s, contents := &r.strings[r.stringsUsed], r.bytes[r.bytesUsed:r.bytesUsed+n]
	r.stringsUsed++
	r.bytesUsed += n
	*s = stringObject{text: arena.StringOf(contents)}
	return s, contents
}
