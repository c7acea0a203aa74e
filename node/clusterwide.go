package node

import (
	"github.com/shoal-cache/shoal/node/internal/commands/everywhere"
)

// everywhere returns what puts the cluster-wide settings and users in force.
func (n *Node) everywhere() everywhere.Parts {
	return everywhere.Parts{
		Entries: n.cluster.Wide, Config: n.config, Auth: n.server.Auth, Commands: n.server.Commands, Logger: n.logger,
		Lasting: keepsFiles(n.config.Current()),
	}
}

// openUsers reads the node's own users and puts the cluster's over them. It first asks what has changed
// while the node was away, so that a user who was deleted meanwhile cannot log in for a moment.
func (n *Node) openUsers() error {
	n.cluster.CatchUp()
	n.server.Auth.Informed = n.cluster.Wide.Informed
	if err := n.server.Auth.Open(); err != nil {
		return err
	}
	n.everywhere().FollowUsers()
	return nil
}
