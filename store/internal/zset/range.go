package zset

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arena"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// A measure is what the ends of a range are given in.
type measure uint8

const (
	byRank measure = iota
	byScore
	byLex
)

// A bound lies between entries: just before a score or a member, or just past it.
type bound struct {
	score    float64
	member   string
	byMember bool
	past     bool
}

func (b bound) reached(e Entry) bool {
	if b.byMember {
		return b.reachedByMember(e.Member)
	}
	return b.reachedByScore(e.Score)
}

func (b *bound) reachedByMember(member string) bool {
	return member > b.member || !b.past && member == b.member
}

func (b *bound) reachedByScore(score float64) bool {
	return score > b.score || !b.past && score == b.score
}

func parseScoreBound(word []byte, upper bool) (b bound, ok bool) {
	if b.past = upper; len(word) > 0 && word[0] == '(' {
		b.past, word = !upper, word[1:]
	}
	if b.score, ok = collection.Float(word); !ok {
		b.score, ok = looseFloat(word)
	}
	return b, ok
}

// looseFloat reads what Redis accepts only in a range, as C's strtod does: nothing
// is 0, spaces may lead, a zero byte ends it, and it may round to 0 or infinity.
func looseFloat(word []byte) (float64, bool) {
	if word, _, _ = bytes.Cut(word, []byte{0}); len(word) == 0 {
		return 0, true
	}
	f, err := strconv.ParseFloat(string(bytes.TrimLeft(word, " \t\n\v\f\r")), 64)
	return f, (err == nil || errors.Is(err, strconv.ErrRange)) && !math.IsNaN(f) && bytes.IndexByte(word, '_') < 0
}

func parseLexBound(word []byte, upper bool) (bound, bool) {
	switch {
	case string(word) == "-":
		return bound{score: math.Inf(-1)}, true
	case string(word) == "+":
		return bound{score: math.Inf(1), past: true}, true
	case len(word) > 0 && (word[0] == '[' || word[0] == '('):
		return bound{member: arena.StringOf(word[1:]), byMember: true, past: upper == (word[0] == '[')}, true
	}
	return bound{}, false
}

// A span is a range in any measure.
type span struct {
	by        measure
	indexes   collection.Indexes
	low, high bound
}

func parseSpan(by measure, low, high []byte) (s span, err error) {
	parse, refusal := parseScoreBound, protocol.Error("ERR min or max is not a float")
	switch s.by = by; by {
	case byRank:
		s.indexes, err = collection.ParseIndexes(low, high)
		return s, err
	case byLex:
		parse, refusal = parseLexBound, "ERR min or max not valid string range item"
	}
	var lowOK, highOK bool
	s.low, lowOK = parse(low, false)
	if s.high, highOK = parse(high, true); !lowOK || !highOK {
		return s, refusal
	}
	return s, nil
}

// selection is the entries of a set with the ranks [from, to).
type selection struct {
	Set
	from, to int
}

func (s *selection) size() int { return s.to - s.from }

func openSpan(tx *core.Tx, key []byte, by measure, low, high []byte) (sel selection, err error) {
	s, err := parseSpan(by, low, high)
	if err != nil {
		return sel, err
	}
	if sel.Set, err = Open(tx, key); err != nil {
		return sel, err
	}
	if by == byRank {
		sel.from, sel.to = s.indexes.Within(sel.Len())
	} else {
		sel.from = sel.search(s.low)
		sel.to = max(sel.from, sel.search(s.high))
	}
	return sel, nil
}

func count(by measure) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		sel, err := openSpan(tx, args[1], by, args[2], args[3])
		if err == nil {
			tx.Out.Int(int64(sel.size()))
		}
		return err
	}
}

func removeRange(by measure, event string) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		sel, err := openSpan(tx, args[1], by, args[2], args[3])
		if err == nil {
			tx.Out.Int(int64(sel.size()))
			if by == byLex && sel.hasVagueLexRanges() {
				sel.recordByRank(tx)
			}
			sel.cut(sel.from, sel.to, event)
		}
		return err
	}
}

// hasVagueLexRanges reports whether a range of strings may cover other members on a replica. Such a
// range is defined only if all scores are equal. Otherwise a search goes by the tree's shape, which a copy does not keep.
func (z *Set) hasVagueLexRanges() bool {
	if z.large == nil {
		return false
	}
	return z.search(bound{score: z.large.order.Least(), past: true}) < z.Len()
}

// recordByRank makes the removal of the selection's ranks the command's effect.
func (s *selection) recordByRank(tx *core.Tx) {
	if s.size() > 0 {
		first, last := strconv.AppendInt(nil, int64(s.from), 10), strconv.AppendInt(nil, int64(s.to-1), 10)
		tx.Effect(s.it, collection.View("zremrangebyrank"), s.it.Key, first, last)
	}
}

// query holds the options of ZRANGE and its kin.
type query struct {
	open          bool // the options may choose the measure and the direction
	stores        bool
	by            measure
	backward      bool
	withScores    bool
	offset, limit int64 // a negative limit is none
}

func (q *query) parse(words [][]byte) (err error) {
	for q.limit = -1; len(words) > 0 && err == nil; words = words[1:] {
		switch word := words[0]; {
		case !q.stores && core.Is(word, "withscores"):
			q.withScores = true
		case len(words) > 2 && core.Is(word, "limit"):
			if q.offset, err = core.Int(words[1]); err == nil {
				q.limit, err = core.Int(words[2])
			}
			words = words[2:]
		case q.open && !q.backward && core.Is(word, "rev"):
			q.backward = true
		case q.open && q.by == byRank && core.Is(word, "byscore"):
			q.by = byScore
		case q.open && q.by == byRank && core.Is(word, "bylex"):
			q.by = byLex
		default:
			err = protocol.ErrSyntax
		}
	}
	switch {
	case err != nil:
	case q.by == byRank && q.limit != -1:
		err = protocol.ErrSyntax + ", LIMIT is only supported in combination with either BYSCORE or BYLEX"
	case q.by == byLex && q.withScores:
		err = protocol.ErrSyntax + ", WITHSCORES not supported in combination with BYLEX"
	}
	return err
}

// run reads a key, two ends and options, and finds the entries.
func (q *query) run(tx *core.Tx, words [][]byte) (sel selection, err error) {
	if err := q.parse(words[3:]); err != nil {
		return sel, err
	}
	low, high := words[1], words[2]
	if q.backward && q.by != byRank {
		low, high = high, low
	}
	if sel, err = openSpan(tx, words[0], q.by, low, high); err != nil {
		return sel, err
	}
	if q.by == byRank {
		if size := sel.Len(); q.backward {
			sel.from, sel.to = size-sel.to, size-sel.from
		}
		return sel, nil
	}
	skip, take := sel.size(), 0
	if 0 <= q.offset && q.offset < int64(skip) {
		skip, take = int(q.offset), sel.size()-int(q.offset)
	}
	if 0 <= q.limit && q.limit < int64(take) {
		take = int(q.limit)
	}
	if q.backward {
		skip = sel.size() - skip - take
	}
	sel.from, sel.to = sel.from+skip, sel.from+skip+take
	return sel, nil
}

func showRange(preset query) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		q := preset
		sel, err := q.run(tx, args[1:])
		if err != nil {
			return err
		}
		l := layoutOf(tx.Out, q.withScores)
		l.begin(tx.Out, sel.size())
		sel.reply(tx.Out, l, sel.from, sel.to, q.backward)
		return nil
	}
}

func zRangeStore(tx *core.Tx, args [][]byte) error {
	q := query{open: true, stores: true}
	sel, err := q.run(tx, args[2:])
	if err == nil {
		sel.it.CountRead()
		Store(tx, args[1], slices.Collect(sel.Walk(sel.from, sel.to, rising)), "zrangestore")
	}
	return err
}
