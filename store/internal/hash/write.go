package hash

import (
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/arg"
	"github.com/shoal-cache/shoal/store/internal/core"
)

func putPairs(tx *core.Tx, args [][]byte, name string) (added int64, err error) {
	if len(args)%2 != 0 {
		return 0, protocol.WrongArity(name)
	}
	h, err := open(tx, args[1])
	if err != nil {
		return 0, err
	}
	h.expect(tx, args[2:])
	for i := 2; i < len(args); i += 2 {
		if h.put(field{name: args[i], value: args[i+1]}) {
			added++
		}
	}
	h.finish("hset")
	return added, nil
}

func hSet(tx *core.Tx, args [][]byte) error {
	added, err := putPairs(tx, args, "hset")
	tx.Out.Int(added)
	return err
}

func hMSet(tx *core.Tx, args [][]byte) error {
	_, err := putPairs(tx, args, "hmset")
	tx.Out.OK()
	return err
}

func hSetNX(tx *core.Tx, args [][]byte) error {
	h, err := open(tx, args[1])
	if err != nil {
		return err
	}
	if _, found := h.get(args[2]); found {
		tx.Out.Int(0)
		return nil
	}
	h.put(field{name: args[2], value: args[3]})
	h.finish("hset")
	tx.Out.Int(1)
	return nil
}

func hDel(tx *core.Tx, args [][]byte) error {
	h, err := open(tx, args[1])
	if err != nil {
		return err
	}
	tx.Out.Int(h.removeAll(args[2:], 1))
	return nil
}

// removeAll does what HDEL does, with the first of every step words as a field's name.
func (h *hash) removeAll(words [][]byte, step int) (removed int64) {
	for i := 0; i < len(words); i += step {
		if h.remove(words[i]) {
			removed++
		}
	}
	if removed > 0 {
		h.finish("hdel")
	}
	return removed
}

// openNumber returns a field, which holds 0 if it is missing.
func openNumber(tx *core.Tx, key, name []byte) (h hash, f field, err error) {
	if h, err = open(tx, key); err != nil {
		return h, f, err
	}
	f, found := h.get(name)
	if f.name = name; !found {
		f.value = zero
	}
	return h, f, nil
}

var zero = []byte("0")

func hIncrBy(tx *core.Tx, args [][]byte) error {
	step, err := core.Int(args[3])
	if err != nil {
		return err
	}
	h, f, err := openNumber(tx, args[1], args[2])
	if err != nil {
		return err
	}
	n, ok := protocol.ParseInt(f.value)
	if !ok {
		return protocol.Error("ERR hash value is not an integer")
	}
	if n, ok = arg.AddInts(n, step); !ok {
		return arg.ErrOverflow
	}
	f.value = strconv.AppendInt(tx.Scratch(20), n, 10)
	h.put(f)
	h.finish("hincrby")
	tx.Out.Int(n)
	return nil
}

func hIncrByFloat(tx *core.Tx, args [][]byte) error {
	step, ok := arg.Extended(args[3])
	if !ok {
		return protocol.ErrNotFloat
	}
	if step.IsInf() {
		return protocol.Error("ERR value is NaN or Infinity")
	}
	h, f, err := openNumber(tx, args[1], args[2])
	if err != nil {
		return err
	}
	n, ok := arg.Extended(f.value)
	if !ok {
		return protocol.Error("ERR hash value is not a float")
	}
	if n, ok = arg.AddExtended(n, step); !ok {
		return arg.ErrNotFinite
	}
	f.value = arg.AppendExtended(nil, n)
	h.put(f)
	h.finish(h.it.EventFor("hincrbyfloat", "hset"))
	tx.Out.Bulk(f.value)
	return nil
}
