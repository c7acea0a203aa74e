// Package acl decides who may log in, and what they may run. It does no I/O.
//
// Invariants:
//   - A User never changes; a rule makes a new one, and a list of rules applies whole or not at all.
//   - Only hashes of passwords are kept, and no error repeats a password.
//   - Where Shoal knows less than Redis of how a command uses a key, it asks for more permission.
package acl

import (
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/store"
)

// maxRules bounds a user's passwords and patterns together.
const maxRules = 10_000

// Categories are the names that may follow @ in a rule, besides all.
var Categories = strings.Fields(`keyspace read write set sortedset list hash string array bitmap hyperloglog
	geo stream pubsub admin fast slow blocking dangerous connection transaction scripting`)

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

// User is a name with its passwords and permissions.
type User struct {
	Name string
	// Unrestricted is set if Check allows everything.
	Unrestricted bool

	enabled, noPass bool
	hashes          []string
	keys            []keyPattern
	channels        []string
	commandRules    []string // the first is +@all or -@all
	allowed         map[*store.Command]bool
}

// Open reports whether the user needs no password.
func (u *User) Open() bool { return u.enabled && u.noPass }

func hash(password string) string {
	sum := sha256.Sum256([]byte(password))
	return hex.EncodeToString(sum[:])
}

// Accepts reports whether the user can log in with a password.
func (u *User) Accepts(password string) bool {
	given, matches := []byte(hash(password)), 0
	for _, known := range u.hashes {
		matches |= subtle.ConstantTimeCompare(given, []byte(known))
	}
	return u.enabled && (u.noPass || matches == 1)
}

// with returns the user after more rules, for a node that has the given commands.
func (u User) with(commands []*store.Command, rules []string) (*User, error) {
	u.hashes, u.keys = slices.Clone(u.hashes), slices.Clone(u.keys)
	u.channels, u.commandRules = slices.Clone(u.channels), slices.Clone(u.commandRules)
	for _, rule := range rules {
		err := u.apply(commands, rule)
		if len(u.hashes)+len(u.keys)+len(u.channels) > maxRules {
			err = fmt.Errorf("a user may have %d passwords and patterns", maxRules)
		}
		if err != nil {
			if rule != "" && (rule[0] == '>' || rule[0] == '<') {
				rule = rule[:1] + "..."
			}
			return nil, complaint(fmt.Sprintf("Error in ACL SETUSER modifier '%.128s': %v", rule, err))
		}
	}
	u.allowed, u.Unrestricted = make(map[*store.Command]bool, len(commands)), u.allKeys() && u.allChannels()
	for _, cmd := range commands {
		for _, rule := range u.commandRules {
			if covers(rule[1:], cmd) {
				u.allowed[cmd] = rule[0] == '+'
			}
		}
		u.Unrestricted = u.Unrestricted && u.allowed[cmd]
	}
	return &u, nil
}

// covers reports whether a command, a container or a category includes cmd.
func covers(name string, cmd *store.Command) bool {
	if strings.HasPrefix(name, "@") {
		return name == "@all" || slices.Contains(cmd.Categories(), name)
	}
	return cmd.Name == name || strings.HasPrefix(cmd.Name, name+"|")
}

func (u *User) allKeys() bool     { return slices.Contains(u.keys, keyPattern{"*", read | write}) }
func (u *User) allChannels() bool { return slices.Contains(u.channels, "*") }

// complaint is an error in Redis's words.
type complaint string

func (c complaint) Error() string { return string(c) }

const errSyntax complaint = "Syntax error"

var aliases = map[string]string{"allkeys": "~*", "allchannels": "&*", "allcommands": "+@all", "nocommands": "-@all"}

func (u *User) apply(commands []*store.Command, rule string) error {
	switch word := strings.ToLower(rule); word {
	case "on", "off":
		u.enabled = word == "on"
	case "nopass", "resetpass":
		u.noPass, u.hashes = word == "nopass", nil
	case "resetkeys":
		u.keys = nil
	case "resetchannels":
		u.channels = nil
	case "reset":
		*u = User{Name: u.Name, commandRules: []string{"-@all"}}
	case "allkeys", "allchannels", "allcommands", "nocommands":
		return u.apply(commands, aliases[word])
	case "sanitize-payload", "skip-sanitize-payload", "clearselectors": // RESTORE always checks, and there are no selectors
	case "":
	default:
		return u.applyPrefixed(commands, rule[0], rule[1:])
	}
	return nil
}

func (u *User) applyPrefixed(commands []*store.Command, kind byte, text string) error {
	switch kind {
	case '>', '<':
		return u.changePassword(hash(text), kind == '>')
	case '#', '!':
		if len(text) != 2*sha256.Size || strings.Trim(text, "0123456789abcdef") != "" {
			return complaint("The password hash must be exactly 64 characters and contain only lowercase hexadecimal characters")
		}
		return u.changePassword(text, kind == '#')
	case '~':
		return u.addKeys(text, read|write)
	case '%':
		letters, glob, found := strings.Cut(text, "~")
		granted := map[string]access{"R": read, "W": write, "RW": read | write, "WR": read | write}[strings.ToUpper(letters)]
		if !found || granted == 0 {
			return errSyntax
		}
		return u.addKeys(glob, granted)
	case '&':
		return u.addChannels(text)
	case '+', '-':
		return u.addCommands(commands, kind, strings.ToLower(text))
	case '(':
		return errors.New("selectors are not supported")
	}
	return errSyntax
}

func (u *User) changePassword(hash string, add bool) error {
	switch at := slices.Index(u.hashes, hash); {
	case add && at < 0:
		u.hashes, u.noPass = append(u.hashes, hash), false
	case !add && at < 0:
		return complaint("The password you are trying to remove from the user does not exist")
	case !add:
		u.hashes = slices.Delete(u.hashes, at, at+1)
	}
	return nil
}

// isWord reports whether text can stand in a line of an ACL file.
func isWord(text string) bool { return !strings.ContainsAny(text, " \t\n\v\f\r\x00") }

func afterStar(what, list string) error {
	return complaint("Adding a pattern after the * pattern (or the 'all" + what + "' flag) is not valid and does not have any effect. " +
		"Try 'reset" + what + "' to start with an empty list of " + list)
}

func (u *User) addKeys(glob string, granted access) error {
	switch at := slices.IndexFunc(u.keys, func(p keyPattern) bool { return p.glob == glob }); {
	case !isWord(glob):
		return errSyntax
	case glob == "*" && granted == read|write:
		u.keys = []keyPattern{{glob, granted}}
	case u.allKeys():
		return afterStar("keys", "patterns")
	case at < 0:
		u.keys = append(u.keys, keyPattern{glob, granted})
	default:
		if u.keys[at].access |= granted; u.allKeys() {
			u.keys = u.keys[at : at+1]
		}
	}
	return nil
}

func (u *User) addChannels(glob string) error {
	switch {
	case !isWord(glob):
		return errSyntax
	case glob == "*":
		u.channels = []string{glob}
	case u.allChannels():
		return afterStar("channels", "channels")
	case !slices.Contains(u.channels, glob):
		u.channels = append(u.channels, glob)
	}
	return nil
}

func (u *User) addCommands(commands []*store.Command, sign byte, name string) error {
	category, isCategory := strings.CutPrefix(name, "@")
	switch {
	case name == "@all":
		u.commandRules = nil
	case isCategory && slices.Contains(Categories, category):
	case !slices.ContainsFunc(commands, func(cmd *store.Command) bool { return cmd.Name == name }):
		return complaint("Unknown command or category name in ACL")
	}
	overridden := func(rule string) bool { return rule[1:] == name || strings.HasPrefix(rule[1:], name+"|") }
	u.commandRules = append(slices.DeleteFunc(u.commandRules, overridden), string(sign)+name)
	return nil
}

// Description is a user in the words of ACL GETUSER.
type Description struct {
	Flags, Hashes            []string
	Commands, Keys, Channels string
}

// Describe returns the user's rules.
func (u *User) Describe() Description {
	d := Description{Flags: []string{"off"}, Hashes: u.hashes, Commands: strings.Join(u.commandRules, " ")}
	if u.enabled {
		d.Flags[0] = "on"
	}
	if u.noPass {
		d.Flags = append(d.Flags, "nopass")
	}
	d.Flags = append(d.Flags, "sanitize-payload")
	var keys []string
	for _, p := range u.keys {
		keys = append(keys, map[access]string{read: "%R", write: "%W"}[p.access]+"~"+p.glob)
	}
	if d.Keys = strings.Join(keys, " "); len(u.channels) > 0 {
		d.Channels = "&" + strings.Join(u.channels, " &")
	}
	return d
}

// Line returns the user's name and the rules that would make it anew.
func (u *User) Line() string {
	d := u.Describe()
	words := append([]string{u.Name}, d.Flags...)
	for _, hash := range d.Hashes {
		words = append(words, "#"+hash)
	}
	if words = append(words, d.Keys); !u.allChannels() {
		words = append(words, "resetchannels")
	}
	words = append(words, d.Channels, d.Commands)
	return strings.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }), " ")
}
