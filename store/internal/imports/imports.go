// Package imports holds the IMPORT commands, with which "shoal import" applies another server's writes exactly once.
// Each begins with a key and a database. The key only routes the command: it is any name in the slot that is meant.
//
//	IMPORT.APPLY key database id from to hold at [count arg...]...
//	IMPORT.END key database id
//	IMPORT.READ key database at arg...
//
// APPLY runs its commands as one unit, if the import's offset in the slot is from, and makes that offset to. If it is
// there already, the batch is a repeat and does nothing. At any other offset something is missing, and the answer is
// GAP. The import then stands for hold milliseconds. The reply is how many of its commands have failed in the slot so
// far, and the first failure of this batch, or null. FLUSHDB among the commands empties the slot's part of the database.
//
// In place of a command there may be the count 0 and a pack, which holds whole keys: see pack.go.
//
// The commands run as if the time were at, which the importer puts before any deadline that it sends. See core.Lane.
package imports

import (
	"fmt"
	"sync"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

const (
	common = core.Dangerous | core.NoScript | core.NoMulti | core.RoutingKey
	// maxHold is a day, in milliseconds.
	maxHold = 24 * 60 * 60 * 1000
	// maxTime is in the year 2248.
	maxTime = 1 << 43
)

// Family is the IMPORT commands.
var Family = core.Family{
	Group: "import",
	Commands: []*core.Command{
		{Name: "import.apply", Arity: -8, Flags: common | core.Write | core.DenyOOM, Keys: core.FirstArg, KeyPattern: anyKey, Use: use.Modifies, Run: apply, Summary: "Applies a batch of an import's writes, once."},
		{Name: "import.end", Arity: 4, Flags: common | core.Write, Keys: core.FirstArg, KeyPattern: anyKey, Use: use.Modifies, Run: end, Summary: "Ends an import in a slot."},
		{Name: "import.read", Arity: -5, Flags: common | core.ReadOnly, Keys: core.FirstArg, KeyPattern: anyKey, Run: read, Summary: "Runs a read for an import, in any database."},
	},
}

func anyKey([][]byte) []byte { return []byte("*") }

// open reads the key and the database, and then a number that is not negative for each of numbers.
func open(tx *core.Tx, args [][]byte, numbers ...*int64) (core.Lane, error) {
	database, err := core.Int(args[2])
	if err != nil {
		return core.Lane{}, err
	}
	for i, n := range numbers {
		if *n, err = core.Int(args[3+i]); err != nil || *n < 0 {
			return core.Lane{}, protocol.ErrNotInteger
		}
	}
	return tx.OpenLane(args[1], database)
}

func apply(tx *core.Tx, args [][]byte) error {
	var id, from, to, hold, at int64
	lane, err := open(tx, args, &id, &from, &to, &hold, &at)
	if err != nil {
		return err
	}
	if to <= from || hold > maxHold || at == 0 || at > maxTime {
		return protocol.ErrSyntax
	}
	progress := lane.Progress(id)
	var failure error
	switch {
	case progress.Offset >= to:
	case progress.Offset != from:
		return protocol.Error(fmt.Sprintf("GAP The import is at offset %d in this slot, not at %d", progress.Offset, from))
	default:
		b := batches.Get().(*batch)
		defer b.release()
		err := b.parse(tx, lane, args[8:])
		if err == nil {
			err = lane.Admit(id)
		}
		if err != nil {
			return err
		}
		var failures int64
		failures, failure = b.run(tx, lane, at)
		progress = core.Progress{ID: id, Offset: to, Failures: progress.Failures + failures, Until: tx.Now() + hold}
		lane.SetProgress(progress)
	}
	tx.Out.Array(2)
	tx.Out.Int(progress.Failures)
	if failure != nil {
		tx.Out.BulkString(failure.Error())
	} else {
		tx.Out.Null()
	}
	return nil
}

// call is one command of a batch, or one key of a pack.
type call struct {
	cmd  *core.Command
	args [][]byte // nil for a key of a pack
	key  []byte   // its first, or nil

	payload  []byte
	deadline int64
}

// batch is the calls of one APPLY, and room that serves one after another.
type batch struct {
	calls   []call
	indexes []int

	set          *core.Command
	args         [6][]byte
	digits, text []byte
}

var batches = sync.Pool{New: func() any { return new(batch) }}

// release keeps the room, unless that is large, and nothing of the request.
func (b *batch) release() {
	const mostCalls = 1024
	if cap(b.calls) <= mostCalls && cap(b.indexes) <= mostCalls {
		clear(b.calls)
		*b = batch{calls: b.calls[:0], indexes: b.indexes, digits: b.digits, text: b.text}
		batches.Put(b)
	}
}

// parse checks all commands, so that a batch which is refused has changed nothing.
func (b *batch) parse(tx *core.Tx, lane core.Lane, words [][]byte) error {
	for len(words) > 0 {
		count, ok := protocol.ParseInt(words[0])
		length := max(count, 1)
		if !ok || count < 0 || length >= int64(len(words)) {
			return protocol.ErrSyntax
		}
		var err error
		if count == 0 {
			err = b.unpack(tx, lane, words[1])
		} else {
			err = b.add(tx, lane, words[1:1+count])
		}
		if err != nil {
			return err
		}
		words = words[1+length:]
	}
	return nil
}

func (b *batch) add(tx *core.Tx, lane core.Lane, args [][]byte) error {
	c, err := resolve(tx, lane, args, core.Write, &b.indexes)
	b.calls = append(b.calls, c)
	return err
}

// resolve checks that a command is of the given kind, keeps to the Lane, and is allowed to the client.
func resolve(tx *core.Tx, lane core.Lane, args [][]byte, kind core.Flags, room *[]int) (call, error) {
	cmd, err := tx.Catalog().Resolve(args)
	if err != nil {
		return call{}, err
	}
	indexes := cmd.KeyIndexes((*room)[:0], args)
	*room = indexes
	confined := len(indexes) > 0 || lane.Whole() || cmd.Name == "flushdb"
	for _, i := range indexes {
		confined = confined && lane.Holds(args[i])
	}
	reachesOut := cmd.NamesDatabase != nil && cmd.NamesDatabase(args) || !lane.Whole() && cmd.KeyPattern != nil && cmd.KeyPattern(args) != nil
	const barred = core.NoScript | core.RunsScript | core.AllDatabases | core.UsesAnnex
	if cmd.Flags&kind == 0 || cmd.Flags&barred != 0 || !confined || reachesOut {
		return call{}, cannotRun(cmd)
	}
	if tx.OnCall != nil {
		err = tx.OnCall(args)
	}
	c := call{cmd: cmd, args: args}
	if len(indexes) > 0 {
		c.key = args[indexes[0]]
	}
	return c, err
}

func cannotRun(cmd *core.Command) error {
	return core.Errorf("an import cannot run '%s' with these keys in this slot", cmd.Name)
}

// run goes on after a failure, as EXEC does. It returns how many there were, and the first.
func (b *batch) run(tx *core.Tx, lane core.Lane, at int64) (failures int64, first error) {
	const ahead = 32 // so many keys' cache misses overlap
	for i, c := range b.calls {
		if i%ahead == 0 {
			for _, next := range b.calls[i:min(i+ahead, len(b.calls))] {
				lane.Prefetch(next.key)
			}
			tx.Warm()
		}
		if c.args == nil {
			c.cmd, c.args = b.commandFor(&c)
		}
		start := len(tx.Out.Buf)
		err := c.run(tx, lane, at)
		tx.Out.Buf = tx.Out.Buf[:start]
		if err == nil {
			continue
		}
		if failures++; first == nil {
			first = c.explain(err)
		}
	}
	return failures, first
}

func (c call) run(tx *core.Tx, lane core.Lane, at int64) error {
	switch {
	case c.cmd.Name == "flushdb":
		// Key by key, since the slot's other keys and the progress of its imports stay.
		del, err := tx.Catalog().Resolve([][]byte{[]byte("del"), nil})
		if keys := lane.Keys(); err == nil && len(keys) > 0 {
			err = lane.Run(del, append([][]byte{[]byte("del")}, keys...), at, tx.Out)
		}
		return err
	case c.cmd.Group == "stream":
		at = tx.Now() // they set no deadline, but note when a consumer was seen
	}
	return lane.Run(c.cmd, c.args, at, tx.Out)
}

func (c call) explain(err error) error {
	if c.key != nil {
		return fmt.Errorf("%s of %.200q: %w", c.cmd.Name, c.key, err)
	}
	return fmt.Errorf("%s: %w", c.cmd.Name, err)
}

func end(tx *core.Tx, args [][]byte) error {
	var id int64
	lane, err := open(tx, args, &id)
	if err != nil {
		return err
	}
	if lane.Progress(id).Offset != 0 {
		lane.SetProgress(core.Progress{ID: id})
	}
	tx.Out.OK()
	return nil
}

func read(tx *core.Tx, args [][]byte) error {
	var at int64
	lane, err := open(tx, args, &at)
	if err != nil {
		return err
	}
	c, err := resolve(tx, lane, args[4:], core.ReadOnly, new([]int))
	if err != nil {
		return err
	}
	return lane.Run(c.cmd, c.args, at, tx.Out)
}
