// Package verify compares a source with a target, key by key, and writes to neither.
// It compares types, values, deadlines, consumer groups and libraries of functions, and not encodings.
package verify

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
)

// maxListed is how many differences are listed.
const maxListed = 1000

// Options configure a comparison.
type Options struct {
	// Out gets a line for each difference.
	Out io.Writer
	// Merged ignores what only the target has, and SkipUnsupported the types that Shoal lacks.
	Merged, SkipUnsupported bool
	// Progress, if set, counts the source's keys as they are compared.
	Progress *atomic.Int64
}

// Result counts the source's keys.
type Result struct {
	Compared, Differences int64
	// Changing counts those that the source kept changing, and that were never seen alike.
	Changing int64
}

// Err returns nil if nothing differs.
func (r Result) Err() error {
	if r.Differences > 0 {
		return fmt.Errorf("source and target differ in %d of their keys and libraries; the source has %d keys", r.Differences, r.Compared)
	}
	return nil
}

// String describes a Result in which nothing differs.
func (r Result) String() string {
	if r.Changing > 0 {
		return fmt.Sprintf("Compared %d keys: none differs, but %d kept changing and could not be judged.", r.Compared, r.Changing)
	}
	return fmt.Sprintf("Compared %d keys: source and target are the same.", r.Compared)
}

type comparison struct {
	Options
	Result
	target *remote.Server
}

func (c *comparison) count(keys int) {
	if c.Compared += int64(keys); c.Progress != nil {
		c.Progress.Store(c.Compared)
	}
}

func (c *comparison) report(format string, args ...any) {
	if c.Differences++; c.Differences <= maxListed {
		fmt.Fprintf(c.Out, format+"\n", args...)
	} else if c.Differences == maxListed+1 {
		fmt.Fprintln(c.Out, "Further differences are only counted.")
	}
}

func (c *comparison) reportKey(database int, key []byte, difference string) {
	c.report("%.200q in database %d %s", key, database, difference)
}

func (c *comparison) reportUnsupported(database int, key []byte) {
	if !c.SkipUnsupported {
		c.reportKey(database, key, "has a type that Shoal lacks")
	}
}

// compareLibraries wants each on every master, since a function runs where its keys are.
func (c *comparison) compareLibraries(ctx context.Context, wanted map[string]string) error {
	layout, replies, err := c.target.AskMasters(ctx, "FUNCTION", "LIST", "WITHCODE")
	if remote.IsUnknownCommand(err) && len(wanted) == 0 {
		return nil
	}
	for i, reply := range replies {
		found, addr := remote.ParseLibraries(reply), layout.Masters[i].Addr
		for _, name := range slices.Sorted(maps.Keys(wanted)) {
			if code, has := found[name]; !has {
				c.report("The library %q is missing from %s", name, addr)
			} else if code != wanted[name] {
				c.report("The library %q has other code on %s", name, addr)
			}
		}
		for _, name := range slices.Sorted(maps.Keys(found)) {
			if _, has := wanted[name]; !has && !c.Merged {
				c.report("The library %q is only in the target, on %s", name, addr)
			}
		}
	}
	return err
}

// scanAll passes on the keys of all of a server's databases.
func scanAll(ctx context.Context, s *remote.Server, visit func(database int, keys [][]byte) error) error {
	databases, err := s.Databases(ctx)
	if err != nil {
		return err
	}
	for _, database := range slices.Sorted(maps.Keys(databases)) {
		if err := s.Scan(ctx, database, func(keys [][]byte) error { return visit(database, keys) }); err != nil {
			return err
		}
	}
	return nil
}

// contents reads keys, and leaves out what has expired by now.
func contents(ctx context.Context, s *remote.Server, database int, keys [][]byte, now int64) ([]content, error) {
	values, err := s.Fetch(ctx, database, keys)
	if err != nil {
		return nil, err
	}
	found := make([]content, len(keys))
	for i, v := range values {
		if found[i], err = contentOf(v, now); err != nil {
			return nil, fmt.Errorf("cannot read %.200q in database %d of %s: %w", keys[i], database, s.Endpoint, err)
		}
	}
	return found, nil
}
