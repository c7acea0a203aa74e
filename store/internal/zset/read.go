package zset

import (
	"math"
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// A layout says how entries stand in a reply.
type layout uint8

const (
	membersOnly layout = iota
	flat               // members and scores in turn
	paired             // an array for each entry
)

// layoutOf returns the layout of a command that takes WITHSCORES.
func layoutOf(out *protocol.Writer, withScores bool) layout {
	switch {
	case !withScores:
		return membersOnly
	case out.Resp3:
		return paired
	}
	return flat
}

func (l layout) begin(out *protocol.Writer, entries int) {
	if l == flat {
		entries *= 2
	}
	out.Array(entries)
}

func (l layout) write(out *protocol.Writer, e Entry) {
	if l == paired {
		out.Array(2)
	}
	if out.BulkString(e.Member); l != membersOnly {
		out.Double(e.Score)
	}
}

func replyScore(out *protocol.Writer, score float64, found bool) {
	if found {
		out.Double(score)
	} else {
		out.Null()
	}
}

func zCard(tx *core.Tx, args [][]byte) error {
	z, err := Open(tx, args[1])
	if err == nil {
		tx.Out.Int(int64(z.Len()))
	}
	return err
}

// scores is ZSCORE or ZMSCORE.
func scores(several bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		z, err := Open(tx, args[1])
		if err != nil {
			return err
		}
		if several {
			tx.Out.Array(len(args) - 2)
		}
		for _, member := range args[2:] {
			score, found := z.Score(member)
			replyScore(tx.Out, score, found)
		}
		return nil
	}
}

func rank(name string, backward bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		withScore := len(args) == 4
		if len(args) > 4 {
			return protocol.WrongArity(name)
		}
		if withScore && !core.Is(args[3], "withscore") {
			return protocol.ErrSyntax
		}
		z, err := Open(tx, args[1])
		if err != nil {
			return err
		}
		place, score, found := z.rank(args[2])
		switch {
		case !found && withScore:
			tx.Out.NullArray()
			return nil
		case !found:
			tx.Out.Null()
			return nil
		case withScore:
			tx.Out.Array(2)
		}
		if backward {
			place = z.Len() - 1 - place
		}
		if tx.Out.Int(int64(place)); withScore {
			tx.Out.Double(score)
		}
		return nil
	}
}

func parseRandom(words [][]byte) (n int, withScores bool, err error) {
	if len(words) == 0 {
		return -1, false, nil
	}
	withScores = len(words) > 1
	switch n, err = collection.Signed(words[0]); {
	case err != nil || !withScores:
	case len(words) > 2 || !core.Is(words[1], "withscores"):
		err = protocol.ErrSyntax
	case max(n, -n) > math.MaxInt/2:
		err = collection.ErrRange
	}
	return n, withScores, err
}

func zRandMember(tx *core.Tx, args [][]byte) error {
	n, withScores, err := parseRandom(args[2:])
	if err != nil {
		return err
	}
	z, err := Open(tx, args[1])
	if err != nil {
		return err
	}
	l := layoutOf(tx.Out, withScores)
	if len(args) > 2 {
		l.begin(tx.Out, collection.SampleSize(n, z.Len()))
	} else if z.Len() == 0 {
		tx.Out.Null()
	}
	return collection.Sample(tx.Out, n, z.Len(), func(i int) { l.write(tx.Out, z.at(i)) })
}

func zScan(tx *core.Tx, args [][]byte) error {
	it, cursor, scan, err := collection.OpenScan(tx, "zscan", args, core.SortedSet)
	if err != nil {
		return err
	}
	z, start, n, next := Of(it), len(tx.Out.Buf), 0, 0
	offer := func(e Entry) bool {
		if scan.Matches(collection.View(e.Member)) {
			var text [32]byte
			tx.Out.BulkString(e.Member)
			tx.Out.Bulk(z.appendScanned(text[:0], e.Score))
			n += 2
		}
		return true
	}
	if z.large == nil {
		z.Walk(0, z.Len(), rising)(offer)
	} else {
		var to int
		next, to = z.large.scores.Scan(cursor, scan.Count)
		for i := next; i < to; i++ {
			offer(z.at(i))
		}
	}
	arg.EncloseScan(tx.Out, start, n, uint64(next))
	return nil
}

// appendScanned appends a score as ZSCAN shows it, which for a large set is with 17 digits.
func (z *Set) appendScanned(dst []byte, score float64) []byte {
	if z.large == nil || math.IsInf(score, 0) {
		return protocol.AppendFloat(dst, score)
	}
	return strconv.AppendFloat(dst, score, 'g', 17, 64)
}
