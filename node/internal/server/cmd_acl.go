package server

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

const errNoACLFile protocol.Error = "ERR This node has no aclfile; CONFIG REWRITE keeps users in its configuration file instead"

func aclCommands() []Command {
	const own, admin = anytime | store.NoScript, anytime | store.NoScript | store.Admin
	return []Command{
		row("acl|whoami", 2, own, "server", "Names this connection's user.", aclWhoAmI),
		row("acl|cat", -2, own, "server", "Lists the categories, or the commands in one.", aclCat),
		row("acl|genpass", -2, own, "server", "Returns a random password.", aclGenPass),
		row("acl|users", 2, admin, "server", "Names the users.", aclListing(func(u *acl.User) string { return u.Name })),
		row("acl|list", 2, admin, "server", "Gives each user's rules.", aclListing(userLine)),
		row("acl|getuser", 3, admin, "server", "Describes a user.", aclGetUser),
		row("acl|setuser", -3, admin, "server", "Makes or changes a user, on this node.", aclSetUser),
		row("acl|deluser", -3, admin, "server", "Removes users, and disconnects their clients.", aclDelUser),
		row("acl|dryrun", -4, admin, "server", "Says whether a user may run a command.", aclDryRun),
		row("acl|log", -2, admin, "server", "Lists or forgets the latest denials.", aclLog),
		row("acl|load", 2, admin, "server", "Replaces the users with those in aclfile.", aclLoad),
		row("acl|save", 2, admin, "server", "Writes the users to aclfile.", aclSave),
	}
}

func texts(args [][]byte) []string {
	list := make([]string, len(args))
	for i, arg := range args {
		list[i] = string(arg)
	}
	return list
}

func writeList(out *protocol.Writer, list []string) {
	out.Array(len(list))
	writeStrings(out, list...)
}

func aclWhoAmI(c *Conn, _ [][]byte) error {
	c.Out().BulkString(c.userName())
	return nil
}

func aclCat(c *Conn, args [][]byte) error {
	names := acl.Categories
	switch {
	case len(args) > 3:
		return protocol.ErrSyntax
	case len(args) == 3:
		category := strings.ToLower(string(args[2]))
		if !slices.Contains(acl.Categories, category) {
			return protocol.Error(fmt.Sprintf("ERR Unknown category '%.128s'", args[2]))
		}
		names = c.server.commands.names(func(spec *store.Command) bool { return slices.Contains(spec.Categories(), "@"+category) })
	}
	writeList(c.Out(), names)
	return nil
}

func aclGenPass(c *Conn, args [][]byte) error {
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

func (s *Server) listUsers(show func(*acl.User) string) (list []string) {
	for _, user := range s.users.Load().Users() {
		list = append(list, show(user))
	}
	return list
}

func aclListing(show func(*acl.User) string) func(*Conn, [][]byte) error {
	return func(c *Conn, _ [][]byte) error {
		writeList(c.Out(), c.server.listUsers(show))
		return nil
	}
}

func aclGetUser(c *Conn, args [][]byte) error {
	account, out := c.server.users.Load().Find(string(args[2])), c.Out()
	if account == nil {
		out.Null()
		return nil
	}
	d := account.User().Describe()
	out.Map(6)
	out.BulkString("flags")
	out.Set(len(d.Flags))
	writeStrings(out, d.Flags...)
	out.BulkString("passwords")
	writeList(out, d.Hashes)
	writeStrings(out, "commands", d.Commands, "keys", d.Keys, "channels", d.Channels, "selectors")
	out.Array(0)
	return nil
}

func aclSetUser(c *Conn, args [][]byte) error {
	c.Out().OK()
	return c.server.changeUsers(func(users *acl.Registry) error { return users.Set(string(args[2]), texts(args[3:])) })
}

func aclDelUser(c *Conn, args [][]byte) error {
	return c.server.changeUsers(func(users *acl.Registry) error {
		deleted, err := users.Delete(texts(args[2:]))
		c.Out().Int(int64(deleted))
		return err
	})
}

func aclDryRun(c *Conn, args [][]byte) error {
	account := c.server.users.Load().Find(string(args[2]))
	cmd, refusal := c.server.commands.resolve(args[3:], nil)
	switch {
	case account == nil:
		return protocol.Error(fmt.Sprintf("ERR User '%.128s' not found", args[2]))
	case cmd == nil:
		return protocol.Error(fmt.Sprintf("ERR Command '%.128s' not found", args[3]))
	case refusal != "":
		return refusal
	}
	if denial := account.User().Check(cmd.spec, args[3:]); denial != nil {
		c.Out().BulkString(denial.Full())
		return nil
	}
	return replyOK(c, args)
}

func aclLog(c *Conn, args [][]byte) error {
	count := int64(10)
	switch {
	case len(args) > 3:
		return protocol.ErrSyntax
	case len(args) == 3 && is(args[2], "reset"):
		c.server.denials.Clear()
		return replyOK(c, args)
	case len(args) == 3:
		var ok bool
		if count, ok = protocol.ParseInt(args[2]); !ok {
			return protocol.ErrNotInteger
		}
	}
	entries, out := c.server.denials.Latest(int(min(max(count, 0), math.MaxInt32))), c.Out()
	out.Array(len(entries))
	for _, e := range entries {
		out.Map(10)
		writeInt(out, "count", e.Count)
		writeStrings(out, "reason", string(e.Reason), "context", e.Context, "object", e.Object, "username", e.User, "age-seconds")
		out.Double(float64(time.Since(e.Last).Milliseconds()) / 1000)
		writeStrings(out, "client-info", strings.TrimSpace(e.Client))
		writeInt(out, "entry-id", e.ID)
		writeInt(out, "timestamp-created", e.First.UnixMilli())
		writeInt(out, "timestamp-last-updated", e.Last.UnixMilli())
	}
	return nil
}

func aclLoad(c *Conn, _ [][]byte) error {
	if c.server.opts.Config.Current().ACLFile == "" {
		return errNoACLFile
	}
	c.Out().OK()
	return c.server.changeUsers(c.server.loadUsers)
}

func aclSave(c *Conn, _ [][]byte) error {
	file := c.server.opts.Config.Current().ACLFile
	if file == "" {
		return errNoACLFile
	}
	c.Out().OK()
	return renameio.WriteFile(file, []byte(strings.Join(c.server.listUsers(userLine), "\n")+"\n"), 0o600)
}
