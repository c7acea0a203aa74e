// Package membership changes which nodes, and which shard, a node belongs with.
//
//nolint:staticcheck // the errors are in Redis's words
package membership

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
)

// Manager moves this node between shards, and has it meet and forget other nodes.
type Manager struct {
	// OnReset is called when Reset has made the node forget its peers.
	OnReset func()
	// OnForget is called when Forget has removed a node.
	OnForget func(before, after *state.State)

	node *local.Node
	// halfMoved signals that the disk has failed in the middle of a change of shard.
	halfMoved chan struct{}
}

// New returns a node's Manager.
func New(node *local.Node) *Manager { return &Manager{node: node, halfMoved: make(chan struct{}, 1)} }

// CreateShard makes the node the master of a new, empty shard. Once the cluster
// has started, the caller must have begun a change.
func (m *Manager) CreateShard() error {
	shard := gossip.NewID()
	if err := m.node.Host.Create(shard, nil); err != nil {
		return err
	}
	// Only now: a node that crashed earlier would wait for ever for a shard that nobody bootstrapped.
	return m.mendOn(m.node.Gossip.Commit(func(n *gossip.Node) { n.Shard, n.Spare = shard, false }, nil))
}

// mendOn takes the outcome of the second of two saves that move a node to another shard. If that one
// has failed, gossip's record and replication name different shards, which KeepMended puts right.
func (m *Manager) mendOn(err error) error {
	if err != nil {
		select {
		case m.halfMoved <- struct{}{}:
		default:
		}
	}
	return err
}

// KeepMended has replication follow the shard that gossip has saved, as a restart would. It runs until the node stops.
func (m *Manager) KeepMended() {
	const retryPause = time.Second
	var again <-chan time.Time
	for {
		select {
		case <-m.halfMoved:
		case <-again:
		case <-m.node.Ctx.Done():
			return
		}
		again = nil
		m.node.BeginChange()
		saved := m.node.Gossip.Topology().Self().Shard
		if saved != m.node.Host.Status().Shard && m.node.Host.Join(saved) != nil {
			again = time.After(retryPause)
		}
		m.node.EndChange()
	}
}

// Meet introduces this node to the one with a peer port at addr.
func (m *Manager) Meet(addr netip.AddrPort) {
	m.node.Gossip.Meet(addr)
	m.node.Announce()
}

func unknownNode(id string) error { return fmt.Errorf("Unknown node %.64s", id) }

// Replicate makes this node a replica of a master. It returns once the node is in
// sync, so that a cluster is safe when its tool ends, or else after a short while.
func (m *Manager) Replicate(ctx context.Context, master string) error {
	if err := m.replicate(master); err != nil {
		return err
	}
	m.node.Await(ctx, m.node.HoldLimit(), func(s *state.State) bool { return s.Status.InSync })
	m.node.Announce()
	return nil
}

func (m *Manager) replicate(master string) error {
	m.node.BeginChange()
	defer m.node.EndChange()
	m.node.Announce()
	s := m.node.State()
	target, known := s.Topology.Node(master)
	switch leader, _ := s.Master(target.Shard); {
	case !known:
		return unknownNode(master)
	case master == m.node.ID():
		return errors.New("Can't replicate myself")
	case leader.ID != master:
		return errors.New("I can only replicate a master, not a replica.")
	case target.Shard == s.Status.Shard:
		return m.node.Commit(func(n *gossip.Node) { n.Spare = false }) // it is here on purpose now
	case m.leads(s) && (s.SlotCount(s.Status.Shard) > 0 || !m.node.Keyspace.Empty()):
		return errors.New("To set a master the node must be empty and without assigned slots.")
	}
	return m.JoinShard(target.Shard, false)
}

// leads reports whether this node is its shard's master, or was the last one.
func (m *Manager) leads(s *state.State) bool {
	master, _ := s.Master(s.Status.Shard)
	return master.ID == m.node.ID()
}

// JoinShard makes the node a replica in a shard. The caller must have begun a change.
func (m *Manager) JoinShard(shard string, asSpare bool) error {
	_ = m.node.Host.HandOver(func(string) bool { return true }) // if it has a replica to leave in charge
	if err := m.node.Gossip.Commit(func(n *gossip.Node) { n.Shard, n.Spare, n.Loading, n.Electing = shard, asSpare, true, false }, nil); err != nil {
		return err
	}
	return m.mendOn(m.node.Host.Join(shard))
}

// Forget removes a node from the whole cluster.
func (m *Manager) Forget(node string) error {
	s := m.node.State()
	_, known := s.Topology.Node(node)
	switch master, _ := s.Master(s.Status.Shard); {
	case node == m.node.ID():
		return errors.New("I tried hard but I can't forget myself...")
	case node == master.ID:
		return errors.New("Can't forget my master!")
	case !known && !s.Topology.Forgotten(node): // tools tell every node, and gossip is quicker
		return unknownNode(node)
	}
	m.node.Gossip.Forget(node)
	m.node.Announce()
	m.OnForget(s, m.node.State())
	return m.saveDone()
}

// Reset makes the node blank again. It keeps its id.
func (m *Manager) Reset(ctx context.Context) error {
	m.node.BeginChange()
	defer m.node.EndChange()
	if m.leads(m.node.State()) && !m.node.Keyspace.Empty() {
		return errors.New("CLUSTER RESET can't be called with master nodes containing keys")
	}
	_ = m.node.Host.HandOver(func(string) bool { return true }) // if it has a replica to leave in charge
	if err := m.CreateShard(); err != nil {
		return err
	}
	m.node.Gossip.Reset()
	m.OnReset()
	m.node.Await(ctx, m.node.HoldLimit(), (*state.State).IsMaster)
	m.node.Announce()
	return m.saveDone()
}

// Save writes what the node knows of the cluster to its directory.
func (m *Manager) Save() error { return m.node.Gossip.Commit(func(*gossip.Node) {}, nil) }

// saveDone is Save for a change that is in force already.
func (m *Manager) saveDone() error {
	if err := m.Save(); err != nil {
		return fmt.Errorf("it is done, but a restart may undo it: %w", err)
	}
	return nil
}
