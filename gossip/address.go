package gossip

import (
	"maps"
	"net"
)

// This file finds the address of a node that was not given one.
//
// It is the local end of a connection with a peer. Between two nodes of one host that
// may be loopback, which would send another host's clients to their own machine. So
// loopback serves only until the node, or a neighbour on its host, knows better.

// Announce replaces the addresses and ports that the node was opened with by those of opts.
func (g *Gossip) Announce(opts Options) {
	g.Update(func(n *Node) {
		learns := opts.IP == ""
		if learned := g.learnsIP.Swap(learns); !learns || !learned {
			n.IP, n.Provisional = opts.IP, false
		}
		n.IPName, n.Hostname, n.Port, n.BusPort = opts.IPName, opts.Hostname, opts.Port, opts.BusPort
	}, nil)
}

// learnOwnIP takes this node's address from a connection with another node.
func (g *Gossip) learnOwnIP(conn net.Conn) {
	local, ok := conn.LocalAddr().(*net.TCPAddr)
	if !ok || !g.learnsIP.Load() || !improves(local.IP, g.Topology().Self().IP) {
		return
	}
	g.Update(func(n *Node) {
		if g.learnsIP.Load() && improves(local.IP, n.IP) { // another connection may have been quicker
			n.IP, n.Provisional = local.IP.String(), local.IP.IsLoopback() && g.wildcard.Load()
		}
	}, nil)
}

// improves reports whether ip is a better address to announce than the present one.
func improves(ip net.IP, present string) bool {
	return present == "" || net.ParseIP(present).IsLoopback() && !ip.IsLoopback()
}

// withRoutableNeighbours gives the routable address of self, if it has one, to the nodes
// that are provisionally on loopback. They share its host: a node has a routable address
// before it sends records to another host, so it never sends them one of these.
func (r records) withRoutableNeighbours(self string) records {
	own := net.ParseIP(r.Nodes[self].IP)
	if own == nil || own.IsLoopback() {
		return r
	}
	for id, n := range r.Nodes {
		if !n.Provisional {
			continue
		}
		ip := net.ParseIP(n.IP)
		if sameFamily := (ip.To4() == nil) == (own.To4() == nil); ip.IsLoopback() && sameFamily {
			n.IP = own.String()
			r.Nodes = maps.Clone(r.Nodes) // a published Topology may share it
			r.Nodes[id] = n
		}
	}
	return r
}
