package simnet

import (
	"context"
	"io"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"time"
)

// This file is TCP. What is sent waits at the receiving end until it is due and its path lets it through.

const backlog = 1024

type listener struct {
	owner    *Endpoint
	addr     netip.AddrPort
	accepted chan *conn // closed with the listener
}

// Listen opens a TCP port.
func (e *Endpoint) Listen(_, addr string) (net.Listener, error) {
	n := e.net
	n.mu.Lock()
	defer n.mu.Unlock()
	local, err := bindTo(e, addr, n.listeners)
	if err != nil {
		return nil, err
	}
	l := &listener{owner: e, addr: local, accepted: make(chan *conn, backlog)}
	n.listeners[local], n.owners[local] = l, e
	return l, nil
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

func (l *listener) Accept() (net.Conn, error) {
	if c, open := <-l.accepted; open {
		return c, nil
	}
	return nil, net.ErrClosed
}

func (l *listener) Close() error {
	l.owner.net.mu.Lock()
	defer l.owner.net.mu.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	if listeners := l.owner.net.listeners; listeners[l.addr] == l {
		delete(listeners, l.addr)
		close(l.accepted)
		for c := range l.accepted {
			c.close()
		}
	}
}

// Dial opens a TCP connection.
func (e *Endpoint) Dial(ctx context.Context, _ net.IP, addr string) (net.Conn, error) {
	remote, err := netip.ParseAddrPort(addr)
	if err != nil {
		return nil, err
	}
	for wait := 2 * e.net.latency; ; wait = max(2*wait, retransmitDelay) {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		if c, err := e.shakeHands(remote); c != nil || err != nil {
			return c, err
		}
	}
}

// shakeHands returns neither a connection nor an error if no answer comes.
func (e *Endpoint) shakeHands(remote netip.AddrPort) (net.Conn, error) {
	n := e.net
	n.mu.Lock()
	defer n.mu.Unlock()
	local, err := e.bind(0)
	if err != nil {
		return nil, err
	}
	peer := n.owners[remote]
	if peer == nil {
		peer = &Endpoint{ip: remote.Addr()}
	}
	n.note(e, peer, Traffic{Dials: 1})
	out, back := n.path(e, peer), n.path(peer, e)
	_, lost := n.travel(out)
	l := n.listeners[remote]
	switch {
	case out.Drop || back.Drop || lost:
		return nil, nil
	case out.Reject || l == nil || len(l.accepted) == backlog:
		return nil, syscall.ECONNREFUSED
	}
	near, far := n.newConn(e, local), n.newConn(peer, remote)
	near.peer, far.peer = far, near
	l.accepted <- far
	return near, nil
}

// segment is one write, or without data the end of the stream.
type segment struct {
	data []byte
	due  time.Time
}

type conn struct {
	owner *Endpoint
	addr  netip.AddrPort
	peer  *conn
	woken chan struct{}
	timer *time.Timer // the reader's

	// These are guarded by the Network's mutex.
	inbox         []segment
	readDeadline  time.Time
	writeDeadline time.Time
	closed, reset bool
}

func (n *Network) newConn(owner *Endpoint, addr netip.AddrPort) *conn {
	c := &conn{owner: owner, addr: addr, woken: make(chan struct{}, 1), timer: time.NewTimer(0)}
	n.conns[c] = struct{}{}
	return c
}

func (c *conn) wake() {
	select {
	case c.woken <- struct{}{}:
	default:
	}
}

func (c *conn) Read(p []byte) (int, error) {
	for {
		n, again, err := c.tryRead(p)
		if n > 0 || err != nil || len(p) == 0 {
			return n, err
		}
		if again.IsZero() {
			<-c.woken
			continue
		}
		c.timer.Reset(time.Until(again))
		select {
		case <-c.woken:
		case <-c.timer.C:
		}
	}
}

// tryRead says, if there is nothing to read, when there may be. The zero time means when woken.
func (c *conn) tryRead(p []byte) (n int, again time.Time, err error) {
	c.owner.net.mu.Lock()
	defer c.owner.net.mu.Unlock()
	if err := c.unusable(c.readDeadline); err != nil || len(c.inbox) == 0 {
		return 0, c.readDeadline, err
	}
	next := &c.inbox[0]
	switch {
	case c.owner.net.path(c.peer.owner, c.owner).stops(len(next.data)):
		return 0, c.readDeadline, nil
	case time.Now().Before(next.due):
		if c.readDeadline.IsZero() || next.due.Before(c.readDeadline) {
			return 0, next.due, nil
		}
		return 0, c.readDeadline, nil
	case next.data == nil:
		return 0, again, io.EOF
	}
	n = copy(p, next.data)
	if next.data = next.data[n:]; len(next.data) == 0 {
		c.inbox = slices.Delete(c.inbox, 0, 1)
	}
	return n, again, nil
}

func (c *conn) unusable(deadline time.Time) error {
	switch {
	case c.closed:
		return net.ErrClosed
	case c.reset:
		return syscall.ECONNRESET
	case !deadline.IsZero() && !time.Now().Before(deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}

// Write never blocks: the buffers have no limit.
func (c *conn) Write(p []byte) (int, error) {
	n := c.owner.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.path(c.owner, c.peer.owner).Reject {
		c.reset = true
		c.wake()
	}
	if err := c.unusable(c.writeDeadline); err != nil || len(p) == 0 {
		return 0, err
	}
	n.note(c.owner, c.peer.owner, Traffic{Bytes: len(p)})
	c.send(slices.Clone(p))
	return len(p), nil
}

func (c *conn) send(data []byte) {
	n := c.owner.net
	took, lost := n.travel(n.path(c.owner, c.peer.owner))
	if lost {
		took += retransmitDelay
	}
	if !c.peer.closed {
		c.peer.inbox = append(c.peer.inbox, segment{data, time.Now().Add(took)})
		c.peer.wake()
	}
}

func (c *conn) Close() error {
	c.owner.net.mu.Lock()
	defer c.owner.net.mu.Unlock()
	c.close()
	return nil
}

func (c *conn) close() {
	if !c.closed {
		c.closed, c.inbox = true, nil
		delete(c.owner.net.conns, c)
		c.send(nil)
		c.wake()
	}
}

func (c *conn) LocalAddr() net.Addr  { return net.TCPAddrFromAddrPort(c.addr) }
func (c *conn) RemoteAddr() net.Addr { return c.peer.LocalAddr() }

func (c *conn) SetDeadline(t time.Time) error {
	_ = c.SetWriteDeadline(t) // it cannot fail
	return c.SetReadDeadline(t)
}

func (c *conn) SetReadDeadline(t time.Time) error {
	c.owner.net.mu.Lock()
	defer c.owner.net.mu.Unlock()
	c.readDeadline = t
	c.wake()
	return nil
}

func (c *conn) SetWriteDeadline(t time.Time) error {
	c.owner.net.mu.Lock()
	defer c.owner.net.mu.Unlock()
	c.writeDeadline = t
	return nil
}
