package list

import (
	"bytes"
	"cmp"
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

func lLen(tx *core.Tx, args [][]byte) error {
	l, err := open(tx, args[1])
	if err == nil {
		tx.Out.Int(int64(l.Len()))
	}
	return err
}

// index reads the index of an element. It returns a negative number if there is no such element.
func (l *List) index(word []byte) (int, error) {
	i, err := core.Int(word)
	size := int64(l.Len())
	if i < 0 {
		i += size
	}
	if i < 0 || i >= size {
		return -1, err
	}
	return int(i), err
}

func lIndex(tx *core.Tx, args [][]byte) error {
	l, err := open(tx, args[1])
	if err != nil {
		return err
	}
	switch i, err := l.index(args[2]); {
	case err != nil && l.it.Exists():
		return err
	case i < 0:
		tx.Out.Null()
	default:
		tx.Out.Bulk(l.at(i))
	}
	return nil
}

func lSet(tx *core.Tx, args [][]byte) error {
	l, err := open(tx, args[1])
	if err != nil {
		return err
	}
	i, err := l.index(args[2])
	switch {
	case !l.it.Exists():
		return protocol.ErrNoSuchKey
	case err != nil:
		return err
	case i < 0:
		return protocol.Error("ERR index out of range")
	}
	l.cut(i, i+1)
	l.insert(i, args[3])
	l.changed("lset")
	tx.Out.OK()
	return nil
}

// openRange opens the key of LRANGE or LTRIM, and returns the elements [from, to) that it names.
func openRange(tx *core.Tx, args [][]byte) (l List, from, to int, err error) {
	indexes, err := collection.ParseIndexes(args[2], args[3])
	if err != nil {
		return l, 0, 0, err
	}
	if l, err = open(tx, args[1]); err == nil {
		from, to = indexes.Within(l.Len())
	}
	return l, from, to, err
}

func lRange(tx *core.Tx, args [][]byte) error {
	l, from, to, err := openRange(tx, args)
	if err == nil {
		tx.Out.Array(to - from)
		l.reply(tx.Out, from, to-from, false)
	}
	return err
}

func lTrim(tx *core.Tx, args [][]byte) error {
	l, from, to, err := openRange(tx, args)
	if err != nil {
		return err
	}
	// Redis does not replicate a trim that removes nothing, so its replicas send no event.
	if idle := to-from == l.Len() && tx.Replaying(); l.it.Exists() && !idle {
		l.cut(to, l.Len())
		l.cut(0, from)
		l.changed("ltrim")
	}
	tx.Out.OK()
	return nil
}

func lRem(tx *core.Tx, args [][]byte) error {
	count, err := collection.Signed(args[2])
	if err != nil {
		return err
	}
	l, err := open(tx, args[1])
	if err != nil {
		return err
	}
	removed := l.remove(args[3], cmp.Or(max(count, -count), math.MaxInt), count < 0)
	if removed > 0 {
		l.changed("lrem")
	}
	tx.Out.Int(int64(removed))
	return nil
}

func lInsert(tx *core.Tx, args [][]byte) error {
	after, err := collection.ParseEnd(args[2], "before", "after")
	if err != nil {
		return err
	}
	l, err := open(tx, args[1])
	if err != nil {
		return err
	}
	index := -1
	l.find(args[3], search{rank: 1, count: 1}, func(i int) { index = i })
	if index < 0 {
		tx.Out.Int(int64(-min(l.Len(), 1)))
		return nil
	}
	if after {
		index++
	}
	l.insert(index, args[4])
	l.it.Changed(core.ListEvent, "linsert")
	tx.Out.Int(int64(l.Len()))
	return nil
}

// search holds the options of LPOS. A count or a maxLen of 0 is no limit.
type search struct {
	rank, count, maxLen int
	counted             bool
}

func parseSearch(words [][]byte) (s search, err error) {
	s = search{rank: 1, count: 1}
	for ; len(words) > 0 && err == nil; words = words[2:] {
		switch {
		case len(words) == 1:
			return s, protocol.ErrSyntax
		case core.Is(words[0], "rank"):
			if s.rank, err = collection.Signed(words[1]); err == nil && s.rank == 0 {
				err = protocol.Error("ERR RANK can't be zero: use 1 to start from the first match, " +
					"2 from the second ... or use negative to start from the end of the list")
			}
		case core.Is(words[0], "count"):
			s.counted = true
			s.count, err = collection.AtLeast(words[1], 0, "ERR COUNT can't be negative")
		case core.Is(words[0], "maxlen"):
			s.maxLen, err = collection.AtLeast(words[1], 0, "ERR MAXLEN can't be negative")
		default:
			err = protocol.ErrSyntax
		}
	}
	return s, err
}

// find calls found with the indexes at which target occurs, and returns how many.
func (l *List) find(target []byte, s search, found func(index int)) (n int) {
	if l.Len() == 0 {
		return 0
	}
	backward, step := s.rank < 0, cmp.Compare(s.rank, 0)
	start, skip, seen := l.endIndex(backward), s.rank*step-1, 0
	for element := range l.Walk(start, backward) {
		if bytes.Equal(element, target) {
			if skip--; skip < 0 {
				found(start + seen*step)
				if n++; n == s.count {
					break
				}
			}
		}
		if seen++; seen == s.maxLen {
			break
		}
	}
	return n
}

func lPos(tx *core.Tx, args [][]byte) error {
	s, err := parseSearch(args[3:])
	if err != nil {
		return err
	}
	l, err := open(tx, args[1])
	if err != nil {
		return err
	}
	out, start := tx.Out, len(tx.Out.Buf)
	n := l.find(args[2], s, func(i int) { out.Int(int64(i)) })
	if s.counted {
		arg.Enclose(out, start, func() { out.Array(n) })
	} else if n == 0 {
		out.Null()
	}
	return nil
}
