package generic

import (
	"bytes"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

const errSameKey protocol.Error = "ERR source and destination objects are the same"

func count(tx *core.Tx, keys [][]byte, counts func(*core.Item) bool) error {
	var n int64
	walk := tx.WalkKeys(keys, 1)
	for range keys {
		if counts(walk.FindNext()) {
			n++
		}
		tx.Done()
	}
	tx.Out.Int(n)
	return nil
}

func del(tx *core.Tx, args [][]byte) error { return count(tx, args[1:], (*core.Item).Drop) }

func exists(tx *core.Tx, args [][]byte) error { return count(tx, args[1:], (*core.Item).Exists) }

func touch(tx *core.Tx, args [][]byte) error {
	tx.AlwaysTouch()
	return exists(tx, args)
}

func typeOf(tx *core.Tx, args [][]byte) error {
	if it := tx.Find(args[1]); it.Exists() {
		tx.Out.Simple(it.Type().String())
	} else {
		tx.Out.Simple("none")
	}
	return nil
}

func inspect(reply func(*protocol.Writer, *core.Item)) core.Handler {
	return func(tx *core.Tx, args [][]byte) error {
		if it := tx.Find(args[2]); it.Exists() {
			reply(tx.Out, it)
		} else {
			tx.Out.Null()
		}
		return nil
	}
}

func encoding(out *protocol.Writer, it *core.Item) { out.BulkString(it.Encoding()) }

func refCount(out *protocol.Writer, _ *core.Item) { out.Int(1) }

func frequency(out *protocol.Writer, it *core.Item) {
	n, _ := it.Usage()
	out.Int(int64(n))
}

func idleTime(out *protocol.Writer, it *core.Item) {
	_, idle := it.Usage()
	out.Int(idle)
}

func rename(tx *core.Tx, args [][]byte) error {
	_, err := moveValue(tx, args[1], args[2], true)
	tx.Out.OK()
	return err
}

func renameNX(tx *core.Tx, args [][]byte) error {
	moved, err := moveValue(tx, args[1], args[2], false)
	tx.Out.Int(moved)
	return err
}

func moveValue(tx *core.Tx, from, to []byte, replace bool) (moved int64, err error) {
	src, dst := tx.Find(from), tx.Find(to)
	if !src.Exists() {
		return 0, protocol.ErrNoSuchKey
	}
	if bytes.Equal(from, to) || dst.Exists() && !replace {
		return 0, nil
	}
	return 1, dst.Supplant(func() error {
		src.MoveTo(dst)
		src.Notify(core.GenericEvent, "rename_from")
		dst.Notify(core.GenericEvent, "rename_to")
		return nil
	})
}

func copyKey(tx *core.Tx, args [][]byte) (err error) {
	replace, database := false, tx.Database()
	for words := args[3:]; len(words) > 0; words = words[1:] {
		switch {
		case core.Is(words[0], "replace"):
			replace = true
		case core.Is(words[0], "db") && len(words) > 1:
			words = words[1:]
			if database, err = parseDB(tx, words[0]); err != nil {
				return err
			}
		default:
			return protocol.ErrSyntax
		}
	}
	switch stays := database == tx.Database(); {
	case !stays && tx.Env().Slots != nil:
		return protocol.Error("ERR Copying to another database is not allowed in cluster mode")
	case stays && bytes.Equal(args[1], args[2]):
		return errSameKey
	}
	src, dst := tx.Find(args[1]), tx.FindIn(database, args[2])
	src.CountRead()
	if !src.Exists() || dst.Exists() && !replace {
		tx.Out.Int(0)
		return nil
	}
	tx.Out.Int(1)
	dump := src.Dump(tx.Scratch(src.Size()))
	return supplant(dst, "copy_to", func() error { return dst.Load(dump, src.Deadline()) })
}

// supplant runs put, which gives a key a whole value, and sends the event.
func supplant(it *core.Item, event string, put func() error) error {
	return it.Supplant(func() error {
		err := put()
		if err == nil {
			it.Notify(core.GenericEvent, event)
		}
		return err
	})
}
