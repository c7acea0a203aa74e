package dispatch

import (
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// own makes a handler of a method, for the commands that steer the Session which runs them.
func own(run func(s *Session, args [][]byte) error) command.Handler {
	return func(c command.Call, args [][]byte) error { return run(c.(*Session), args) }
}

func (d *Dispatcher) sessionFamily() command.Family {
	const (
		plain     = command.Anytime | store.NoScript
		handshake = plain | store.Fast | store.NoAuth | store.AllowBusy
	)
	return command.Family{
		Traits: command.LockFree,
		Rows: []command.Row{
			command.New("reset", 1, handshake, "connection", "Makes the connection as good as new.", own((*Session).reset)).
				With(command.Stateful | command.WhileListening | command.NotQueued),
			command.New("select", 2, command.Anytime|store.Fast, "connection", "Chooses the database of the commands that follow.", own((*Session).selectDatabase)).With(command.Stateful),
			command.New("client|reply", 3, plain, "connection", "Turns replies on or off, or skips the next.", own((*Session).setReplies)).With(command.Stateful | command.KeepsCaching),
			command.New("client|pause", -3, plain|store.Admin, "connection", "Holds all commands, or all writes, for a time.", d.clientPause).With(command.KeepsCaching),
			command.New("client|unpause", 2, plain|store.Admin, "connection", "Ends a pause.", d.clientUnpause).With(command.KeepsCaching),
		},
		Info: []command.Section{{Title: "Clients", Write: d.infoBlocking}},
	}
}

func (d *Dispatcher) infoBlocking(i *command.Info) {
	i.Int("total_blocking_keys", int64(d.Parked.Keys()))
	i.Int("total_blocking_keys_on_nokey", int64(d.Parked.NeededKeys()))
}

func (s *Session) reset([][]byte) error {
	s.replies = repliesOn
	s.d.opts.Commands.Forget(s)
	c := s.caller
	c.Select(0)
	c.ReadOnly.Store(false)
	c.Resp3.Store(false)
	c.Account.Store(nil)
	c.EditProfile(func(p *caller.Profile) { *p = caller.Profile{LibName: p.LibName, LibVersion: p.LibVersion} })
	s.out.Resp3 = false
	s.out.Simple("RESET")
	return nil
}

func (s *Session) setReplies(args [][]byte) error {
	switch {
	case command.Is(args[2], "on"):
		s.replies = repliesOn
	case command.Is(args[2], "off"):
		s.replies = repliesOff
	case !command.Is(args[2], "skip"):
		return protocol.ErrSyntax
	case s.replies != repliesOff:
		s.replies = skipNext
	}
	return command.OK(s, args)
}
