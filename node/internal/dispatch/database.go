package dispatch

import (
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// This file is SELECT, and how a database other than 0 routes a request.

const (
	errNoDatabase     protocol.Error = "ERR DB index is out of range"
	errSelectOnPort   protocol.Error = "ERR SELECT is not allowed in cluster mode"
	errSelectInScript protocol.Error = "ERR A script cannot change its database in a cluster"

	errCrossDatabase = "CROSSSLOT A transaction cannot use several databases in a cluster"
	errNotSelected   = "ERR The command was queued for a database that could not be selected"
)

// databases returns how many the caller is offered.
func (s *Session) databases() int {
	if s.d.clustered && !s.caller.Proxied {
		return 1
	}
	return s.d.databases
}

// parseDatabase reads the argument of a SELECT.
func (s *Session) parseDatabase(index []byte) (int, error) {
	switch n, ok := protocol.ParseInt(index); {
	case !ok:
		return 0, protocol.ErrNotInteger
	case 0 <= n && n < int64(s.databases()):
		return int(n), nil
	case n != int64(int32(n)):
		return 0, protocol.Error("ERR value is out of range, value must between -2147483648 and 2147483647")
	case s.d.clustered && !s.caller.Proxied:
		return 0, errSelectOnPort
	}
	return 0, errNoDatabase
}

func (s *Session) selectDatabase(args [][]byte) error {
	database, err := s.parseDatabase(args[1])
	if err != nil {
		return err
	}
	if unit := s.caller.Store; s.d.clustered && unit.InScript() && database != unit.Database() {
		return errSelectInScript
	}
	s.caller.Select(database)
	return command.OK(s, args)
}

// database returns the one in which the next request is to run.
func (s *Session) database() int {
	if s.txn != nil {
		return s.txn.database
	}
	return s.caller.Store.Database()
}

// relocate routes a request by its database, in place of its keys. Queue cannot, since a SELECT may still come first.
func (r *request) relocate(database int) {
	if r.cmd == nil || !r.cmd.UsesDatabase {
		return
	}
	r.slot, r.database = store.DatabaseSlot(database), database
	if r.refusal == protocol.ErrCrossSlot {
		r.refusal = ""
	}
}

// followDatabase notes the database of a request that is queued, or the one that it will select.
func (s *Session) followDatabase(r *request) {
	switch t := s.txn; {
	case r.cmd == s.d.selectDB:
		if database, err := s.parseDatabase(r.args[1]); err == nil {
			t.database = database
		}
	case !r.cmd.UsesDatabase:
	case !t.usesDatabase:
		t.usesDatabase, t.needs.database = true, r.database
	case r.database != t.needs.database:
		t.crossesDatabases = true
	}
}
