package node

import (
	"cmp"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/node/internal/cluster"
	"github.com/shoal-cache/shoal/node/internal/cluster/forming"
	"github.com/shoal-cache/shoal/node/internal/cluster/placing"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/grants"
	"github.com/shoal-cache/shoal/node/internal/placement"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/replication"
)

// shortPromise is about how long a crashed master keeps its place. A shorter one would need more renewals of the read lease.
const shortPromise = 100 * time.Millisecond

// keepsFiles reports whether the node writes to its directory.
func keepsFiles(cfg *config.Config) bool { return cfg.ClusterEnabled || cfg.AppendOnly }

// clusterOptions translates the settings that concern the cluster.
func clusterOptions(live *config.Live, on platform.Platform) (cluster.Options, error) {
	cfg := live.Current()
	ip, err := announcedIP(cfg)
	if err != nil {
		return cluster.Options{}, err
	}
	opts := cluster.Options{
		Standalone: !cfg.ClusterEnabled, Shape: forming.Shape{Masters: cfg.ClusterMasters, Replicas: cfg.ClusterReplicas},
		State:  state.Options{PreferHostname: func() bool { return live.Current().PreferredEndpoint == "hostname" }, Defect: on.Defect},
		Gossip: announcement(cfg, ip), MinLogBytes: on.MinLogBytes,
		Replication: replication.Options{Timeout: cfg.ClusterNodeTimeout, FS: on.Disk},
	}
	opts.Placing = placing.Options{Calm: cmp.Or(on.Calm, placement.Calm), Spreads: func() bool { return live.Current().ClusterSpreadMasters }}
	opts.Gossip.Zone, opts.Gossip.Source = cfg.Zone, net.ParseIP(cfg.BindSourceAddr)
	opts.Gossip.ProxyPort, opts.Gossip.ProxyTLSPort = cfg.ProxyPort, cfg.TLS.ProxyPort
	opts.Gossip.Network, opts.Gossip.Storage = on.Network, on.Disk
	if cfg.ClusterEnabled {
		opts.Replication.MaxVouch = grants.MaxLength
	}
	if !on.LongLeases {
		opts.Replication.ShortPromise = shortPromise
	}
	if keepsFiles(cfg) {
		opts.Gossip.File, opts.Replication.Dir = filepath.Join(cfg.Dir, "shoal-nodes.json"), cfg.Dir
	}
	if cfg.AppendOnly {
		opts.Replication.Durability = map[string]replication.Durability{
			"always": replication.SyncAlways, "everysec": replication.SyncEverySecond, "no": replication.SyncNever,
		}[cfg.AppendFsync]
	}
	for _, seed := range cfg.Join {
		opts.Gossip.Seeds = append(opts.Gossip.Seeds, peerAddr(seed, cfg))
	}
	return opts, nil
}

// peerAddr returns where a seed listens for peers. Without a port it is set up like this node.
func peerAddr(seed string, cfg *config.Config) string {
	host, port, err := net.SplitHostPort(seed)
	if err != nil {
		return net.JoinHostPort(strings.Trim(seed, "[]"), strconv.Itoa(cfg.BusPort()))
	}
	number, _ := strconv.Atoi(port) // config has checked it
	return net.JoinHostPort(host, strconv.Itoa(number+config.BusPortOffset))
}
