package command

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// MaxName bounds the name of a command or a subcommand.
const MaxName = 32

// Command is an entry of the Table: one of the store's, or a Row. It does not change, but for its Counters.
type Command struct {
	Spec     *store.Command
	Run      Handler // nil for the store's
	Traits   Traits
	Channels acl.Channels
	Subs     map[string]*Command // set for a container

	Stored       bool // the store runs it, inside the gate
	Keyed        bool // it is routed by its keys
	UsesData     bool // it needs a node that serves data
	MayWrite     bool
	UsesDatabase bool // it matters which is selected
	Brief        bool // calls to it in a row may be timed as one

	secret func(args [][]byte, i int) bool
	isSub  bool

	counters [Stripes]Counters
}

// Is reports whether it has a trait.
func (cmd *Command) Is(trait Traits) bool { return cmd.Traits&trait != 0 }

// Redact returns a request's arguments without the secrets among them.
func (cmd *Command) Redact(args [][]byte) [][]byte {
	if cmd.secret == nil {
		return args
	}
	shown := slices.Clone(args)
	for i := range shown {
		if cmd.secret(args, i) {
			shown[i] = []byte("(redacted)")
		}
	}
	return shown
}

// Table holds every command, and the sections of INFO. It does not change once clients are served.
type Table struct {
	byName   map[string]*Command
	all      []*Command // subcommands too
	families []Family
}

// AddStored adds commands that the store runs.
func (t *Table) AddStored(specs ...*store.Command) {
	for _, spec := range specs {
		cmd := t.insert(spec)
		cmd.Stored = true
		cmd.Brief = spec.Flags&(store.Fast|store.Brief) != 0
		cmd.Keyed = spec.Keys != (store.KeyRange{}) || spec.FindKeys != nil
		cmd.UsesData = cmd.Keyed || spec.Flags&(store.Write|store.ReadOnly|store.UsesLibraries) != 0
		cmd.MayWrite = (cmd.Keyed || spec.Flags&store.Write != 0) && spec.Flags&store.ReadOnly == 0
		cmd.UsesDatabase = spec.UsesDatabase()
		t.AddStored(spec.Subcommands...)
	}
}

// Add adds families.
func (t *Table) Add(families ...Family) {
	t.families = append(t.families, families...)
	for _, family := range families {
		for _, row := range family.Rows {
			t.addRow(row.With(family.Traits), family.Traits)
		}
	}
}

func (t *Table) addRow(row Row, shared Traits) {
	container, _, isSub := strings.Cut(row.Spec.Name, "|")
	if isSub && t.byName[container] == nil {
		parent := t.insert(&store.Command{
			Name: container, Group: row.Spec.Group, Arity: -2,
			Summary: "Holds the " + strings.ToUpper(container) + " subcommands.",
		})
		parent.Traits = row.Traits & KeepsCaching // it is true of all of CLIENT, whose rows are in several families
		t.addRow(t.Help(container, row.Spec.Group).With(shared|parent.Traits), shared)
	}
	cmd := t.insert(&row.Spec)
	cmd.Run, cmd.Traits, cmd.Channels, cmd.secret = row.Run, row.Traits, row.Channels, row.Secret
	cmd.Keyed, cmd.MayWrite = cmd.Is(Routed), row.Spec.Flags&store.Write != 0
	cmd.UsesDatabase = cmd.Keyed && row.Spec.Flags&store.PubSub == 0
}

func (t *Table) insert(spec *store.Command) *Command {
	into := &t.byName
	container, name, isSub := strings.Cut(spec.Name, "|")
	if isSub {
		into = &t.byName[container].Subs
	} else {
		name = container
	}
	if *into == nil {
		*into = map[string]*Command{}
	}
	if (*into)[name] != nil || len(name) > MaxName {
		panic("command: " + spec.Name + " is declared twice, or its name is too long")
	}
	if absent[container] != "" || slices.Contains(absentSubcommands, spec.Name) {
		panic("command: " + spec.Name + " is declared, and also listed in absent.go")
	}
	cmd := &Command{Spec: spec, isSub: isSub}
	(*into)[name] = cmd
	t.all = append(t.all, cmd)
	return cmd
}

// Help returns the HELP of a container.
func (t *Table) Help(container, group string) Row {
	return New(container+"|help", 2, Anytime, group, "Lists the subcommands.", func(c Call, _ [][]byte) error {
		subs, out := Sorted(t.byName[container].Subs), c.Out()
		out.Array(1 + 2*len(subs))
		out.Simple(strings.ToUpper(container) + " <subcommand> [<arg> ...]. Subcommands are:")
		for _, sub := range subs {
			_, name, _ := strings.Cut(sub.Spec.Name, "|")
			out.Simple(strings.ToUpper(name))
			out.Simple("    " + sub.Spec.Summary)
		}
		return nil
	})
}

// Forget has every family drop what it keeps for a caller.
func (t *Table) Forget(c Call) {
	for _, family := range t.families {
		if family.Forget != nil {
			family.Forget(c)
		}
	}
}

// ResetStats sets all counters to zero.
func (t *Table) ResetStats() {
	for _, cmd := range t.all {
		cmd.resetCounters()
	}
	for _, family := range t.families {
		if family.ResetStats != nil {
			family.ResetStats()
		}
	}
}

// All returns every command and subcommand. The list must not be changed.
func (t *Table) All() []*Command { return t.all }

// Top returns the commands that are no subcommands, by name.
func (t *Table) Top() []*Command { return Sorted(t.byName) }

// Sorted lists commands by name.
func Sorted(commands map[string]*Command) []*Command {
	return slices.SortedFunc(maps.Values(commands), func(a, b *Command) int { return strings.Compare(a.Spec.Name, b.Spec.Name) })
}

// Names returns the names of the commands and subcommands that match.
func (t *Table) Names(match func(*store.Command) bool) (names []string) {
	for _, cmd := range t.all {
		if match(cmd.Spec) {
			names = append(names, cmd.Spec.Name)
		}
	}
	return names
}

// Named returns the command with a name such as "GET" or "object|freq", or nil.
func (t *Table) Named(name string) *Command {
	container, sub, isSub := strings.Cut(name, "|")
	cmd := find(t.byName, []byte(container))
	if isSub && cmd != nil {
		return find(cmd.Subs, []byte(sub))
	}
	return cmd
}

// find looks up a name in any letter case.
func find(in map[string]*Command, name []byte) *Command {
	if len(name) > MaxName {
		return nil
	}
	var lower [MaxName]byte
	for i, c := range name {
		lower[i] = toLower(c)
	}
	return in[string(lower[:len(name)])]
}

// Resolve finds the command that args call, trying likely first, and checks its arity.
func (t *Table) Resolve(args [][]byte, likely *Command) (*Command, protocol.Error) {
	cmd := likely
	if cmd == nil || cmd.isSub || !Is(args[0], cmd.Spec.Name) {
		if cmd = find(t.byName, args[0]); cmd == nil {
			return nil, unknownCommand(args)
		}
	}
	if cmd.Subs != nil && len(args) > 1 {
		container := cmd.Spec.Name
		if cmd = find(cmd.Subs, args[1]); cmd == nil {
			return nil, protocol.Error(fmt.Sprintf("ERR unknown subcommand '%.128s'. Try %s HELP.", args[1], strings.ToUpper(container)))
		}
	}
	if !cmd.Spec.Accepts(len(args)) {
		return cmd, protocol.WrongArity(cmd.Spec.Name)
	}
	return cmd, ""
}
