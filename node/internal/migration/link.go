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
	"github.com/shoal-cache/shoal/store"
)

// This file is what the masters of two shards say to each other.

const (
	service = "migration"
	version = 1

	// A message may take silenceLimit, and longer if it is too long to pass in that time at slowestLink.
	silenceLimit = 10 * time.Second
	slowestLink  = 4 << 20 // bytes a second

	// maxData is the most of an image or a piece in one message. Heartbeats cannot interrupt gob's copies.
	maxData = 1 << 20
)

type kind uint8

const (
	// A connection opens with one of these.
	callSend    kind = iota + 1 // send me a batch of Slots
	callReceive                 // receive the batch that I shall offer
	callMeasure                 // how many Bytes do you hold in Slots?
	callResolve                 // did you accept handoff ID? If not, never do.

	// A batch is an offer, images, a sync, more images and a commit. All but the images are answered.
	offer
	image
	synced
	commit
	answer
	piece     // in place of the images of a big slot, if the offer and its answer both say Pieces
	libraries // before the images or pieces, if the answer to the offer says WantsLibraries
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
	Pieces   bool
	Features []string // in the answer to an offer: those of the store that the target's shard understands
	Last     bool     // the pieces so far add up to the slot
	Percent  int
	Claims   []slots.Claim
	Accepted bool
	Record   gossip.Shard // the target's, if it has accepted

	// WantsLibraries is for the answer to an offer.
	WantsLibraries bool
	// Load is for the answer to callMeasure. The first release ignores it.
	Load store.Load
}

func (m message) hasData() bool { return m.Kind == image || m.Kind == piece || m.Kind == libraries }

// link is a connection to the master of another shard.
type link struct {
	shard, node string
	conn        net.Conn
	enc         *gob.Encoder
	dec         *gob.Decoder
	allowance   time.Duration
	close       context.CancelFunc
	onData      func(message) // hears of each image or piece that has passed
}

// newLink takes over conn, and closes it when ctx ends.
func newLink(ctx context.Context, conn net.Conn) *link {
	l := &link{conn: conn, enc: gob.NewEncoder(conn), dec: gob.NewDecoder(conn), allowance: silenceLimit, onData: func(message) {}}
	ctx, l.close = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { conn.Close() })
	return l
}

// follow ends a link as soon as the other shard has elected another master, rather than when it times out.
func (m *Mover) follow(l *link) (stop func()) {
	done := make(chan struct{})
	s := m.cluster.State()
	was, _ := s.Master(l.shard)
	go func() {
		for {
			select {
			case <-s.Changed():
			case <-done:
				return
			}
			s = m.cluster.State()
			now, _ := s.Master(l.shard)
			if now.ID != was.ID && now.ID != l.node {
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
	err = l.dec.Decode(&msg)
	switch {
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

// sendData sends an image or a piece, in as many messages as that takes.
func (l *link) sendData(msg message) error {
	for rest, more := msg.Image, true; more; rest = rest[len(msg.Image):] {
		more = len(rest) > maxData
		msg.Image, msg.More = rest[:min(len(rest), maxData)], more
		if err := l.send(msg); err != nil {
			return l.explain(err)
		}
		l.onData(msg)
	}
	return nil
}

// explain returns the cause of a failure to send. A peer that gives up says why before it hangs up.
func (l *link) explain(err error) error {
	l.allowance = retryPause
	if last, _ := l.receive(); last.Error != "" {
		return errors.New(last.Error)
	}
	return fmt.Errorf("lost touch with node %s: %w", l.node, err)
}

// receiveWhole is receive, with the messages of an image or a piece joined.
func (l *link) receiveWhole() (message, error) {
	var parts [][]byte
	for size := 0; ; {
		msg, err := l.receive()
		if err != nil {
			return msg, err
		}
		if msg.hasData() {
			l.onData(msg)
		}
		if !msg.More && parts == nil {
			return msg, nil // it came in one message
		}
		parts, size = append(parts, msg.Image), size+len(msg.Image)
		if !msg.More {
			msg.Image = make([]byte, 0, size)
			for _, part := range parts {
				msg.Image = append(msg.Image, part...)
				runtime.Gosched()
			}
			return msg, nil
		}
	}
}

func (l *link) ask(msg message) (message, error) {
	if err := l.send(msg); err != nil {
		return message{}, l.explain(err)
	}
	return l.receive()
}

// call opens a link to the master of a shard with hello, and has talk go on.
func (r *masterRole) call(ctx context.Context, shard string, hello message, talk func(*link) error) error {
	master, ok := r.cluster.State().Master(shard)
	if !ok {
		return fmt.Errorf("shard %s has no master", shard)
	}
	dialing, cancel := context.WithTimeout(ctx, r.cluster.HoldLimit()/4)
	defer cancel()
	conn, err := r.bus.Dial(dialing, master.ID, service)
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
	_ = l.report(m.asMaster(func(r *masterRole) error {
		defer context.AfterFunc(r.ctx, l.close)()
		switch {
		case hello.Version != version:
			return fmt.Errorf("node %s speaks version %d of the migration protocol, not %d", m.cluster.ID(), version, hello.Version)
		case hello.To != r.shard:
			return fmt.Errorf("node %s has left that shard", m.cluster.ID())
		case hello.Kind == callSend:
			return r.sendBatch(l, hello.Task, hello.Slots)
		case hello.Kind == callReceive:
			return r.receiveBatch(l)
		case hello.Kind == callMeasure:
			return r.answerMeasure(l, hello.Slots)
		case hello.Kind == callResolve:
			return r.resolve(l, hello.ID)
		}
		return fmt.Errorf("unknown call %d", hello.Kind)
	}))
}
