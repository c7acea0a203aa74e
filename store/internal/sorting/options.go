package sorting

import (
	"bytes"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/hash"
)

type options struct {
	descending, alpha bool
	unsorted          bool // BY named no other key
	by                *pattern
	gets              []pattern
	offset, count     int64 // a negative count is no limit
	store             int   // the index of the destination among the arguments, or 0
}

// parse reads the arguments. In a cluster, patterns must stay in the slot of the key.
func parse(args [][]byte, mayStore, inCluster bool) (o options, err error) {
	o.count = -1
	for i := 2; i < len(args) && err == nil; i++ {
		switch word, left := args[i], len(args)-1-i; {
		case core.Is(word, "asc"), core.Is(word, "desc"):
			o.descending = core.Is(word, "desc")
		case core.Is(word, "alpha"):
			o.alpha = true
		case core.Is(word, "limit") && left >= 2:
			if o.offset, err = core.Int(args[i+1]); err == nil {
				o.count, err = core.Int(args[i+2])
			}
			i += 2
		case core.Is(word, "store") && left >= 1 && mayStore:
			i++
			o.store = i
		case core.Is(word, "by") && left >= 1:
			i++
			if o.by = new(patternOf(args[i])); !o.by.starred {
				o.unsorted = true
			} else if inCluster {
				err = checkSlot("BY", args[i], args[1])
			}
		case core.Is(word, "get") && left >= 1:
			i++
			p := patternOf(args[i])
			if o.gets = append(o.gets, p); inCluster && !p.itself {
				err = checkSlot("GET", args[i], args[1])
			}
		default:
			err = protocol.ErrSyntax
		}
	}
	return o, err
}

// findSource exists so that COMMAND calls the keys of SORT_RO movable, as its patterns make them.
func findSource(dst []int, _ [][]byte) []int { return append(dst, 1) }

func findKeys(dst []int, args [][]byte) []int {
	dst = append(dst, 1)
	if o, _ := parse(args, true, false); o.store > 0 {
		dst = append(dst, o.store)
	}
	return dst
}

// checkSlot refuses a pattern unless all the keys that it can make lie in the slot of key.
func checkSlot(option string, pattern, key []byte) error {
	fixed := pattern
	if i := bytes.IndexAny(pattern, `*?[\`); i >= 0 {
		fixed = pattern[:i]
	}
	tagIsFixed := len(fixed) == len(pattern) || len(slots.Tag(fixed)) < len(fixed)
	if tagIsFixed && slots.Of(fixed) == slots.Of(key) {
		return nil
	}
	return core.Errorf("%s option of SORT denied in Cluster mode when keys formed by the pattern may be in different slots.", option)
}

// window returns the part [from, to) of n elements that LIMIT leaves.
func (o *options) window(n int) (from, to int) {
	from = int(min(max(o.offset, 0), int64(n)))
	if o.count < 0 {
		return from, n
	}
	return from, from + int(min(o.count, int64(n-from)))
}

// A pattern names a value for each element: "#" the element itself, "a*b" the
// string whose key has the element in place of the star, "a*b->f" a hash's field.
type pattern struct {
	itself, starred       bool
	prefix, suffix, field []byte
}

func patternOf(word []byte) (p pattern) {
	p.itself = string(word) == "#"
	p.prefix, p.suffix, p.starred = bytes.Cut(word, []byte("*"))
	if suffix, field, _ := bytes.Cut(p.suffix, []byte("->")); len(field) > 0 {
		p.suffix, p.field = suffix, field
	}
	return p
}

func (p *pattern) lookUp(tx *core.Tx, element []byte) (value []byte, found bool) {
	if p.itself {
		return element, true
	}
	key := slices.Concat(p.prefix, element, p.suffix)
	if !p.starred || tx.Database() == 0 && tx.Reach(key) != nil {
		return nil, false
	}
	if p.field != nil {
		return hash.Get(tx, key, p.field)
	}
	it := tx.Find(key)
	if it.CountRead(); it.Exists() && it.Type() == core.String {
		return it.Bytes(), true
	}
	return nil, false
}
