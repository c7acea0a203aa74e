package server

import (
	"cmp"
	"fmt"
	"os"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// guestBuffer bounds the waiting input, and the unread output, of a client that has not logged in.
const guestBuffer = 256 << 10

const (
	errNoAuth    protocol.Error = "NOAUTH Authentication required."
	errWrongPass protocol.Error = "WRONGPASS invalid username-password pair or user is disabled."
)

// openUsers makes the registry of users, once all commands are known.
func (s *Server) openUsers() error {
	specs := make([]*store.Command, len(s.commands.rows))
	for i, cmd := range s.commands.rows {
		specs[i] = cmd.spec
	}
	live := s.opts.Config
	users := acl.NewRegistry(specs, func() string { return live.Current().ACLPubSubDefault })
	if err := s.loadUsers(users); err != nil {
		return err
	}
	required := live.Current().RequirePass
	if required != "" && users.Login(acl.Default, required) == nil {
		s.opts.Logger.Warn("requirepass does not let clients in: the default user's own rules override it")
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

func (s *Server) loadUsers(users *acl.Registry) error {
	cfg := s.opts.Config.Current()
	source, lines := "among the user lines", []string(nil)
	for _, user := range cfg.Users {
		lines = append(lines, "user "+user)
	}
	if cfg.ACLFile != "" {
		content, err := os.ReadFile(cfg.ACLFile)
		if err != nil {
			return fmt.Errorf("aclfile: %w", err)
		}
		source, lines = cfg.ACLFile, config.SplitLines(content)
	}
	if err := users.Load(lines, cfg.RequirePass); err != nil {
		return fmt.Errorf("%s, %w", source, err)
	}
	return nil
}

// Authenticate reports whether a login may run INFO. An empty user is the default one.
func (s *Server) Authenticate(user, password string) bool {
	users := s.users.Load()
	if users == nil {
		return false
	}
	account := users.Login(cmp.Or(user, acl.Default), password)
	return account != nil && account.User().Check(s.commands.byName["info"].spec, nil) == nil
}

// user returns the rules under which the client acts, or nil if it must log in.
func (c *Conn) user() *acl.User {
	if account := c.account.Load(); account != nil {
		return account.User()
	}
	standard := c.server.users.Load().Standard()
	if user := standard.User(); user.Open() {
		c.account.CompareAndSwap(nil, standard)
		return user
	}
	return nil
}

func (c *Conn) userName() string {
	if account := c.account.Load(); account != nil {
		return account.User().Name
	}
	return acl.Default
}

// forbidden returns why the client may not run a command, or "". context is where it
// stands: toplevel, multi or lua.
func (c *Conn) forbidden(cmd *command, args [][]byte, context string) protocol.Error {
	user := c.user()
	if user == nil {
		if cmd.spec.Flags&store.NoAuth == 0 {
			return errNoAuth
		}
		return ""
	}
	if user.Unrestricted {
		return ""
	}
	denial := user.Check(cmd.spec, args)
	if denial == nil {
		return ""
	}
	c.logDenial(*denial, context)
	if context == "lua" {
		return protocol.Error("ERR ACL failure in script: " + denial.Brief())
	}
	return protocol.Error("NOPERM " + denial.Brief())
}

func (c *Conn) logDenial(denial acl.Denial, context string) {
	now := time.Now()
	c.server.denials.Add(denial, context, c.describe(now), now, c.server.opts.Config.Current().ACLLogMaxLen)
}

// vetCall is asked before each command that a script runs.
func (c *Conn) vetCall(args [][]byte) error {
	if user := c.user(); user != nil && user.Unrestricted && !c.server.monitors.any() {
		return nil
	}
	cmd, refusal := c.server.commands.resolve(args, nil)
	if refusal == "" {
		refusal = c.forbidden(cmd, args, "lua")
	}
	if refusal != "" {
		return refusal
	}
	c.server.monitors.show(cmd, args, "lua")
	return nil
}

func (c *Conn) login(name, password []byte) error {
	account := c.server.users.Load().Login(string(name), string(password))
	if account == nil {
		c.logDenial(acl.WrongPassword(name), "toplevel")
		return errWrongPass
	}
	c.account.Store(account)
	return nil
}

func auth(c *Conn, args [][]byte) error {
	c.Out().OK()
	switch {
	case len(args) == 3:
		return c.login(args[1], args[2])
	case len(args) > 3:
		return protocol.ErrSyntax
	case c.server.users.Load().Standard().User().Open():
		return protocol.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	return c.login([]byte(acl.Default), args[1])
}

// changeUsers runs change, and then disconnects the clients of deleted users, and
// the subscribers of users that have lost a channel.
func (s *Server) changeUsers(change func(*acl.Registry) error) error {
	users, before := s.users.Load(), map[string]*acl.User{}
	for _, user := range users.Users() {
		before[user.Name] = user
	}
	if err := change(users); err != nil {
		return err
	}
	s.kill(func(c *Conn) bool {
		account := c.account.Load()
		if account == nil {
			return false
		}
		old := before[account.User().Name]
		return account.Deleted() || c.subs.Active() && old != nil && !account.User().KeepsChannels(old)
	})
	return nil
}
