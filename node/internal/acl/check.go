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
	Auth    Reason = "auth"
	Command Reason = "command"
	Key     Reason = "key"
	Channel Reason = "channel"
)

// Denial says why a user may not do something.
type Denial struct {
	User   string
	Reason Reason
	Object string // the command, key or channel
}

// maxShown bounds the text that a Denial takes from a client.
const maxShown = 256

func (u *User) deny(reason Reason, object []byte) *Denial {
	return &Denial{u.Name, reason, string(object[:min(len(object), maxShown)])}
}

// WrongPassword is the Denial of a login.
func WrongPassword(user []byte) Denial {
	return Denial{string(user[:min(len(user), maxShown)]), Auth, "AUTH"}
}

// Brief is what the user is told.
func (d *Denial) Brief() string {
	if d.Reason == Command {
		return d.Full()
	}
	return "No permissions to access a " + string(d.Reason)
}

// Full is what an administrator is told.
func (d *Denial) Full() string {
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

// Check returns nil if the user may run cmd with args, whose number it accepts.
func (u *User) Check(cmd *store.Command, channels Channels, args [][]byte) *Denial {
	switch {
	case u.Unrestricted || cmd.Flags&store.NoAuth != 0:
		return nil
	case !u.allowed[cmd]:
		return u.deny(Command, []byte(cmd.Name))
	case cmd.Flags&store.PubSub != 0: // its "keys" are channels
		return u.checkChannels(channels, args)
	}
	return u.checkKeys(cmd, args)
}

// checkChannels allows a pattern only if the user has that very pattern.
func (u *User) checkChannels(channels Channels, args [][]byte) *Denial {
	for _, i := range channels.At.AppendIndexes(nil, len(args)) {
		name := args[i]
		if !slices.ContainsFunc(u.channels, func(glob string) bool {
			return glob == "*" || channels.Patterns && glob == string(name) || !channels.Patterns && store.Match([]byte(glob), name)
		}) {
			return u.deny(Channel, name)
		}
	}
	return nil
}

// KeepsChannels reports whether the user still has every channel that it had as old.
func (u *User) KeepsChannels(old *User) bool {
	return u.allChannels() || !slices.ContainsFunc(old.channels, func(glob string) bool { return !slices.Contains(u.channels, glob) })
}

func (u *User) checkKeys(cmd *store.Command, args [][]byte) *Denial {
	if u.allKeys() {
		return nil
	}
	for n, i := range cmd.KeyIndexes(nil, args) {
		if !u.mayUse(args[i], needs(cmd.KeyFlags(args, n))) {
			return u.deny(Key, args[i])
		}
	}
	// The keys that a pattern reaches cannot be known beforehand.
	if cmd.KeyPattern != nil && !u.readsAll() {
		if pattern := cmd.KeyPattern(args); pattern != nil {
			return u.deny(Key, pattern)
		}
	}
	return nil
}

func (u *User) readsAll() bool { return u.allKeys() || slices.Contains(u.keys, keyPattern{"*", read}) }

// mayUse wants one pattern to grant all that is needed, as Redis does.
func (u *User) mayUse(key []byte, needed access) bool {
	return slices.ContainsFunc(u.keys, func(p keyPattern) bool { return p.access&needed == needed && store.Match([]byte(p.glob), key) })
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
