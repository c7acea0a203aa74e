package main

import (
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// snapshot measures the writing of all data to disk.
func (r *bigRig) snapshot(record meter) {
	if r.server.name != redisName {
		// Shoal has no BGSAVE, and appendonly is set only at the start, so this takes a node of its own.
		harness.Must(r.t, harness.Run(func(t harness.T) {
			own := bigRig{t: t, data: r.data, size: r.size, server: r.server}
			own.compaction(record)
		}))
		return
	}
	n := r.master()
	r.timeWork(record, n, r.data.writes, func() { n.Do("BGSAVE") }, func() error {
		info := harness.Fields(n.Do("INFO", "persistence").Str)
		return harness.Unless(info["rdb_bgsave_in_progress"] == "0" && info["rdb_last_bgsave_status"] == "ok", "BGSAVE has not succeeded")
	})
}

// compaction writes to a Shoal node until its log has outgrown its snapshot, and it has taken a new one.
func (r *bigRig) compaction(record meter) {
	n := harness.StartCluster(r.t, 1, 0, r.server.option, harness.With("appendonly", "yes")).Nodes[0]
	r.load(n)
	const pending, complete = "snapshot.new", "snapshot"
	time.Sleep(500 * time.Millisecond) // for it to begin any snapshot that the load has earned
	harness.WaitUpTo(r.t, r.size.limit, "the snapshots of the load to end", func() error {
		return harness.Unless(lastWritten(n, pending).IsZero(), "one is being written")
	})
	old := lastWritten(n, complete)
	r.timeWork(record, n, r.data.writes, func() {}, func() error {
		underWay := !lastWritten(n, pending).IsZero()
		if lastWritten(n, complete).After(old) {
			return nil
		}
		if underWay {
			return errors.New("the snapshot is being written")
		}
		return errNotBegun
	})
}

// lastWritten returns when a file of a node's shard was last written, or zero if there is none.
func lastWritten(n *harness.Node, name string) time.Time {
	paths, _ := filepath.Glob(filepath.Join(n.Dir, "*", name))
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			return info.ModTime()
		}
	}
	return time.Time{}
}
