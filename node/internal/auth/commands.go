package auth

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const errNoACLFile protocol.Error = "ERR This node has no aclfile; CONFIG REWRITE keeps users in its configuration file instead"

// Family returns the commands.
func (s *Service) Family() command.Family {
	const own, admin = command.Anytime | store.NoScript, command.Anytime | store.NoScript | store.Admin
	const handshake = own | store.Fast | store.NoAuth | store.AllowBusy
	rows := []command.Row{
		command.New("auth", -2, handshake, "connection", "Logs in.", s.auth).With(command.LockFree | command.Stateful).Hiding(command.From(1)),
		command.New("acl|whoami", 2, own, "server", "Names this connection's user.", aclWhoAmI),
		command.New("acl|cat", -2, own, "server", "Lists the categories, or the commands in one.", s.aclCat),
		command.New("acl|genpass", -2, own, "server", "Returns a random password.", aclGenPass),
		command.New("acl|users", 2, admin, "server", "Names the users.", s.aclListing(func(u *acl.User) string { return u.Name })),
		command.New("acl|list", 2, admin, "server", "Gives each user's rules.", s.aclListing(userLine)),
		command.New("acl|getuser", 3, admin, "server", "Describes a user.", s.aclGetUser),
		command.New("acl|setuser", -3, admin, "server", "Makes or changes a user, on this node.", s.aclSetUser).Hiding(command.From(2)),
		command.New("acl|deluser", -3, admin, "server", "Removes users, and disconnects their clients.", s.aclDelUser),
		command.New("acl|dryrun", -4, admin, "server", "Says whether a user may run a command.", s.aclDryRun).Hiding(command.From(4)),
		command.New("acl|log", -2, admin, "server", "Lists or forgets the latest denials.", s.aclLog),
		command.New("acl|load", 2, admin, "server", "Replaces the users with those in aclfile.", s.aclLoad),
		command.New("acl|save", 2, admin, "server", "Writes the users to aclfile.", s.aclSave),
	}
	return command.Family{Rows: rows, Info: []command.Section{{Title: "Stats", Write: s.info}}, ResetStats: s.denials.ResetTotals}
}

func (s *Service) info(i *command.Info) {
	for _, denied := range [][2]string{{"auth", "auth"}, {"cmd", "command"}, {"key", "key"}, {"channel", "channel"}} {
		i.Int("acl_access_denied_"+denied[0], s.denials.Total(acl.Reason(denied[1])))
	}
}

func (s *Service) auth(c command.Call, args [][]byte) error {
	c.Out().OK()
	switch {
	case len(args) == 3:
		return s.Login(c.Caller(), args[1], args[2])
	case len(args) > 3:
		return protocol.ErrSyntax
	case !s.NeedsPassword():
		return protocol.Error("ERR AUTH <password> called without any password configured for the default user. " +
			"Are you sure your configuration is correct?")
	}
	return s.Login(c.Caller(), []byte(acl.Default), args[1])
}

func aclWhoAmI(c command.Call, _ [][]byte) error {
	c.Out().BulkString(c.Caller().UserName())
	return nil
}

func (s *Service) aclCat(c command.Call, args [][]byte) error {
	names := acl.Categories
	switch {
	case len(args) > 3:
		return protocol.ErrSyntax
	case len(args) == 3:
		category := strings.ToLower(string(args[2]))
		if !slices.Contains(acl.Categories, category) {
			return protocol.Error(fmt.Sprintf("ERR Unknown category '%.128s'", args[2]))
		}
		names = s.Commands.Names(func(spec *store.Command) bool { return slices.Contains(spec.Categories(), "@"+category) })
	}
	command.WriteList(c.Out(), names)
	return nil
}

func aclGenPass(c command.Call, args [][]byte) error {
	const maxBits = 4096
	bits, ok := int64(256), true
	if len(args) > 2 {
		bits, ok = protocol.ParseInt(args[2])
	}
	switch {
	case len(args) > 3:
		return protocol.ErrSyntax
	case !ok:
		return protocol.ErrNotInteger
	case bits < 1 || bits > maxBits:
		return protocol.Error("ERR ACL GENPASS argument must be the number of bits for the output password, a positive number up to 4096")
	}
	random := make([]byte, (bits+7)/8)
	rand.Read(random)
	c.Out().BulkString(hex.EncodeToString(random)[:(bits+3)/4])
	return nil
}

func userLine(u *acl.User) string { return "user " + u.Line() }

func listUsers(users []*acl.User, show func(*acl.User) string) (list []string) {
	for _, user := range users {
		list = append(list, show(user))
	}
	return list
}

func (s *Service) aclListing(show func(*acl.User) string) command.Handler {
	return func(c command.Call, _ [][]byte) error {
		command.WriteList(c.Out(), listUsers(s.Users().Users(), show))
		return nil
	}
}

func (s *Service) aclGetUser(c command.Call, args [][]byte) error {
	account, out := s.users.Load().Find(string(args[2])), c.Out()
	if account == nil {
		out.Null()
		return nil
	}
	d := account.User().Describe()
	root := permissionFields(d.Root)
	out.Map(3 + len(root)/2)
	out.BulkString("flags")
	out.Set(len(d.Flags))
	command.WriteStrings(out, d.Flags...)
	out.BulkString("passwords")
	command.WriteList(out, d.Hashes)
	command.WriteStrings(out, root...)
	out.BulkString("selectors")
	out.Array(len(d.Selectors))
	for _, selector := range d.Selectors {
		fields := permissionFields(selector)
		out.Map(len(fields) / 2)
		command.WriteStrings(out, fields...)
	}
	return nil
}

// permissionFields returns names and values in turn.
func permissionFields(p acl.Permissions) []string {
	fields := []string{"commands", p.Commands, "keys", p.Keys, "channels", p.Channels}
	if p.Databases != "" {
		fields = append(fields, "databases", p.Databases)
	}
	return fields
}

func (s *Service) aclSetUser(c command.Call, args [][]byte) error {
	c.Out().OK()
	return s.ChangeUsers(func(users *acl.Registry) error { return users.Set(string(args[2]), command.Texts(args[3:])) })
}

func (s *Service) aclDelUser(c command.Call, args [][]byte) error {
	return s.ChangeUsers(func(users *acl.Registry) error {
		deleted, err := users.Delete(command.Texts(args[2:]))
		c.Out().Int(int64(deleted))
		return err
	})
}

func (s *Service) aclDryRun(c command.Call, args [][]byte) error {
	account := s.users.Load().Find(string(args[2]))
	cmd, refusal := s.Commands.Resolve(args[3:], nil)
	switch {
	case account == nil:
		return protocol.Error(fmt.Sprintf("ERR User '%.128s' not found", args[2]))
	case cmd == nil:
		return protocol.Error(fmt.Sprintf("ERR Command '%.128s' not found", args[3]))
	case refusal != "":
		return refusal
	}
	if denial := account.User().Check(cmd.Spec, cmd.Channels, args[3:], c.Caller().Database()); denial != nil {
		c.Out().BulkString(denial.Full())
		return nil
	}
	return command.OK(c, args)
}

func (s *Service) aclLog(c command.Call, args [][]byte) error {
	count := int64(10)
	switch {
	case len(args) > 3:
		return protocol.ErrSyntax
	case len(args) == 3 && command.Is(args[2], "reset"):
		s.denials.Clear()
		return command.OK(c, args)
	case len(args) == 3:
		var ok bool
		if count, ok = protocol.ParseInt(args[2]); !ok {
			return protocol.ErrNotInteger
		}
	}
	entries, out := s.denials.Latest(int(min(max(count, 0), math.MaxInt32))), c.Out()
	out.Array(len(entries))
	for _, e := range entries {
		out.Map(10)
		command.WriteInt(out, "count", e.Count)
		command.WriteStrings(out, "reason", string(e.Reason), "context", e.Context, "object", e.Object, "username", e.User, "age-seconds")
		out.Double(float64(time.Since(e.Last).Milliseconds()) / 1000)
		command.WriteStrings(out, "client-info", strings.TrimSpace(e.Client))
		command.WriteInt(out, "entry-id", e.ID)
		command.WriteInt(out, "timestamp-created", e.First.UnixMilli())
		command.WriteInt(out, "timestamp-last-updated", e.Last.UnixMilli())
	}
	return nil
}

func (s *Service) aclLoad(c command.Call, _ [][]byte) error {
	if s.Config.Current().ACLFile == "" {
		return errNoACLFile
	}
	c.Out().OK()
	if err := s.ChangeUsers(s.loadUsers); err != nil {
		return errors.New(strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	return nil
}

func (s *Service) aclSave(c command.Call, _ [][]byte) error {
	file := s.Config.Current().ACLFile
	if file == "" {
		return errNoACLFile
	}
	c.Out().OK()
	return renameio.WriteFile(file, []byte(strings.Join(listUsers(s.Users().OwnUsers(), userLine), "\n")+"\n"), 0o600)
}
