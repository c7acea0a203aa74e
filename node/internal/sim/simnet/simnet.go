// Package simnet is a network in memory, for processes that run in a testing/synctest bubble.
//
// Each process has an Endpoint. Traffic from one Endpoint to another meets the Faults
// that are set for their names, and is stopped altogether while either host is off.
package simnet

import (
	"context"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"
	"time"
)

const (
	// maxSmallPacket is the most that gets past a SmallOnly fault.
	maxSmallPacket = 1400
	// retransmitDelay is what a lost packet costs a connection.
	retransmitDelay = 200 * time.Millisecond
)

// Fault is what goes wrong with the traffic in one direction.
type Fault struct {
	Drop      bool // nothing arrives
	Reject    bool // connections are refused and reset
	SmallOnly bool // large packets are dropped
	Loss      float64
	Delay     time.Duration
}

// rule applies a Fault to the traffic from some names to others.
type rule struct {
	from, to []string
	Fault
}

// Network is safe for concurrent use. Its one mutex guards all its sockets too.
type Network struct {
	latency time.Duration

	mu        sync.Mutex
	random    *rand.Rand
	rules     []*rule
	hosts     map[string]netip.Addr // the hosts that have a name
	on        map[netip.Addr]bool
	owners    map[netip.AddrPort]*Endpoint // who listened there last
	listeners map[netip.AddrPort]*listener
	sockets   map[netip.AddrPort]*packetConn
	conns     map[*conn]struct{}
	lastPort  uint16
	traffic   map[[2]string]*Traffic // by the names of sender and receiver; nil unless it is counted
}

// New returns a Network on which a packet takes between latency and twice that.
func New(latency time.Duration, random *rand.Rand) *Network {
	return &Network{
		latency: latency, random: random, hosts: map[string]netip.Addr{}, on: map[netip.Addr]bool{},
		owners: map[netip.AddrPort]*Endpoint{}, listeners: map[netip.AddrPort]*listener{},
		sockets: map[netip.AddrPort]*packetConn{}, conns: map[*conn]struct{}{},
	}
}

// Name has a host name resolve to ip.
func (n *Network) Name(host string, ip netip.Addr) { n.change(func() { n.hosts[host] = ip }) }

// Power turns the host at ip on or off. One that is off does not even refuse connections.
func (n *Network) Power(ip netip.Addr, on bool) { n.change(func() { n.on[ip] = on }) }

// Break applies a fault to the traffic from some Endpoints to others, until repair is called.
func (n *Network) Break(from, to []string, fault Fault) (repair func()) {
	added := &rule{from, to, fault}
	n.change(func() { n.rules = append(n.rules, added) })
	return func() {
		n.change(func() { n.rules = slices.DeleteFunc(n.rules, func(r *rule) bool { return r == added }) })
	}
}

// change has every reader look again afterwards.
func (n *Network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	for c := range n.conns {
		c.wake()
	}
}

// path adds up the faults from one Endpoint to another. It needs mu.
func (n *Network) path(from, to *Endpoint) Fault {
	sum := Fault{Drop: !n.on[from.ip] || !n.on[to.ip]}
	for _, r := range n.rules {
		if from.name == to.name || !slices.Contains(r.from, from.name) || !slices.Contains(r.to, to.name) {
			continue
		}
		sum.Drop = sum.Drop || r.Drop
		sum.Reject = sum.Reject || r.Reject
		sum.SmallOnly = sum.SmallOnly || r.SmallOnly
		sum.Loss = max(sum.Loss, r.Loss)
		sum.Delay += r.Delay
	}
	return sum
}

func (f Fault) stops(size int) bool { return f.Drop || f.SmallOnly && size > maxSmallPacket }

// travel returns how long a packet takes, and whether it is lost at first. It needs mu.
func (n *Network) travel(path Fault) (took time.Duration, lost bool) {
	took = n.latency + time.Duration(n.random.Int64N(int64(n.latency))) + path.Delay
	return took, n.random.Float64() < path.Loss
}

// Endpoint is one process's access to the Network.
type Endpoint struct {
	net  *Network
	name string
	ip   netip.Addr
	dead bool // guarded by net.mu
}

// Attach gives a process on the host at ip its Endpoint. A restarted process may take the same name.
func (n *Network) Attach(name string, ip netip.Addr) *Endpoint {
	return &Endpoint{net: n, name: name, ip: ip}
}

// Kill closes all of the process's sockets, as the kernel would, and lets it open no more.
func (e *Endpoint) Kill() {
	n := e.net
	n.mu.Lock()
	defer n.mu.Unlock()
	e.dead = true
	for _, l := range n.listeners {
		if l.owner == e {
			l.close()
		}
	}
	for _, s := range n.sockets {
		if s.owner == e {
			s.close()
		}
	}
	for c := range n.conns {
		if c.owner == e {
			c.close()
		}
	}
}

// Lookup resolves a host name, or an address.
func (e *Endpoint) Lookup(_ context.Context, host string) ([]netip.Addr, error) {
	e.net.mu.Lock()
	defer e.net.mu.Unlock()
	if ip, named := e.net.hosts[host]; named {
		return []netip.Addr{ip}, nil
	}
	ip, err := netip.ParseAddr(host)
	return []netip.Addr{ip}, err
}

// bind returns the address that a socket of the process gets. It needs mu.
func (e *Endpoint) bind(port uint16) (netip.AddrPort, error) {
	const firstEphemeral, ephemerals = 32768, 28000
	if e.dead {
		return netip.AddrPort{}, net.ErrClosed
	}
	if port == 0 {
		e.net.lastPort = (e.net.lastPort + 1) % ephemerals
		port = firstEphemeral + e.net.lastPort
	}
	return netip.AddrPortFrom(e.ip, port), nil
}

// bindTo is bind for a listening socket, of which taken holds those of its protocol.
func bindTo[S any](e *Endpoint, addr string, taken map[netip.AddrPort]*S) (netip.AddrPort, error) {
	wanted, err := netip.ParseAddrPort(addr)
	if err != nil {
		return wanted, err
	}
	local, err := e.bind(wanted.Port())
	if err == nil && taken[local] != nil {
		err = syscall.EADDRINUSE
	}
	return local, err
}
