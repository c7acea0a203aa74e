package node

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"slices"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/config"
)

var errOpenPeerPort = errors.New("whoever reaches the peer port can read and change all data, so a node will not open it beyond loopback " +
	"without a secret: set the same requirepass or masterauth on every node, or protected-mode no if the network is trusted")

func lacksPeerSecret(cfg *config.Config) bool { return cfg.ProtectedMode && cfg.PeerSecret() == "" }

// dialServer connects to the target of a MIGRATE. As in Redis, it speaks TLS if peers do.
func (n *Node) dialServer(ctx context.Context, addr string) (net.Conn, error) {
	if n.config.Current().TLS.Cluster {
		return (&tls.Dialer{Config: n.certs.PeerConfig()}).DialContext(ctx, "tcp", addr)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

// guardPeers has the peer port follow the secret, before any peer is served.
func (n *Node) guardPeers(listeners []net.Listener) error {
	cfg := n.config.Current()
	exposed := slices.ContainsFunc(listeners, func(l net.Listener) bool { return !l.Addr().(*net.TCPAddr).IP.IsLoopback() })
	if exposed && lacksPeerSecret(cfg) {
		return errOpenPeerPort
	}
	if len(listeners) == 0 {
		return nil
	}
	var security gossip.Security
	if cfg.TLS.Cluster {
		security.Server, security.Client = n.certs.PeerServerConfig(), n.certs.PeerConfig()
	}
	security.Previous, security.HasPrevious = cfg.PreviousPeerSecret()
	n.config.OnChange(func(cfg *config.Config) {
		applied := security
		security.Secret, security.LocalOnly = cfg.PeerSecret(), cfg.ProtectedMode
		if security != applied || !security.Gradual {
			if err := n.cluster.Secure(security); err != nil {
				n.stop(err)
			}
		}
		security.Gradual, security.HasPrevious = true, false // later secrets come node by node
	})
	return nil
}
