// Package bitmap holds the commands that treat a string as bits. Bit 0 is the
// highest bit of the first byte, and every bit past the end is 0.
package bitmap

import (
	"bytes"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	reads  = core.ReadOnly
	writes = core.Write | core.DenyOOM

	// maxBits bounds an offset, so that a string stays within 512 MB.
	maxBits = 8 * protocol.DefaultMaxBulk

	errOffset protocol.Error = "ERR bit offset is not an integer or out of range"
)

// Family is the bitmap commands.
var Family = core.Family{
	Group: "bitmap",
	Commands: []*core.Command{
		{Name: "bitcount", Arity: -2, Flags: reads, Keys: core.FirstArg, Run: bitCount, Summary: "Counts the bits that are set."},
		{Name: "bitfield", Arity: -2, Flags: writes, Keys: core.FirstArg, Use: use.Varying(use.Modifies, bitFieldUse), Run: bitField, Summary: "Reads and changes integers of any width in a string."},
		{Name: "bitfield_ro", Arity: -2, Flags: reads | core.Fast, Keys: core.FirstArg, Run: bitFieldRO, Summary: "Reads integers of any width in a string."},
		{Name: "bitop", Arity: -4, Flags: writes, Keys: core.KeyRange{First: 2, Last: -1, Step: 1}, Use: use.Stores, Run: bitOp, Summary: "Combines strings bit by bit and stores the result."},
		{Name: "bitpos", Arity: -3, Flags: reads, Keys: core.FirstArg, Run: bitPos, Summary: "Finds the first bit that is set, or clear."},
		{Name: "getbit", Arity: 3, Flags: reads | core.Fast, Keys: core.FirstArg, Run: getBit, Summary: "Returns one bit."},
		{Name: "setbit", Arity: 4, Flags: writes, Keys: core.FirstArg, Use: use.Modifies, Run: setBit, Summary: "Sets or clears one bit."},
	},
}

// parseOffset reads the place of a bit. If width is not 0, "#n" means n fields of that width.
func parseOffset(text []byte, width int64) (int64, error) {
	unit := int64(1)
	if rest, counted := bytes.CutPrefix(text, []byte("#")); counted && width > 0 {
		text, unit = rest, width
	}
	n, ok := protocol.ParseInt(text)
	if !ok || n < 0 || n >= maxBits || n*unit >= maxBits {
		return 0, errOffset
	}
	return n * unit, nil
}

func bitAt(b []byte, offset int64) uint64 {
	if offset/8 >= int64(len(b)) {
		return 0
	}
	return uint64(b[offset/8] >> (7 - offset%8) & 1)
}

func putBit(b []byte, offset int64, bit uint64) {
	shift := 7 - offset%8
	b[offset/8] = b[offset/8]&^(1<<shift) | byte(bit)<<shift
}

// reach returns a string's bytes for editing, after growing it to hold so many bits.
func reach(it *core.Item, bits int64) (b []byte, grown bool) {
	if size := int((bits + 7) / 8); size > len(it.Bytes()) {
		return it.Grow(size), true
	}
	return it.Bytes(), false
}

func getBit(tx *core.Tx, args [][]byte) error {
	offset, err := parseOffset(args[2], 0)
	if err != nil {
		return err
	}
	it, err := tx.Open(args[1], core.String)
	if err == nil {
		tx.Out.Int(int64(bitAt(it.Bytes(), offset)))
	}
	return err
}

func setBit(tx *core.Tx, args [][]byte) error {
	offset, err := parseOffset(args[2], 0)
	if err != nil {
		return err
	}
	bit, ok := protocol.ParseInt(args[3])
	if !ok || bit&^1 != 0 {
		return protocol.Error("ERR bit is not an integer or out of range")
	}
	it, err := tx.Open(args[1], core.String)
	if err != nil {
		return err
	}
	b, grown := reach(it, offset+1)
	old := bitAt(b, offset)
	if grown || old != uint64(bit) {
		putBit(b, offset, uint64(bit))
		it.Edited(int(offset/8), int(offset/8)+1)
		it.Changed(core.StringEvent, "setbit")
	}
	tx.Out.Int(int64(old))
	return nil
}
