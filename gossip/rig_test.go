package gossip

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// This file runs Gossips on a network and disks in memory, in virtual time.

// rig is a network of hosts. Each has loopback and one routable address.
type rig struct {
	t     *testing.T
	mu    sync.Mutex
	ports map[netip.AddrPort]*port // by routable address
	cuts  map[[2]netip.Addr]bool
}

func simulate(t *testing.T, scenario func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // memberlist's goroutines end with their timers
		scenario(t, &rig{t: t, ports: map[netip.AddrPort]*port{}, cuts: map[[2]netip.Addr]bool{}})
	})
}

func (r *rig) wait(what string, done func() bool) {
	r.t.Helper()
	require.Eventually(r.t, done, 30*time.Second, 10*time.Millisecond, what)
}

// cut silences the links between a node's host and those of others.
func (r *rig) cut(n *testNode, others ...*testNode) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, other := range others {
		r.cuts[[2]netip.Addr{n.addr.Addr(), other.addr.Addr()}] = true
		r.cuts[[2]netip.Addr{other.addr.Addr(), n.addr.Addr()}] = true
	}
}

func (r *rig) heal() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.cuts)
}

// route returns the port that a host reaches at an address, and the address that it comes from.
func (r *rig) route(host netip.Addr, to netip.AddrPort) (p *port, source netip.Addr, cut bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if to.Addr().IsLoopback() {
		return r.ports[netip.AddrPortFrom(host, to.Port())], netip.MustParseAddr("127.0.0.1"), false
	}
	return r.ports[to], host, r.cuts[[2]netip.Addr{host, to.Addr()}]
}

// port is both the listener and the packet socket of a node, on all addresses of its host.
type port struct {
	net.PacketConn // for the methods that nobody calls
	rig            *rig
	addr           netip.AddrPort
	conns          chan net.Conn
	packets        chan []byte
	closed         context.Context
	close          context.CancelFunc
}

func (r *rig) listen(addr netip.AddrPort) *port {
	p := &port{rig: r, addr: addr, conns: make(chan net.Conn, 64), packets: make(chan []byte, 64)}
	p.closed, p.close = context.WithCancel(context.Background())
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ports[addr] = p
	return p
}

func (p *port) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero, Port: int(p.addr.Port())} }
func (p *port) Close() error   { p.close(); return nil }

func (p *port) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed.Done():
		return nil, net.ErrClosed
	}
}

func (p *port) ReadFrom(buf []byte) (int, net.Addr, error) {
	select {
	case packet := <-p.packets:
		return copy(buf, packet), &net.UDPAddr{IP: net.IPv4zero, Port: 1}, nil
	case <-p.closed.Done():
		return 0, nil, net.ErrClosed
	}
}

func (p *port) WriteTo(packet []byte, to net.Addr) (int, error) {
	if target, _, cut := p.rig.route(p.addr.Addr(), netip.MustParseAddrPort(to.String())); target != nil && !cut {
		select {
		case target.packets <- append([]byte(nil), packet...):
		default:
		}
	}
	return len(packet), nil
}

type pipeEnd struct {
	net.Conn
	local, remote netip.AddrPort
}

func (c pipeEnd) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.local) }
func (c pipeEnd) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.remote) }

// testNode is a node with its Network, Storage and log, which outlast a restart.
type testNode struct {
	*Gossip
	system
	rig     *rig
	addr    netip.AddrPort
	options Options
	// sent counts the bytes that it has written on connections that it dialled.
	sent atomic.Int64

	state struct {
		sync.Mutex
		file      []byte
		diskError error
		dialError error
		diskDelay time.Duration
		log       strings.Builder
		failure   error
	}
}

// add prepares a node whose peer port is at addr.
func (r *rig) add(addr string) *testNode {
	n := &testNode{rig: r, addr: netip.MustParseAddrPort(addr)}
	n.options = Options{
		File: "nodes", IP: n.addr.Addr().String(), Port: int(n.addr.Port()), BusPort: int(n.addr.Port()),
		Network: n, Storage: n, Logger: slog.New(slog.NewTextHandler(n, nil)), OnChange: func() {},
		OnFailure: func(err error) { n.locked(func() { n.state.failure = err }) },
	}
	return n
}

// cluster starts so many nodes, each on a host of its own, and has them meet.
func (r *rig) cluster(size int) (nodes []*testNode) {
	r.t.Helper()
	for i := range size {
		nodes = append(nodes, r.add(fmt.Sprintf("10.0.0.%d:7000", i+1)).start())
		nodes[i].Meet(nodes[0].addr)
	}
	r.waitAgreed(nodes...)
	return nodes
}

// waitAgreed waits until each node sees all the others alive, as they see themselves.
func (r *rig) waitAgreed(nodes ...*testNode) {
	r.t.Helper()
	r.wait("the nodes to agree", func() bool {
		for _, n := range nodes {
			for _, other := range nodes {
				if !sameRecord(n.recordOf(other), other.Topology().Self()) || n.Topology().Health(other.self) != Alive {
					return false
				}
			}
		}
		return true
	})
}

func (n *testNode) recordOf(other *testNode) Node { return n.Topology().records.Nodes[other.self] }

func (n *testNode) tryStart() error {
	time.Sleep(time.Millisecond) // as on a real clock, no two starts share a moment
	g, err := Open(n.options)
	if err != nil {
		return err
	}
	n.Gossip = g
	n.rig.t.Cleanup(func() {
		if g.ctx.Err() == nil {
			require.NoError(n.rig.t, g.Close())
		}
	})
	p := n.rig.listen(n.addr)
	if err = g.ServeOn([]net.Listener{p}, []net.PacketConn{p}); err != nil {
		n.stop()
	}
	return err
}

func (n *testNode) start() *testNode {
	n.rig.t.Helper()
	require.NoError(n.rig.t, n.tryStart())
	return n
}

func (n *testNode) stop() {
	n.rig.t.Helper()
	require.NoError(n.rig.t, n.Close())
}

func (n *testNode) locked(f func()) {
	n.state.Lock()
	defer n.state.Unlock()
	f()
}

func (n *testNode) Dial(ctx context.Context, _ net.IP, addr string) (net.Conn, error) {
	var err error
	if n.locked(func() { err = n.state.dialError }); err != nil {
		return nil, err
	}
	to := netip.MustParseAddrPort(addr)
	p, source, cut := n.rig.route(n.addr.Addr(), to)
	if cut {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if p == nil || p.closed.Err() != nil {
		return nil, syscall.ECONNREFUSED
	}
	ours, theirs := net.Pipe()
	from := netip.AddrPortFrom(source, 50000)
	p.conns <- pipeEnd{theirs, to, from}
	return countedConn{pipeEnd{ours, from, to}, &n.sent}, nil
}

type countedConn struct {
	net.Conn
	written *atomic.Int64
}

func (c countedConn) Write(data []byte) (int, error) {
	c.written.Add(int64(len(data)))
	return c.Conn.Write(data)
}

func (*testNode) Lookup(_ context.Context, host string) ([]netip.Addr, error) {
	return []netip.Addr{netip.MustParseAddr(host)}, nil
}

func (n *testNode) ReadFile(string) ([]byte, error) {
	n.state.Lock()
	defer n.state.Unlock()
	if n.state.file == nil {
		return nil, os.ErrNotExist
	}
	return n.state.file, nil
}

func (n *testNode) ReplaceFile(_ string, data []byte) (err error) {
	var delay time.Duration
	n.locked(func() { delay = n.state.diskDelay })
	time.Sleep(delay)
	n.locked(func() {
		if err = n.state.diskError; err == nil {
			n.state.file = data
		}
	})
	return err
}

// Write takes the node's log.
func (n *testNode) Write(line []byte) (int, error) {
	n.state.Lock()
	defer n.state.Unlock()
	return n.state.log.Write(line)
}

// logged counts the times that text occurs in the node's log.
func (n *testNode) logged(text string) int {
	n.state.Lock()
	defer n.state.Unlock()
	return strings.Count(n.state.log.String(), text)
}

// failure returns what the node was told to stop for.
func (n *testNode) failure() error {
	n.state.Lock()
	defer n.state.Unlock()
	return n.state.failure
}

func (n *testNode) failDisk(err error) { n.locked(func() { n.state.diskError = err }) }
