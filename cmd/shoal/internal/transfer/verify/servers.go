package verify

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/protocol/rdb"
)

// A live source changes, and the target follows it a moment later. So a key that
// differs is only a suspect. It is looked at several times more, with pauses between.
const (
	rechecks     = 3
	recheckPause = 400 * time.Millisecond
	maxSuspects  = 50_000
	recheckBatch = 256
)

// suspect is a key that has differed at every look.
type suspect struct {
	source     content // at the last look
	difference string
	changed    bool // the source has, between two looks
}

type liveComparison struct {
	comparison
	source   *remote.Server
	suspects map[int]map[string]*suspect // by database and key
	waiting  int
}

// Servers compares two servers, of which the source may be taking writes that the target follows.
func Servers(ctx context.Context, source, target *remote.Server, opts Options) (Result, error) {
	c := liveComparison{comparison: comparison{Options: opts, target: target}, source: source, suspects: map[int]map[string]*suspect{}}
	libraries, err := source.Libraries(ctx)
	if err != nil {
		return c.Result, fmt.Errorf("cannot list the source's functions: %w", err)
	}
	if err := c.compareLibraries(ctx, libraries); err != nil {
		return c.Result, err
	}
	err = scanAll(ctx, source, func(database int, keys [][]byte) error {
		c.count(len(keys))
		return c.compare(ctx, database, keys)
	})
	if err == nil && !opts.Merged {
		err = scanAll(ctx, target, func(database int, keys [][]byte) error { return c.findExtra(ctx, database, keys) })
	}
	if err == nil {
		err = c.judgeSuspects(ctx)
	}
	return c.Result, err
}

func (c *liveComparison) look(ctx context.Context, database int, keys [][]byte) (inSource, inTarget []content, err error) {
	now := time.Now().UnixMilli()
	if inTarget, err = contents(ctx, c.target, database, keys, now); err == nil {
		inSource, err = contents(ctx, c.source, database, keys, now)
	}
	return inSource, inTarget, err
}

func (c *liveComparison) compare(ctx context.Context, database int, keys [][]byte) error {
	inSource, inTarget, err := c.look(ctx, database, keys)
	if err != nil {
		return err
	}
	for i, key := range keys {
		if inSource[i].exists && inSource[i].kind == rdb.Other {
			c.reportUnsupported(database, key)
		} else if differs(inSource[i], inTarget[i]) != "" {
			if c.suspects[database] == nil {
				c.suspects[database] = map[string]*suspect{}
			}
			c.suspects[database][string(key)] = &suspect{source: inSource[i]}
			c.waiting++
		}
	}
	if c.waiting >= maxSuspects {
		return c.judgeSuspects(ctx)
	}
	return nil
}

func (c *liveComparison) findExtra(ctx context.Context, database int, keys [][]byte) error {
	requests := make([]remote.Request, len(keys))
	for i, key := range keys {
		requests[i] = remote.On(database, "EXISTS", key)
	}
	replies, err := c.source.Do(ctx, requests)
	if err != nil {
		return err
	}
	var extra [][]byte
	for i, reply := range replies {
		if reply.Err != nil { // as when the source has no such database
			c.reportKey(database, keys[i], fmt.Sprintf("%s, and the source says: %v", onlyInTarget, reply.Err))
		} else if reply.Int == 0 {
			extra = append(extra, keys[i])
		}
	}
	return c.compare(ctx, database, extra)
}

func (c *liveComparison) judgeSuspects(ctx context.Context) error {
	for round := 0; round < rechecks && c.waiting > 0; round++ {
		if err := remote.Pause(ctx, recheckPause); err != nil {
			return err
		}
		c.waiting = 0
		for database, suspects := range c.suspects {
			for names := range slices.Chunk(slices.Collect(maps.Keys(suspects)), recheckBatch) {
				if err := c.recheck(ctx, database, names); err != nil {
					return err
				}
			}
			c.waiting += len(suspects)
		}
	}
	for _, database := range slices.Sorted(maps.Keys(c.suspects)) {
		for _, name := range slices.Sorted(maps.Keys(c.suspects[database])) {
			if s := c.suspects[database][name]; s.changed {
				c.Changing++
			} else {
				c.reportKey(database, []byte(name), s.difference)
			}
		}
	}
	clear(c.suspects)
	c.waiting = 0
	return nil
}

func (c *liveComparison) recheck(ctx context.Context, database int, names []string) error {
	inSource, inTarget, err := c.look(ctx, database, remote.Words(names...))
	if err != nil {
		return err
	}
	for i, name := range names {
		s := c.suspects[database][name]
		s.changed = s.changed || differs(s.source, inSource[i]) != ""
		s.source, s.difference = inSource[i], differs(inSource[i], inTarget[i])
		if s.difference == "" || s.difference == onlyInTarget && c.Merged {
			delete(c.suspects[database], name)
		}
	}
	return nil
}
