package server

import (
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Command is a command that the node answers itself, outside the gate.
type Command struct {
	// Spec describes it. A name such as "cluster|nodes" makes a subcommand, and
	// with the first of those its container and a HELP.
	Spec store.Command
	// Run writes one reply to c.Out, or returns it as an error; an error that is no
	// protocol.Error gets the code ERR. The arguments are valid until it has replied.
	Run func(c *Conn, args [][]byte) error
}

// command is a row of the table, the store's or the node's.
type command struct {
	spec     *store.Command
	run      func(c *Conn, args [][]byte) error // nil for the store's
	subs     map[string]*command                // set for a container
	step     step                               // if set, how it is dispatched
	isSub    bool
	ofClient bool // it is a subcommand of CLIENT

	gated    bool // it runs inside the gate
	keyed    bool
	usesData bool // it needs a node that serves data
	mayWrite bool
	brief    bool // calls to it in a row may be timed as one

	counters [stripes]commandCounters
}

// table holds every command. It does not change once clients are served.
type table struct {
	byName map[string]*command
	rows   []*command // subcommands too
}

// maxName bounds the name of a command or a subcommand.
const maxName = 32

// Add teaches the server commands. It must be called before Serve.
func (s *Server) Add(commands ...Command) {
	for _, cmd := range commands {
		container, _, isSub := strings.Cut(cmd.Spec.Name, "|")
		if isSub && s.commands.byName[container] == nil {
			s.commands.insert(&store.Command{
				Name: container, Group: cmd.Spec.Group, Arity: -2,
				Summary: "Holds the " + strings.ToUpper(container) + " subcommands.",
			})
			s.Add(row(container+"|help", 2, anytime, cmd.Spec.Group, "Lists the subcommands.", help))
		}
		s.commands.insert(&cmd.Spec).run = cmd.Run
	}
}

// anytime marks a command that needs no data.
const anytime = store.Loading | store.Stale

func row(name string, arity int, flags store.Flags, group, summary string, run func(*Conn, [][]byte) error) Command {
	return Command{store.Command{Name: name, Arity: arity, Flags: flags, Group: group, Summary: summary}, run}
}

func (t *table) addStored(spec *store.Command) {
	cmd := t.insert(spec)
	cmd.gated = true
	cmd.brief = spec.Flags&store.Fast != 0 || spec.Name == "set"
	cmd.keyed = spec.Keys != (store.KeyRange{}) || spec.FindKeys != nil
	cmd.usesData = cmd.keyed || spec.Flags&(store.Write|store.ReadOnly) != 0
	cmd.mayWrite = cmd.usesData && spec.Flags&store.ReadOnly == 0
	for _, sub := range spec.Subcommands {
		t.addStored(sub)
	}
}

func (t *table) insert(spec *store.Command) *command {
	into := &t.byName
	container, name, isSub := strings.Cut(spec.Name, "|")
	if isSub {
		into = &t.byName[container].subs
	} else {
		name = container
	}
	if *into == nil {
		*into = map[string]*command{}
	}
	if (*into)[name] != nil || len(name) > maxName {
		panic("server: command " + spec.Name + " is declared twice, or its name is too long")
	}
	cmd := &command{spec: spec, isSub: isSub, ofClient: container == "client"}
	(*into)[name] = cmd
	t.rows = append(t.rows, cmd)
	return cmd
}

// names returns the names of the commands and subcommands that match.
func (t *table) names(match func(*store.Command) bool) (names []string) {
	for _, cmd := range t.rows {
		if match(cmd.spec) {
			names = append(names, cmd.spec.Name)
		}
	}
	return names
}

// find looks up a name in any letter case.
func find(in map[string]*command, name []byte) *command {
	if len(name) > maxName {
		return nil
	}
	var lower [maxName]byte
	for i, c := range name {
		lower[i] = toLower(c)
	}
	return in[string(lower[:len(name)])]
}

func toLower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + ('a' - 'A')
	}
	return c
}

// is reports whether arg is word, which is in lower case, in any letter case.
func is(arg []byte, word string) bool {
	if len(arg) != len(word) {
		return false
	}
	for i, c := range arg {
		if toLower(c) != word[i] {
			return false
		}
	}
	return true
}

// resolve finds the command that args call, trying likely first, and checks its arity.
func (t *table) resolve(args [][]byte, likely *command) (*command, protocol.Error) {
	cmd := likely
	if cmd == nil || cmd.isSub || !is(args[0], cmd.spec.Name) {
		if cmd = find(t.byName, args[0]); cmd == nil {
			return nil, unknownCommand(args)
		}
	}
	if cmd.subs != nil && len(args) > 1 {
		container := cmd.spec.Name
		if cmd = find(cmd.subs, args[1]); cmd == nil {
			return nil, protocol.Error(fmt.Sprintf("ERR unknown subcommand '%.128s'. Try %s HELP.", args[1], strings.ToUpper(container)))
		}
	}
	if !cmd.spec.Accepts(len(args)) {
		return cmd, protocol.WrongArity(cmd.spec.Name)
	}
	return cmd, ""
}
