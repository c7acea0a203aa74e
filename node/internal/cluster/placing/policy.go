package placing

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strconv"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/clusterwide"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
)

// This file keeps the Policy in the cluster-wide entries.

func policyIn(entries clusterwide.Entries) state.Policy {
	value, _ := entries.Get(clusterwide.Setting, "cluster-masters")
	masters, _ := strconv.Atoi(value) // 0 if it is not set
	return state.Policy{Masters: masters, Drained: slices.Sorted(maps.Keys(entries.Values(clusterwide.DrainedHost)))}
}

// Drain has masters and votes leave a host. It returns once the cluster knows, and they have yet to leave.
func (d *Driver) Drain(ctx context.Context, ip string) error {
	host, err := d.findHost(ip)
	if err != nil {
		return err
	}
	t := d.node.Gossip.Topology()
	for _, n := range t.Nodes() {
		if t.Health(n.ID) != gossip.Failed && !slices.Contains(n.Features, state.FeaturePlacement) {
			return fmt.Errorf("the node at %s runs a version that knows no drained hosts; upgrade it first", n.Addr())
		}
	}
	_, err = d.wide.Put(ctx, clusterwide.Edit{Kind: clusterwide.DrainedHost, Name: host})
	return err
}

// Undrain ends what Drain began. It writes an entry in any case, which outranks a Drain that has failed halfway.
func (d *Driver) Undrain(ctx context.Context, ip string) error {
	host, err := d.findHost(ip)
	if err == nil {
		_, err = d.wide.Put(ctx, clusterwide.Edit{Kind: clusterwide.DrainedHost, Name: host, Deleted: true})
	}
	return err
}

// findHost returns an IP address as records write it, if some node has it or it is drained.
func (d *Driver) findHost(ip string) (string, error) {
	addr, err := netip.ParseAddr(ip)
	if err != nil {
		return "", fmt.Errorf("%.64q is not an IP address", ip)
	}
	host, s := addr.Unmap().String(), d.node.State()
	hasNode := slices.ContainsFunc(s.Topology.Nodes(), func(n gossip.Node) bool { return n.IP == host })
	if !hasNode && !slices.Contains(s.Policy.Drained, host) {
		return "", fmt.Errorf("the cluster has no node on host %.64q", host)
	}
	return host, nil
}
