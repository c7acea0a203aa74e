// Package mux carries many byte streams over one connection between two nodes. What the streams
// write meanwhile leaves in one system call, so a hop costs each of them little.
//
// Invariants:
//   - A stream sends at most a window more than its peer has read. So the connection's reader
//     never waits for a stream, and one that is not read holds up no other.
//   - At most maxQueued bytes of data wait for the connection.
//   - What a stream wrote before it was closed arrives before the news of that.
package mux

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// Each side begins with formatVersion. A frame is then its kind, the id of its
// stream in eight bytes, a size in four, and for open and data that many bytes.
const (
	formatVersion = 1
	headerSize    = 13
	maxFrame      = 32 << 10

	window    = 256 << 10
	maxQueued = 1 << 20

	// Beat is how often each side shows that it is alive.
	Beat = 100 * time.Millisecond
)

type frameKind byte

const (
	frameOpen   frameKind = iota + 1 // its bytes name who is behind the stream
	frameData                        // its bytes are the stream's next
	frameCredit                      // its size is how many more bytes have been read
	frameClose
	frameBeat
)

// ErrClosed ends a stream that either side has closed, or whose Link has ended.
var ErrClosed = errors.New("the stream is closed")

// Options say how one side of a Link behaves.
type Options struct {
	// Accept takes the streams that the peer opens, and must not block. If it is nil, this side opens them.
	Accept func(*Stream)
	// Answered, if set, is called once the peer has shown that it runs the Link.
	Answered func()
	// GiveUp is asked at each Beat whether to end the Link. It is told for how long the peer
	// has been silent, and for how long there has been no stream.
	GiveUp func(silent, unused time.Duration) bool
}

// Link is one side of a connection.
type Link struct {
	conn net.Conn
	opts Options
	// silentBeats counts beats and not time, so that a pause of this process is not blamed on the peer.
	silentBeats atomic.Int64
	queued      chan struct{} // signals the writer
	done        chan struct{}

	mu      sync.Mutex // guards the Link's streams too
	streams map[uint64]*Stream
	lastID  uint64
	out     []byte    // frames that the writer has yet to take
	starved []*Stream // they found out full, and wait to hear that it was taken
	closed  bool
}

// NewLink takes over conn. Nothing is carried until Run.
func NewLink(conn net.Conn, opts Options) *Link {
	l := &Link{conn: conn, opts: opts, queued: make(chan struct{}, 1), done: make(chan struct{}), streams: map[uint64]*Stream{}}
	l.out = []byte{formatVersion}
	signal(l.queued)
	return l
}

// Run carries the streams until the Link ends, and returns why it did.
func (l *Link) Run() error {
	var helpers sync.WaitGroup
	defer helpers.Wait()
	defer l.Close()
	helpers.Go(l.write)
	helpers.Go(l.watch)
	return l.read(bufio.NewReaderSize(l.conn, 2*maxFrame))
}

// Close ends the Link with all its streams.
func (l *Link) Close() {
	l.mu.Lock()
	wasClosed := l.closed
	for _, s := range l.streams {
		s.end()
	}
	l.closed, l.out, l.starved = true, nil, nil
	l.mu.Unlock()
	if !wasClosed {
		close(l.done)
		l.conn.Close()
	}
}

// Silence returns for about how long nothing has come from the peer.
func (l *Link) Silence() time.Duration { return time.Duration(l.silentBeats.Load()) * Beat }

// Open begins a stream for a client at the address from. It returns nil if the Link has ended.
// notify is called whenever the stream may have become readable or writable, and must not block.
func (l *Link) Open(from string, notify func()) *Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil
	}
	l.lastID++
	s := l.add(l.lastID, from)
	s.notify = notify
	l.queue(frameOpen, s.id, len(from), []byte(from))
	return s
}

// queue adds a frame for the writer. The Link must be locked.
func (l *Link) queue(kind frameKind, id uint64, size int, body []byte) {
	if len(l.out) == 0 {
		signal(l.queued)
	}
	l.out = binary.BigEndian.AppendUint64(append(l.out, byte(kind)), id)
	l.out = append(binary.BigEndian.AppendUint32(l.out, uint32(size)), body...)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (l *Link) write() {
	defer l.Close()
	for frames := []byte(nil); ; {
		select {
		case <-l.queued:
		case <-l.done:
			return
		}
		runtime.Gosched() // other streams are about to write, and can share the system call
		if cap(frames) > window {
			frames = nil
		}
		l.mu.Lock()
		frames, l.out = l.out, frames[:0]
		for _, s := range l.starved {
			s.starved = false
			s.signal(s.writable)
		}
		l.starved = nil
		l.mu.Unlock()
		if _, err := l.conn.Write(frames); err != nil {
			return
		}
	}
}

// watch sends beats, and ends the Link when its Options say so.
func (l *Link) watch() {
	ticker := time.NewTicker(Beat)
	defer ticker.Stop()
	for unused := time.Duration(0); ; {
		select {
		case <-ticker.C:
		case <-l.done:
			return
		}
		l.silentBeats.Add(1)
		l.mu.Lock()
		if unused += Beat; len(l.streams) > 0 {
			unused = 0
		}
		if len(l.out) == 0 {
			l.queue(frameBeat, 0, 0, nil)
		}
		l.mu.Unlock()
		if l.opts.GiveUp(l.Silence(), unused) {
			l.Close()
		}
	}
}

func (l *Link) read(in *bufio.Reader) error {
	version, err := in.ReadByte()
	if err != nil {
		return err
	}
	if version != formatVersion {
		return fmt.Errorf("the peer's streams are of version %d, and this node knows version %d", version, formatVersion)
	}
	if l.opts.Answered != nil {
		l.opts.Answered()
	}
	for header := make([]byte, headerSize); ; {
		if _, err := io.ReadFull(in, header); err != nil {
			return err
		}
		l.silentBeats.Store(0)
		kind, id, size := frameKind(header[0]), binary.BigEndian.Uint64(header[1:]), int(binary.BigEndian.Uint32(header[9:]))
		var body []byte
		if kind == frameOpen || kind == frameData {
			if body, err = in.Peek(size); err != nil {
				return err
			}
		}
		if kind == frameOpen {
			err = l.accept(id, string(body))
		} else {
			err = l.deliver(kind, id, size, body)
		}
		if err != nil {
			return err
		}
		_, _ = in.Discard(len(body)) // it has been peeked at, so it is there
	}
}

func (l *Link) accept(id uint64, from string) error {
	l.mu.Lock()
	if l.closed || l.opts.Accept == nil || id <= l.lastID {
		l.mu.Unlock()
		return errors.New("the peer opened a stream out of turn")
	}
	l.lastID = id
	s := l.add(id, from)
	l.mu.Unlock()
	l.opts.Accept(s)
	return nil
}

func (l *Link) deliver(kind frameKind, id uint64, size int, body []byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch s := l.streams[id]; {
	case kind < frameData || kind > frameBeat:
		return fmt.Errorf("the peer sent a frame of the unknown kind %d", kind)
	case s == nil: // a beat, or this side has closed the stream
	case kind == frameData && s.in.Len()+size > window:
		return errors.New("the peer sent more than its window")
	case kind == frameData:
		s.in.Write(body)
		s.signal(s.readable)
	case kind == frameCredit:
		s.credit += size
		s.signal(s.writable)
	case kind == frameClose:
		s.end()
	}
	return nil
}
