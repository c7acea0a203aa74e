package acl

import (
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/store"
)

// access is what may be done with a key.
type access uint8

const (
	read access = 1 << iota
	write
)

type keyPattern struct {
	glob   string
	access access
}

// selector is one set of permissions. A call is allowed if one selector allows all of it.
type selector struct {
	keys         []keyPattern
	channels     []string
	commandRules []string // the first is +@all or -@all
	allDatabases bool
	databases    []int // sorted

	// These follow from commandRules.
	allowed   map[*store.Command]bool
	firstArgs map[*store.Command][]string // with which a command is allowed all the same
}

func newSelector(v *Vocabulary) selector {
	s := selector{commandRules: []string{"-@all"}, allDatabases: true}
	if v.AllChannels() {
		s.channels = []string{"*"}
	}
	return s
}

// clone returns a selector that rules may change.
func (s *selector) clone() selector {
	next := *s
	next.keys, next.channels, next.commandRules = slices.Clone(s.keys), slices.Clone(s.channels), slices.Clone(s.commandRules)
	return next
}

func (s *selector) size() int {
	return len(s.keys) + len(s.channels) + len(s.commandRules) + len(s.databases)
}

func (s *selector) allKeys() bool     { return slices.Contains(s.keys, keyPattern{"*", read | write}) }
func (s *selector) allChannels() bool { return slices.Contains(s.channels, "*") }

func (s *selector) unrestricted(v *Vocabulary) bool {
	allCommands := !slices.ContainsFunc(v.Commands, func(cmd *store.Command) bool { return !s.allowed[cmd] })
	return allCommands && s.allKeys() && s.allChannels() && s.allDatabases
}

var aliases = map[string]string{"allkeys": "~*", "allchannels": "&*", "allcommands": "+@all", "nocommands": "-@all"}

// apply takes a rule that is not empty.
func (s *selector) apply(v *Vocabulary, rule string) error {
	word := lower(rule)
	if list, found := strings.CutPrefix(word, "db="); found {
		return s.setDatabases(list)
	}
	switch word {
	case "resetkeys":
		s.keys = nil
	case "resetchannels":
		s.channels = nil
	case "alldbs", "resetdbs":
		s.allDatabases, s.databases = word == "alldbs", nil
	case "allkeys", "allchannels", "allcommands", "nocommands":
		return s.apply(v, aliases[word])
	default:
		return s.applyPrefixed(v, rule[0], rule[1:])
	}
	return nil
}

func (s *selector) applyPrefixed(v *Vocabulary, kind byte, text string) error {
	switch kind {
	case '~':
		return s.addKeys(text, read|write)
	case '%':
		letters, glob, found := strings.Cut(text, "~")
		granted := map[string]access{"R": read, "W": write, "RW": read | write, "WR": read | write}[strings.ToUpper(letters)]
		if !found || granted == 0 {
			return errSyntax
		}
		return s.addKeys(glob, granted)
	case '&':
		return s.addChannels(text)
	case '+', '-':
		return s.addCommandRule(v, kind, lower(text))
	}
	return errSyntax
}

func afterStar(what, list string) error {
	return complaint("Adding a pattern after the * pattern (or the 'all" + what + "' flag) is not valid and does not have any effect. " +
		"Try 'reset" + what + "' to start with an empty list of " + list)
}

func (s *selector) addKeys(glob string, granted access) error {
	switch at := slices.IndexFunc(s.keys, func(p keyPattern) bool { return p.glob == glob }); {
	case !isWord(glob):
		return errSyntax
	case glob == "*" && granted == read|write:
		s.keys = []keyPattern{{glob, granted}}
	case s.allKeys():
		return afterStar("keys", "patterns")
	case at < 0:
		s.keys = append(s.keys, keyPattern{glob, granted})
	default:
		if s.keys[at].access |= granted; s.allKeys() {
			s.keys = s.keys[at : at+1]
		}
	}
	return nil
}

func (s *selector) addChannels(glob string) error {
	switch {
	case !isWord(glob):
		return errSyntax
	case glob == "*":
		s.channels = []string{glob}
	case s.allChannels():
		return afterStar("channels", "channels")
	case !slices.Contains(s.channels, glob):
		s.channels = append(s.channels, glob)
	}
	return nil
}
