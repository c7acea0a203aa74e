package hash

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// What the commands on deadlines answer for each field.
const (
	noField    = -2
	noDeadline = -1
	declined   = 0
	retimed    = 1
	deleted    = 2
)

// expire gives a field a deadline, or none with 0. It returns the event to send, and the answer.
func (h *hash) expire(tx *core.Tx, f field, deadline int64) (event string, answer int64) {
	switch {
	case deadline == 0:
		event = "hpersist"
	case deadline <= tx.Now():
		h.remove(f.name)
		return "hdel", deleted
	default:
		event = "hexpire"
	}
	h.retime(tx, f, deadline)
	return event, retimed
}

func (h *hash) finishIf(event string) {
	if event != "" {
		h.finish(event)
	}
}

func hExpire(unit arg.Unit, name string) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		h, err := open(tx, args[1])
		if err != nil {
			return err
		}
		deadline, err := parseDeadline(tx, unit, args[2], name)
		if err != nil {
			return err
		}
		condition, fields, err := parseExpire(args[3:])
		if err != nil {
			return err
		}
		event := ""
		tx.Out.Array(len(fields))
		for _, name := range fields {
			answer := int64(declined)
			if f, found := h.get(name); !found {
				answer = noField
			} else if condition.Allows(f.deadline, deadline) {
				event, answer = h.expire(tx, f, deadline)
			}
			tx.Out.Int(answer)
		}
		h.finishIf(event)
		return nil
	}
}

func parseExpire(words [][]byte) (all arg.Condition, fields [][]byte, err error) {
	fields, err = grammar{
		width: 1, badCount: errNumFields, least: 2, tooShort: "ERR FIELDS requires at least numfields and one field argument",
		option: func(words [][]byte) (int, error) {
			condition := arg.ConditionOf(words[0])
			all |= condition
			return int(min(condition, 1)), nil
		},
	}.parse(words)
	if err == nil && all&(all-1) != 0 {
		err = protocol.Error("ERR Multiple condition flags specified")
	}
	return all, fields, err
}

// answerTimed replies for each field, with answer's result if it has a deadline.
func (h *hash) answerTimed(out *protocol.Writer, fields [][]byte, answer func(field) int64) {
	out.Array(len(fields))
	for _, name := range fields {
		switch f, found := h.get(name); {
		case !found:
			out.Int(noField)
		case f.deadline == 0:
			out.Int(noDeadline)
		default:
			out.Int(answer(f))
		}
	}
}

func tellDeadlines(unit arg.Unit) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		h, fields, err := openFields(tx, args)
		if err == nil {
			h.answerTimed(tx.Out, fields, func(f field) int64 { return unit.Show(f.deadline, tx.Now(), 999) })
		}
		return err
	}
}

func hPersist(tx *core.Tx, args [][]byte) error {
	h, fields, err := openFields(tx, args)
	if err != nil {
		return err
	}
	event := ""
	h.answerTimed(tx.Out, fields, func(f field) (answer int64) {
		event, answer = h.expire(tx, f, 0)
		return answer
	})
	h.finishIf(event)
	return nil
}

// fetch replies with the values of fields, and then does to each what l says.
func (h *hash) fetch(tx *core.Tx, fields [][]byte, l lifetime) {
	event := ""
	tx.Out.Array(len(fields))
	for _, name := range fields {
		if f, found := h.replyValue(tx.Out, name); found && (l.deadline != 0 || l.other && f.deadline != 0) {
			event, _ = h.expire(tx, f, l.deadline)
		}
	}
	h.finishIf(event)
}

func hGetDel(tx *core.Tx, args [][]byte) error {
	const longAgo = 1
	h, fields, err := openFields(tx, args)
	if err == nil {
		h.fetch(tx, fields, lifetime{deadline: longAgo})
	}
	return err
}

func hGetEx(tx *core.Tx, args [][]byte) error {
	h, err := open(tx, args[1])
	if err != nil {
		return err
	}
	var l lifetime
	fields, err := grammar{
		width: 1, badCount: errFieldCount, least: 1, tooShort: "ERR wrong number of arguments for 'hgetex' command",
		option: func(words [][]byte) (int, error) { return l.read(tx, words, "hgetex", "persist", "PERSIST") },
	}.parse(args[2:])
	if err == nil {
		h.fetch(tx, fields, l)
	}
	return err
}

type setOptions struct {
	lifetime
	ifAll, ifNone bool
}

func parseSetEx(tx *core.Tx, words [][]byte) (o setOptions, pairs [][]byte, err error) {
	pairs, err = grammar{
		width: 2, badCount: errFieldCount, least: 1, tooShort: "ERR wrong number of arguments for 'hsetex' command",
		option: func(words [][]byte) (int, error) {
			ifAll, ifNone := core.Is(words[0], "fxx"), core.Is(words[0], "fnx")
			if !ifAll && !ifNone {
				return o.read(tx, words, "hsetex", "keepttl", "KEEPTTL")
			}
			if o.ifAll || o.ifNone {
				return 0, protocol.Error("ERR Only one of FXX or FNX arguments can be specified")
			}
			o.ifAll, o.ifNone = ifAll, ifNone
			return 1, nil
		},
	}.parse(words)
	return o, pairs, err
}

func hSetEx(tx *core.Tx, args [][]byte) error {
	o, pairs, err := parseSetEx(tx, args[2:])
	if err != nil {
		return err
	}
	h, err := open(tx, args[1])
	if err != nil {
		return err
	}
	for i := 0; i < len(pairs) && (o.ifAll || o.ifNone); i += 2 {
		if _, found := h.get(pairs[i]); found != o.ifAll {
			tx.Out.Int(0)
			return nil
		}
	}
	if o.deadline != 0 && o.deadline <= tx.Now() && tx.Replaying() {
		h.removeAll(pairs, 2) // as in Redis, a replica tells only of the fields that are gone
		return nil
	}
	h.expect(tx, pairs)
	event := ""
	for i := 0; i < len(pairs); i += 2 {
		f := field{pairs[i], pairs[i+1], o.deadline}
		switch {
		case o.other:
			old, _ := h.get(f.name)
			f.deadline = old.deadline
		case o.deadline > tx.Now():
			event = "hexpire"
		case o.deadline != 0:
			event = "hdel"
			h.remove(f.name)
			continue
		}
		h.put(f)
	}
	h.finish("hset", event)
	tx.Out.Int(1)
	return nil
}
