package zset

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// Addition holds the options of ZADD.
type Addition struct {
	Condition    arg.Condition
	CountChanged bool
	increment    bool
}

// parse reads the options, and returns the scores and members after them.
func (a *Addition) parse(words [][]byte) (pairs [][]byte, err error) {
	for ; len(words) > 0; words = words[1:] {
		if c := arg.ConditionOf(words[0]); c != 0 {
			a.Condition |= c
		} else if core.Is(words[0], "ch") {
			a.CountChanged = true
		} else if core.Is(words[0], "incr") {
			a.increment = true
		} else {
			break
		}
	}
	switch c := a.Condition &^ arg.XX; {
	case len(words) == 0 || len(words)%2 != 0:
		err = protocol.ErrSyntax
	case a.Condition&(arg.NX|arg.XX) == arg.NX|arg.XX:
		err = protocol.Error("ERR XX and NX options at the same time are not compatible")
	case c&(c-1) != 0:
		err = protocol.Error("ERR GT, LT, and/or NX options at the same time are not compatible")
	case a.increment && len(words) > 2:
		err = protocol.Error("ERR INCR option supports a single increment-element pair")
	}
	return words, err
}

func (a *Addition) allows(found bool, old, score float64) bool {
	c := a.Condition
	if !found {
		return c&arg.XX == 0
	}
	return c&arg.NX == 0 && (c&arg.GT == 0 || score > old) && (c&arg.LT == 0 || score < old)
}

// Run gives members their scores, and writes ZADD's reply. The member of scores[i] is member(i).
func (a *Addition) Run(tx *core.Tx, key []byte, scores []float64, member func(i int) []byte) error {
	z, err := Open(tx, key)
	if err != nil {
		return err
	}
	var added, updated int64
	for i, score := range scores {
		old, found := z.Score(member(i))
		if a.increment && found {
			if score += old; math.IsNaN(score) && a.Condition&arg.NX == 0 {
				return protocol.Error("ERR resulting score is not a number (NaN)")
			}
		}
		allowed := a.allows(found, old, score)
		if a.increment {
			replyScore(tx.Out, score, allowed)
		}
		if !allowed || found && score == old {
			continue
		}
		if z.put(member(i), score, !found); found {
			updated++
		} else {
			added++
		}
	}
	event := "zadd"
	switch {
	case a.increment:
		event = "zincr"
	case a.CountChanged:
		tx.Out.Int(added + updated)
	default:
		tx.Out.Int(added)
	}
	if added+updated > 0 {
		z.it.Changed(core.SortedSetEvent, event)
	}
	return nil
}

// add is ZADD or ZINCRBY.
func add(increment bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		a := Addition{increment: increment}
		pairs, err := a.parse(args[2:])
		if err != nil {
			return err
		}
		scores := make([]float64, 0, 8)
		for i := 0; i < len(pairs); i += 2 {
			score, ok := collection.Float(pairs[i])
			if !ok {
				return protocol.ErrNotFloat
			}
			scores = append(scores, score)
		}
		return a.Run(tx, args[1], scores, func(i int) []byte { return pairs[2*i+1] })
	}
}

func zRem(tx *core.Tx, args [][]byte) error {
	z, err := Open(tx, args[1])
	if err != nil {
		return err
	}
	before := z.Len()
	for _, member := range args[2:] {
		z.remove(member)
	}
	if tx.Out.Int(int64(before - z.Len())); z.Len() < before {
		collection.Changed(z.it, core.SortedSetEvent, "zrem", z.Len())
	}
	return nil
}
