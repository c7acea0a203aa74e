package dispatch

import (
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// This file is the owner's side of a proxy port: what a Session does besides,
// when its requests come from an entry node. Package forward has the protocol.

const (
	errScriptScope protocol.Error = "CROSSSLOT In database 0 a script may use only the slot of the keys that it declares. " +
		"Declare its keys and give them one {hash tag}, or SELECT a database above 0"
	errScriptFlush protocol.Error = "CROSSSLOT FLUSHALL concerns every shard, and a script runs on one. Send it outside the script"
)

type forwarded struct {
	refusal string        // the answer to every request, until the entry node resumes
	timeout time.Duration // if set, it replaces that of the next request
	// slot and served describe the latest command of the store's.
	slot   int
	served *slots.Set
}

// NewForwardedSession is NewSession for a client of another node's proxy port, or of this one's.
func (d *Dispatcher) NewForwardedSession(id int64, link caller.Link) *Session {
	s := d.NewSession(id, link)
	s.forwarded = &forwarded{served: new(slots.Set)}
	s.caller.Proxied, s.caller.Forwarded, s.caller.Store.Roaming = true, true, true
	return s
}

// takeOrder reports whether a request that is being queued is an order.
func (s *Session) takeOrder(r *request) bool {
	r.order, r.args = forward.OrderOf(r.args)
	if r.order == forward.Setup && len(r.args) > 0 {
		r.cmd, r.refusal = s.d.opts.Commands.Resolve(r.args, nil)
	}
	return r.order != ""
}

// obey carries out an order. It returns false if it must be tried again after a wait.
func (s *Session) obey(r *request) (done bool) {
	f := s.forwarded
	var err error
	switch {
	case r.order == forward.Resume:
		if f.refusal = ""; s.txn != nil {
			s.discard()
		}
	case r.order == forward.Served && f.refusal != "":
		forward.Refuse(s.Out(), f.refusal)
	case r.order == forward.Served:
		forward.WriteServed(s.Out(), f.served)
	case r.order == forward.GiveWay: // it has done its work by arriving
	case r.order == forward.Invalidate:
		s.caller.Push([]byte(">2\r\n$10\r\ninvalidate\r\n_\r\n"), nil, 0)
	case len(r.args) == 0:
		err = protocol.ErrSyntax
	case r.order == forward.User:
		err = s.d.opts.Auth.Assume(s.caller, string(r.args[0]))
	case r.order == forward.Setup:
		err = s.setUp(r)
	case r.order == forward.Timeout:
		ms, _ := protocol.ParseInt(r.args[0])
		f.timeout = milliseconds(max(ms, 1))
	case r.order == forward.Await:
		return f.refusal != "" || s.awaitSlot(r)
	default:
		err = protocol.ErrSyntax
	}
	if err != nil {
		f.refusal = command.ErrorText(err)
	}
	return true
}

// setUp runs a command of the entry node's own, which the client's ACL rules do not concern.
func (s *Session) setUp(r *request) error {
	if r.refusal != "" {
		return r.refusal
	}
	s.leave()
	if !r.cmd.Stored {
		return s.runInto(new(protocol.Writer), r.cmd, r.args)
	}
	// It loads a script. If that fails, so does the request that names it.
	s.enter()
	s.caller.Store.Exec(r.cmd.Spec, r.args, store.NoSlot, s.pass.env, new(protocol.Writer))
	return nil
}

func (s *Session) awaitSlot(r *request) (done bool) {
	slot, _ := protocol.ParseInt(r.args[0])
	probe := request{cmd: s.d.watch, slot: int(uint64(slot) % slots.Count)}
	return s.admit(&probe) != admission{}
}

// diverted answers a request that follows one which was refused, and reports whether it did.
func (s *Session) diverted() bool {
	if s.forwarded == nil || s.forwarded.refusal == "" {
		return false
	}
	forward.Refuse(s.Out(), s.forwarded.refusal)
	return true
}

// scoped reports whether the caller's scripts need checkScope.
func (s *Session) scoped() bool { return s.forwarded != nil && s.caller.Database() == 0 }

// checkScope keeps a script in database 0 to one slot, also if this shard has the other too.
// Otherwise it would see a part of the database, and break when the cluster grows.
func (s *Session) checkScope(cmd *command.Command, args [][]byte) protocol.Error {
	if !cmd.UsesData {
		return ""
	}
	if !cmd.Keyed {
		return errScriptScope
	}
	for _, i := range cmd.Spec.KeyIndexes(nil, args) {
		if slots.Of(args[i]) != s.forwarded.slot {
			return errScriptScope
		}
	}
	return ""
}

// timeoutOf returns how long a command may block. One that has waited at another owner has less left.
func (s *Session) timeoutOf(block *store.Block) time.Duration {
	if f := s.forwarded; f != nil && f.timeout > 0 {
		return f.timeout
	}
	return block.Timeout
}

// handBack answers a parked request that was woken. It keeps its place in line until the entry node sends it again.
func (s *Session) handBack() {
	forward.Refuse(s.Out(), forward.Woken)
	if s.batch.next++; !s.Pending() {
		s.batch.empty()
	}
}
