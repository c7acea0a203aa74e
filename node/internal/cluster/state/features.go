package state

import (
	"slices"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/replication"
)

// ReplicasUnderstand reports whether this master may put what needs a feature of the store into its log.
//
// A node that is about to join counts too, so as not to be locked out. Once the feature is in
// use it does not: it will be refused, and must not stop commands that have worked so far.
func (s *State) ReplicasUnderstand(feature string, inUse bool) bool {
	return slices.Contains(s.sharedFeatures, feature) || s.askReplicas(feature, inUse)
}

// findSharedFeatures returns this node's features that no replica lacks, so that a write need not ask each.
func (s *State) findSharedFeatures() []string {
	own := slices.Clone(s.Topology.Self().Features)
	return slices.DeleteFunc(own, func(feature string) bool { return !s.askReplicas(feature, false) })
}

// featureRDB is the store's feature that concerns all nodes: a client may take what DUMP returns to any of them.
const featureRDB = "rdb"

func (s *State) askReplicas(feature string, inUse bool) bool {
	if feature == featureRDB {
		return !slices.ContainsFunc(s.Topology.Nodes(), func(n gossip.Node) bool { return s.lacks(n.ID, feature) })
	}
	present := func(f replication.Follower) bool { return !f.Witness && s.lacks(f.Node, feature) }
	if slices.ContainsFunc(s.Status.Followers, present) {
		return false
	}
	if inUse && s.IsMaster() { // only a master's Status names the followers
		return true
	}
	joining := func(n gossip.Node) bool { return s.Topology.Health(n.ID) != gossip.Failed && s.lacks(n.ID, feature) }
	return !slices.ContainsFunc(s.Topology.Members(s.Status.Shard), joining)
}

// lacks also believes a record that came through others, who can drop a feature from it but never add one.
// So no command is refused just because a replica has restarted, and has yet to speak for itself.
func (s *State) lacks(node, feature string) bool {
	record, known := s.Topology.Node(node)
	return known && !slices.Contains(record.Features, feature) && !s.Topology.Understands(node, feature)
}
