package node

import (
	"os"
	"path/filepath"
)

// warnOfRedisFiles speaks up if the node has been started in a Redis's place, since it loads none of that one's files.
func (n *Node) warnOfRedisFiles() {
	if n.platform.Disk != nil {
		return
	}
	cfg := n.config.Current()
	find := func(names ...string) (path string) {
		for _, name := range names {
			if _, err := os.Stat(filepath.Join(cfg.Dir, name)); err == nil {
				return filepath.Join(cfg.Dir, name)
			}
		}
		return ""
	}
	snapshots, logs := cfg.RedisFiles()
	if path := find(snapshots...); path != "" {
		n.logger.Warn("dir holds a snapshot of Redis, which a node does not load; import it, and then move it away",
			"command", "shoal import "+path+" --addr "+n.addr)
	}
	if path := find(logs...); path != "" {
		n.logger.Warn("dir holds an append-only file of Redis, which a node does not load and which may be newer than any snapshot; "+
			"start Redis on it, and import from that", "path", path, "command", "shoal import redis://HOST:PORT --addr "+n.addr)
	}
}
