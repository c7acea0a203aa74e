package store

import (
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/use"
)

// Flags describe a command.
type Flags = core.Flags

// The flags, with Redis's meanings.
const (
	Write     = core.Write
	ReadOnly  = core.ReadOnly
	DenyOOM   = core.DenyOOM
	Admin     = core.Admin
	PubSub    = core.PubSub
	NoScript  = core.NoScript
	Blocking  = core.Blocking
	Loading   = core.Loading
	Stale     = core.Stale
	Fast      = core.Fast
	NoAuth    = core.NoAuth
	NoMulti   = core.NoMulti
	AllowBusy = core.AllowBusy
	// Dangerous only adds the ACL category of that name.
	Dangerous = core.Dangerous
	// NoTouch keeps the command from counting as a use of its keys.
	NoTouch = core.NoTouch
	// Brief says that the command is as quick as a Fast one, though Redis does not call it so.
	Brief = core.Brief
	// RunsScript says that the command runs a script, which may have no keys.
	RunsScript = core.RunsScript
	// UsesLibraries says that the command reads or changes the libraries of functions.
	UsesLibraries = core.UsesAnnex
	// Publishes says that the command sends a message, which a script may do only if it may write.
	Publishes = core.Publishes
)

// flagNames are in the order of the flags.
var flagNames = []string{
	"write", "readonly", "denyoom", "admin", "pubsub", "noscript", "blocking",
	"loading", "stale", "fast", "no_auth", "no_multi", "allow_busy",
}

// KeyRange says which arguments are keys: from First to Last in steps of Step. A
// negative Last counts from the end.
type KeyRange = core.KeyRange

// KeyFlags describe the use of one key: one of KeyRO, KeyRW, KeyOW and KeyRM, and any of the rest.
type KeyFlags = use.Flags

// The flags of a key, with the meanings that they have in Redis's key specifications.
const (
	KeyRO     = use.RO
	KeyRW     = use.RW
	KeyOW     = use.OW
	KeyRM     = use.RM
	KeyAccess = use.Access
	KeyUpdate = use.Update
	KeyInsert = use.Insert
	KeyDelete = use.Delete
)

// KeyUse gives the flags of a command's First key, and of the Rest if theirs differ. ByArgs, if
// set, replaces First for one call.
type KeyUse = use.Keys

// Command describes a command. Those from Commands and Define can be run.
type Command struct {
	Name  string // in lower case; "object|freq" for a subcommand
	Arity int    // with the name; -n means at least n
	Flags Flags
	Keys  KeyRange
	// FindKeys, if set, replaces Keys in finding them.
	FindKeys func(dst []int, args [][]byte) []int
	// Use says what it does with its keys. Unset, it is the most that Flags allow.
	Use KeyUse
	// KeyPattern, if set, returns a pattern by which a call reads keys that it does not name, or nil.
	KeyPattern func(args [][]byte) []byte
	Group      string
	Summary    string
	// Tips tell a cluster client where to send a command that has no one slot, and how to merge the replies.
	Tips        []string
	Subcommands []*Command

	row *core.Command
}

// Commands returns the commands that a Store runs.
func Commands() []*Command { return describe(catalog.Commands) }

func describe(rows []*core.Command) (commands []*Command) {
	for _, row := range rows {
		commands = append(commands, &Command{
			Name: row.Name, Arity: row.Arity, Flags: row.Flags, Keys: row.Keys, FindKeys: row.FindKeys,
			Use: row.Use, KeyPattern: row.KeyPattern,
			Group: row.Group, Summary: row.Summary, Tips: row.Tips, Subcommands: describe(row.Subcommands), row: row,
		})
	}
	return commands
}

// Define returns a command that a Session runs by calling run, with the slots of
// its keys locked. run writes one reply or returns an error. Scripts cannot call it.
func Define(c Command, run func(tx Tx, args [][]byte) error) *Command {
	c.row = &core.Command{
		Name: c.Name, Arity: c.Arity, Flags: c.Flags | core.ByValue, Keys: c.Keys, FindKeys: c.FindKeys,
		Run: func(tx *core.Tx, args [][]byte) error { return run(Tx{tx}, args) },
	}
	return &c
}

// Accepts reports whether the command takes n arguments, its name included.
func (c *Command) Accepts(n int) bool { return core.Accepts(c.Arity, n) }

// KeyIndexes appends the places of the keys in args, whose number the command accepts.
func (c *Command) KeyIndexes(dst []int, args [][]byte) []int {
	if c.FindKeys != nil {
		return c.FindKeys(dst, args)
	}
	return c.Keys.AppendIndexes(dst, len(args))
}

// KeyFlags returns how a call uses the nth of its KeyIndexes, or with nil args how any call may.
func (c *Command) KeyFlags(args [][]byte, n int) KeyFlags {
	switch {
	case n > 0 && c.Use.Rest != 0:
		return c.Use.Rest
	case args != nil && c.Use.ByArgs != nil:
		return c.Use.ByArgs(args)
	case c.Use.First != 0:
		return c.Use.First
	case c.Flags&ReadOnly != 0:
		return use.Reads.First
	}
	return use.Modifies.First
}

// FlagNames returns the flags as COMMAND shows them.
func (c *Command) FlagNames() (names []string) {
	for i, name := range flagNames {
		if c.Flags&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	if c.FindKeys != nil {
		names = append(names, "movablekeys")
	}
	return names
}

var groupCategories = map[string]string{
	"generic": "@keyspace", "string": "@string", "hash": "@hash", "list": "@list", "set": "@set",
	"sorted-set": "@sortedset", "bitmap": "@bitmap", "hyperloglog": "@hyperloglog", "geo": "@geo", "stream": "@stream",
	"pubsub": "@pubsub", "connection": "@connection", "transactions": "@transaction", "scripting": "@scripting",
}

// ownCategories stand in for the group's, where Redis files a command under others.
var ownCategories = map[string][]string{
	"asking": {"@connection"}, "readonly": {"@connection"}, "readwrite": {"@connection"}, "wait": {"@blocking", "@connection"},
	"role": {"@admin", "@dangerous"}, "cluster|replicas": {"@admin", "@dangerous"}, "cluster|slaves": {"@admin", "@dangerous"},
	"restore-asking": {"@keyspace"}, "pubsub|help": {},
	"sort": {"@set", "@sortedset", "@list"}, "sort_ro": {"@set", "@sortedset", "@list"},
}

func (c *Command) subjectCategories() []string {
	if container, _, _ := strings.Cut(c.Name, "|"); container == "command" {
		return []string{"@connection"}
	}
	if own, found := ownCategories[c.Name]; found {
		return own
	}
	return []string{groupCategories[c.Group]}
}

// Categories returns the command's ACL categories.
func (c *Command) Categories() (categories []string) {
	add := func(name string, applies bool) {
		if applies && name != "" && !slices.Contains(categories, name) {
			categories = append(categories, name)
		}
	}
	add("@keyspace", c.Group == "server" && c.Flags&core.AllKeys != 0)
	add("@read", c.Flags&ReadOnly != 0 && c.Flags&RunsScript == 0)
	add("@write", c.Flags&Write != 0)
	for _, name := range c.subjectCategories() {
		add(name, true)
	}
	add("@pubsub", c.Flags&PubSub != 0)
	add("@admin", c.Flags&Admin != 0)
	add("@fast", c.Flags&Fast != 0)
	add("@slow", c.Flags&Fast == 0)
	add("@blocking", c.Flags&Blocking != 0)
	add("@dangerous", c.Flags&(Admin|Dangerous) != 0)
	return categories
}
