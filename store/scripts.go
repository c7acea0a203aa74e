package store

import (
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/script"
)

// ScriptStats describe a Store's scripts and functions.
type ScriptStats = script.Stats

// ScriptStats describes the scripts and functions. It waits for none of them.
func (s *Store) ScriptStats() ScriptStats { return script.StatsOf(s.db) }

// SetBusyAfter sets how long a script runs before it is busy, and the commands that need
// its locks are answered with BUSY. 0, the default, has them wait.
func (s *Store) SetBusyAfter(d time.Duration) { s.db.SetBusyAfter(d) }

// Busy returns the reply to a command that needs a slot whose lock a busy script holds, and else "".
// A negative slot stands for any.
func (s *Store) Busy(slot int) protocol.Error { return s.db.Busy(slot) }

// DumpLibraries returns the libraries of functions, or nothing if there are none, with a record after which they were so.
func (s *Store) DumpLibraries() (dump []byte, seq uint64) { return s.db.DumpAnnex() }

// Library is a library of functions, as FUNCTION LOAD was given it.
type Library = script.Library

// Libraries returns all in the order of their names, with a record after which they were so.
func (s *Store) Libraries() (all []Library, seq uint64) { return script.Libraries(s.db) }

// MergeLibraries is a master's write of what another Store's DumpLibraries returned. Each library takes
// the place of those that have its name, or that of one of its functions.
func (s *Store) MergeLibraries(dump []byte, env Env) (seq uint64, err error) {
	return s.db.MergeAnnex(dump, env)
}

// Script returns the text of a script that EVALSHA would find by a digest.
func (s *Store) Script(digest []byte) (source string, cached bool) {
	return script.Source(s.db, digest)
}
