package acl

import (
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/store"
)

// This file reads the rules that name commands.

// Categories are the names that may follow @ in a rule, besides all.
var Categories = strings.Fields(`keyspace read write set sortedset list hash string array bitmap hyperloglog
	geo stream pubsub admin fast slow blocking dangerous connection transaction scripting`)

// Vocabulary is what a node's rules are read with.
type Vocabulary struct {
	Commands []*store.Command
	// Absent are the commands and subcommands of Redis and Valkey that the node lacks. Rules may name them.
	Absent []string
	// AllChannels reports whether new users and selectors begin with every channel.
	AllChannels func() bool
}

func (v *Vocabulary) anyName(match func(name string) bool) bool {
	return slices.ContainsFunc(v.Commands, func(cmd *store.Command) bool { return match(cmd.Name) }) || slices.ContainsFunc(v.Absent, match)
}

func (v *Vocabulary) knows(name string) bool {
	return v.anyName(func(known string) bool { return known == name })
}

// takesFirstArg reports whether a rule may name any first argument of a command.
func (v *Vocabulary) takesFirstArg(command string) bool {
	if command == "debug" { // which has no subcommands in Redis
		return true
	}
	prefix := command + "|"
	return !v.anyName(func(known string) bool { return strings.HasPrefix(known, prefix) })
}

const errUnknownCommand complaint = "Unknown command or category name in ACL"

// checkRule returns what is wrong with the name that follows a + or a -.
func (v *Vocabulary) checkRule(sign byte, name string) error {
	category, isCategory := strings.CutPrefix(name, "@")
	if v.knows(name) || isCategory && (category == "all" || slices.Contains(Categories, category)) {
		return nil
	}
	bar := strings.LastIndexByte(name, '|')
	if sign == '-' || bar < 0 {
		return errUnknownCommand
	}
	switch command, firstArg := name[:bar], name[bar+1:]; {
	case !v.knows(command):
		return errUnknownCommand
	case strings.Contains(command, "|"):
		return complaint("Allowing first-arg of a subcommand is not supported")
	case firstArg == "" || !isWord(firstArg):
		return errSyntax
	case !v.takesFirstArg(command):
		return errUnknownCommand
	}
	return nil
}

func (s *selector) addCommandRule(v *Vocabulary, sign byte, name string) error {
	if err := v.checkRule(sign, name); err != nil {
		return err
	}
	if name == "@all" {
		s.commandRules = nil
	}
	prefix := name + "|"
	overridden := func(rule string) bool { return rule[1:] == name || strings.HasPrefix(rule[1:], prefix) }
	s.commandRules = append(slices.DeleteFunc(s.commandRules, overridden), string(sign)+name)
	return nil
}

// compile works out what the command rules allow. Later ones win.
func (s *selector) compile(v *Vocabulary) {
	s.allowed, s.firstArgs = map[*store.Command]bool{}, map[*store.Command][]string{}
	for _, cmd := range v.Commands {
		container, _, _ := strings.Cut(cmd.Name, "|")
		categories, prefix := cmd.Categories(), cmd.Name+"|"
		for _, rule := range s.commandRules {
			allows, name := rule[0] == '+', rule[1:]
			if name == "@all" || name == cmd.Name || name == container || slices.Contains(categories, name) {
				s.allowed[cmd] = allows
				delete(s.firstArgs, cmd)
			} else if firstArg, found := strings.CutPrefix(name, prefix); found && allows {
				s.firstArgs[cmd] = append(s.firstArgs[cmd], firstArg)
			}
		}
	}
}

// absentNames returns the absent commands that the user's rules name.
func (u *User) absentNames(v *Vocabulary) (names []string) {
	for _, s := range u.all() {
		for _, rule := range s.commandRules {
			command, _, _ := strings.Cut(rule[1:], "|")
			if slices.Contains(v.Absent, rule[1:]) || slices.Contains(v.Absent, command) {
				names = append(names, rule[1:])
			}
		}
	}
	return names
}
