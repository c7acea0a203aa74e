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
// The commands run as if the time were at, which the importer puts before any deadline that it sends. See core.Lane.
package imports

import (
	"fmt"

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
		batch, err := parseBatch(tx, lane, args[8:])
		if err == nil {
			err = lane.Admit(id)
		}
		if err != nil {
			return err
		}
		var failures int64
		failures, failure = runBatch(tx, lane, batch, at)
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

// call is one command of a batch.
type call struct {
	cmd  *core.Command
	args [][]byte
	key  []byte // its first, or nil
}

// parseBatch checks all commands, so that a batch which is refused has changed nothing.
func parseBatch(tx *core.Tx, lane core.Lane, words [][]byte) ([]call, error) {
	const usualArgs = 4
	batch := make([]call, 0, len(words)/usualArgs+1)
	indexes := make([]int, 0, usualArgs)
	for len(words) > 0 {
		count, ok := protocol.ParseInt(words[0])
		if !ok || count < 1 || count >= int64(len(words)) {
			return nil, protocol.ErrSyntax
		}
		c, err := resolve(tx, lane, words[1:1+count], core.Write, indexes)
		if err != nil {
			return nil, err
		}
		batch, words = append(batch, c), words[1+count:]
	}
	return batch, nil
}

// resolve checks that a command is of the given kind, keeps to the Lane, and is allowed to the client.
func resolve(tx *core.Tx, lane core.Lane, args [][]byte, kind core.Flags, scratch []int) (call, error) {
	cmd, err := tx.Catalog().Resolve(args)
	if err != nil {
		return call{}, err
	}
	indexes := cmd.KeyIndexes(scratch, args)
	confined := len(indexes) > 0 || lane.Whole() || cmd.Name == "flushdb"
	for _, i := range indexes {
		confined = confined && lane.Holds(args[i])
	}
	reachesOut := cmd.NamesDatabase != nil && cmd.NamesDatabase(args) || !lane.Whole() && cmd.KeyPattern != nil && cmd.KeyPattern(args) != nil
	const barred = core.NoScript | core.RunsScript | core.AllDatabases | core.UsesAnnex
	if cmd.Flags&kind == 0 || cmd.Flags&barred != 0 || !confined || reachesOut {
		return call{}, core.Errorf("an import cannot run '%s' with these keys in this slot", cmd.Name)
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

// runBatch goes on after a failure, as EXEC does. It returns how many there were, and the first.
func runBatch(tx *core.Tx, lane core.Lane, batch []call, at int64) (failures int64, first error) {
	const ahead = 32 // so many keys' cache misses overlap
	for i, c := range batch {
		if i%ahead == 0 {
			for _, next := range batch[i:min(i+ahead, len(batch))] {
				lane.Prefetch(next.key)
			}
			tx.Warm()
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
	c, err := resolve(tx, lane, args[4:], core.ReadOnly, nil)
	if err != nil {
		return err
	}
	return lane.Run(c.cmd, c.args, at, tx.Out)
}
