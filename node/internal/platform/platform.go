// Package platform is what a node runs on. The simulation replaces it, so that whole
// nodes run in one process, in virtual time.
//
// Code that runs on a Platform must not hold a sync.Mutex while it waits for the network,
// the disk or a timer: a goroutine that waits for such a mutex stops the virtual clock.
package platform

import (
	"net"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/store"
)

// Platform is the operating system when it is zero.
type Platform struct {
	Network Network
	Disk    Disk
	// Killed stops the node without a handover when it is closed.
	Killed <-chan struct{}
	// OnStart is shown the inside of the node, before it serves clients.
	OnStart func(Probe)
	// OnMoveStage is told of each stage that a move of slots reaches. The move waits for it.
	OnMoveStage func(stage string)
	// PieceBytes, if set, is the size of the pieces in which slots are copied and moved.
	PieceBytes int
	// OnPiece is called before each piece of a slot is made, but the first. The copy, move or snapshot waits for it.
	OnPiece func()
	// MinLogBytes, if set, is how much the log on disk must grow before a snapshot is taken.
	MinLogBytes int64
	// Calm, if set, stands in for placement.Calm.
	Calm time.Duration
	// LongLeases has the node ask for, give and wait out promises of a whole timeout, as the first release does.
	LongLeases bool
	Defect     Defect
}

// Probe tells at any instant, with no delay, what a node serves and what it thinks of its shard.
type Probe struct {
	Gate        *gate.Gate
	Store       *store.Store
	Replication func() (replication.Status, replication.Stats)
}

// Network carries all of a node's traffic.
type Network interface {
	gossip.Network
	Listen(network, addr string) (net.Listener, error)
}

// Disk holds all of a node's files.
type Disk interface {
	gossip.Storage
	replication.FS
}

// Defect is a safety rule that a node breaks on purpose, to show that the simulation notices.
type Defect string

// The defects.
const (
	NoLease           Defect = "no lease"
	WaivedPromise     Defect = "waived promise"
	EarlyReply        Defect = "early reply"
	UncheckedRemoval  Defect = "unchecked removal"
	ThawWithoutAsking Defect = "thaw without asking"
	NoWaitForHolders  Defect = "no wait for holders"
)
