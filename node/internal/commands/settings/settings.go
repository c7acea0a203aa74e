// Package settings holds the commands that concern the process: CONFIG, INFO, TIME, SHUTDOWN and DEBUG.
package settings

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Parts are what the commands use.
type Parts struct {
	Config   *config.Live
	Store    *store.Store
	Commands *command.Table
	Auth     *auth.Service
	Logger   *slog.Logger
	// Shutdown must begin to stop the node, and not wait.
	Shutdown func()
}

// Family returns the commands.
func Family(f Parts) command.Family {
	everywhere := []string{"request_policy:all_nodes", "response_policy:all_succeeded"}
	const admin = command.Anytime | store.NoScript | store.Admin
	return command.Family{Info: f.sections(), Rows: []command.Row{
		command.New("time", 1, command.Anytime|store.Fast, "server", "Returns the node's clock.", tellTime).With(command.LockFree),
		command.New("info", -1, command.Anytime|store.Dangerous, "server", "Reports the node's state and counters.", f.info),
		command.New("shutdown", -1, admin|store.NoMulti|store.AllowBusy, "server", "Stops the node as SIGTERM does.", f.shutdown),
		command.New("config|get", -3, admin, "server", "Returns the settings that match patterns.", f.configGet),
		command.New("config|set", -4, admin, "server", "Changes settings, all or none.", f.configSet).Tipped(everywhere...).Hiding(config.IsSecretArgument),
		command.New("config|resetstat", 2, admin, "server", "Sets INFO's counters to zero.", f.configResetStat).Tipped(everywhere...),
		command.New("config|rewrite", 2, admin, "server", "Writes the settings in force to the node's file.", f.configRewrite),
		command.New("debug|digest", 2, admin, "server", "Returns a digest of all keys, values and deadlines.", f.debugDigest),
	}}
}

func tellTime(c command.Call, _ [][]byte) error {
	now, out := time.Now(), c.Out()
	out.Array(2)
	out.BulkInt(now.Unix())
	out.BulkInt(int64(now.Nanosecond()) / int64(time.Microsecond))
	return nil
}

func (f Parts) shutdown(c command.Call, args [][]byte) error {
	for _, arg := range args[1:] {
		switch {
		case command.Is(arg, "nosave"), command.Is(arg, "now"), command.Is(arg, "force"):
		case command.Is(arg, "save") && f.Config.Current().AppendOnly:
		case command.Is(arg, "save"):
			return errors.New("this node keeps no data on disk (appendonly is no), so it cannot SAVE")
		case command.Is(arg, "abort"):
			return protocol.Error("ERR No shutdown in progress.")
		default:
			return protocol.ErrSyntax
		}
	}
	f.Logger.Info("shutdown requested", "client", c.Caller().RemoteAddr().String())
	f.Shutdown()
	// Success has no reply: the connection closes along with the node.
	c.Block(func(ctx context.Context) error {
		<-ctx.Done()
		c.Caller().Quit()
		return nil
	})
	return nil
}

func (f Parts) configGet(c command.Call, args [][]byte) error {
	settings := f.Config.Get(command.Texts(args[2:])...)
	c.Out().Map(len(settings))
	for _, setting := range settings {
		command.WriteStrings(c.Out(), setting.Name, setting.Value)
	}
	return nil
}

func (f Parts) configSet(c command.Call, args [][]byte) error {
	if len(args)%2 != 0 {
		return protocol.ErrSyntax
	}
	var changes []config.Setting
	for pair := range slices.Chunk(args[2:], 2) {
		changes = append(changes, config.Setting{Name: string(pair[0]), Value: string(pair[1])})
	}
	c.Out().OK()
	return f.Config.Set(changes...)
}

func (f Parts) debugDigest(c command.Call, _ [][]byte) error {
	if busy := f.Store.Busy(store.ManySlots); busy != "" {
		return busy
	}
	c.Out().Simple(f.Store.Digest(time.Now().UnixMilli()))
	return nil
}

func (f Parts) configResetStat(c command.Call, args [][]byte) error {
	f.Commands.ResetStats()
	f.Store.ResetStats()
	return command.OK(c, args)
}

func (f Parts) configRewrite(c command.Call, _ [][]byte) error {
	c.Out().OK()
	return f.Config.Rewrite(f.Auth.ConfigLines())
}

func (f Parts) info(c command.Call, args [][]byte) error {
	c.Out().Verbatim(f.Commands.InfoTextFor(c.Caller().Proxied, command.Texts(args[1:])...))
	return nil
}
