// Package liveness tells which nodes are alive, with memberlist.
//
// memberlist knows members by name alone here; the caller turns a name into an
// address. It refuses a name that it has seen at another address, and so would
// refuse a node that has moved.
package liveness

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/shoal-cache/shoal/gossip/internal/link"
)

// label versions the packets, and keeps other users of memberlist out.
const label = "shoal1"

// Options configures a Detector.
type Options struct {
	// Name is this member's. A restarted node must take another.
	Name string
	// Sockets receive packets, and send them unless Source is set.
	Sockets []net.PacketConn
	Source  net.IP
	// Listen opens the socket that sends from Source.
	Listen func(network, addr string) (net.PacketConn, error)
	// Guard seals and opens the packets.
	Guard func() *link.Guard
	// Locate returns a member's address, or false if it is a stranger.
	Locate func(name string) (netip.AddrPort, bool)
	Dial   func(ctx context.Context, name string) (net.Conn, error)
	// Digest goes into every answer to a probe, and comes out at the prober's OnDigest.
	Digest   func() []byte
	OnDigest func(name string, digest []byte)
	// OnChange reports that a member is now alive, or no longer.
	OnChange func(name string, alive bool)
}

// Detector is one member.
type Detector struct {
	list *memberlist.Memberlist
	net  *network
}

// Start begins to probe and to answer probes. It owns the sockets.
func Start(opts Options) (*Detector, error) {
	n := &network{opts: opts, packets: make(chan *memberlist.Packet), streams: make(chan net.Conn), closed: make(chan struct{})}
	n.senders = opts.Sockets
	if opts.Source != nil {
		sender, err := opts.Listen("udp", net.JoinHostPort(opts.Source.String(), "0"))
		if err != nil {
			return nil, errors.Join(err, n.Shutdown())
		}
		n.senders, n.opts.Sockets = []net.PacketConn{sender}, append(slices.Clip(opts.Sockets), sender)
	}
	c := memberlist.DefaultLANConfig()
	c.Name, c.Label, c.RequireNodeNames = opts.Name, label, true
	c.Transport, c.Events, c.Ping, c.Alive = n, n, n, n
	c.LogOutput, c.EnableCompression = io.Discard, false
	// A dead node shows in about two seconds. Failover does not wait for this.
	c.ProbeInterval, c.ProbeTimeout, c.TCPTimeout = 400*time.Millisecond, 200*time.Millisecond, 2*time.Second
	c.SuspicionMult, c.SuspicionMaxTimeoutMult, c.AwarenessMaxMultiplier = 2, 2, 3
	for _, socket := range opts.Sockets {
		n.readers.Go(func() { n.read(socket) })
	}
	// memberlist's timers keep the phase that they start with. A node's other chores run when the wall clock
	// shows a multiple of the tick, and sharing their wakings spares an idle node a third of all.
	const tick = 100 * time.Millisecond
	time.Sleep(time.Until(time.Now().Truncate(tick).Add(tick)))
	list, err := memberlist.Create(c)
	if err != nil {
		return nil, errors.Join(err, n.Shutdown())
	}
	return &Detector{list: list, net: n}, nil
}

// Join trades member lists with the member of that name.
func (d *Detector) Join(name string) error {
	_, err := d.list.Join([]string{name + "/0.0.0.0:1"})
	return err
}

// Serve takes a connection that another member has dialled.
func (d *Detector) Serve(conn net.Conn) {
	select {
	case d.net.streams <- conn:
	case <-d.net.closed:
		_ = conn.Close()
	}
}

// Close stops the member.
func (d *Detector) Close() error { return d.list.Shutdown() }

// network implements memberlist's transport and delegates.
type network struct {
	opts    Options
	senders []net.PacketConn
	packets chan *memberlist.Packet
	streams chan net.Conn
	closed  chan struct{}
	readers sync.WaitGroup
}

var errNameless = errors.New("members are reached by name only")

func (n *network) read(socket net.PacketConn) {
	buf := make([]byte, 64<<10)
	for {
		size, from, err := socket.ReadFrom(buf)
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if size == 0 {
			continue
		}
		packet := n.opts.Guard().Open(buf[:size], from.(*net.UDPAddr))
		if len(packet) == 0 {
			continue
		}
		select {
		case n.packets <- &memberlist.Packet{Buf: packet, From: from, Timestamp: time.Now()}:
		case <-n.closed:
		}
	}
}

func (*network) FinalAdvertiseAddr(string, int) (net.IP, int, error) {
	return net.IPv4zero.To4(), 1, nil
}
func (*network) WriteTo([]byte, string) (time.Time, error)           { return time.Time{}, errNameless }
func (*network) DialTimeout(string, time.Duration) (net.Conn, error) { return nil, errNameless }
func (n *network) PacketCh() <-chan *memberlist.Packet               { return n.packets }
func (n *network) StreamCh() <-chan net.Conn                         { return n.streams }

// WriteToAddress reports no error, or memberlist would not count the probe as lost.
func (n *network) WriteToAddress(b []byte, to memberlist.Address) (time.Time, error) {
	if addr, ok := n.opts.Locate(to.Name); ok {
		for _, packet := range n.opts.Guard().Seal(b) {
			n.send(packet, addr)
		}
	}
	return time.Now(), nil
}

func (n *network) send(packet []byte, to netip.AddrPort) {
	for _, socket := range n.senders { // until one is of the right family, and has a route
		if _, err := socket.WriteTo(packet, net.UDPAddrFromAddrPort(to)); err == nil {
			return
		}
	}
}

func (n *network) DialAddressTimeout(to memberlist.Address, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	return n.opts.Dial(ctx, to.Name)
}

func (n *network) Shutdown() (err error) {
	close(n.closed)
	for _, socket := range n.opts.Sockets {
		err = errors.Join(err, socket.Close())
	}
	n.readers.Wait()
	return err
}

func (n *network) NotifyJoin(m *memberlist.Node)  { n.opts.OnChange(m.Name, true) }
func (n *network) NotifyLeave(m *memberlist.Node) { n.opts.OnChange(m.Name, false) }
func (*network) NotifyUpdate(*memberlist.Node)    {}
func (n *network) AckPayload() []byte             { return n.opts.Digest() }

func (n *network) NotifyPingComplete(m *memberlist.Node, _ time.Duration, digest []byte) {
	n.opts.OnDigest(m.Name, digest)
}

// NotifyAlive keeps out what another cluster gossips to an address that was once its own.
func (n *network) NotifyAlive(m *memberlist.Node) error {
	if _, ok := n.opts.Locate(m.Name); !ok && m.Name != n.opts.Name {
		return errors.New("not a node of this cluster")
	}
	return nil
}
