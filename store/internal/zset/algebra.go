package zset

import (
	"cmp"
	"iter"
	"math"
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/dict"
	"github.com/shoal-cache/shoal/store/internal/set"
)

type operation uint8

const (
	union operation = iota
	intersection
	difference
)

// An outcome says what becomes of an operation's result.
type outcome uint8

const (
	shown outcome = iota
	stored
	tallied
)

// An aggregate says how the scores of one member are joined.
type aggregate uint8

const (
	sum aggregate = iota
	least
	greatest
	occurrences // the sum of the weights
)

var aggregateNames = []string{sum: "sum", least: "min", greatest: "max", occurrences: "count"}

func (a aggregate) join(total, score float64) float64 {
	switch {
	case a == sum || a == occurrences:
		return orZero(total + score)
	case a == least && score < total, a == greatest && score > total:
		return score
	}
	return total
}

// orZero replaces the NaN that comes of infinities.
func orZero(score float64) float64 {
	if math.IsNaN(score) {
		return 0
	}
	return score
}

// An input is a sorted set, or a plain one whose scores are all 1.
type input struct {
	sorted Set
	plain  *set.Set
	size   int
	weight float64
}

func openInput(tx *core.Tx, key []byte) (input, error) {
	it := tx.Find(key)
	switch it.CountRead(); {
	case !it.Exists() || it.Type() == core.SortedSet:
		z := Of(it)
		return input{sorted: z, size: z.Len(), weight: 1}, nil
	case it.Type() == core.Set:
		s := set.Of(it)
		return input{plain: &s, size: s.Len(), weight: 1}, nil
	}
	return input{}, protocol.ErrWrongType
}

func (in *input) score(member []byte) (float64, bool) {
	if in.plain != nil {
		return 1, in.plain.Has(member)
	}
	return in.sorted.Score(member)
}

// all yields the members and their scores. Each member is valid until the next.
func (in *input) all() iter.Seq2[[]byte, float64] {
	return func(yield func([]byte, float64) bool) {
		if in.plain != nil {
			in.plain.All()(func(member []byte) bool { return yield(member, 1) })
		} else {
			in.sorted.Walk(0, in.size, rising)(func(e Entry) bool { return yield(collection.View(e.Member), e.Score) })
		}
	}
}

// A combination is a call of ZUNION or a command like it.
type combination struct {
	op         operation
	outcome    outcome
	inputs     []input
	aggregate  aggregate
	withScores bool
	limit      int // 0 is none
}

func combine(name string, op operation, outcome outcome) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		c, words := combination{op: op, outcome: outcome}, args[1:]
		if outcome == stored {
			words = args[2:]
		}
		if err := c.open(tx, name, words); err != nil {
			return err
		}
		if err := c.parse(words[1+len(c.inputs):]); err != nil {
			return err
		}
		switch outcome {
		case tallied:
			tx.Out.Int(int64(c.tally()))
		case stored:
			Store(tx, args[1], c.result(), name)
		default:
			entries, l := c.result(), layoutOf(tx.Out, c.withScores)
			slices.SortFunc(entries, Compare)
			l.begin(tx.Out, len(entries))
			for _, e := range entries {
				l.write(tx.Out, e)
			}
		}
		return nil
	}
}

func (c *combination) open(tx *core.Tx, name string, words [][]byte) error {
	n, err := core.Int(words[0])
	switch {
	case err != nil:
		return err
	case n < 1:
		return core.Errorf("at least 1 input key is needed for '%s' command", name)
	case n >= int64(len(words)):
		return protocol.ErrSyntax
	}
	c.inputs = make([]input, n)
	for i := 0; i < len(c.inputs) && err == nil; i++ {
		c.inputs[i], err = openInput(tx, words[1+i])
	}
	return err
}

func (c *combination) parse(words [][]byte) (err error) {
	weighs := c.op != difference && c.outcome != tallied
	for ; len(words) > 0 && err == nil; words = words[1:] {
		switch word := words[0]; {
		case weighs && len(words) > len(c.inputs) && core.Is(word, "weights"):
			for i := range c.inputs {
				var ok bool
				if c.inputs[i].weight, ok = collection.Float(words[1+i]); !ok {
					return protocol.Error("ERR weight value is not a float")
				}
			}
			words = words[len(c.inputs):]
		case weighs && len(words) > 1 && core.Is(word, "aggregate"):
			words = words[1:]
			i := slices.IndexFunc(aggregateNames, func(name string) bool { return core.Is(words[0], name) })
			if c.aggregate = aggregate(i); i < 0 {
				return protocol.ErrSyntax
			}
		case c.outcome == shown && core.Is(word, "withscores"):
			c.withScores = true
		case c.outcome == tallied && len(words) > 1 && core.Is(word, "limit"):
			words = words[1:]
			c.limit, err = collection.AtLeast(words[0], 0, collection.ErrLimit)
		default:
			return protocol.ErrSyntax
		}
	}
	return err
}

func (c *combination) weigh(in *input, score float64) float64 {
	if c.aggregate == occurrences {
		return in.weight
	}
	return float64(in.weight * score) // the conversion keeps a processor from fusing this with a sum
}

// smallestFirst makes an intersection cheap. It also fixes the order of sums, which decides how they round.
func (c *combination) smallestFirst() {
	slices.SortStableFunc(c.inputs, func(a, b input) int { return cmp.Compare(a.size, b.size) })
}

func (c *combination) tally() (n int) {
	for range c.shared() {
		if n++; n == c.limit {
			break
		}
	}
	return n
}

func (c *combination) result() (entries []Entry) {
	if c.op == union {
		c.smallestFirst()
		for member, score := range c.merge(c.inputs).All() {
			entries = append(entries, Entry{member, *score})
		}
		return entries
	}
	members := c.shared
	if c.op == difference {
		members = c.unshared
	}
	for member, score := range members() {
		entries = append(entries, Entry{string(member), score})
	}
	return entries
}

func (c *combination) merge(inputs []input) *dict.Map[float64] {
	merged := new(dict.Map[float64])
	for _, in := range inputs {
		for member, score := range in.all() {
			i, added := merged.Add(member)
			if _, total := merged.At(i); added {
				*total = orZero(c.weigh(&in, score))
			} else {
				*total = c.aggregate.join(*total, orZero(c.weigh(&in, score)))
			}
		}
	}
	return merged
}

func (c *combination) shared() iter.Seq2[[]byte, float64] {
	c.smallestFirst()
	return func(yield func([]byte, float64) bool) {
		for member, score := range c.inputs[0].all() {
			total, found := orZero(c.weigh(&c.inputs[0], score)), true
			for i := 1; i < len(c.inputs) && found; i++ {
				score, found = c.inputs[i].score(member)
				total = c.aggregate.join(total, c.weigh(&c.inputs[i], score))
			}
			if found && !yield(member, total) {
				return
			}
		}
	}
}

func (c *combination) unshared() iter.Seq2[[]byte, float64] {
	first, others, total := c.inputs[0], c.inputs[1:], 0
	for _, in := range c.inputs {
		total += in.size
	}
	// Asking each other input about each member costs too much if those are many and small.
	if first.size*len(others) > 2*total {
		others = []input{{sorted: Set{large: &large{scores: *c.merge(others)}}}}
	}
	return func(yield func([]byte, float64) bool) {
		for member, score := range first.all() {
			found := false
			for i := 0; i < len(others) && !found; i++ {
				_, found = others[i].score(member)
			}
			if !found && !yield(member, score) {
				return
			}
		}
	}
}
