package simnet

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"time"
)

// This file is UDP.

type packet struct {
	data []byte
	from netip.AddrPort
}

type packetConn struct {
	owner *Endpoint
	addr  netip.AddrPort
	inbox chan packet // closed with the socket
}

// ListenPacket opens a UDP port.
func (e *Endpoint) ListenPacket(_, addr string) (net.PacketConn, error) {
	n := e.net
	n.mu.Lock()
	defer n.mu.Unlock()
	local, err := bindTo(e, addr, n.sockets)
	if err != nil {
		return nil, err
	}
	n.sockets[local] = &packetConn{owner: e, addr: local, inbox: make(chan packet, backlog)}
	return n.sockets[local], nil
}

func (s *packetConn) ReadFrom(p []byte) (int, net.Addr, error) {
	next, open := <-s.inbox
	if !open {
		return 0, nil, net.ErrClosed
	}
	return copy(p, next.data), net.UDPAddrFromAddrPort(next.from), nil
}

func (s *packetConn) WriteTo(p []byte, addr net.Addr) (int, error) {
	n := s.owner.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if !s.isOpen() {
		return 0, net.ErrClosed
	}
	to := n.sockets[addr.(*net.UDPAddr).AddrPort()]
	if to == nil {
		return len(p), nil
	}
	n.note(s.owner, to.owner, Traffic{Bytes: len(p)})
	path := n.path(s.owner, to.owner)
	if took, lost := n.travel(path); !lost && !path.Reject && !path.stops(len(p)) {
		sent := packet{slices.Clone(p), s.addr}
		time.AfterFunc(took, func() { to.deliver(sent) })
	}
	return len(p), nil
}

func (s *packetConn) deliver(p packet) {
	s.owner.net.mu.Lock()
	defer s.owner.net.mu.Unlock()
	if s.isOpen() && len(s.inbox) < backlog {
		s.inbox <- p
	}
}

func (s *packetConn) isOpen() bool { return s.owner.net.sockets[s.addr] == s }

func (s *packetConn) Close() error {
	s.owner.net.mu.Lock()
	defer s.owner.net.mu.Unlock()
	s.close()
	return nil
}

func (s *packetConn) close() {
	if s.isOpen() {
		delete(s.owner.net.sockets, s.addr)
		close(s.inbox)
	}
}

func (s *packetConn) LocalAddr() net.Addr            { return net.UDPAddrFromAddrPort(s.addr) }
func (*packetConn) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (*packetConn) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (*packetConn) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }
