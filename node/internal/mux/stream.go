package mux

import (
	"bytes"
	"net"
	"os"
	"time"
)

// maxIdleBuffer is the most memory that a stream keeps for input once all of it has been read.
const maxIdleBuffer = 4 << 10

// Stream is a net.Conn inside a Link. One goroutine at a time may read, and one may write.
type Stream struct {
	link *Link
	id   uint64
	from address
	// The stream's owner either waits on readable and writable, or has given notify.
	readable, writable chan struct{}
	notify             func()

	// Link.mu guards these.
	in                          bytes.Buffer
	unreported                  int // bytes that were read, of which the peer has yet to hear
	credit                      int // bytes that may be sent
	starved                     bool
	ended                       bool
	readDeadline, writeDeadline time.Time
}

type address string

func (address) Network() string  { return "tcp" }
func (a address) String() string { return string(a) }

// add makes a stream. The Link must be locked.
func (l *Link) add(id uint64, from string) *Stream {
	s := &Stream{link: l, id: id, from: address(from), credit: window}
	if l.opts.Accept != nil {
		s.readable, s.writable = make(chan struct{}, 1), make(chan struct{}, 1)
	}
	l.streams[id] = s
	return s
}

func (s *Stream) signal(c chan<- struct{}) {
	if s.notify != nil {
		s.notify()
	} else {
		signal(c)
	}
}

// end forgets the stream, whose input may still be read. The Link must be locked.
func (s *Stream) end() {
	s.ended = true
	delete(s.link.streams, s.id)
	s.signal(s.readable)
	s.signal(s.writable)
}

// Close implements net.Conn.
func (s *Stream) Close() error {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	if !s.ended {
		s.link.queue(frameClose, s.id, 0, nil)
		s.end()
	}
	s.in = bytes.Buffer{}
	return nil
}

// Ended reports whether nothing more will be sent or arrive.
func (s *Stream) Ended() bool {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	return s.ended
}

// ReadNow reads what has arrived, which may be nothing. Its only error is ErrClosed.
func (s *Stream) ReadNow(p []byte) (int, error) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	n, _ := s.in.Read(p) // its only error is that it is empty
	if n == 0 && s.ended {
		return 0, ErrClosed
	}
	if s.in.Len() == 0 && s.in.Cap() > maxIdleBuffer {
		s.in = bytes.Buffer{}
	}
	if s.unreported += n; s.unreported >= window/4 && !s.ended {
		s.link.queue(frameCredit, s.id, s.unreported, nil)
		s.unreported = 0
	}
	return n, nil
}

// WriteNow sends as much of p as there is room for, which may be nothing. Its only error is ErrClosed.
func (s *Stream) WriteNow(p []byte) (written int, err error) {
	l := s.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if s.ended {
		return 0, ErrClosed
	}
	for written < len(p) && s.credit > 0 {
		if len(l.out) >= maxQueued {
			if !s.starved {
				s.starved, l.starved = true, append(l.starved, s)
			}
			break
		}
		size := min(len(p)-written, s.credit, maxFrame)
		l.queue(frameData, s.id, size, p[written:written+size])
		written, s.credit = written+size, s.credit-size
	}
	return written, nil
}

// AwaitInput returns once ReadNow has something to tell, or with the error of the read deadline.
// Like Read and Write, it is only for a stream that was accepted.
func (s *Stream) AwaitInput() error {
	for {
		s.link.mu.Lock()
		ready, deadline := s.in.Len() > 0 || s.ended, s.readDeadline
		s.link.mu.Unlock()
		if ready {
			return nil
		}
		if err := await(s.readable, deadline); err != nil {
			return err
		}
	}
}

func await(signaled <-chan struct{}, deadline time.Time) error {
	if deadline.IsZero() {
		<-signaled
		return nil
	}
	left := time.Until(deadline)
	if left <= 0 {
		return os.ErrDeadlineExceeded
	}
	select {
	case <-signaled:
	case <-time.After(left):
	}
	return nil // the deadline may have been moved meanwhile
}

// Read implements net.Conn.
func (s *Stream) Read(p []byte) (int, error) {
	if err := s.AwaitInput(); err != nil {
		return 0, err
	}
	return s.ReadNow(p)
}

// Write implements net.Conn.
func (s *Stream) Write(p []byte) (written int, err error) {
	for {
		n, err := s.WriteNow(p[written:])
		if written += n; err != nil || written == len(p) {
			return written, err
		}
		s.link.mu.Lock()
		deadline := s.writeDeadline
		s.link.mu.Unlock()
		if err := await(s.writable, deadline); err != nil {
			return written, err
		}
	}
}

// RemoteAddr returns the address of the client behind the stream.
func (s *Stream) RemoteAddr() net.Addr { return s.from }

// LocalAddr returns that of the Link's connection.
func (s *Stream) LocalAddr() net.Addr { return s.link.conn.LocalAddr() }

// SetDeadline implements net.Conn.
func (s *Stream) SetDeadline(t time.Time) error {
	s.setDeadline(&s.readDeadline, s.readable, t)
	s.setDeadline(&s.writeDeadline, s.writable, t)
	return nil
}

// SetReadDeadline implements net.Conn.
func (s *Stream) SetReadDeadline(t time.Time) error {
	s.setDeadline(&s.readDeadline, s.readable, t)
	return nil
}

// SetWriteDeadline implements net.Conn.
func (s *Stream) SetWriteDeadline(t time.Time) error {
	s.setDeadline(&s.writeDeadline, s.writable, t)
	return nil
}

func (s *Stream) setDeadline(deadline *time.Time, waiter chan<- struct{}, t time.Time) {
	s.link.mu.Lock()
	defer s.link.mu.Unlock()
	*deadline = t
	signal(waiter)
}
