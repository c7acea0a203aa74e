package set

import (
	"iter"
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/dict"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// table is a large set.
type table struct{ dict.Map[struct{}] }

// PrefetchMembers implements core.MemberPrefetcher.
func (t *table) PrefetchMembers(names [][]byte) { t.PrefetchKeys(names) }

// Dump implements core.Object. It keeps the order, so a scan can go on in a copy.
func (t *table) Dump(dst []byte) []byte {
	for member := range t.All() {
		dst = wire.AppendBytes(dst, member)
	}
	return dst
}

func loadTable(dump []byte) (core.Object, error) {
	t := new(table)
	for r := (wire.Reader{Rest: dump}); r.More() || t.Len() == 0; {
		if _, added := t.Add(r.Bytes()); !added || r.Err != nil {
			return nil, wire.ErrDamaged
		}
	}
	return t, nil
}

// Follow implements core.Object.
func (t *table) Follow(changes *core.Changes) core.Follower {
	return t.Map.Follow(changes, func(dst []byte, index int) []byte {
		member, _ := t.At(index)
		return wire.AppendBytes(dst, member)
	})
}

func patchTable(old core.Object, patch []byte) (core.Object, error) {
	t, _ := old.(*table)
	if t == nil {
		t = new(table)
	}
	err := dict.Patch(&t.Map, patch, dict.Patcher[struct{}]{
		Read: func(r *wire.Reader) ([]byte, struct{}) { return r.Bytes(), struct{}{} },
		Put: func(member []byte, _ struct{}) bool {
			_, added := t.Add(member)
			return added
		},
		Remove: t.Delete,
	})
	if err != nil || t.Len() == 0 {
		return nil, err
	}
	return t, nil
}

// Set is an open key that holds a set or is missing.
type Set struct {
	it    *core.Item
	table *table // nil if packed or missing
}

// Of returns the set in an Item that holds no other type.
func Of(it *core.Item) Set {
	t, _ := it.Object().(*table)
	return Set{it, t}
}

func open(tx *core.Tx, key []byte) (Set, error) {
	it, err := tx.Open(key, core.Set)
	if err != nil {
		return Set{}, err
	}
	return Of(it), nil
}

// packed returns the packed value in whichever form it has.
func (s *Set) packed() (integers, strings) {
	b := s.it.Bytes()
	if b != nil && b[0] == 0 {
		return nil, b
	}
	return b, nil
}

// Len returns the number of members.
func (s *Set) Len() int {
	if s.table != nil {
		return s.table.Len()
	}
	switch ints, strs := s.packed(); {
	case ints != nil:
		return ints.len()
	case strs != nil:
		return strs.len()
	}
	return 0
}

// Has reports whether something is a member.
func (s *Set) Has(member []byte) bool {
	if s.table != nil {
		return s.table.Index(member) >= 0
	}
	_, _, found := s.locate(member)
	return found
}

// locate returns the bytes [from, to) that a member has in a packed value.
func (s *Set) locate(member []byte) (from, to int, found bool) {
	ints, strs := s.packed()
	if ints == nil {
		from = strs.find(member)
		return from, from + 1 + len(member), from >= 0
	}
	n, isInt := protocol.ParseInt(member)
	i, found := ints.find(n)
	return ints.offset(i), ints.offset(i + 1), found && isInt
}

// All yields the members. Each is valid until the next.
func (s *Set) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		if _, strs := s.packed(); strs != nil {
			strs.walk(yield)
			return
		}
		var digits []byte
		for i := range s.Len() {
			if !yield(s.at(i, &digits)) {
				return
			}
		}
	}
}

// at returns the member with an index. An integer is written to the buffer.
func (s *Set) at(index int, buffer *[]byte) (member []byte) {
	if s.table != nil {
		key, _ := s.table.At(index)
		return collection.View(key)
	}
	ints, strs := s.packed()
	if ints != nil {
		*buffer = strconv.AppendInt((*buffer)[:0], ints.at(index), 10)
		return *buffer
	}
	for at := stringsHeader; index >= 0; index-- {
		member, at = strs.after(at)
	}
	return member
}

// add copies a member, and reports whether it is new.
func (s *Set) add(member []byte) bool {
	if s.table != nil {
		_, added := s.table.Add(member)
		return added
	}
	if s.Has(member) {
		return false
	}
	_, strs := s.packed()
	switch n, isInt := protocol.ParseInt(member); {
	case isInt && strs == nil && s.Len() < maxIntegers:
		s.addInteger(n)
	case len(member) <= maxStringBytes && s.Len() < maxStrings:
		s.addString(member)
	default:
		t := new(table)
		for old := range s.All() {
			t.Add(old)
		}
		t.Add(member)
		s.table = t
		s.it.SetObject(core.Set, t)
	}
	return true
}

func (s *Set) addInteger(n int64) {
	ints, _ := s.packed()
	if width := widthOf(n); ints == nil {
		gap := s.it.Splice(core.Set, 0, 0, 1+width)
		gap[0] = byte(width)
		putInteger(gap[1:], n)
		return
	} else if width > ints.width() {
		ints = ints.widened(width)
		s.it.SetBytes(core.Set, ints)
	}
	i, _ := ints.find(n)
	putInteger(s.it.Splice(core.Set, ints.offset(i), ints.offset(i), ints.width()), n)
}

func (s *Set) addString(member []byte) {
	if _, strs := s.packed(); strs == nil {
		s.it.SetBytes(core.Set, packStrings(s.All()))
	}
	end := len(s.it.Bytes())
	gap := s.it.Splice(core.Set, end, end, 1+len(member))
	gap[0] = byte(copy(gap[1:], member))
	s.it.Bytes()[1]++
}

func packStrings(members iter.Seq[[]byte]) strings {
	p := strings{0, 0}
	for member := range members {
		p = append(append(p, byte(len(member))), member...)
		p[1]++
	}
	return p
}

// remove reports whether something was a member. The key stays, even if none is left.
func (s *Set) remove(member []byte) bool {
	if s.table != nil {
		return s.table.Delete(member)
	}
	from, to, found := s.locate(member)
	if found {
		s.it.Splice(core.Set, from, to, 0)
		if _, strs := s.packed(); strs != nil {
			strs[1]--
		}
	}
	return found
}

// removeAt is remove for a member whose index is known.
func (s *Set) removeAt(index int, member []byte) {
	if s.table != nil {
		s.table.DeleteAt(index)
	} else {
		s.remove(member)
	}
}

func (s *Set) changed(event string) { collection.Changed(s.it, core.SetEvent, event, s.Len()) }

func (t *table) members() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for member := range t.All() {
			if !yield(collection.View(member)) {
				return
			}
		}
	}
}

// pack returns the packed form of a table, or nil if it has none.
func (t *table) pack() []byte {
	if t.Len() > maxIntegers {
		return nil
	}
	var numbers []int64
	longest := 0
	for member := range t.members() {
		longest = max(longest, len(member))
		if n, isInt := protocol.ParseInt(member); isInt {
			numbers = append(numbers, n)
		}
	}
	if len(numbers) < t.Len() {
		if t.Len() > maxStrings || longest > maxStringBytes {
			return nil
		}
		return packStrings(t.members())
	}
	return packIntegers(nil, numbers)
}
