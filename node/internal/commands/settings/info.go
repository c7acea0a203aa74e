package settings

import (
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/command"
)

// sections are the parts of INFO that tell of the process and the store.
func (f Parts) sections() []command.Section {
	var runID [20]byte
	rand.Read(runID[:])
	started := time.Now()
	return []command.Section{
		{Title: "Server", Write: func(i *command.Info) { f.infoServer(i, hex.EncodeToString(runID[:]), time.Since(started)) }},
		{Title: "Persistence", Write: func(i *command.Info) { f.infoPersistence(i, started) }},
		{Title: "Stats", Write: f.infoStats},
		{Title: "Cluster", Write: func(i *command.Info) { i.Bool("cluster_enabled", f.Config.Current().ClusterEnabled) }},
		{Title: "Keyspace", Write: f.infoKeyspace},
	}
}

func (f Parts) infoPersistence(i *command.Info, started time.Time) {
	// Clients wait while this is 1, though a node that is loading still redirects.
	i.Bool("loading", false)
	i.Bool("async_loading", false)
	// Shoal saves no RDB file, so these are what Redis shows while it has saved none.
	i.Int("rdb_changes_since_last_save", f.Store.Changes())
	i.Bool("rdb_bgsave_in_progress", false)
	i.Int("rdb_last_save_time", started.Unix())
	i.Text("rdb_last_bgsave_status", "ok")
	i.Int("rdb_last_bgsave_time_sec", -1)
	i.Int("rdb_current_bgsave_time_sec", -1)
	i.Int("rdb_saves", 0)
	i.Bool("aof_enabled", f.Config.Current().AppendOnly)
}

func (f Parts) infoStats(i *command.Info) {
	data := f.Store.Stats()
	i.Int("expired_keys", data.Expired)
	i.Int("expired_subkeys", data.ExpiredFields)
	i.Int("evicted_keys", data.Evicted)
	i.Int("keyspace_hits", data.Hits)
	i.Int("keyspace_misses", data.Misses)
	// Shoal never forks.
	i.Int("latest_fork_usec", 0)
	i.Int("total_forks", 0)
}

// Version names this build of Shoal, as the Go toolchain stamped it.
func Version() string {
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/shoal-cache/shoal" && strings.HasPrefix(module.Version, "v") {
				return module.Version
			}
		}
	}
	return "devel"
}

func (f Parts) infoServer(i *command.Info, runID string, uptime time.Duration) {
	i.Text("redis_version", command.Dialect)
	i.Text("server_name", "shoal")
	i.Text("shoal_version", Version())
	i.Text("redis_mode", command.Mode(f.Config.Current().ClusterEnabled))
	i.Text("os", runtime.GOOS+" "+runtime.GOARCH)
	i.Int("arch_bits", strconv.IntSize)
	i.Text("go_version", runtime.Version())
	i.Int("process_id", int64(os.Getpid()))
	i.Text("run_id", runID)
	i.Int("tcp_port", int64(f.Config.Current().ClientPort()))
	i.Int("server_time_usec", time.Now().UnixMicro())
	i.Int("uptime_in_seconds", int64(uptime/time.Second))
	i.Int("uptime_in_days", int64(uptime/(24*time.Hour)))
	executable, _ := os.Executable() // it is "" where the system does not say
	i.Text("executable", executable)
	i.Text("config_file", f.Config.Current().File)
}

func (f Parts) infoKeyspace(i *command.Info) {
	offersAll := i.Proxied || !f.Config.Current().ClusterEnabled
	for _, db := range f.Store.Databases() {
		if db.Number == 0 || offersAll {
			i.Text("db"+strconv.Itoa(db.Number), fmt.Sprintf("keys=%d,expires=%d,avg_ttl=%d", db.Keys, db.Expires, db.AvgTTL))
		}
	}
}
