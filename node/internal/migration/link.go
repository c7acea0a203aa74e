package migration

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"net"
	"runtime"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/slots"
)

// This file is what the masters of two shards say to each other.

const (
	service = "migration"
	version = 1

	// A message may take silenceLimit, and longer if it is too long to pass in that time at slowestLink.
	silenceLimit = 10 * time.Second
	slowestLink  = 4 << 20 // bytes a second

	// maxPiece is the most of an image in one message. Heartbeats cannot interrupt gob's copies.
	maxPiece = 1 << 20
)

type kind uint8

const (
	// A connection opens with one of these.
	callGive    kind = iota + 1 // send me a batch of Slots
	callTake                    // take the batch that I shall offer
	callMeasure                 // how many Bytes do you hold in Slots?
	callResolve                 // did you accept handoff ID? If not, never do.

	// A batch is an offer, images, a sync, more images and a commit. All but the images are answered.
	offer
	image
	synced
	commit
	answer
)

type message struct {
	Kind  kind
	Error string

	// The opening message has these.
	Version  int
	From, To string // shards
	Node     string // the caller

	ID       string
	Task     string
	Slots    []slots.Range
	Bytes    int64
	Slot     int
	Image    []byte
	More     bool // the Image goes on in the next message
	Claims   []slots.Claim
	Accepted bool
	Record   gossip.Shard // the target's, if it has accepted
}

// link is a connection to the master of another shard.
type link struct {
	shard, node string
	conn        net.Conn
	enc         *gob.Encoder
	dec         *gob.Decoder
	allowance   time.Duration
	close       context.CancelFunc
}

// newLink takes over conn, and closes it when ctx ends.
func newLink(ctx context.Context, conn net.Conn) *link {
	l := &link{conn: conn, enc: gob.NewEncoder(conn), dec: gob.NewDecoder(conn), allowance: silenceLimit}
	ctx, l.close = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	return l
}

// follow ends a link as soon as the other shard has elected another master, rather than when it times out.
func (m *Mover) follow(l *link) (stop func()) {
	done := make(chan struct{})
	p := m.cluster.Picture()
	was, _ := p.Master(l.shard)
	go func() {
		for {
			select {
			case <-p.Changed():
			case <-done:
				return
			}
			p = m.cluster.Picture()
			if now, _ := p.Master(l.shard); now.ID != was.ID && now.ID != l.node {
				l.close()
			}
		}
	}()
	return func() { close(done); l.close() }
}

// expect allows for the time that it takes to pass on so many bytes.
func (l *link) expect(bytes int64) {
	l.allowance = silenceLimit + time.Duration(bytes/slowestLink)*time.Second
}

func (l *link) send(msg message) error {
	l.conn.SetDeadline(time.Now().Add(l.allowance))
	return l.enc.Encode(&msg)
}

func (l *link) receive() (msg message, err error) {
	l.conn.SetDeadline(time.Now().Add(l.allowance))
	switch err = l.dec.Decode(&msg); {
	case err != nil:
		return msg, fmt.Errorf("lost touch with node %s: %w", l.node, err)
	case msg.Error != "":
		return msg, errors.New(msg.Error)
	case slices.ContainsFunc(msg.Slots, func(r slots.Range) bool { return !r.Valid() }),
		slices.ContainsFunc(msg.Claims, func(c slots.Claim) bool { return !c.Valid() }),
		msg.Slot < 0 || msg.Slot >= slots.Count:
		return msg, errors.New("a peer has named a slot that does not exist")
	}
	return msg, nil
}

func (l *link) sendImage(slot int, data []byte) error {
	for ; len(data) > maxPiece; data = data[maxPiece:] {
		if err := l.send(message{Kind: image, Slot: slot, Image: data[:maxPiece], More: true}); err != nil {
			return err
		}
	}
	return l.send(message{Kind: image, Slot: slot, Image: data})
}

// receiveWhole is receive, with the pieces of an image joined.
func (l *link) receiveWhole() (message, error) {
	var pieces [][]byte
	for size := 0; ; {
		msg, err := l.receive()
		if err != nil || !msg.More && pieces == nil {
			return msg, err
		}
		if pieces, size = append(pieces, msg.Image), size+len(msg.Image); !msg.More {
			msg.Image = make([]byte, 0, size)
			for _, piece := range pieces {
				msg.Image = append(msg.Image, piece...)
				runtime.Gosched()
			}
			return msg, nil
		}
	}
}

func (l *link) ask(msg message) (message, error) {
	if err := l.send(msg); err != nil {
		return message{}, err
	}
	return l.receive()
}

// call opens a link to the master of a shard with hello, and has talk go on.
func (r *reign) call(ctx context.Context, shard string, hello message, talk func(*link) error) error {
	master, ok := r.cluster.Picture().Master(shard)
	if !ok {
		return fmt.Errorf("shard %s has no master", shard)
	}
	dialing, cancel := context.WithTimeout(ctx, r.cluster.HoldLimit()/4)
	defer cancel()
	conn, err := r.cluster.Dial(dialing, master.ID, service)
	if err != nil {
		return fmt.Errorf("cannot reach node %s: %w", master.ID, err)
	}
	l := newLink(ctx, conn)
	l.shard, l.node = shard, master.ID
	defer r.follow(l)()
	hello.Version, hello.From, hello.To, hello.Node = version, r.shard, shard, r.cluster.ID()
	if err := l.send(hello); err != nil {
		return err
	}
	return l.report(talk(l))
}

// report tells the other end of an error, and returns it.
func (l *link) report(err error) error {
	if err != nil {
		l.allowance = time.Second
		_ = l.send(message{Kind: answer, Error: err.Error()}) // it finds the link closed otherwise
	}
	return err
}

func (m *Mover) serve(conn net.Conn) {
	l := newLink(m.ctx, conn)
	defer l.close()
	hello, err := l.receive()
	if err != nil {
		return
	}
	l.shard, l.node = hello.From, hello.Node
	defer m.follow(l)()
	_ = l.report(m.asMaster(func(r *reign) error {
		defer context.AfterFunc(r.ctx, l.close)()
		switch {
		case hello.Version != version:
			return fmt.Errorf("node %s speaks version %d of the migration protocol, not %d", m.cluster.ID(), version, hello.Version)
		case hello.To != r.shard:
			return fmt.Errorf("node %s has left that shard", m.cluster.ID())
		case hello.Kind == callGive:
			return r.give(l, hello.Task, hello.Slots)
		case hello.Kind == callTake:
			return r.take(l)
		case hello.Kind == callMeasure:
			return l.send(message{Kind: answer, Bytes: r.measure(hello.Slots)})
		case hello.Kind == callResolve:
			return r.resolve(l, hello.ID)
		}
		return fmt.Errorf("unknown call %d", hello.Kind)
	}))
}
