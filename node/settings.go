package node

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster"
	"github.com/shoal-cache/shoal/node/internal/cluster/forming"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/replication"
)

// keepsFiles reports whether the node writes to its directory.
func keepsFiles(cfg *config.Config) bool { return cfg.ClusterEnabled || cfg.AppendOnly }

// clusterOptions translates the settings that concern the cluster.
func clusterOptions(cfg *config.Config, on platform.Platform) (cluster.Options, error) {
	ip, err := announcedIP(cfg)
	if err != nil {
		return cluster.Options{}, err
	}
	opts := cluster.Options{
		Standalone: !cfg.ClusterEnabled, Shape: forming.Shape{Masters: cfg.ClusterMasters, Replicas: cfg.ClusterReplicas},
		State: state.Options{PreferHostname: cfg.PreferredEndpoint == "hostname", Defect: on.Defect}, MinLogBytes: on.MinLogBytes,
		Gossip: gossip.Options{
			IP: ip, Hostname: cfg.ClusterAnnounceHostname, Port: cmp.Or(cfg.ClusterAnnouncePort, cfg.ClientPort()),
			ProxyPort: cfg.ProxyPort, ProxyTLSPort: cfg.TLS.ProxyPort,
			Zone: cfg.Zone, Source: net.ParseIP(cfg.BindSourceAddr), Network: on.Network, Storage: on.Disk,
		},
		Replication: replication.Options{Timeout: cfg.ClusterNodeTimeout, FS: on.Disk},
	}
	if cfg.ClusterEnabled {
		opts.Gossip.BusPort = cmp.Or(cfg.ClusterAnnounceBusPort, cfg.BusPort())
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

// announcedIP returns the node's address, or "" to have it learned from the first peer.
func announcedIP(cfg *config.Config) (string, error) {
	if cfg.ClusterAnnounceIP != "" {
		addr, err := net.ResolveIPAddr("ip", cfg.ClusterAnnounceIP)
		if err != nil {
			return "", fmt.Errorf("cluster-announce-ip: %w", err)
		}
		return addr.String(), nil
	}
	return boundIP(cfg.Bind), nil
}

// boundIP returns the address that a bind directive leaves no doubt about, or "": its
// only one, or its only one besides loopback.
func boundIP(bind []string) string {
	if len(bind) > 1 {
		bind = slices.DeleteFunc(slices.Clone(bind), func(address string) bool {
			return net.ParseIP(strings.TrimPrefix(address, "-")).IsLoopback()
		})
	}
	if len(bind) != 1 {
		return ""
	}
	ip, err := netip.ParseAddr(bind[0])
	if err != nil || ip.IsUnspecified() {
		return ""
	}
	return ip.String()
}
