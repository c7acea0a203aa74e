package core

import (
	"slices"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/use"
)

// Flags describe a command.
type Flags uint32

// The flags that COMMAND shows, with Redis's meanings.
const (
	Write Flags = 1 << iota
	ReadOnly
	DenyOOM
	Admin
	PubSub
	NoScript
	Blocking
	Loading
	Stale
	Fast
	NoAuth
	NoMulti
	AllowBusy
	// Dangerous only adds the ACL category of that name.
	Dangerous
	// ByValue makes the new values of the changed keys the command's effect.
	ByValue
	// NoTouch keeps the command from counting as a use of its keys.
	NoTouch
	// AnyKeys lets the command open keys that it does not name: any key outside
	// a cluster, and those of its slot in one. See Tx.Reach.
	AnyKeys
	// AllKeys locks every slot of the selected database.
	AllKeys
	// Brief says that the command is as quick as a Fast one, though Redis does not call it so.
	Brief
	// RunsScript says that the command runs a script, which may have no keys.
	RunsScript
	// NoMissEvent keeps a missing key from causing the event "keymiss".
	NoMissEvent
	// AllDatabases says that a command without keys is the same in whichever database it runs.
	AllDatabases
	// UsesAnnex takes the lock of the Annex too.
	UsesAnnex
	// Publishes says that the command sends a message, which a script may do only if it may write.
	Publishes
	// RoutingKey says that the command's key only chooses a slot, and is not itself used.
	RoutingKey
)

// KeyRange says which arguments are keys. A negative Last counts from the end.
type KeyRange struct{ First, Last, Step int }

// The usual places of keys.
var (
	FirstArg = KeyRange{1, 1, 1}
	TwoArgs  = KeyRange{1, 2, 1}
	AllArgs  = KeyRange{1, -1, 1}
)

// AppendIndexes appends the places of the keys among n arguments.
func (r KeyRange) AppendIndexes(dst []int, n int) []int {
	last := min(r.Last, n-1)
	if last < 0 {
		last += n
		dst = slices.Grow(dst, n/r.Step)
	}
	for i := r.First; i > 0 && i <= last; i += r.Step {
		dst = append(dst, i)
	}
	return dst
}

// Handler runs a command. args[0] is its name. An error takes the place of all
// that the Handler wrote; unless it is a protocol.Error it gets the code ERR.
type Handler func(tx *Tx, args [][]byte) error

// Command declares a command.
type Command struct {
	Name  string // in lower case; "object|freq" for a subcommand
	Arity int    // with the name; -n means at least n
	Flags Flags
	Keys  KeyRange
	// FindKeys, if set, replaces Keys in finding them. It gets arguments of the
	// right arity that may be wrong in any other way, and must append every key
	// that Run will open.
	FindKeys func(dst []int, args [][]byte) []int
	// Use says what it does with its keys. Unset, it is the most that Flags allow:
	// use.Reads for a ReadOnly command, and else use.Modifies.
	Use use.Keys
	// Member, unless 0, is the argument that usually names a member of its first key. It is only a hint for prefetching.
	Member int
	// KeyPattern, if set, returns a pattern by which a call reads keys that it does not name, or nil.
	KeyPattern func(args [][]byte) []byte
	// NamesDatabase, if set, reports whether a call may open keys in another database, by Tx.FindIn.
	NamesDatabase func(args [][]byte) bool
	// LocksAll, if set, reports whether a call with the AnyKeys flag will want every slot. It is asked before any is locked.
	LocksAll    func(db *DB, args [][]byte) bool
	Group       string // that of its Family, unless set
	Summary     string
	Tips        []string // for cluster clients, as COMMAND shows them
	Run         Handler
	Subcommands []*Command
}

// Accepts reports whether n arguments, the name included, suit an arity.
func Accepts(arity, n int) bool { return n == arity || arity < 0 && n >= -arity }

// KeyIndexes appends the places of the keys in args.
func (c *Command) KeyIndexes(dst []int, args [][]byte) []int {
	if c.FindKeys != nil {
		return c.FindKeys(dst, args)
	}
	return c.Keys.AppendIndexes(dst, len(args))
}

// CountedKeys returns a FindKeys for a command whose argument at index count
// says how many keys follow it, after other keys at the fixed places.
func CountedKeys(count int, fixed ...int) func([]int, [][]byte) []int {
	return func(dst []int, args [][]byte) []int {
		dst = append(dst, fixed...)
		n, ok := protocol.ParseInt(args[count])
		if !ok || n < 1 || n >= int64(len(args)-count) {
			return dst
		}
		return KeyRange{count + 1, count + int(n), 1}.AppendIndexes(dst, len(args))
	}
}

// Is reports whether arg is word, which is in lower case, in any letter case.
func Is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if lower(c) != word[i] {
			return false
		}
	}
	return true
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + ('a' - 'A')
	}
	return c
}

// Int reads an integer argument.
func Int(arg []byte) (int64, error) {
	n, ok := protocol.ParseInt(arg)
	if !ok {
		return 0, protocol.ErrNotInteger
	}
	return n, nil
}
