package node

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/config"
)

// announcement returns where the node at ip tells clients and peers to reach it.
func announcement(cfg *config.Config, ip string) gossip.Options {
	opts := gossip.Options{IP: ip, Hostname: cfg.ClusterAnnounceHostname, Port: cfg.AnnouncedPort()}
	if _, err := netip.ParseAddr(cfg.ClusterAnnounceIP); err != nil {
		opts.IPName = cfg.ClusterAnnounceIP
	}
	if cfg.ClusterEnabled {
		opts.BusPort = cmp.Or(cfg.ClusterAnnounceBusPort, cfg.BusPort())
	}
	return opts
}

// followAnnouncement has the node's gossip record follow CONFIG SET. ip is the announcedIP of its start.
func (n *Node) followAnnouncement(ip string) {
	checked := ip // by the latest check. The settings' lock guards both addresses.
	n.config.Check(func(next *config.Config) (err error) {
		if checked = ip; next.ClusterAnnounceIP != n.config.Current().ClusterAnnounceIP {
			checked, err = announcedIP(next)
		}
		return err
	})
	n.config.OnChange(func(cfg *config.Config) {
		ip = checked
		n.cluster.Announce(announcement(cfg, ip))
	})
}

// announcedIP returns the node's address, or "" to have it learned from the first peer.
func announcedIP(cfg *config.Config) (string, error) {
	if cfg.ClusterAnnounceIP == "" {
		return boundIP(cfg.Bind), nil
	}
	ip, err := config.Resolve(context.Background(), cfg.ClusterAnnounceIP)
	if err != nil {
		return "", fmt.Errorf("cluster-announce-ip: %w", err)
	}
	return ip.String(), nil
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
