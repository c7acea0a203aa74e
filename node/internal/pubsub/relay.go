package pubsub

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A connection between Relays begins with formatVersion. Each message is then its
// Kind, the lengths of its channel and payload in four bytes each, and those two.
const (
	service       = "pubsub"
	formatVersion = 1
	headerSize    = 9
	// masterEvent stands in the place of the Kind of one. Only a node that is in the Census is sent it.
	masterEvent = 16

	// peerTimeout is how long a peer may take to answer a dial, or to read writeSize bytes.
	peerTimeout = 5 * time.Second
	writeSize   = 256 << 10
	// redialPause follows a failed dial.
	redialPause = 100 * time.Millisecond
	// idleLimit is how long an unused link is kept.
	idleLimit = time.Minute
)

// Peers are the other nodes of a cluster.
type Peers interface {
	// Others returns the ids of those that have not failed, and Mates those of them in this node's shard.
	Others() []string
	Mates() []string
	// Addr returns where a node is now.
	Addr(node string) string
	Dial(ctx context.Context, node, service string) (net.Conn, error)
	Handle(service string, serve func(net.Conn))
}

// Relay sends the messages published on this node to its peers, and delivers theirs.
type Relay struct {
	// Dropped counts the messages that did not reach a peer, once for each peer.
	Dropped atomic.Int64

	peers  Peers
	census *Census
	ctx    context.Context
	stop   context.CancelFunc

	mu    sync.Mutex
	links map[string]*link
}

// link is the way to one peer. A goroutine carries it for as long as it is in Relay.links.
type link struct {
	wake chan struct{}
	// Relay.mu guards these.
	frames   []byte
	messages int64
}

// NewRelay returns a Relay that has its peers' messages delivered.
func NewRelay(peers Peers, census *Census, deliver func(Message)) *Relay {
	r := &Relay{peers: peers, census: census, links: map[string]*link{}}
	r.ctx, r.stop = context.WithCancel(context.Background())
	peers.Handle(service, func(conn net.Conn) {
		defer conn.Close()
		defer context.AfterFunc(r.ctx, func() { conn.Close() })()
		receive(bufio.NewReader(conn), deliver)
	})
	return r
}

// Close ends the Relay's connections.
func (r *Relay) Close() { r.stop() }

// receive delivers messages until the input ends or is damaged.
func receive(in *bufio.Reader, deliver func(Message)) {
	if version, err := in.ReadByte(); err != nil || version != formatVersion {
		return
	}
	for header := make([]byte, headerSize); ; {
		if _, err := io.ReadFull(in, header); err != nil {
			return
		}
		kind, channel, payload := Kind(header[0]), int64(binary.BigEndian.Uint32(header[1:])), int64(binary.BigEndian.Uint32(header[5:]))
		scope := Published
		if kind == masterEvent {
			kind, scope = Channel, MasterEvent
		}
		if kind != Channel && kind != Shard || channel+payload > MaxMessage {
			return
		}
		body := make([]byte, channel+payload)
		if _, err := io.ReadFull(in, body); err != nil {
			return
		}
		deliver(Message{Kind: kind, Channel: string(body[:channel]), Payload: string(body[channel:]), Scope: scope})
	}
}

func appendFrame(dst []byte, m Message) []byte {
	if m.Scope == MasterEvent {
		m.Kind = masterEvent
	}
	dst = binary.BigEndian.AppendUint32(append(dst, byte(m.Kind)), uint32(len(m.Channel)))
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(m.Payload)))
	return append(append(dst, m.Channel...), m.Payload...)
}

// audience returns the nodes that may have subscribers to a message.
func (r *Relay) audience(m Message) []string {
	switch {
	case m.Scope == ReplicaEvent:
		return nil
	case m.Scope == MasterEvent:
		return r.census.Interested(m)
	case m.Kind == Shard:
		nodes := append(r.census.Interested(m), r.peers.Mates()...)
		slices.Sort(nodes)
		return slices.Compact(nodes)
	}
	return r.peers.Others()
}

// Send queues a message for every node that may have subscribers to it.
func (r *Relay) Send(m Message) {
	nodes := r.audience(m)
	if len(nodes) == 0 {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, node := range nodes {
		l := r.links[node]
		if l == nil {
			l = &link{wake: make(chan struct{}, 1)}
			r.links[node] = l
			go r.carry(node, l)
		}
		if len(l.frames)+m.size() > maxQueued {
			r.Dropped.Add(1)
			continue
		}
		l.frames = appendFrame(l.frames, m)
		if l.messages++; l.messages == 1 {
			l.wake <- struct{}{}
		}
	}
}

func (r *Relay) carry(node string, l *link) {
	var conn net.Conn
	var dialled string // the peer's address at the time
	hangUp := func() {
		if conn != nil {
			conn.Close()
			conn = nil
		}
	}
	defer hangUp()
	idle := time.NewTimer(idleLimit)
	defer idle.Stop()
	for frames := []byte(nil); r.await(node, l, idle); {
		if cap(frames) > writeSize {
			frames = nil
		}
		r.mu.Lock()
		messages := l.messages
		frames, l.frames, l.messages = l.frames, frames[:0], 0
		r.mu.Unlock()

		// A host that has left its address tells nobody, and writes to it go on succeeding for minutes.
		if addr := r.peers.Addr(node); addr != dialled {
			hangUp()
			dialled = addr
		}
		written, err := 0, net.ErrClosed
		if conn != nil {
			written, err = write(conn, frames)
		}
		// A peer that has restarted gets what its old self cannot have seen any of.
		if written == 0 && errors.Is(err, net.ErrClosed) {
			if conn, err = r.dial(node); err == nil {
				_, err = write(conn, frames)
			}
		}
		if err != nil {
			hangUp()
			r.Dropped.Add(messages)
			time.Sleep(redialPause)
		}
	}
}

// await reports whether a link has frames to send. If not, the link has ended.
func (r *Relay) await(node string, l *link, idle *time.Timer) bool {
	idle.Reset(idleLimit)
	select {
	case <-l.wake:
		return true
	case <-r.ctx.Done():
		return false
	case <-idle.C:
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.messages > 0 {
		<-l.wake
		return true
	}
	delete(r.links, node)
	return false
}

func (r *Relay) dial(node string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(r.ctx, peerTimeout)
	defer cancel()
	conn, err := r.peers.Dial(ctx, node, service)
	if err != nil {
		return nil, err
	}
	go func() {
		// The peer sends nothing, so a read returns only when it has gone.
		_, _ = conn.Read(make([]byte, 1))
		conn.Close()
	}()
	_, err = write(conn, []byte{formatVersion})
	return conn, err
}

func write(conn net.Conn, frames []byte) (written int, err error) {
	for written < len(frames) && err == nil {
		conn.SetWriteDeadline(time.Now().Add(peerTimeout))
		var n int
		n, err = conn.Write(frames[written:min(written+writeSize, len(frames))])
		written += n
	}
	return written, err
}
