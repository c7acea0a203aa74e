package node

import (
	"errors"
	"net"
	"slices"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/config"
)

var errOpenPeerPort = errors.New("whoever reaches the peer port can read and change all data, so a node will not open it beyond loopback " +
	"without a secret: set the same requirepass or masterauth on every node, or protected-mode no if the network is trusted")

// guardPeers has the peer port follow the secret, before any peer is served.
func (n *Node) guardPeers(listeners []net.Listener) error {
	cfg := n.config.Current()
	exposed := slices.ContainsFunc(listeners, func(l net.Listener) bool { return !l.Addr().(*net.TCPAddr).IP.IsLoopback() })
	if exposed && cfg.ProtectedMode && cfg.PeerSecret() == "" {
		return errOpenPeerPort
	}
	var always gossip.Security
	if cfg.TLS.Cluster {
		always.Server, always.Client = n.certs.PeerServerConfig(), n.certs.PeerConfig()
	}
	var applied gossip.Security
	n.config.OnChange(func(cfg *config.Config) {
		next := always
		if next.Secret, next.LocalOnly = cfg.PeerSecret(), cfg.ProtectedMode; next == applied || len(listeners) == 0 {
			return
		}
		applied = next
		if err := n.cluster.Secure(next); err != nil {
			n.stop(err)
		}
	})
	return nil
}
