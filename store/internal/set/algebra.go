package set

import (
	"cmp"
	"iter"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// An operation yields each member of its result once. It may reorder the sets.
type operation func(sets []Set) iter.Seq[[]byte]

func openAll(tx *core.Tx, keys [][]byte) (sets []Set, err error) {
	sets = make([]Set, len(keys))
	for i, key := range keys {
		if sets[i], err = open(tx, key); err != nil {
			return nil, err
		}
		sets[i].it.CountRead()
	}
	return sets, nil
}

// filter yields the members of a set that are in all of the others, or in none.
func filter(s Set, others []Set, inAll bool) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for member := range s.All() {
			fails := slices.ContainsFunc(others, func(other Set) bool { return other.Has(member) != inAll })
			if !fails && !yield(member) {
				return
			}
		}
	}
}

func intersection(sets []Set) iter.Seq[[]byte] {
	slices.SortStableFunc(sets, func(a, b Set) int { return cmp.Compare(a.Len(), b.Len()) })
	return filter(sets[0], sets[1:], true)
}

func difference(sets []Set) iter.Seq[[]byte] {
	total := 0
	for _, s := range sets {
		total += s.Len()
	}
	// Asking each other set about each member costs too much if those are many and small.
	if sets[0].Len()*(len(sets)-1) <= 2*total {
		return filter(sets[0], sets[1:], false)
	}
	return filter(sets[0], []Set{{table: merge(sets[1:])}}, false)
}

func union(sets []Set) iter.Seq[[]byte] { return merge(sets).members() }

func merge(sets []Set) *table {
	t := new(table)
	for _, s := range sets {
		for member := range s.All() {
			t.Add(member)
		}
	}
	return t
}

func show(op operation) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		sets, err := openAll(tx, args[1:])
		if err != nil {
			return err
		}
		start, n := len(tx.Out.Buf), 0
		for member := range op(sets) {
			tx.Out.Bulk(member)
			n++
		}
		arg.Enclose(tx.Out, start, func() { tx.Out.Set(n) })
		return nil
	}
}

func store(op operation, event string) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		sets, err := openAll(tx, args[2:])
		if err != nil {
			return err
		}
		t := new(table)
		for member := range op(sets) {
			t.Add(member)
		}
		tx.Out.Int(int64(t.Len()))
		dst := tx.Find(args[1])
		if t.Len() == 0 {
			dst.Drop()
			return nil
		}
		if packed := t.pack(); packed != nil {
			dst.PutBytes(core.Set, packed, 0)
		} else {
			dst.PutObject(core.Set, t, 0)
		}
		dst.Announce(core.SetEvent, event)
		return nil
	}
}

func sInterCard(tx *core.Tx, args [][]byte) error {
	n, err := collection.AtLeast(args[1], 1, collection.ErrNoKeys)
	if err != nil {
		return err
	}
	if n > len(args)-2 {
		return protocol.Error("ERR Number of keys can't be greater than number of args")
	}
	limit := 0
	for words := args[2+n:]; len(words) > 0; words = words[2:] {
		if len(words) == 1 || !core.Is(words[0], "limit") {
			return protocol.ErrSyntax
		}
		if limit, err = collection.AtLeast(words[1], 0, collection.ErrLimit); err != nil {
			return err
		}
	}
	sets, err := openAll(tx, args[2:2+n])
	if err != nil {
		return err
	}
	shared := 0
	for range intersection(sets) {
		if shared++; shared == limit {
			break
		}
	}
	tx.Out.Int(int64(shared))
	return nil
}
