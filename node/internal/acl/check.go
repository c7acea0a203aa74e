package acl

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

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

// Check returns nil if the user may run cmd with args, whose number it accepts.
func (u *User) Check(cmd *store.Command, args [][]byte) *Denial {
	switch {
	case u.Unrestricted || cmd.Flags&store.NoAuth != 0:
		return nil
	case !u.allowed[cmd]:
		return u.deny(Command, []byte(cmd.Name))
	}
	switch cmd.Name {
	case "publish", "spublish":
		return u.checkChannels(args[1:2], false)
	case "subscribe", "ssubscribe":
		return u.checkChannels(args[1:], false)
	case "psubscribe":
		return u.checkChannels(args[1:], true)
	case "client|tracking": // BCAST would tell the names of all keys
		if !u.readsAll() && slices.ContainsFunc(args[3:], func(arg []byte) bool { return isOption(arg, "bcast") }) {
			return u.deny(Key, []byte("*"))
		}
	case "sunsubscribe": // its "keys" are channels
		return nil
	}
	return u.checkKeys(cmd, args)
}

// checkChannels allows a pattern only if the user has that very pattern.
func (u *User) checkChannels(names [][]byte, arePatterns bool) *Denial {
	for _, name := range names {
		if !slices.ContainsFunc(u.channels, func(glob string) bool {
			return glob == "*" || arePatterns && glob == string(name) || !arePatterns && store.Match([]byte(glob), name)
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
	for _, i := range cmd.KeyIndexes(nil, args) {
		if !u.mayUse(args[i], needs(cmd, args, i)) {
			return u.deny(Key, args[i])
		}
	}
	// SORT's patterns reach keys that cannot be known beforehand.
	if strings.HasPrefix(cmd.Name, "sort") && !u.readsAll() {
		for i := 2; i+1 < len(args); i++ {
			if (isOption(args[i], "by") || isOption(args[i], "get")) && bytes.ContainsRune(args[i+1], '*') {
				return u.deny(Key, args[i+1])
			}
		}
	}
	return nil
}

func (u *User) readsAll() bool { return u.allKeys() || slices.Contains(u.keys, keyPattern{"*", read}) }

func isOption(arg []byte, word string) bool { return bytes.EqualFold(arg, []byte(word)) }

// mayUse wants one pattern to grant all that is needed, as Redis does.
func (u *User) mayUse(key []byte, needed access) bool {
	return slices.ContainsFunc(u.keys, func(p keyPattern) bool { return p.access&needed == needed && store.Match([]byte(p.glob), key) })
}

func set(names string) map[string]bool {
	members := map[string]bool{}
	for name := range strings.FieldsSeq(names) {
		members[name] = true
	}
	return members
}

var (
	// blindWrites tell nothing of a value but its size or presence.
	blindWrites = set(`append del unlink mset msetnx msetex psetex setex setnx setrange restore
		expire expireat pexpire pexpireat persist hset hmset hsetnx hsetex hdel hexpire hexpireat hpexpire hpexpireat hpersist
		lpush lpushx rpush rpushx linsert lset lrem ltrim sadd srem zrem zremrangebylex zremrangebyrank zremrangebyscore
		geoadd pfadd xadd xdel xtrim xack xsetid lease.set lease.extend lease.release`)
	// destinations holds the place of the one key that a command writes; it only reads the others.
	destinations = map[string]int{
		"sdiffstore": 1, "sinterstore": 1, "sunionstore": 1, "zdiffstore": 1, "zinterstore": 1, "zunionstore": 1,
		"zrangestore": 1, "geosearchstore": 1, "bitop": 2, "copy": 2,
	}
	// moves take from their first key, and only add to their second.
	moves = set("rename renamenx lmove blmove rpoplpush brpoplpush smove")
)

// needs returns the access that a command must have to the key at args[i].
func needs(cmd *store.Command, args [][]byte, i int) access {
	has := func(from int, word string) bool {
		return slices.ContainsFunc(args[from:], func(arg []byte) bool { return isOption(arg, word) })
	}
	switch name := cmd.Name; {
	case cmd.Flags&store.ReadOnly != 0, destinations[name] != 0 && destinations[name] != i:
		return read
	case blindWrites[name], destinations[name] == i, moves[name] && i == 2, name == "zadd" && !has(2, "incr"):
		return write
	case name == "set" && !has(3, "get") && !has(3, "ifeq") && !has(3, "ifne") && !has(3, "ifdeq") && !has(3, "ifdne"):
		return write
	}
	return read | write
}
