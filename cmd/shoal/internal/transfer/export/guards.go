package export

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/slots"
)

// This file is what must hold of the target.

// keyBytes is about what Redis takes for a key, beyond what Shoal counts as its data.
const keyBytes = 48

// checkBeforehand refuses a target that the export would harm, or could not fill. It writes nothing.
func (e *exporter) checkBeforehand(ctx context.Context) error {
	switch target := e.Target; {
	case target.IsShoal():
		return errors.New("the target is a Shoal; use shoal backup, and shoal import with that folder")
	case !target.Clustered && target.Info["role"] != "master":
		return errors.New("the target is a replica; name its master")
	case !target.Layout().Whole():
		return errors.New("some slots of the target have no master")
	}
	sizes, err := e.Source.Databases(ctx)
	if err != nil {
		return fmt.Errorf("cannot count the keys to export: %w", err)
	}
	for _, database := range slices.Sorted(maps.Keys(sizes)) {
		if err := e.databases.require(ctx, database); err != nil {
			return err
		}
	}
	if err := e.checkContents(ctx); err != nil {
		return err
	}
	if !e.AllowEviction {
		if err := e.checkRoom(ctx, total(sizes)); err != nil {
			return err
		}
	}
	_, err = e.targetHasLost(ctx)
	return err
}

// targetHasLost reports whether a master of the target has gone since the last call. It fails if one has evicted keys, and may not.
func (e *exporter) targetHasLost(ctx context.Context) (bool, error) {
	lost, err := e.processes.lostAny(ctx, e.Target)
	if err == nil && !e.AllowEviction {
		err = e.evictions.Check(ctx, e.Target)
	}
	return lost, err
}

func total(sizes map[int]int64) (keys int64) {
	for _, n := range sizes {
		keys += n
	}
	return keys
}

func (e *exporter) checkContents(ctx context.Context) error {
	const remedy = "With --merge the export adds to it, and replaces what has the same name"
	if e.Merge {
		return nil
	}
	sizes, err := e.Target.Databases(ctx)
	if err != nil {
		return fmt.Errorf("cannot count the target's keys: %w", err)
	}
	if keys := total(sizes); keys > 0 {
		return fmt.Errorf("the target is not empty: it has %s keys. %s", humanize.Comma(keys), remedy)
	}
	libraries, err := e.Target.Libraries(ctx)
	if len(libraries) > 0 {
		return fmt.Errorf("the target is not empty: it has libraries of functions. %s", remedy)
	}
	return err
}

// checkRoom takes the keys to be spread evenly over the target's slots.
func (e *exporter) checkRoom(ctx context.Context, keys int64) error {
	_, replies, err := e.Source.AskMasters(ctx, "INFO", "memory")
	if err != nil {
		return err
	}
	needed := keys * keyBytes
	for _, reply := range replies {
		needed += remote.ParseInfo(reply.Text).Int("used_memory_dataset")
	}
	layout, replies, err := e.Target.AskMasters(ctx, "INFO", "memory")
	for i, reply := range replies {
		info, m := remote.ParseInfo(reply.Text), layout.Masters[i]
		share, free := needed*int64(m.Slots.Len())/slots.Count, max(info.Int("maxmemory")-info.Int("used_memory"), 0)
		if info.Int("maxmemory") > 0 && share > free {
			return fmt.Errorf("the target lacks the room: %s would get about %s, and has %s left under its maxmemory. "+
				"Raise that, or give --allow-eviction", m.Addr, humanize.IBytes(uint64(share)), humanize.IBytes(uint64(free)))
		}
	}
	return err
}

// databases are those that the target is known to have.
type databases struct {
	target *remote.Server
	known  sync.Map // of ints
}

// require must come before the first write to a database, which after a SELECT that failed would go to another.
func (d *databases) require(ctx context.Context, database int) error {
	if database == 0 {
		return nil
	}
	if _, known := d.known.Load(database); known {
		return nil
	}
	err := d.target.Retry(ctx, func(layout *remote.Layout) error {
		for _, m := range layout.Masters {
			conn, err := remote.Dial(ctx, d.target.Endpoint.At(m.Addr))
			if err != nil {
				return err
			}
			_, err = conn.Do("SELECT", strconv.Itoa(database))
			if conn.Close(); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("the source has keys in database %d, which the target cannot take: %w", database, err)
	}
	d.known.Store(database, true)
	return nil
}

// used returns those that may have been written.
func (d *databases) used() []int {
	all := []int{0}
	for database := range d.known.Range {
		all = append(all, database.(int))
	}
	return all
}

// processes are the run ids of the target's masters. Redis may forget acknowledged writes when one of them goes.
type processes []string

// lostAny reports whether one has gone since the last call.
func (p *processes) lostAny(ctx context.Context, target *remote.Server) (bool, error) {
	_, replies, err := target.AskMasters(ctx, "INFO", "server")
	if err != nil {
		return false, fmt.Errorf("cannot reach the target: %w", err)
	}
	before := *p
	*p = nil
	for _, reply := range replies {
		*p = append(*p, remote.ParseInfo(reply.Text)["run_id"])
	}
	return slices.ContainsFunc(before, func(id string) bool { return !slices.Contains(*p, id) }), nil
}
