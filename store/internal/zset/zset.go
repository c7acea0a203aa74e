package zset

import (
	"iter"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// Entry is a member with its score.
type Entry struct {
	Member string
	Score  float64
}

// Compare orders entries by score, and then by member.
func Compare(a, b Entry) int {
	switch {
	case a.Score < b.Score:
		return -1
	case a.Score > b.Score:
		return 1
	}
	return strings.Compare(a.Member, b.Member)
}

func (e Entry) before(other Entry) bool {
	return e.Score < other.Score || e.Score == other.Score && e.Member < other.Member
}

// Set is an open key that holds a sorted set or is missing. The members of the
// entries that it returns are valid only until the key changes or the command ends.
type Set struct {
	it    *core.Item
	large *large // nil if packed or missing
}

// Of returns the sorted set in an Item that holds no other type.
func Of(it *core.Item) Set {
	z, _ := it.Object().(*large)
	return Set{it, z}
}

// Open opens a key that holds a sorted set or is missing.
func Open(tx *core.Tx, key []byte) (Set, error) {
	it, err := tx.Open(key, core.SortedSet)
	if err != nil {
		return Set{}, err
	}
	return Of(it), nil
}

func (z *Set) packed() packed { return z.it.Bytes() }

// Len returns the number of members.
func (z *Set) Len() int {
	if z.large != nil {
		return z.large.scores.Len()
	}
	return z.packed().len()
}

// Score returns a member's score.
func (z *Set) Score(member []byte) (score float64, found bool) {
	if z.large != nil {
		if score := z.large.scores.Get(member); score != nil {
			return *score, true
		}
	} else if at, _ := z.packed().find(member); at > 0 {
		return z.packed().score(at), true
	}
	return 0, false
}

// rank returns how many entries come before a member, and its score.
func (z *Set) rank(member []byte) (rank int, score float64, found bool) {
	if z.large != nil {
		if i := z.large.scores.Index(member); i >= 0 {
			return z.large.order.Rank(i), z.large.at(i).Score, true
		}
	} else if at, rank := z.packed().find(member); at > 0 {
		return rank, z.packed().score(at), true
	}
	return 0, 0, false
}

// search returns how many entries have not reached a bound.
func (z *Set) search(b bound) int {
	if z.large != nil {
		return z.large.search(b)
	}
	return z.packed().search(b)
}

// Below returns how many entries have less than a score.
func (z *Set) Below(score float64) int { return z.search(bound{score: score}) }

// Walk yields the entries with the ranks [from, to), rising or falling.
func (z *Set) Walk(from, to int, backward bool) iter.Seq[Entry] {
	return func(yield func(Entry) bool) { z.walk(from, to, backward, yield) }
}

// walk is Walk without an iterator, which would cost each command several allocations.
func (z *Set) walk(from, to int, backward bool, yield func(Entry) bool) {
	if z.large != nil {
		z.large.walk(from, to, backward, yield)
	} else {
		z.packed().walk(from, to, backward, yield)
	}
}

// reply writes the entries with the ranks [from, to).
func (z *Set) reply(out *protocol.Writer, l layout, from, to int, backward bool) {
	z.walk(from, to, backward, func(e Entry) bool {
		l.write(out, e)
		return true
	})
}

// at returns an entry by an index that need not be its rank.
func (z *Set) at(index int) Entry {
	if z.large != nil {
		return z.large.at(index)
	}
	p := z.packed()
	return p.entry(p.skip(1, index))
}

// put gives a member a score. isNew says that it is not in the set yet.
func (z *Set) put(member []byte, score float64, isNew bool) {
	if z.large == nil && isNew && (len(member) > maxPackedMember || z.Len() == maxPackedEntries) {
		grown := newLarge()
		for e := range z.Walk(0, z.Len(), false) {
			grown.put(collection.View(e.Member), e.Score)
		}
		z.large = grown
		z.it.SetObject(core.SortedSet, grown)
	}
	if z.large != nil {
		z.large.put(member, score)
		return
	}
	if !isNew {
		z.remove(member)
	}
	var room [3 + maxPackedMember + maxScoreBytes]byte
	e := Entry{arena.StringOf(member), score}
	encoded := appendEntry(room[:1], e)
	if p := z.packed(); p == nil {
		z.it.SetBytes(core.SortedSet, encoded)
	} else {
		at := p.placeFor(e)
		copy(z.it.Splice(core.SortedSet, at, at, len(encoded)-1), encoded[1:])
	}
	z.packed()[0]++
}

// remove reports whether something was a member. The key stays, even if none is left.
func (z *Set) remove(member []byte) bool {
	if z.large != nil {
		return z.large.remove(member)
	}
	at, _ := z.packed().find(member)
	if at > 0 {
		z.cutPacked(at, 1)
	}
	return at > 0
}

// cut removes the entries with the ranks [from, to), and sends an event.
func (z *Set) cut(from, to int, event string) {
	switch {
	case from == to:
		return
	case to-from == z.Len():
		collection.Changed(z.it, core.SortedSetEvent, event, 0)
		return
	case z.large != nil:
		z.large.order.DeleteRanks(from, to)
	default:
		z.cutPacked(z.packed().skip(1, from), to-from)
	}
	z.it.Changed(core.SortedSetEvent, event)
}

func (z *Set) cutPacked(at, n int) {
	z.it.Splice(core.SortedSet, at, z.packed().skip(at, n), 0)
	z.packed()[0] -= byte(n)
}

// Store replaces whatever a key holds with entries whose members all differ, or
// deletes it if there are none, and replies with their number. It sorts them.
func Store(tx *core.Tx, key []byte, entries []Entry, event string) {
	tx.Out.Int(int64(len(entries)))
	it := tx.Find(key)
	if len(entries) == 0 {
		it.Drop()
		return
	}
	slices.SortFunc(entries, Compare)
	if len(entries) > maxPackedEntries || slices.ContainsFunc(entries, func(e Entry) bool { return len(e.Member) > maxPackedMember }) {
		z := newLarge()
		for _, e := range entries {
			z.put(collection.View(e.Member), e.Score)
		}
		it.PutObject(core.SortedSet, z, 0)
	} else {
		it.PutBytes(core.SortedSet, pack(entries), 0)
	}
	it.Announce(core.SortedSetEvent, event)
}
