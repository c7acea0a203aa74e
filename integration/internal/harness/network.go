package harness

import (
	"bytes"
	"context"
	"net"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const relayBuffer = 64 << 10 // holds any UDP packet

// Network carries peer traffic between hosts and can silence any direction of any link,
// without privileges. It stands on each node's announced bus port, and knows the sender
// by the source address. Clients reach nodes directly, so a cut never affects them.
//
// A cut is a black hole: packets vanish, and streams stall until it heals, as they do
// while TCP retransmits.
type Network struct {
	t      T
	closed context.Context
	delay  atomic.Int64

	mu   sync.Mutex
	cuts map[link]chan struct{} // each is closed when its link heals
}

type link struct{ from, to netip.Addr }

func (l link) reverse() link { return link{l.to, l.from} }

// NewNetwork returns a Network with no cuts, which lasts until the test ends.
func NewNetwork(t T) *Network {
	closed, cancel := context.WithCancel(context.Background())
	t.Cleanup(cancel)
	return &Network{t: t, closed: closed, cuts: map[link]chan struct{}{}}
}

// Drop silences what from's host sends to the hosts of to.
func (w *Network) Drop(from *Node, to ...*Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range to {
		l := link{netip.MustParseAddr(from.IP), netip.MustParseAddr(n.IP)}
		if l.from != l.to && w.cuts[l] == nil {
			w.cuts[l] = make(chan struct{})
		}
	}
}

// Deafen silences what the hosts of from send to the host of n.
func (w *Network) Deafen(n *Node, from ...*Node) {
	for _, other := range from {
		w.Drop(other, n)
	}
}

// Cut silences both directions between the host of n and those of others.
func (w *Network) Cut(n *Node, others ...*Node) {
	w.Drop(n, others...)
	w.Deafen(n, others...)
}

// Delay has every stream take that much longer each way.
func (w *Network) Delay(d time.Duration) { w.delay.Store(int64(d)) }

// Heal ends all cuts.
func (w *Network) Heal() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, healed := range w.cuts {
		close(healed)
	}
	clear(w.cuts)
}

// cut returns nil if l carries traffic, else a channel that is closed when it heals.
func (w *Network) cut(l link) <-chan struct{} {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.cuts[l]
}

// await waits until l carries traffic, and returns false if the test ends first.
func (w *Network) await(l link) bool {
	for healed := w.cut(l); healed != nil; healed = w.cut(l) {
		select {
		case <-healed:
		case <-w.closed.Done():
			return false
		}
	}
	return true
}

// forward relays TCP and UDP from the address front to the address back.
func (w *Network) forward(front, back string) {
	w.t.Helper()
	listener, err := net.Listen("tcp", front)
	Must(w.t, err)
	w.t.Cleanup(func() { listener.Close() })
	packets, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.MustParseAddrPort(front)))
	Must(w.t, err)
	w.t.Cleanup(func() { packets.Close() })

	target := netip.MustParseAddrPort(back)
	go w.relayPackets(packets, target)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go w.relayStream(conn, target)
		}
	}()
}

func (w *Network) relayStream(caller net.Conn, target netip.AddrPort) {
	defer caller.Close()
	l := link{netip.MustParseAddrPort(caller.RemoteAddr().String()).Addr(), target.Addr()}
	// TCP's handshake needs both directions.
	if !w.await(l) || !w.await(l.reverse()) {
		return
	}
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: l.from.AsSlice()}}
	callee, err := dialer.Dial("tcp", target.String())
	if err != nil {
		return
	}
	go w.pump(callee, caller, l)
	w.pump(caller, callee, l.reverse())
}

// pump copies one direction of a stream, and then its end, which a cut holds back too.
func (w *Network) pump(dst, src net.Conn, l link) {
	type delayed struct {
		data []byte
		due  time.Time
	}
	line := make(chan delayed, 16)
	var delivering sync.WaitGroup
	defer delivering.Wait()
	defer close(line)
	delivering.Go(func() {
		defer dst.Close()
		for d := range line {
			if wait := time.Until(d.due); wait > 0 {
				pause := unix.NsecToTimeval(int64(wait))
				_, _ = unix.Select(0, nil, nil, nil, &pause) // Go's timers are no finer than a millisecond
			}
			if _, err := dst.Write(d.data); err != nil {
				src.Close()
			}
		}
	})
	buf := make([]byte, relayBuffer)
	for {
		n, err := src.Read(buf)
		if !w.await(l) || err != nil {
			return
		}
		line <- delayed{bytes.Clone(buf[:n]), time.Now().Add(time.Duration(w.delay.Load()))}
	}
}

// relayPackets gives each sender a socket of its own towards target, so that answers to
// a packet's source find their way back.
func (w *Network) relayPackets(front *net.UDPConn, target netip.AddrPort) {
	sockets := map[netip.AddrPort]*net.UDPConn{}
	buf := make([]byte, relayBuffer)
	for {
		n, sender, err := front.ReadFromUDPAddrPort(buf)
		if err != nil {
			return
		}
		l := link{sender.Addr().Unmap(), target.Addr()}
		if w.cut(l) != nil {
			continue
		}
		socket := sockets[sender]
		if socket == nil {
			if socket, err = net.ListenUDP("udp", &net.UDPAddr{IP: l.from.AsSlice()}); err != nil {
				continue
			}
			sockets[sender] = socket
			context.AfterFunc(w.closed, func() { socket.Close() })
			go w.relayAnswers(socket, front, sender, l.reverse())
		}
		_, _ = socket.WriteToUDPAddrPort(buf[:n], target) // UDP may lose packets
	}
}

func (w *Network) relayAnswers(socket, front *net.UDPConn, sender netip.AddrPort, l link) {
	buf := make([]byte, relayBuffer)
	for {
		n, err := socket.Read(buf)
		if err != nil {
			return
		}
		if w.cut(l) == nil {
			_, _ = front.WriteToUDPAddrPort(buf[:n], sender) // UDP may lose packets
		}
	}
}
