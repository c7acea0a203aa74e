package usage

import (
	"fmt"
	"slices"
	"strings"
)

// Policy is a maxmemory-policy. The zero Policy is the default.
type Policy uint8

// The policies, in the order of their names.
const (
	AllKeysLFU Policy = iota
	AllKeysLRU
	AllKeysLRM
	AllKeysRandom
	NoEviction
	VolatileLFU
	VolatileLRU
	VolatileLRM
	VolatileRandom
	VolatileTTL
)

var policyNames = []string{
	"allkeys-lfu", "allkeys-lru", "allkeys-lrm", "allkeys-random", "noeviction",
	"volatile-lfu", "volatile-lru", "volatile-lrm", "volatile-random", "volatile-ttl",
}

// ParsePolicy reads a policy's name, in any letter case.
func ParsePolicy(name string) (Policy, error) {
	i := slices.Index(policyNames, strings.ToLower(name))
	if i < 0 {
		return 0, fmt.Errorf("argument(s) must be one of the following: %s", strings.Join(policyNames, ", "))
	}
	return Policy(i), nil
}

func (p Policy) String() string { return policyNames[p] }

// Volatile reports whether only keys with a deadline may be evicted.
func (p Policy) Volatile() bool { return p >= VolatileLFU }

// LFU reports whether keys are ranked by their counts.
func (p Policy) LFU() bool { return p == AllKeysLFU || p == VolatileLFU }

// IgnoresReads reports whether only a write makes a key recent.
func (p Policy) IgnoresReads() bool { return p == AllKeysLRM || p == VolatileLRM }

// Rank orders a key among the candidates for eviction. The lowest goes first.
func (p Policy) Rank(u Usage, c Clock, size int, deadline int64, random uint16, cal *Calibration) int64 {
	switch p {
	case AllKeysLFU, VolatileLFU:
		return u.worth(c, size, cal)
	case AllKeysLRU, VolatileLRU, AllKeysLRM, VolatileLRM:
		return u.Recency(c)
	case VolatileTTL:
		return deadline
	default:
		return int64(random)
	}
}
