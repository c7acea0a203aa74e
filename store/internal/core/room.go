package core

import (
	"fmt"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/usage"
)

// This file decides whether slots from another shard fit under the limit, and makes room for them.

const errWeighBusy protocol.Error = "BUSY a script keeps the slots from being measured"

// Load is the memory that some slots take, as far as it matters to eviction.
type Load struct {
	Databases []DatabaseLoad `json:"databases"`
	// LargestSlot is the bytes of the largest. None of a slot can be evicted until all of it has arrived.
	LargestSlot int64 `json:"largest_slot"`
}

// DatabaseLoad is one database's part of a Load. A Load may have several for one database.
type DatabaseLoad struct {
	Database   int   `json:"database"`
	Bytes      int64 `json:"bytes"`
	NoTTLBytes int64 `json:"no_ttl_bytes"`
}

// Add adds another Load to l.
func (l *Load) Add(other Load) {
	l.Databases, l.LargestSlot = append(l.Databases, other.Databases...), max(l.LargestSlot, other.LargestSlot)
}

// Weigh estimates the Load of the slots that env serves, from a census.
func (db *DB) Weigh(env Env) (Load, error) {
	c := db.takeCensus(env, 0)
	if c == nil {
		return Load{}, errWeighBusy
	}
	load := Load{LargestSlot: c.largestSlot}
	for p, sum := range c.all.sums { // at depth 0, each database has one prefix
		load.Databases = append(load.Databases, DatabaseLoad{p.database, sum.rounded().Bytes, sum.rounded().NoTTLBytes})
	}
	return load, nil
}

// split returns how many bytes of a Load the policy may evict, and how many it may not.
func (db *DB) split(load Load, policy usage.Policy) (evictable, pinned int64) {
	exempt := db.eviction.exempt.Load()
	for _, d := range load.Databases {
		var kept int64
		switch {
		case policy == usage.NoEviction, uint(d.Database) < MaxDatabases && exempt[d.Database]:
			kept = d.Bytes
		case policy.Volatile():
			kept = d.NoTTLBytes
		}
		evictable, pinned = evictable+d.Bytes-kept, pinned+kept
	}
	return evictable, pinned
}

// CheckRoom returns nil if a Load could arrive, provided that keys are evicted from the slots that env serves.
func (db *DB) CheckRoom(arriving Load, env Env) error {
	l := db.limit.Load()
	_, pinned := db.split(arriving, l.policy)
	needed, room := max(pinned, arriving.LargestSlot), l.data-db.used()
	if l.maxMemory == 0 || needed <= max(room, 0) {
		return nil
	}
	if l.policy != usage.NoEviction {
		own, err := db.Weigh(env)
		if err != nil {
			return err
		}
		evictable, _ := db.split(own, l.policy)
		room += evictable
	}
	switch {
	case needed <= room:
		return nil
	case l.policy == usage.NoEviction:
		return fmt.Errorf("the target has no room: the slots hold %d bytes, %d are free under its maxmemory, and its policy is noeviction", needed, max(room, 0))
	case needed == pinned:
		return fmt.Errorf("the target has no room: the slots hold %d bytes that it may not evict under %s, and it can free %d under its maxmemory",
			needed, l.policy, max(room, 0))
	}
	return fmt.Errorf("the target has no room: one slot holds %d bytes, and it can free %d under its maxmemory", needed, max(room, 0))
}

// MakeRoom evicts from the slots that env serves, as a write does before it runs. It reports whether one could run now.
func (db *DB) MakeRoom(env Env) bool { return db.makeRoom(&env, nil) }
