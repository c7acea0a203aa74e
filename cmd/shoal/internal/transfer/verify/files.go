package verify

import (
	"bytes"
	"context"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/snapshot"
	"github.com/shoal-cache/shoal/protocol/rdb"
)

const (
	fileBatch = 1024
	// clockSlack is how far the target's clock may be from this machine's, in milliseconds.
	clockSlack = 1000
)

type fileComparison struct {
	comparison
	seen nameSet

	// The keys that have been read from the file, and not yet from the target.
	database int
	keys     [][]byte
	wanted   []content
	readAt   int64 // the time for which wanted holds
}

// Files compares RDB files, and the libraries that they hold by name, with a server.
func Files(ctx context.Context, files snapshot.Files, libraries map[string]string, target *remote.Server, opts Options) (Result, error) {
	c := fileComparison{comparison: comparison{Options: opts, target: target}, readAt: time.Now().UnixMilli()}
	if err := c.compareLibraries(ctx, libraries); err != nil {
		return c.Result, err
	}
	for _, f := range files {
		if err := f.Each(ctx, new(atomic.Int64), func(e *rdb.Entry, r *rdb.Reader) error { return c.add(ctx, e, r) }); err != nil {
			return c.Result, err
		}
	}
	if err := c.compare(ctx); err != nil || opts.Merged {
		return c.Result, err
	}
	c.seen.sort()
	err := scanAll(ctx, target, func(database int, keys [][]byte) error {
		for _, key := range keys {
			if !c.seen.has(database, key) {
				c.reportKey(database, key, onlyInTarget)
			}
		}
		return nil
	})
	return c.Result, err
}

func (c *fileComparison) add(ctx context.Context, e *rdb.Entry, r *rdb.Reader) error {
	if e.Kind != rdb.Key {
		return nil
	}
	if !c.Merged {
		c.seen.add(e.Database, e.Name)
	}
	if snapshot.Expired(e.Deadline, c.readAt) {
		return nil
	}
	if c.count(1); e.Type == rdb.Other {
		c.reportUnsupported(e.Database, e.Name)
		return nil
	}
	if e.Database != c.database || len(c.keys) == fileBatch {
		if err := c.compare(ctx); err != nil {
			return err
		}
	}
	wanted, err := digest(e.Type, r.Elements(), e.Deadline, c.readAt)
	c.database, c.keys, c.wanted = e.Database, append(c.keys, bytes.Clone(e.Name)), append(c.wanted, wanted)
	return err
}

func (c *fileComparison) compare(ctx context.Context) error {
	found, err := contents(ctx, c.target, c.database, c.keys, c.readAt)
	now := time.Now().UnixMilli()
	for i := range found {
		switch difference := differs(c.wanted[i], found[i]); {
		case difference == "":
		case snapshot.Expired(c.wanted[i].nextChange, now+clockSlack):
			c.Changing++
		default:
			c.reportKey(c.database, c.keys[i], difference)
		}
	}
	c.keys, c.wanted, c.readAt = c.keys[:0], c.wanted[:0], now
	return err
}

// nameSet remembers keys by their hashes, in 8 bytes each. It is in parts, so that it never needs twice its memory to grow.
type nameSet [256][]uint64

func hashOf(database int, key []byte) uint64 { return xxhash.Sum64(key) + uint64(database) }

func (s *nameSet) add(database int, key []byte) {
	hash := hashOf(database, key)
	s[byte(hash)] = append(s[byte(hash)], hash)
}

// sort must come between add and has.
func (s *nameSet) sort() {
	for _, part := range s {
		slices.Sort(part)
	}
}

func (s *nameSet) has(database int, key []byte) bool {
	hash := hashOf(database, key)
	_, found := slices.BinarySearch(s[byte(hash)], hash)
	return found
}
