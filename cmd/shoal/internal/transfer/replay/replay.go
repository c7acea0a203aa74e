// Package replay turns the commands that a Redis master sends its replicas into writes that each keep to one lane.
package replay

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/lanes"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/replica"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/scratch"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// AllDatabases stands for every database of the source.
const AllDatabases = -1

// ErrStartAgain is the cause of every error after which a new snapshot would help.
var ErrStartAgain = errors.New("the source has changed in a way that cannot be followed")

// Target is where the writes go.
type Target interface {
	// Apply and Read are those of a lanes.Writer.
	Apply(offset int64, writes []lanes.Write) error
	Read(lane lanes.Lane, commands ...[][]byte) ([]remote.Reply, error)
	// Imported is false of a key that the source lacks, while the target may have one of its own by that name.
	Imported(database int, key []byte) bool
	// Flush removes what was imported into a database from some slots of the source, or returns the writes that will.
	Flush(database int, from *slots.Set) ([]lanes.Write, error)
	// Function carries out a FUNCTION command.
	Function(args [][]byte) error
	// Unsupported hears of a command that Shoal lacks, and Failed of one that fails. They return nil to go on.
	Unsupported(command string, key []byte) error
	Failed(count int64, first error) error
}

// Options configure a Replayer.
type Options struct {
	// Slots are those of the master.
	Slots *slots.Set
	// Database is the one that is selected at the start, and Databases how many the target has.
	Database, Databases int
	// At is that of the lanes.Writer.
	At int64
}

// Replayer follows one master. It must be closed.
type Replayer struct {
	target Target
	opts   Options

	database      int
	inTransaction bool
	unit          []lanes.Write     // what the command or transaction has come to so far
	scratch       *scratch.Keyspace // nil until it is needed
	ends          listEnds
	indexes       []int
}

// New returns a Replayer for the commands that follow a snapshot.
func New(target Target, opts Options) *Replayer {
	return &Replayer{target: target, opts: opts, database: opts.Database, ends: listEnds{}}
}

// Close gives its memory back.
func (r *Replayer) Close() {
	if r.scratch != nil {
		r.scratch.Close()
	}
}

// Do takes the next command. It reports whether the Target has been given all up to it, which it has not within a transaction.
func (r *Replayer) Do(c replica.Command) (given bool, err error) {
	if len(c.Args) > 0 {
		if r.inTransaction {
			c.Args = cloneArgs(c.Args)
		}
		err = r.translate(c)
	}
	if err != nil || r.inTransaction {
		return false, err
	}
	err = r.target.Apply(c.Offset, r.unit)
	clear(r.unit)
	r.unit = r.unit[:0]
	return err == nil, err
}

func cloneArgs(args [][]byte) [][]byte {
	args = slices.Clone(args)
	for i, arg := range args {
		args[i] = bytes.Clone(arg)
	}
	return args
}

func (r *Replayer) translate(c replica.Command) error {
	cmd := scratch.Find(c.Args)
	switch {
	case cmd == nil:
		return r.steer(c.Args)
	case cmd.Flags&store.RunsScript != 0:
		return errors.New("the source sends its replicas scripts, not their writes. Run CONFIG SET lua-replicate-commands yes there")
	case cmd.Flags&store.Write == 0: // such as SCRIPT LOAD, or a PFCOUNT that has saved its count
		return nil
	case cmd.Flags&store.UsesLibraries != 0:
		return r.target.Function(c.Args)
	case cmd.Name == "flushall":
		return r.flush(AllDatabases)
	case cmd.Name == "flushdb":
		return r.flush(r.database)
	case cmd.Name == "swapdb":
		return fmt.Errorf("%w: it has run SWAPDB", ErrStartAgain)
	}
	args := rewrite(cmd.Name, c.Args, c.Arrived.UnixMilli())
	r.indexes = cmd.KeyIndexes(r.indexes[:0], args)
	if err := r.checkKeys(cmd, args); err != nil {
		return err
	}
	lane := lanes.Of(r.database, args[r.indexes[0]])
	if cmd.Name == "xadd" {
		for _, args := range rewriteXAdd(args) {
			r.add(lane, args)
		}
		return nil
	}
	elsewhere := func(i int) bool { return lanes.Of(r.database, args[i]) != lane }
	byPattern := r.database == 0 && cmd.KeyPattern != nil && cmd.KeyPattern(args) != nil
	if _, names := otherDatabase(cmd.Name, args); names || byPattern || slices.ContainsFunc(r.indexes[1:], elsewhere) || r.readsOthers(cmd, args) {
		return r.split(cmd, args)
	}
	// The command fails if its value was skipped or evicted, and the old one must not stay.
	if key, replaces := replaced(cmd.Name, args); replaces {
		r.emit(r.database, "DEL", key)
	}
	r.add(lane, args)
	return nil
}

// replaced returns the key that a command fills with a whole value from elsewhere.
func replaced(name string, args [][]byte) (key []byte, replaces bool) {
	switch name {
	case "restore", "restore-asking":
		return args[1], true
	case "rename", "copy":
		return args[2], !bytes.Equal(args[1], args[2])
	}
	return nil, false
}

// readsOthers reports whether a command would take one of the target's own keys as an input, where the source has none.
func (r *Replayer) readsOthers(cmd *store.Command, args [][]byte) bool {
	for n, i := range r.indexes {
		if cmd.KeyFlags(args, n)&store.KeyRO != 0 && !r.target.Imported(r.database, args[i]) {
			return true
		}
	}
	return false
}

func (r *Replayer) checkKeys(cmd *store.Command, args [][]byte) error {
	database, _ := otherDatabase(cmd.Name, args)
	if database = max(database, r.database); database >= r.opts.Databases {
		return fmt.Errorf("the source has written to database %d, and the target has only %d: raise its directive databases", database, r.opts.Databases)
	}
	if len(r.indexes) == 0 {
		return fmt.Errorf("the source has sent %s with no key", cmd.Name)
	}
	// A key that changes masters is deleted in one stream and made in another, and nothing orders the two.
	if slot := slots.Of(args[r.indexes[0]]); !r.opts.Slots.Has(slot) {
		return fmt.Errorf("%w: it is moving slot %d", ErrStartAgain, slot)
	}
	return nil
}

// steer takes a command that is not one of the store's.
func (r *Replayer) steer(args [][]byte) error {
	switch name := strings.ToUpper(string(args[0])); name {
	case "MULTI", "EXEC":
		r.inTransaction = name == "MULTI"
	case "SELECT":
		database, ok := protocol.ParseInt(args[len(args)-1])
		if !ok || database < 0 {
			return remote.ErrProtocol
		}
		r.database = int(database)
	case "PING", "REPLCONF", "PUBLISH", "SPUBLISH":
	case "TRIMSLOTS", "SFLUSH", "CLUSTER":
		return fmt.Errorf("%w: it is moving or dropping slots", ErrStartAgain)
	default:
		return r.target.Unsupported(name, args[min(1, len(args)-1)])
	}
	return nil
}

func (r *Replayer) flush(database int) error {
	r.unit = slices.DeleteFunc(r.unit, func(w lanes.Write) bool { return database == AllDatabases || w.Lane.Database() == database })
	clear(r.ends)
	writes, err := r.target.Flush(database, r.opts.Slots)
	r.unit = append(r.unit, writes...)
	return err
}

// emit adds a command whose only key comes first.
func (r *Replayer) emit(database int, name string, args ...[]byte) {
	r.add(lanes.Of(database, args[0]), command(name, args...))
}

func (r *Replayer) add(lane lanes.Lane, args [][]byte) {
	write := lanes.Write{Lane: lane, Args: args}
	r.unit = append(r.unit, write)
	r.ends.note(write)
}
