// Package sorting holds SORT, which reads lists, sets and sorted sets, and may look
// up strings and hashes.
package sorting

import (
	"bytes"
	"cmp"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/list"
	"github.com/shoal-cache/shoal/store/internal/set"
	"github.com/shoal-cache/shoal/store/internal/use"
	"github.com/shoal-cache/shoal/store/internal/zset"
)

const sorts = core.AnyKeys | core.Dangerous

// Family is SORT and SORT_RO.
var Family = core.Family{
	Group: "generic",
	Commands: []*core.Command{
		{Name: "sort", Arity: -2, Flags: sorts | core.Write | core.DenyOOM | core.ByValue, Keys: core.FirstArg, FindKeys: findKeys, Use: use.Copies, KeyPattern: keyPattern, Run: sort(true), Summary: "Returns or stores a collection's elements in order."},
		{Name: "sort_ro", Arity: -2, Flags: sorts | core.ReadOnly, Keys: core.FirstArg, FindKeys: findSource, KeyPattern: keyPattern, Run: sort(false), Summary: "Returns a collection's elements in order."},
	},
}

// keyPattern returns the first pattern of a BY or GET that reads other keys.
func keyPattern(args [][]byte) []byte {
	for i := 2; i+1 < len(args); i++ {
		if (core.Is(args[i], "by") || core.Is(args[i], "get")) && bytes.ContainsRune(args[i+1], '*') {
			return args[i+1]
		}
	}
	return nil
}

// A row is an element with what it is sorted by.
type row struct {
	element []byte
	number  float64 // without ALPHA; with it, 1 if there is a text
	text    []byte
}

func sort(mayStore bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		o, err := parse(args, mayStore, tx.Env().Slots != nil && tx.Database() == 0)
		if err != nil {
			return err
		}
		it := tx.Find(args[1])
		it.CountRead()
		rows, err := o.arrange(tx, it)
		if err != nil {
			return err
		}
		if o.gets == nil {
			o.gets = []pattern{{itself: true}}
		}
		if o.store > 0 {
			o.save(tx, rows, args[o.store])
		} else {
			o.reply(tx, rows)
		}
		return nil
	}
}

// arrange returns the rows that are asked for, in order.
func (o *options) arrange(tx *core.Tx, it *core.Item) (rows []row, err error) {
	if !it.Exists() {
		return nil, nil
	}
	switch it.Type() {
	case core.List:
		rows = o.readList(list.Of(it))
	case core.SortedSet:
		rows = o.readSortedSet(zset.Of(it))
	case core.Set:
		if o.unsorted && o.store > 0 { // what is stored must not depend on a set's inner order
			o.unsorted, o.alpha, o.by = false, true, nil
		}
		rows = o.readSet(set.Of(it))
	default:
		return nil, protocol.ErrWrongType
	}
	if o.unsorted {
		return rows, nil
	}
	for i := range rows {
		if !o.weigh(tx, &rows[i]) {
			return nil, protocol.Error("ERR One or more scores can't be converted into double")
		}
	}
	o.sort(rows)
	from, to := o.window(len(rows))
	return rows[from:to], nil
}

// wanted returns which of n elements must be read, counted from the last one if backward.
func (o *options) wanted(n int) (from, to int, backward bool) {
	if !o.unsorted {
		return 0, n, false
	}
	from, to = o.window(n)
	return from, to, o.descending
}

func (o *options) readList(l list.List) []row {
	from, to, backward := o.wanted(l.Len())
	rows := make([]row, 0, to-from)
	if from == to {
		return rows
	}
	if backward {
		from = l.Len() - 1 - from
	}
	for element := range l.Walk(from, backward) {
		if rows = append(rows, row{element: element}); len(rows) == cap(rows) {
			break
		}
	}
	return rows
}

func (o *options) readSortedSet(z zset.Set) []row {
	from, to, backward := o.wanted(z.Len())
	if backward {
		from, to = z.Len()-to, z.Len()-from
	}
	rows := make([]row, 0, to-from)
	for e := range z.Walk(from, to, backward) {
		rows = append(rows, row{element: collection.View(e.Member)})
	}
	return rows
}

func (o *options) readSet(s set.Set) []row {
	from, to, _ := o.wanted(s.Len())
	rows := make([]row, 0, to)
	for member := range s.All() {
		if len(rows) == to {
			break
		}
		rows = append(rows, row{element: bytes.Clone(member)})
	}
	return rows[from:]
}

// weigh finds what a row is sorted by, and reports false if that should be a number and is not.
func (o *options) weigh(tx *core.Tx, r *row) (ok bool) {
	value, found := r.element, true
	if o.by != nil {
		value, found = o.by.lookUp(tx, r.element)
	}
	if !o.alpha {
		r.text = r.element
		r.number, ok = collection.Float(value)
		return ok || !found
	}
	if found {
		r.number, r.text = 1, value
	}
	return true
}

func (o *options) sort(rows []row) {
	compare := func(a, b row) int {
		if o.descending {
			a, b = b, a
		}
		if order := cmp.Compare(a.number, b.number); order != 0 {
			return order
		}
		return bytes.Compare(a.text, b.text)
	}
	if o.alpha && o.by != nil { // only then can different elements tie
		slices.SortStableFunc(rows, compare)
	} else {
		slices.SortFunc(rows, compare)
	}
}

func (o *options) reply(tx *core.Tx, rows []row) {
	tx.Out.Array(len(rows) * len(o.gets))
	for _, r := range rows {
		for _, p := range o.gets {
			if value, found := p.lookUp(tx, r.element); found {
				tx.Out.Bulk(value)
			} else {
				tx.Out.Null()
			}
		}
	}
}

func (o *options) save(tx *core.Tx, rows []row, key []byte) {
	var values [][]byte
	for _, r := range rows {
		for _, p := range o.gets {
			value, _ := p.lookUp(tx, r.element)
			values = append(values, bytes.Clone(value)) // it may lie in the key that is replaced
		}
	}
	if dst := tx.Find(key); len(values) == 0 {
		dst.Drop()
	} else {
		list.Store(dst, values)
		dst.Announce(core.ListEvent, "sortstore")
	}
	tx.Out.Int(int64(len(values)))
}
