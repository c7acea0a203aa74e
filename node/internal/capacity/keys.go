package capacity

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/store"
)

const (
	// MaxDepth is the most parts that a prefix may be asked to have.
	MaxDepth = 8

	maxPrefixes = 32
	maxBiggest  = 20
)

// Keys says what fills the masters' memory, in all databases. It is estimated from a sample.
type Keys struct {
	Version int   `json:"version"`
	Time    int64 `json:"time_ms"`
	Coverage
	// Amount is that of all keys.
	Amount
	// Sampled is how many keys were looked at. If that is all of them, the figures are exact.
	Sampled int64 `json:"sampled"`
	// Prefixes are the largest, largest first. Other is the rest.
	Prefixes []Prefix `json:"prefixes"`
	Other    Amount   `json:"other"`
	// Biggest are the largest keys that were found, largest first.
	Biggest []BigKey `json:"biggest"`
}

// Amount measures some keys. Bytes are those of MEMORY USAGE.
type Amount struct {
	Keys       int64 `json:"keys"`
	Bytes      int64 `json:"bytes"`
	NoTTLKeys  int64 `json:"no_ttl_keys"`
	NoTTLBytes int64 `json:"no_ttl_bytes"`
}

func (a Amount) plus(b Amount) Amount {
	return Amount{a.Keys + b.Keys, a.Bytes + b.Bytes, a.NoTTLKeys + b.NoTTLKeys, a.NoTTLBytes + b.NoTTLBytes}
}

// Prefix is the keys of one database whose names begin alike.
type Prefix struct {
	// Prefix ends with a colon, or is "" for names that have none. It is escaped as in Go's %q, without the quotes.
	Prefix   string `json:"prefix"`
	Database int    `json:"database"`
	Amount
}

// BigKey is one key.
type BigKey struct {
	Key      string `json:"key"` // its first 256 bytes, escaped like a Prefix
	Database int    `json:"database"`
	Type     string `json:"type"`
	Bytes    int64  `json:"bytes"`
	TTL      int64  `json:"ttl_ms"` // -1 if it has none
	Shard    string `json:"shard"`  // its id
	Master   string `json:"master"` // that shard's address
}

type keysRequest struct {
	Depth int `json:"depth"`
}

// Keys samples the keys of every master. A prefix is a name up to its depth'th colon, or its last if it has fewer.
// That takes each master some tens of milliseconds, and at worst a second, so a page should keep the result for a while.
func (g *Gatherer) Keys(ctx context.Context, depth int) Keys {
	ctx, cancel := context.WithTimeout(ctx, keysWait)
	defer cancel()
	answers, coverage := gather(ctx, g, keysService, keysRequest{depth}, g.ownKeys)
	keys := mergeKeys(answers)
	keys.Time, keys.Coverage = time.Now().UnixMilli(), coverage
	return keys
}

func (g *Gatherer) ownKeys(request keysRequest) answer[Keys] {
	s := g.cluster.State()
	if !s.IsMaster() {
		return answer[Keys]{}
	}
	now := time.Now().UnixMilli()
	census, whole := g.store.Census(store.Env{Now: now, Slots: &s.View.Slots}, min(max(request.Depth, 1), MaxDepth))
	if !whole {
		return answer[Keys]{}
	}
	keys := Keys{Version: formatVersion, Sampled: census.Sampled, Other: Amount(census.Other)}
	for _, p := range census.Prefixes {
		keys.Prefixes = append(keys.Prefixes, Prefix{printable(p.Name), p.Database, Amount(p.Amount)})
	}
	for _, k := range census.Biggest {
		big := BigKey{Key: printable(k.Name), Database: k.Database, Type: k.Type, Bytes: k.Bytes, TTL: -1}
		if k.Deadline != 0 {
			big.TTL = max(k.Deadline-now, 0)
		}
		keys.Biggest = append(keys.Biggest, big)
	}
	return answer[Keys]{&keys}
}

// mergeKeys adds up the masters' answers. It does no I/O.
func mergeKeys(answers []fromMaster[Keys]) Keys {
	all := Keys{Version: formatVersion, Prefixes: []Prefix{}, Biggest: []BigKey{}}
	sums := map[Prefix]Amount{} // by name and database
	for _, a := range answers {
		all.Sampled += a.body.Sampled
		all.Amount, all.Other = all.plus(a.body.Other), all.Other.plus(a.body.Other)
		for _, p := range a.body.Prefixes {
			name := Prefix{Prefix: p.Prefix, Database: p.Database}
			all.Amount, sums[name] = all.plus(p.Amount), sums[name].plus(p.Amount)
		}
		for _, k := range a.body.Biggest {
			k.Shard, k.Master = a.shard, a.addr
			all.Biggest = append(all.Biggest, k)
		}
	}
	largestFirst := func(a, b Prefix) int {
		return cmp.Or(cmp.Compare(sums[b].Bytes, sums[a].Bytes), cmp.Compare(a.Prefix, b.Prefix), a.Database-b.Database)
	}
	for _, name := range slices.SortedFunc(maps.Keys(sums), largestFirst) {
		if len(all.Prefixes) < maxPrefixes {
			all.Prefixes = append(all.Prefixes, Prefix{name.Prefix, name.Database, sums[name]})
		} else {
			all.Other = all.Other.plus(sums[name])
		}
	}
	slices.SortFunc(all.Biggest, func(a, b BigKey) int { return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), cmp.Compare(a.Key, b.Key)) })
	all.Biggest = all.Biggest[:min(len(all.Biggest), maxBiggest)]
	return all
}

// printable shows any bytes as text that does nothing to a terminal.
func printable(name string) string {
	quoted := strconv.Quote(name)
	return quoted[1 : len(quoted)-1]
}
