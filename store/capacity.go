package store

import (
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/forecast"
)

type (
	// Census says what fills a Store: memory by prefix, and the biggest keys.
	Census = core.Census
	// Forecast is the hit ratio that a Store would have with less or more memory.
	Forecast = forecast.Forecast
	// Load is the memory that some slots take, as far as it matters to eviction.
	Load = core.Load
	// DatabaseLoad is one database's part of a Load.
	DatabaseLoad = core.DatabaseLoad
)

// Census samples the keys of the slots that env serves, in all databases. A prefix is a name up to
// its depth'th colon. The Census is not whole, and of no use, while a script is busy.
func (s *Store) Census(env Env, depth int) (census Census, whole bool) {
	return s.db.Census(env, depth)
}

// Forecast rests on a simulation that a master's Maintain keeps going. ResetStats has it count
// anew, and a change of MaxMemory or Policy has it begin anew.
func (s *Store) Forecast() Forecast { return s.db.Forecast() }

// Weigh estimates the Load of the slots that env serves. It fails while a script is busy.
func (s *Store) Weigh(env Env) (Load, error) { return s.db.Weigh(env) }

// CheckRoom returns why a Load would not fit even after evicting from the slots that env serves, or nil. It evicts nothing.
func (s *Store) CheckRoom(arriving Load, env Env) error { return s.db.CheckRoom(arriving, env) }

// MakeRoom evicts from the slots that env serves, as a write does before it runs, and reports whether
// one could run now. ReplaceSlot and PutPiece do not evict by themselves.
func (s *Store) MakeRoom(env Env) bool { return s.db.MakeRoom(env) }
