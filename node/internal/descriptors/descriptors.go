// Package descriptors shares a process's file descriptors between clients and what its
// nodes cannot do without: files, listeners and peers. Clients get only what is left.
package descriptors

import (
	"math"
	"sync"
	"sync/atomic"
	"syscall"
)

const (
	// ownReserve is kept for a node's files and listeners, peerReserve for each of its peers.
	ownReserve  = 48
	peerReserve = 8
	// HTTPConnections is how many may be open on a node's http-port.
	HTTPConnections = 32
	// passing is room for sockets that are not clients yet, or no longer: those in a TLS
	// handshake, and those that are closing.
	passing = 16
	// leastClients lets an operator in, however low the limit is.
	leastClients = 8
)

// Reserve returns how many descriptors a node needs beside its clients'.
func Reserve(peers int, servesHTTP bool) int {
	reserve := ownReserve + peers*peerReserve
	if servesHTTP {
		reserve += HTTPConnections
	}
	return reserve
}

// Process is the budget of this process, which all its nodes share.
var Process = NewBudget(processLimit)

func processLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}

// Budget counts clients' sockets against a limit on descriptors.
type Budget struct {
	limit    func() int
	capacity atomic.Int64 // how many sockets may be open, as of the last Fit
	sockets  atomic.Int64

	mu       sync.Mutex
	reserves map[*Share]int
}

// NewBudget returns a Budget under a limit that may change.
func NewBudget(limit func() int) *Budget { return &Budget{limit: limit, reserves: map[*Share]int{}} }

// Share is one node's part in a Budget.
type Share struct {
	budget  *Budget
	reserve func() int
	sockets atomic.Int64
}

// Join adds a node, with a function that gives its present Reserve. Call Fit before Take.
func (b *Budget) Join(reserve func() int) *Share { return &Share{budget: b, reserve: reserve} }

// Leave gives the node's reserve back.
func (s *Share) Leave() {
	s.budget.mu.Lock()
	defer s.budget.mu.Unlock()
	delete(s.budget.reserves, s)
}

// Room is what a Budget leaves for clients.
type Room struct {
	Limit int
	// Clients is how many fit in the process.
	Clients int
	// Keep is how many clients this node may keep. It is below Clients only while more
	// sockets are open than fit, as after the limit was lowered, and other nodes hold some.
	Keep int
	// Overdrawn says that sockets have eaten into the reserve, so clients must be closed.
	Overdrawn bool
}

// Fit reads the limit and this node's reserve anew.
func (s *Share) Fit() Room {
	b := s.budget
	limit, own := b.limit(), s.reserve()
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reserves[s] = own
	left := limit - passing
	for _, reserve := range b.reserves {
		left -= reserve
	}
	room := Room{Limit: limit, Clients: max(left, leastClients)}
	b.capacity.Store(int64(room.Clients + passing))
	room.Keep = room.Clients
	if open := b.sockets.Load(); open > b.capacity.Load() {
		room.Overdrawn, room.Keep = true, int(int64(room.Clients)*s.sockets.Load()/open)
	}
	return room
}

// Take counts a socket that was just accepted, and reports whether it may stay open.
// A nil Share has no limit.
func (s *Share) Take() bool {
	if s == nil {
		return true
	}
	for {
		open := s.budget.sockets.Load()
		if open >= s.budget.capacity.Load() {
			return false
		}
		if s.budget.sockets.CompareAndSwap(open, open+1) {
			s.sockets.Add(1)
			return true
		}
	}
}

// Return says that a socket that was taken has been closed.
func (s *Share) Return() {
	if s != nil {
		s.sockets.Add(-1)
		s.budget.sockets.Add(-1)
	}
}
