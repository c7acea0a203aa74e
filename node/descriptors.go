package node

import (
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/descriptors"
)

// shareDescriptors returns the node's part in the process's descriptors, or nil if its network uses none.
func (n *Node) shareDescriptors(cfg *config.Config) *descriptors.Share {
	if n.platform.Network != nil {
		return nil
	}
	expected := 1 // so that the reserve is in place before the peers come
	if len(cfg.Join) > 0 {
		expected = cfg.ClusterMasters * (1 + cfg.ClusterReplicas)
	}
	share := descriptors.Process.Join(func() int {
		nodes := max(len(n.cluster.State().Topology.Nodes()), expected)
		return descriptors.Reserve(nodes-1, cfg.HTTPPort != 0)
	})
	n.closers = append(n.closers, func() error { share.Leave(); return nil })
	return share
}
