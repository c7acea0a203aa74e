package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

func adminCommands() []Command {
	const admin = anytime | store.NoScript | store.Admin
	return []Command{
		row("time", 1, anytime|store.Fast, "server", "Returns the node's clock.", tellTime),
		row("info", -1, anytime|store.Dangerous, "server", "Reports the node's state and counters.", info),
		row("shutdown", -1, admin|store.NoMulti|store.AllowBusy, "server", "Stops the node as SIGTERM does.", shutdown),
		row("config|get", -3, admin, "server", "Returns the settings that match patterns.", configGet),
		row("config|set", -4, admin, "server", "Changes settings, all or none.", configSet),
		row("config|resetstat", 2, admin, "server", "Sets INFO's counters to zero.", configResetStat),
		row("config|rewrite", 2, admin, "server", "Writes the settings in force to the node's file.", configRewrite),
		row("debug|digest", 2, admin, "server", "Returns a digest of all keys, values and deadlines.", debugDigest),
	}
}

func tellTime(c *Conn, _ [][]byte) error {
	now, out := time.Now(), c.Out()
	out.Array(2)
	out.BulkInt(now.Unix())
	out.BulkInt(int64(now.Nanosecond()) / int64(time.Microsecond))
	return nil
}

func shutdown(c *Conn, args [][]byte) error {
	for _, arg := range args[1:] {
		switch {
		case is(arg, "nosave"), is(arg, "now"), is(arg, "force"):
		case is(arg, "save") && c.server.opts.Config.Current().AppendOnly:
		case is(arg, "save"):
			return errors.New("this node keeps no data on disk (appendonly is no), so it cannot SAVE")
		case is(arg, "abort"):
			return protocol.Error("ERR No shutdown in progress.")
		default:
			return protocol.ErrSyntax
		}
	}
	c.server.opts.Logger.Info("shutdown requested", "client", c.socket.RemoteAddr().String())
	c.server.opts.Shutdown()
	// Success has no reply: the connection closes along with the node.
	c.suspend(forPermission, func(ctx context.Context) {
		<-ctx.Done()
		c.quitting.Store(true)
	})
	return nil
}

func configGet(c *Conn, args [][]byte) error {
	settings := c.server.opts.Config.Get(texts(args[2:])...)
	c.Out().Map(len(settings))
	for _, setting := range settings {
		writeStrings(c.Out(), setting.Name, setting.Value)
	}
	return nil
}

func configSet(c *Conn, args [][]byte) error {
	if len(args)%2 != 0 {
		return protocol.ErrSyntax
	}
	var changes []config.Setting
	for pair := range slices.Chunk(args[2:], 2) {
		changes = append(changes, config.Setting{Name: string(pair[0]), Value: string(pair[1])})
	}
	c.run.timesEach = true // for the rest of the batch, in case SLOWLOG now wants that
	c.Out().OK()
	return c.server.opts.Config.Set(changes...)
}

func configResetStat(c *Conn, args [][]byte) error {
	c.server.stats.reset(c.server.commands.rows)
	c.server.opts.Store.ResetStats()
	c.server.leases.ResetStats()
	c.server.denials.ResetTotals()
	c.server.meters.resetSlots()
	return replyOK(c, args)
}

func configRewrite(c *Conn, _ [][]byte) error {
	var lines []string
	if cfg, users := c.server.opts.Config.Current(), c.server.users.Load(); cfg.ACLFile == "" {
		// A default user that requirepass describes is left to follow it.
		plain := users.Plain(cfg.RequirePass).Line()
		lines = slices.DeleteFunc(c.server.listUsers((*acl.User).Line), func(line string) bool { return line == plain })
	}
	c.Out().OK()
	return c.server.opts.Config.Rewrite(lines)
}

func debugDigest(c *Conn, _ [][]byte) error {
	c.Out().Simple(c.server.opts.Store.Digest(time.Now().UnixMilli()))
	return nil
}
