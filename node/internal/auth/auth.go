// Package auth knows who each caller is and what it may run. It holds AUTH and the ACL commands.
package auth

import (
	"bytes"
	"cmp"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const (
	errNoAuth    protocol.Error = "NOAUTH Authentication required."
	errWrongPass protocol.Error = "WRONGPASS invalid username-password pair or user is disabled."
	errUnvetted  protocol.Error = "LOADING This node has yet to hear from its cluster whether the user still exists"
)

// Context is where a command stands, as ACL LOG names it.
type Context string

// The contexts.
const (
	TopLevel Context = "toplevel"
	InMulti  Context = "multi"
	InScript Context = "lua"
)

// Service holds a node's users. Its exported fields must be set before Open.
type Service struct {
	Config   *config.Live
	Commands *command.Table
	Callers  caller.Directory
	Logger   *slog.Logger
	// Informed, if set, reports whether the node has heard what its cluster says of users. It must be quick.
	Informed func() bool

	users    atomic.Pointer[acl.Registry] // nil until Open
	denials  acl.Log
	visitors visitors
}

// Open reads the users, once all commands are known.
func (s *Service) Open() error {
	var specs []*store.Command
	for _, cmd := range s.Commands.All() {
		specs = append(specs, cmd.Spec)
	}
	live := s.Config
	users := acl.NewRegistry(acl.Vocabulary{
		Commands: specs, Absent: command.Absent(),
		AllChannels: func() bool { return live.Current().ACLPubSubDefault == "allchannels" },
	})
	if err := s.loadUsers(users); err != nil {
		return err
	}
	required := live.Current().RequirePass
	if required != "" && users.Login(acl.Default, required) == nil {
		s.Logger.Warn("requirepass does not let clients in: the default user's own rules override it")
	}
	live.OnChange(func(cfg *config.Config) {
		if cfg.RequirePass != required {
			required = cfg.RequirePass
			users.Require(required)
		}
	})
	s.users.Store(users)
	return nil
}

func (s *Service) loadUsers(users *acl.Registry) error {
	cfg := s.Config.Current()
	lines, err := cfg.UserLines()
	if err != nil {
		return err
	}
	if err := users.Load(lines, cfg.RequirePass); err != nil {
		return err
	}
	if names := users.AbsentNames(); len(names) > 0 {
		s.Logger.Warn("ACL rules for these commands have no effect, as Shoal does not have them", "commands", names)
	}
	return nil
}

// MayRun reports whether a login may run a command without arguments, such as "cluster|keys". An empty user is the default one.
func (s *Service) MayRun(user, password, name string) bool {
	users := s.users.Load()
	if users == nil {
		return false
	}
	account := users.Login(cmp.Or(user, acl.Default), password)
	words := bytes.Split([]byte(name), []byte("|"))
	return account != nil && account.User().Check(s.Commands.Named(name).Spec, acl.Channels{}, words, 0) == nil
}

// User returns the rules under which the client acts, or nil if it must log in.
func (s *Service) User(c *caller.Caller) *acl.User {
	if account := c.Account.Load(); account != nil {
		return account.User()
	}
	standard := s.users.Load().Standard()
	if user := standard.User(); user.Open() {
		c.Account.CompareAndSwap(nil, standard)
		return user
	}
	return nil
}

// Forbidden returns why a caller may not run a command in a database, or "".
func (s *Service) Forbidden(c *caller.Caller, cmd *command.Command, args [][]byte, database int, context Context) protocol.Error {
	user := s.User(c)
	if user == nil {
		if cmd.Spec.Flags&store.NoAuth == 0 {
			return errNoAuth
		}
		return ""
	}
	if s.isUnvetted(user) && !isHarmless(cmd.Spec) {
		return errUnvetted
	}
	if user.Unrestricted {
		return ""
	}
	denial := user.Check(cmd.Spec, cmd.Channels, args, database)
	if denial == nil {
		return ""
	}
	s.logDenial(c, *denial, context)
	if context == InScript {
		return protocol.Error("ERR ACL failure in script: " + denial.Brief())
	}
	return protocol.Error("NOPERM " + denial.Brief())
}

// isUnvetted reports whether the cluster may have deleted a user, for all that this node knows. It cannot delete the default one.
func (s *Service) isUnvetted(user *acl.User) bool {
	return user.Name != acl.Default && s.Informed != nil && !s.Informed()
}

// isHarmless picks the commands that a probe needs, or a script that starts nodes in turn and waits for each.
func isHarmless(spec *store.Command) bool {
	if spec.Group == "connection" {
		return spec.Flags&store.Admin == 0
	}
	return slices.Contains([]string{"info", "cluster|info", "cluster|myid", "cluster|nodes"}, spec.Name)
}

func (s *Service) logDenial(c *caller.Caller, denial acl.Denial, context Context) {
	now := time.Now()
	s.denials.Add(denial, string(context), c.Describe(now), now, s.Config.Current().ACLLogMaxLen)
}

// Login makes a caller act as a user.
func (s *Service) Login(c *caller.Caller, name, password []byte) error {
	account := s.users.Load().Login(string(name), string(password))
	if account == nil {
		s.logDenial(c, acl.WrongPassword(name), TopLevel)
		return errWrongPass
	}
	c.Account.Store(account)
	return nil
}

// ChangeUsers runs change, and then disconnects the clients of deleted users, and
// those who listen to a channel that their user has lost.
func (s *Service) ChangeUsers(change func(*acl.Registry) error) error {
	users, before := s.users.Load(), map[string]*acl.User{}
	for _, user := range users.Users() {
		before[user.Name] = user
	}
	if err := change(users); err != nil {
		return err
	}
	caller.Kill(s.Callers, func(c *caller.Caller) bool {
		account := c.Account.Load()
		if account == nil {
			return false
		}
		user := account.User()
		return account.Deleted() || user != before[user.Name] && c.ListensBeyond(user)
	})
	return nil
}

// Users returns the node's users, or nil before Open. Change them with ChangeUsers.
func (s *Service) Users() *acl.Registry { return s.users.Load() }

// NeedsPassword reports whether the default user has one.
func (s *Service) NeedsPassword() bool { return !s.users.Load().Standard().User().Open() }

// Knows reports whether a user exists.
func (s *Service) Knows(name string) bool { return s.users.Load().Find(name) != nil }

// ConfigLines returns the user lines for CONFIG REWRITE, which are none if an aclfile has the users.
func (s *Service) ConfigLines() []string {
	cfg := s.Config.Current()
	if cfg.ACLFile != "" {
		return nil
	}
	// A default user that requirepass describes is left to follow it.
	plain := s.users.Load().Plain(cfg.RequirePass).Line()
	return slices.DeleteFunc(listUsers(s.Users().OwnUsers(), (*acl.User).Line), func(line string) bool { return line == plain })
}
