package core

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
)

// TypeID names a data type. The numbers are part of every format.
type TypeID uint8

// The data types.
const (
	String TypeID = iota
	Hash
	List
	Set
	SortedSet
	Stream
	typeCount
)

var typeNames = [typeCount]string{"string", "hash", "list", "set", "zset", "stream"}

// String returns what TYPE answers.
func (id TypeID) String() string { return typeNames[id] }

// Object is a value on the Go heap. It must hold no slice of a command's
// arguments or of a packed value.
type Object interface {
	// Size returns the heap bytes that it holds, in constant time. It is asked
	// again after each command that calls Item.Changed.
	Size() int
	// Dump appends what Type.Load reads.
	Dump(dst []byte) []byte
	// Follow begins to send it in patches. Until the Follower stops, it adds each change
	// to what was sent to changes.
	Follow(changes *Changes) Follower
}

// Type is what the keyspace must know of a data type. Check, Load and Build get what
// clients send to RESTORE, so they trust nothing.
type Type struct {
	ID TypeID
	// Check reports whether bytes are a packed value. Nil means that none are.
	Check func(packed []byte) bool
	// Load reads what Object.Dump wrote, and keeps no part of it. Nil means that
	// the type has no Objects.
	Load func(dump []byte) (Object, error)
	// Patch applies what a Follower wrote to the Object that the patches before have built, or
	// to nil. It returns that Object or else a new one, or nil for a collection that is empty.
	Patch func(old Object, patch []byte) (Object, error)
	// Elements yields a value for Redis's format, and Build makes one of what that holds. Build keeps no part
	// of the elements, may pack them into the empty buffer, and refuses what Check or Load would.
	Elements func(*Item) rdb.Elements
	Build    func(elements rdb.Elements, room []byte) (Value, error)
	// Needs, if set, returns the features without which an Object cannot be loaded.
	Needs func(Object) Features
	// Encoding answers OBJECT ENCODING.
	Encoding func(*Item) string
	// Digest hashes a value. It may be nil if the same commands always lead to
	// the same dump, in any process.
	Digest func(*Item) uint64

	// Soonest and Expire are set if parts of a value have deadlines. Soonest
	// returns the earliest, or 0. Expire removes up to limit parts whose deadline
	// is before now, the same ones on every node, and returns how many.
	Soonest func(*Item) int64
	Expire  func(it *Item, now int64, limit int) int
}

// Family is a group of commands, with the types that they bring.
type Family struct {
	Group    string // as COMMAND DOCS names it
	Commands []*Command
	Types    []Type
	NewAnnex func() Annex // at most one Family has it
}

// Catalog is all that a keyspace can run and hold. It never changes.
type Catalog struct {
	Commands []*Command
	byName   map[string]*Command
	types    [typeCount]Type
	newAnnex func() Annex
}

// NewCatalog joins families. It gives each command with subcommands a HELP.
func NewCatalog(families ...Family) *Catalog {
	c := &Catalog{byName: map[string]*Command{}}
	for _, family := range families {
		for _, t := range family.Types {
			c.types[t.ID] = t
		}
		if family.NewAnnex != nil {
			c.newAnnex = family.NewAnnex
		}
		for _, row := range family.Commands {
			if c.byName[row.Name] != nil {
				panic("core: " + row.Name + " is declared twice")
			}
			c.byName[row.Name] = complete(*row, family.Group)
			c.Commands = append(c.Commands, c.byName[row.Name])
		}
	}
	return c
}

func complete(cmd Command, group string) *Command {
	cmd.Group = cmp.Or(cmd.Group, group)
	if rows := cmd.Subcommands; rows != nil {
		cmd.Subcommands = nil
		for _, row := range rows {
			cmd.Subcommands = append(cmd.Subcommands, complete(*row, cmd.Group))
		}
		cmd.Subcommands = append(cmd.Subcommands, &Command{
			Name: cmd.Name + "|help", Arity: 2, Flags: Loading | Stale, Group: cmd.Group,
			Summary: "Lists the subcommands.", Run: cmd.help,
		})
	}
	return &cmd
}

func (c *Command) help(tx *Tx, _ [][]byte) error {
	tx.Out.Array(1 + 2*len(c.Subcommands))
	tx.Out.Simple(strings.ToUpper(c.Name) + " <subcommand> [<arg> [value] [opt] ...]. Subcommands are:")
	for _, sub := range c.Subcommands {
		tx.Out.Simple(strings.ToUpper(sub.Name[len(c.Name)+1:]))
		tx.Out.Simple("    " + sub.Summary)
	}
	return nil
}

// ErrUnknownCommand is Resolve's answer to a name that it does not know.
const ErrUnknownCommand protocol.Error = "ERR unknown command"

// Resolve finds the command that args call, and checks its arity.
func (c *Catalog) Resolve(args [][]byte) (*Command, error) {
	var name [32]byte
	if len(args) == 0 || len(args[0]) > len(name) {
		return nil, ErrUnknownCommand
	}
	for i, b := range args[0] {
		name[i] = lower(b)
	}
	cmd := c.byName[string(name[:len(args[0])])]
	if cmd != nil && cmd.Subcommands != nil && len(args) > 1 {
		cmd = cmd.subcommand(args[1])
	}
	if cmd == nil {
		return nil, ErrUnknownCommand
	}
	if !Accepts(cmd.Arity, len(args)) {
		return cmd, protocol.WrongArity(cmd.Name)
	}
	return cmd, nil
}

func (c *Command) subcommand(name []byte) *Command {
	for _, sub := range c.Subcommands {
		if Is(name, sub.Name[len(c.Name)+1:]) {
			return sub
		}
	}
	return nil
}

// Errorf returns an error reply with the code ERR.
func Errorf(format string, args ...any) error {
	return protocol.Error("ERR " + fmt.Sprintf(format, args...))
}
