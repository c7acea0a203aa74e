package imports

import (
	"strconv"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/wire"
)

// A pack has, for each of its keys, the name, the deadline or 0, and the payload. Numbers are unsigned varints, and strings
// follow their lengths. Each key stands for RESTORE name deadline payload REPLACE ABSTTL, and takes fewer bytes and less parsing.

// maxText is the longest string that is expanded into a batch's own room.
const maxText = 16 << 10

var (
	wordSet, wordPXAT                    = []byte("SET"), []byte("PXAT")
	wordRestore, wordReplace, wordAbsTTL = []byte("RESTORE"), []byte("REPLACE"), []byte("ABSTTL")
)

// unpack adds a call for each key of a pack.
func (b *batch) unpack(tx *core.Tx, lane core.Lane, pack []byte) error {
	// Neither can fail, since the names and the numbers of arguments are right.
	restore, _ := tx.Catalog().Resolve(b.restoreArgs(new(call)))
	b.set, _ = tx.Catalog().Resolve(append(b.args[:0], wordSet, nil, nil))
	for r := (wire.Reader{Rest: pack}); r.More(); {
		c := call{cmd: restore, key: r.Bytes(), deadline: r.Int(), payload: r.Bytes()}
		if r.Err != nil {
			return protocol.ErrSyntax
		}
		if !lane.Holds(c.key) {
			return cannotRun(restore)
		}
		if tx.OnCall != nil {
			if err := tx.OnCall(b.restoreArgs(&c)); err != nil {
				return err
			}
		}
		b.calls = append(b.calls, c)
	}
	return nil
}

func (b *batch) deadlineOf(c *call) []byte {
	b.digits = strconv.AppendInt(b.digits[:0], c.deadline, 10)
	return b.digits
}

func (b *batch) restoreArgs(c *call) [][]byte {
	return append(b.args[:0], wordRestore, c.key, b.deadlineOf(c), c.payload, wordReplace, wordAbsTTL)
}

// commandFor returns the command for a key of a pack. Its arguments are valid until the next call.
// Most keys are short strings, for which SET is quicker than RESTORE, here and on the replicas.
func (b *batch) commandFor(c *call) (*core.Command, [][]byte) {
	text, isShort := rdb.ShortString(c.payload, maxText, &b.text)
	switch {
	case !isShort:
		return c.cmd, b.restoreArgs(c)
	case c.deadline == 0:
		return b.set, append(b.args[:0], wordSet, c.key, text)
	}
	return b.set, append(b.args[:0], wordSet, c.key, text, wordPXAT, b.deadlineOf(c))
}
