package overview

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// Database is one other than 0 that has keys.
type Database struct {
	KeyCount
	Slot  int    `json:"slot"`
	Shard string `json:"shard"` // its id
}

// KeyCount is what a node holds of a database.
type KeyCount struct {
	Database int   `json:"database"`
	Keys     int64 `json:"keys"`
	Expires  int64 `json:"expires"`
}

// KeyCounts returns those of the databases that have keys, in order, and their sums.
func (i Info) KeyCounts() (counts []KeyCount, keys, expires int64) {
	for field := range i {
		number, ok := strings.CutPrefix(field, "db")
		if database, err := strconv.Atoi(number); ok && err == nil {
			c := KeyCount{database, i.Part(field).Int("keys"), i.Part(field).Int("expires")}
			counts, keys, expires = append(counts, c), keys+c.Keys, expires+c.Expires
		}
	}
	slices.SortFunc(counts, func(a, b KeyCount) int { return a.Database - b.Database })
	return counts, keys, expires
}

// databasesOf takes each database's counts from the master that owns it. While it moves, another has a part of it too.
func databasesOf(shards []Shard, reports map[string]report) []Database {
	databases := []Database{}
	for _, s := range shards {
		if len(s.Nodes) == 0 {
			continue
		}
		for _, c := range reports[s.Nodes[0].ID].Databases {
			slot := store.DatabaseSlot(c.Database)
			owned := slices.ContainsFunc(s.Slots, func(r slots.Range) bool { return r.First <= slot && slot <= r.Last })
			if c.Database != 0 && owned {
				databases = append(databases, Database{c, slot, s.ID})
			}
		}
	}
	slices.SortFunc(databases, func(a, b Database) int { return a.Database - b.Database })
	return databases
}
