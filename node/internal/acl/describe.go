package acl

import (
	"slices"
	"strconv"
	"strings"
)

// Description is a user in the words of ACL GETUSER.
type Description struct {
	Flags, Hashes []string
	Root          Permissions
	Selectors     []Permissions
}

// Permissions are the rules of one selector.
type Permissions struct {
	Commands, Keys, Channels string
	Databases                string // empty for all, so that Redis can read the usual user
}

// Describe returns the user's rules.
func (u *User) Describe() Description {
	d := Description{Flags: []string{"off"}, Hashes: u.hashes, Root: u.root.describe()}
	if u.enabled {
		d.Flags[0] = "on"
	}
	if u.noPass {
		d.Flags = append(d.Flags, "nopass")
	}
	d.Flags = append(d.Flags, "sanitize-payload")
	for _, s := range u.selectors {
		d.Selectors = append(d.Selectors, s.describe())
	}
	return d
}

func (s *selector) describe() Permissions {
	var keys, channels, databases []string
	for _, p := range s.keys {
		keys = append(keys, map[access]string{read: "%R", write: "%W"}[p.access]+"~"+p.glob)
	}
	for _, glob := range s.channels {
		channels = append(channels, "&"+glob)
	}
	for _, n := range s.databases {
		databases = append(databases, strconv.Itoa(n))
	}
	p := Permissions{Commands: joinWords(s.commandRules...), Keys: joinWords(keys...), Channels: joinWords(channels...)}
	if len(databases) > 0 {
		p.Databases = "db=" + strings.Join(databases, ",")
	} else if !s.allDatabases {
		p.Databases = "resetdbs"
	}
	return p
}

func (p Permissions) rules() string {
	if p.Channels != "&*" {
		p.Channels = joinWords("resetchannels", p.Channels) // whatever acl-pubsub-default is by then
	}
	return joinWords(p.Keys, p.Channels, p.Databases, p.Commands)
}

// Line returns the user's name and the rules that would make it anew.
func (u *User) Line() string {
	d := u.Describe()
	words := append([]string{u.Name}, d.Flags...)
	for _, hash := range d.Hashes {
		words = append(words, "#"+hash)
	}
	words = append(words, d.Root.rules())
	for _, p := range d.Selectors {
		words = append(words, "("+p.rules()+")")
	}
	return joinWords(words...)
}

// joinWords leaves out those that are empty.
func joinWords(words ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(words), func(word string) bool { return word == "" }), " ")
}
