package shoaltest

import (
	"context"
	"io"
	"net"
	"net/netip"
	"sync"
)

// sockets is the network of one run of a node: the operating system's, but with a switch that
// closes every socket. A killed node so tells nobody anything while it winds down.
type sockets struct {
	// proxy is open before the node asks for it, since a node cannot pick its own proxy port.
	proxy net.Listener

	mu   sync.Mutex
	open map[io.Closer]bool // nil once they are cut
}

func newSockets(proxyAddr string) (*sockets, error) {
	proxy, err := net.Listen("tcp4", proxyAddr)
	if err != nil {
		return nil, err
	}
	return &sockets{proxy: proxy, open: map[io.Closer]bool{proxy: true}}, nil
}

// cut closes every socket, and lets no other be opened.
func (s *sockets) cut() {
	s.mu.Lock()
	open := s.open
	s.open = nil
	s.mu.Unlock()
	for socket := range open {
		socket.Close()
	}
}

// adopt has a new socket end with the others.
func (s *sockets) adopt(socket io.Closer) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open == nil {
		socket.Close()
		return net.ErrClosed
	}
	s.open[socket] = true
	return nil
}

func (s *sockets) adoptConn(socket net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	return conn{socket.(*net.TCPConn), s}, s.adopt(socket)
}

func (s *sockets) Listen(network, addr string) (net.Listener, error) {
	if addr == s.proxy.Addr().String() {
		return listener{s.proxy, s}, nil
	}
	l, err := net.Listen(network, addr)
	if err != nil {
		return nil, err
	}
	return listener{l, s}, s.adopt(l)
}

func (s *sockets) ListenPacket(network, addr string) (net.PacketConn, error) {
	socket, err := net.ListenPacket(network, addr)
	if err != nil {
		return nil, err
	}
	return socket, s.adopt(socket)
}

func (s *sockets) Dial(ctx context.Context, _ net.IP, addr string) (net.Conn, error) {
	return s.adoptConn(new(net.Dialer).DialContext(ctx, "tcp", addr))
}

func (*sockets) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

type listener struct {
	net.Listener
	sockets *sockets
}

func (l listener) Accept() (net.Conn, error) { return l.sockets.adoptConn(l.Listener.Accept()) }

type conn struct {
	*net.TCPConn
	sockets *sockets
}

func (c conn) Close() error {
	c.sockets.mu.Lock()
	delete(c.sockets.open, c.TCPConn)
	c.sockets.mu.Unlock()
	return c.TCPConn.Close()
}
