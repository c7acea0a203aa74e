package hash

import (
	"math"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/collection"
	"github.com/shoal-cache/shoal/store/internal/core"
)

func (h *hash) replyValue(out *protocol.Writer, name []byte) (f field, found bool) {
	if f, found = h.get(name); found {
		out.Bulk(f.value)
	} else {
		out.Null()
	}
	return f, found
}

func hGet(tx *core.Tx, args [][]byte) error {
	h, err := open(tx, args[1])
	if err == nil {
		h.replyValue(tx.Out, args[2])
	}
	return err
}

func hMGet(tx *core.Tx, args [][]byte) error {
	h, err := open(tx, args[1])
	if err != nil {
		return err
	}
	tx.Out.Array(len(args) - 2)
	for _, name := range args[2:] {
		h.replyValue(tx.Out, name)
	}
	return nil
}

func hExists(tx *core.Tx, args [][]byte) error {
	h, err := open(tx, args[1])
	if err != nil {
		return err
	}
	if _, found := h.get(args[2]); found {
		tx.Out.Int(1)
	} else {
		tx.Out.Int(0)
	}
	return nil
}

func hStrLen(tx *core.Tx, args [][]byte) error {
	h, err := open(tx, args[1])
	if err == nil {
		f, _ := h.get(args[2])
		tx.Out.Int(int64(len(f.value)))
	}
	return err
}

func hLen(tx *core.Tx, args [][]byte) error {
	h, err := open(tx, args[1])
	if err == nil {
		tx.Out.Int(int64(h.len()))
	}
	return err
}

// parts says what a reply shows of a field.
type parts uint8

const (
	names parts = 1 << iota
	values
)

// write returns how many replies it wrote.
func (p parts) write(out *protocol.Writer, f field) (n int) {
	if p&names != 0 {
		out.Bulk(f.name)
		n++
	}
	if p&values != 0 {
		out.Bulk(f.value)
		n++
	}
	return n
}

func list(shown parts) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		h, err := open(tx, args[1])
		if err != nil {
			return err
		}
		if shown == names|values {
			tx.Out.Map(h.len())
		} else {
			tx.Out.Array(h.len())
		}
		for f := range h.all() {
			shown.write(tx.Out, f)
		}
		return nil
	}
}

func hScan(tx *core.Tx, args [][]byte) error {
	cursor, err := arg.Cursor(args[2])
	if err != nil {
		return err
	}
	h, err := open(tx, args[1])
	if err != nil {
		return err
	}
	o, err := arg.ParseScan("hscan", args[3:])
	if err != nil && h.it.Exists() {
		return err
	}
	shown, from, to := names|values, 0, h.stored()
	if o.NoValues {
		shown = names
	}
	if h.table != nil {
		from, to = h.table.fields.Scan(cursor, o.Count)
	}
	start, n := len(tx.Out.Buf), 0
	for f := range h.between(from, to) {
		if o.Matches(f.name) {
			n += shown.write(tx.Out, f)
		}
	}
	arg.EncloseScan(tx.Out, start, n, uint64(from))
	return nil
}

// indexed returns the number of fields, and a function that finds one by its index.
func (h *hash) indexed() (int, func(int) field) {
	if t := h.table; t != nil && h.hideBefore == 0 {
		return t.fields.Len(), t.at
	}
	fields := make([]field, 0, h.stored())
	for f := range h.all() {
		fields = append(fields, f)
	}
	return len(fields), func(i int) field { return fields[i] }
}

func parseRandom(words [][]byte) (count int64, shown parts, err error) {
	switch count, err = core.Int(words[0]); {
	case err != nil:
	case count == math.MinInt64:
		err = collection.ErrRange + ", value must between -9223372036854775807 and 9223372036854775807"
	case len(words) > 2 || len(words) == 2 && !core.Is(words[1], "withvalues"):
		err = protocol.ErrSyntax
	case len(words) == 2 && max(count, -count) > math.MaxInt64/2:
		err = collection.ErrRange
	case len(words) == 2:
		shown = values
	}
	return count, names | shown, err
}

func hRandField(tx *core.Tx, args [][]byte) (err error) {
	count, shown := int64(1), names
	if len(args) > 2 {
		if count, shown, err = parseRandom(args[2:]); err != nil {
			return err
		}
	}
	h, err := open(tx, args[1])
	if err != nil {
		return err
	}
	size, at := h.indexed()
	n, out, paired := collection.SampleSize(int(count), size), tx.Out, shown != names
	switch {
	case len(args) == 2 && n == 0:
		out.Null()
	case len(args) == 2:
	case paired && !out.Resp3:
		out.Array(2 * n)
	default:
		out.Array(n)
	}
	return collection.Sample(out, int(count), size, func(i int) {
		if paired && out.Resp3 {
			out.Array(2)
		}
		shown.write(out, at(i))
	})
}
