package acl

import (
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/store"
)

// Reason is what a user lacked, as ACL LOG names it.
type Reason string

// The reasons for a Denial.
const (
	Auth     Reason = "auth"
	Command  Reason = "command"
	Key      Reason = "key"
	Channel  Reason = "channel"
	Database Reason = "database"
)

// Denial says why a user may not do something.
type Denial struct {
	User   string
	Reason Reason
	Object string // the command, key, channel or database
}

// maxShown bounds the text that a Denial takes from a client.
const maxShown = 256

// WrongPassword is the Denial of a login.
func WrongPassword(user []byte) Denial {
	return Denial{string(user[:min(len(user), maxShown)]), Auth, "AUTH"}
}

// Brief is what the user is told.
func (d *Denial) Brief() string {
	if d.Reason == Command {
		return d.Full()
	}
	if d.Reason == Database {
		return "No permissions to access database"
	}
	return "No permissions to access a " + string(d.Reason)
}

// Full is what an administrator is told.
func (d *Denial) Full() string {
	if d.Reason == Database {
		return fmt.Sprintf("User %s has no permissions to access database %s", d.User, d.Object)
	}
	verb := "access"
	if d.Reason == Command {
		verb = "run"
	}
	return fmt.Sprintf("User %s has no permissions to %s the '%s' %s", d.User, verb, d.Object, d.Reason)
}

// Channels says which of a command's arguments are channels that a user needs.
type Channels struct {
	At       store.KeyRange
	Patterns bool
}

// lack is what a selector misses for a call. The zero lack is nothing.
type lack struct {
	reason Reason
	object []byte
	index  int // of the argument
}

// progress orders the reasons as Redis and Valkey do, by how far a call has come.
var progress = map[Reason]int{Database: 1, Command: 2, Key: 3, Channel: 4}

// beyond reports whether l comes from a selector that is closer to allowing the call.
func (l lack) beyond(other lack) bool {
	if l.reason == other.reason {
		return l.index > other.index
	}
	return progress[l.reason] > progress[other.reason]
}

// Check returns nil if the user may run cmd in a database with args, whose number it accepts.
func (u *User) Check(cmd *store.Command, channels Channels, args [][]byte, database int) *Denial {
	if u.Unrestricted || cmd.Flags&store.NoAuth != 0 {
		return nil
	}
	closest := u.root.check(cmd, channels, args, database)
	for i := 0; i < len(u.selectors) && closest.reason != ""; i++ {
		if l := u.selectors[i].check(cmd, channels, args, database); l.reason == "" || l.beyond(closest) {
			closest = l
		}
	}
	switch closest.reason {
	case "":
		return nil
	case Command:
		return &Denial{u.Name, Command, cmd.Name}
	}
	return &Denial{u.Name, closest.reason, string(closest.object[:min(len(closest.object), maxShown)])}
}

func (s *selector) check(cmd *store.Command, channels Channels, args [][]byte, database int) lack {
	if l := s.checkDatabases(cmd, args, database); l.reason != "" {
		return l
	}
	if !s.allowed[cmd] && !s.allowsFirstArg(cmd, args) {
		return lack{reason: Command}
	}
	if cmd.Flags&store.PubSub != 0 { // its "keys" are channels
		return s.checkChannels(channels, args)
	}
	return s.checkKeys(cmd, args)
}

func (s *selector) allowsFirstArg(cmd *store.Command, args [][]byte) bool {
	return len(args) > 1 && slices.ContainsFunc(s.firstArgs[cmd], func(allowed string) bool {
		return len(allowed) == len(args[1]) && allowed == lower(string(args[1]))
	})
}

func (s *selector) checkChannels(channels Channels, args [][]byte) lack {
	for _, i := range channels.At.AppendIndexes(nil, len(args)) {
		if !s.hasChannel(args[i], channels.Patterns) {
			return lack{Channel, args[i], i}
		}
	}
	return lack{}
}

// hasChannel allows a pattern only if the selector has that very pattern.
func (s *selector) hasChannel(name []byte, isPattern bool) bool {
	return slices.ContainsFunc(s.channels, func(glob string) bool {
		if isPattern {
			return glob == "*" || glob == string(name)
		}
		return glob == "*" || store.Match([]byte(glob), name)
	})
}

// HasChannel reports whether a client of the user may keep a subscription.
func (u *User) HasChannel(name string, isPattern bool) bool {
	has := func(s selector) bool { return s.hasChannel([]byte(name), isPattern) }
	return has(u.root) || slices.ContainsFunc(u.selectors, has)
}

func (s *selector) checkKeys(cmd *store.Command, args [][]byte) lack {
	if s.allKeys() {
		return lack{}
	}
	for n, i := range cmd.KeyIndexes(nil, args) {
		if !s.mayUse(args[i], needs(cmd.KeyFlags(args, n))) {
			return lack{Key, args[i], i}
		}
	}
	// The keys that a pattern reaches cannot be known beforehand.
	if pattern := keysReached(cmd, args); pattern != nil && !slices.Contains(s.keys, keyPattern{"*", read}) {
		return lack{Key, pattern, len(args)}
	}
	return lack{}
}

// keysReached returns a pattern by which a call reads keys that it does not name, or nil.
func keysReached(cmd *store.Command, args [][]byte) []byte {
	if cmd.KeyPattern == nil {
		return nil
	}
	return cmd.KeyPattern(args)
}

// mayUse wants one pattern to grant all that is needed, as Redis does.
func (s *selector) mayUse(key []byte, needed access) bool {
	return slices.ContainsFunc(s.keys, func(p keyPattern) bool { return p.access&needed == needed && store.Match([]byte(p.glob), key) })
}

// needs returns the access that a use of a key takes. With none, any pattern that matches will do.
func needs(flags store.KeyFlags) (needed access) {
	if flags&store.KeyAccess != 0 {
		needed |= read
	}
	if flags&(store.KeyUpdate|store.KeyInsert|store.KeyDelete) != 0 {
		needed |= write
	}
	return needed
}
