package store

import (
	"time"

	"github.com/shoal-cache/shoal/store/internal/traffic"
)

type (
	// Rates are reads, writes and bytes a second.
	Rates = traffic.Rates
	// HotKey is a key with its Rates and its LFU count.
	HotKey = traffic.Usage
)

// HotKeys returns up to 128 of the keys with the most accesses, writes or bytes, busiest first, and the Rates of all keys together.
// They are estimated from a sample of the last 1.5 s, which Maintain keeps fresh.
func (s *Store) HotKeys() (hottest []HotKey, all Rates) { return s.db.HotKeys() }

// Profile has record called after every command with what it cost: its time, and the bytes of its
// request and reply. That slows commands until Profile is called with nil. record may be called
// by several Sessions at once, and while slots are locked.
func (s *Store) Profile(record func(slot int, keys [][]byte, took time.Duration, bytes int)) {
	s.db.Profile(record)
}
