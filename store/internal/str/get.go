package str

import (
	"fmt"

	"github.com/zeebo/xxh3"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
)

// maxLength is the longest that APPEND and SETRANGE make a string.
const maxLength = protocol.DefaultMaxBulk

const errTooLong protocol.Error = "ERR string exceeds maximum allowed size (proto-max-bulk-len)"

func replyValue(tx *core.Tx, it *core.Item) {
	if value := it.Bytes(); value != nil && it.Type() == core.String {
		tx.Out.Bulk(value)
	} else {
		tx.Out.Null()
	}
}

// fetch opens a string and replies with it.
func fetch(tx *core.Tx, key []byte) (*core.Item, error) {
	it, err := tx.Open(key, core.String)
	if err == nil {
		it.CountRead()
		replyValue(tx, it)
	}
	return it, err
}

func get(tx *core.Tx, args [][]byte) error {
	_, err := fetch(tx, args[1])
	return err
}

func mGet(tx *core.Tx, args [][]byte) error {
	tx.Out.Array(len(args) - 1)
	start, keys := len(tx.Out.Buf), args[1:]
	walk := tx.WalkKeys(keys, 1)
	for i := range keys {
		if i%keysPerEstimate == 0 && i > 0 {
			reserveReply(tx.Out, (len(tx.Out.Buf)-start)/i+1, len(keys)-i)
		}
		replyValue(tx, walk.FindNext())
		tx.Done()
	}
	return nil
}

// keysPerEstimate is how often a long MGET checks the room for its reply.
const keysPerEstimate = 256

// reserveReply makes room for more values of the mean size so far, if out is about to fill.
// Left to append, a long reply would leave four times its size in garbage.
func reserveReply(out *protocol.Writer, mean, left int) {
	if cap(out.Buf)-len(out.Buf) >= mean*min(left, 2*keysPerEstimate) {
		return
	}
	// The first values may mislead, so the estimate is reached in steps.
	const mostGrowth = 8
	size := len(out.Buf) + mean*left + mean*left/16
	for size > 2*mostGrowth*len(out.Buf) {
		size /= mostGrowth
	}
	if size > cap(out.Buf) {
		out.Buf = protocol.Append(make([]byte, 0, size), out.Buf)
	}
}

func getDel(tx *core.Tx, args [][]byte) error {
	it, err := fetch(tx, args[1])
	if err == nil {
		it.Drop()
	}
	return err
}

func getEx(tx *core.Tx, args [][]byte) error {
	o, err := parseOptions(args[2:], persist)
	if err != nil {
		return err
	}
	it, err := fetch(tx, args[1])
	if err != nil || !it.Exists() {
		return err
	}
	deadline, err := o.deadline(tx, "getex")
	switch {
	case err != nil:
		return err
	case deadline != 0:
		it.ExpireAt(deadline)
	case o.flags&persist != 0:
		it.Persist()
	}
	return nil
}

func strLen(tx *core.Tx, args [][]byte) error {
	it, err := tx.Open(args[1], core.String)
	if err == nil {
		tx.Out.Int(int64(len(it.Bytes())))
	}
	return err
}

func digestOf(value []byte) string { return fmt.Sprintf("%016x", xxh3.Hash(value)) }

func digest(tx *core.Tx, args [][]byte) error {
	it, err := tx.Open(args[1], core.String)
	switch {
	case err != nil:
		return err
	case it.Exists():
		tx.Out.BulkString(digestOf(it.Bytes()))
	default:
		tx.Out.Null()
	}
	return nil
}

func getRange(tx *core.Tx, args [][]byte) error {
	start, startOK := protocol.ParseInt(args[2])
	end, endOK := protocol.ParseInt(args[3])
	if !startOK || !endOK {
		return protocol.ErrNotInteger
	}
	it, err := tx.Open(args[1], core.String)
	if err != nil {
		return err
	}
	value := it.Bytes()
	length, backward := int64(len(value)), start < 0 && end < 0 && start > end
	if start < 0 {
		start = max(start+length, 0)
	}
	if end < 0 {
		end = max(end+length, 0)
	}
	if end = min(end, length-1); backward || start > end {
		tx.Out.Bulk(nil)
	} else {
		tx.Out.Bulk(value[start : end+1])
	}
	return nil
}

func setRange(tx *core.Tx, args [][]byte) error {
	offset, err := core.Int(args[2])
	if err != nil {
		return err
	}
	if offset < 0 {
		return protocol.Error("ERR offset is out of range")
	}
	it, err := tx.Open(args[1], core.String)
	if err != nil {
		return err
	}
	if piece := args[3]; len(piece) > 0 {
		if offset > int64(maxLength-len(piece)) {
			return errTooLong
		}
		if !tx.Fits(int(offset) + len(piece)) {
			return core.ErrOOM
		}
		copy(it.Grow(int(offset) + len(piece))[offset:], piece)
		it.Edited(int(offset), int(offset)+len(piece))
		it.Changed(core.StringEvent, "setrange")
	}
	tx.Out.Int(int64(len(it.Bytes())))
	return nil
}

func appendTo(tx *core.Tx, args [][]byte) error {
	it, err := tx.Open(args[1], core.String)
	if err != nil {
		return err
	}
	length, piece := len(it.Bytes()), args[2]
	if length+len(piece) > maxLength {
		return errTooLong
	}
	copy(it.Splice(core.String, length, length, len(piece)), piece)
	it.Edited(length, length+len(piece))
	it.Changed(core.StringEvent, "append")
	tx.Out.Int(int64(length + len(piece)))
	return nil
}
