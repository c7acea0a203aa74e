package list

import (
	"bytes"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// byEnd picks the word for the left or the right end.
func byEnd(onRight bool, ifLeft, ifRight string) string {
	if onRight {
		return ifRight
	}
	return ifLeft
}

// These name both a command and its event.
func pushName(onRight bool) string { return byEnd(onRight, "lpush", "rpush") }
func popName(onRight bool) string  { return byEnd(onRight, "lpop", "rpop") }

func parseEnd(word []byte) (bool, error) { return collection.ParseEnd(word, "left", "right") }

// endIndex returns the index of the element at one end.
func (l *List) endIndex(onRight bool) int {
	if onRight {
		return l.Len() - 1
	}
	return 0
}

// reply writes n elements, from an index on.
func (l *List) reply(out *protocol.Writer, index, n int, backward bool) {
	if n > 0 {
		l.walk(index, backward, func(element []byte) bool {
			out.Bulk(element)
			n--
			return n > 0
		})
	}
}

// take replies with n elements from one end, and removes them.
func (l *List) take(out *protocol.Writer, onRight bool, n int) {
	l.reply(out, l.endIndex(onRight), n, onRight)
	l.cutEnd(onRight, n)
	l.changed(popName(onRight))
}

func (l *List) cutEnd(onRight bool, n int) {
	if size := l.Len(); onRight {
		l.cut(size-n, size)
	} else {
		l.cut(0, n)
	}
}

func push(onRight, creates bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		l, err := open(tx, args[1])
		if err != nil {
			return err
		}
		if creates || l.it.Exists() {
			for _, element := range args[2:] {
				l.push(onRight, element)
			}
			l.it.Changed(core.ListEvent, pushName(onRight))
		}
		tx.Out.Int(int64(l.Len()))
		return nil
	}
}

func pop(onRight bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) (err error) {
		count, counted := 1, len(args) == 3
		if len(args) > 3 {
			return protocol.WrongArity(popName(onRight))
		}
		if counted {
			if count, err = collection.AtLeast(args[2], 0, collection.ErrNegative); err != nil {
				return err
			}
		}
		l, err := open(tx, args[1])
		if err != nil {
			return err
		}
		count = min(count, l.Len())
		switch {
		case counted && l.it.Exists():
			tx.Out.Array(count)
		case counted:
			tx.Out.NullArray()
		case count == 0:
			tx.Out.Null()
		}
		if count > 0 {
			l.take(tx.Out, onRight, count)
		}
		return nil
	}
}

func blockingPop(onRight bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		p, err := collection.ParseBlockingPop(args, onRight)
		if err != nil {
			return err
		}
		return popFirst(tx, p, false)
	}
}

func multiPop(blocking bool) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		p, err := collection.ParseMultiPop(args, blocking, "left", "right")
		if err != nil {
			return err
		}
		return popFirst(tx, p, true)
	}
}

func popFirst(tx *core.Tx, p collection.Pop, nested bool) error {
	it, err := p.Source(tx, core.List)
	if it == nil {
		return err
	}
	l := Of(it)
	p.Count = min(p.Count, l.Len())
	tx.Out.Array(2)
	tx.Out.Bulk(it.Key)
	if nested {
		tx.Out.Array(p.Count)
	}
	l.take(tx.Out, p.Last, p.Count)
	p.Record(tx, it, popName(p.Last))
	return nil
}

// lMove is also BLMOVE.
func lMove(tx *core.Tx, args [][]byte) error {
	from, err := parseEnd(args[3])
	if err != nil {
		return err
	}
	to, err := parseEnd(args[4])
	if err != nil {
		return err
	}
	return move(tx, args[1:3], from, to, args[5:])
}

// rPopLPush is also BRPOPLPUSH.
func rPopLPush(tx *core.Tx, args [][]byte) error { return move(tx, args[1:3], right, left, args[3:]) }

// move takes an element from keys[0] to keys[1]. It may block if rest holds a timeout.
func move(tx *core.Tx, keys [][]byte, from, to bool, rest [][]byte) (err error) {
	var timeout time.Duration
	if len(rest) > 0 {
		if timeout, err = arg.Timeout(rest[0]); err != nil {
			return err
		}
	}
	src, err := open(tx, keys[0])
	if err != nil && !tx.Env().Woken {
		return err
	}
	if err != nil || !src.it.Exists() {
		if len(rest) == 0 || !tx.Block(keys[:1], timeout, nil) {
			tx.Out.Null()
		}
		return nil
	}
	element := src.at(src.endIndex(from))
	if bytes.Equal(keys[0], keys[1]) {
		src.rotate(tx, element, from, to)
		return nil
	}
	dst, err := open(tx, keys[1])
	if err != nil {
		return err
	}
	dst.push(to, element)
	dst.it.Changed(core.ListEvent, pushName(to))
	tx.Effect(dst.it, collection.View(pushName(to)), keys[1], element)
	src.take(tx.Out, from, 1)
	tx.Effect(src.it, collection.View(popName(from)), keys[0])
	return nil
}

// rotate moves an element within one list, which never becomes empty and so keeps its deadline.
func (l *List) rotate(tx *core.Tx, element []byte, from, to bool) {
	l.push(to, append(tx.Scratch(len(element)), element...))
	l.it.Changed(core.ListEvent, pushName(to))
	l.take(tx.Out, from, 1)
	view := collection.View
	tx.Effect(l.it, view("lmove"), l.it.Key, l.it.Key, view(byEnd(from, "left", "right")), view(byEnd(to, "left", "right")))
}
