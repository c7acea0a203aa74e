// Package clusterwide keeps the entries that hold for a whole cluster, such as its settings and
// users. It knows nothing of what they mean. A node's Store is Cluster.Wide.
//
//	masters, ok := wide.Entries().Get(clusterwide.Setting, "cluster-masters")
//	outcome, err := wide.Put(ctx, clusterwide.Edit{Kind: clusterwide.DrainedHost, Name: host})
//	wide.OnChange(func(all clusterwide.Entries, news []clusterwide.Entry) { ... })
//
// Every node has all entries, in gossip's file. Its gossip record carries their digest, and two
// nodes whose digests differ trade them.
//
// Invariants:
//   - For each name the entry with the higher version wins everywhere. A deletion is an entry too.
//   - A change that succeeds is saved on a majority of the nodes. It was made in the knowledge of
//     every change that succeeded before, and outranks even the earlier ones that failed halfway.
package clusterwide

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/bus"
	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
)

// Feature is listed by the nodes that keep entries.
const Feature = "cluster-wide"

const formatVersion = 1

// saved is what a Store keeps on disk.
type saved struct {
	Version  int     `json:"version"`
	Reserved uint64  `json:"reserved"`
	Entries  []Entry `json:"entries"`
}

// Store is one node's copy of the entries. Its methods are safe for concurrent use.
type Store struct {
	node    *local.Node
	bus     *bus.Bus
	entries atomic.Pointer[Entries]
	// informed is Informed's answer, once that is true.
	informed atomic.Bool

	updating chan struct{} // held, by sending to it, for the fields below and while hooks run
	// reserved is the highest version that this node has heard of, whether or not an entry has it.
	reserved uint64
	hooks    []func(all Entries, news []Entry)
}

// Open reads the entries that the node has saved, and answers peers from now on.
func Open(node *local.Node, b *bus.Bus) (*Store, error) {
	file := saved{Version: formatVersion}
	if data := node.Gossip.Attachment(); data != nil {
		if err := json.Unmarshal(data, &file); err != nil {
			return nil, fmt.Errorf("cannot read the cluster-wide settings: %w", err)
		}
	}
	if file.Version != formatVersion {
		return nil, fmt.Errorf("the cluster-wide settings have version %d, and this build reads version %d", file.Version, formatVersion)
	}
	s := &Store{node: node, bus: b, updating: make(chan struct{}, 1), reserved: file.Reserved}
	entries, _ := Entries{}.merged(file.Entries)
	s.entries.Store(&entries)
	s.informed.Store(len(file.Entries) > 0 || !node.Gossip.Joining())
	s.announce()
	bus.Answer(b, service, s.answer)
	return s, nil
}

// Entries returns what this node has now. It takes no lock, and asks nobody.
func (s *Store) Entries() Entries { return *s.entries.Load() }

// Informed reports whether the node has an idea of its cluster's entries. One that starts blank with seeds has none
// until it has put a peer's in force, or has found peers that have none. It takes no lock, and once true stays so.
func (s *Store) Informed() bool {
	if s.informed.Load() {
		return true
	}
	hasEntries := func(n gossip.Node) bool { return n.Entries != "" }
	if !s.node.Gossip.Joining() && !slices.ContainsFunc(s.node.Gossip.Topology().Nodes(), hasEntries) {
		s.informed.Store(true)
	}
	return s.informed.Load()
}

// OnChange calls hook now, with no news, and again whenever entries have changed, wherever the change
// was made. news holds the entries that this node had not seen, and is empty after a Clear. A node
// that was away sees only the last change of each name. Calls never overlap, and a change is
// acknowledged only after them. So hook must be quick, and must not call Put, Change or OnChange.
func (s *Store) OnChange(hook func(all Entries, news []Entry)) {
	s.lock()
	defer s.unlock()
	s.hooks = append(s.hooks, hook)
	hook(s.Entries(), nil)
}

// Clear forgets all entries, for a node that has left its cluster.
func (s *Store) Clear() {
	s.lock()
	defer s.unlock()
	if s.reserved != 0 {
		s.replace(Entries{}, nil)
		s.attach()
	}
}

func (s *Store) lock()   { s.updating <- struct{}{} }
func (s *Store) unlock() { <-s.updating }

// absorb takes in entries, and reserves a version unless that is 0. It returns the highest one that
// was reserved before. Gossip saves the result soon. It needs the lock.
func (s *Store) absorb(entries []Entry, reserve uint64) (reservedBefore uint64) {
	reservedBefore = s.reserved
	s.reserved = max(s.reserved, reserve)
	next, news := s.Entries().merged(entries)
	for _, e := range news {
		s.reserved = max(s.reserved, e.Version)
	}
	if len(news) > 0 {
		s.replace(next, news)
	}
	if len(news) > 0 || s.reserved != reservedBefore {
		s.attach()
	}
	return reservedBefore
}

func (s *Store) replace(next Entries, news []Entry) {
	s.entries.Store(&next)
	for _, hook := range s.hooks {
		hook(next, news)
	}
	s.informed.Store(true)
	s.announce()
}

func (s *Store) announce() {
	digest := s.Entries().Digest()
	s.node.Gossip.Update(func(self *gossip.Node) { self.Entries = digest }, nil)
}

func (s *Store) attach() {
	data, _ := json.Marshal(saved{formatVersion, s.reserved, s.Entries().All()}) // it holds nothing that cannot be encoded
	s.node.Gossip.Attach(data)
}
