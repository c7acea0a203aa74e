package conn

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"sync"
	"syscall"
)

// crypto/tls can only read and write by waiting. That would cost each reply a goroutine, each request
// a system call that finds nothing, and each idle client a workspace. So after the handshake
// the socket below it stops waiting: a read fails with EAGAIN, which crypto/tls takes for
// temporary, and a write keeps what the kernel does not take.

const (
	// recordSize is the most plain text in one TLS record.
	recordSize = 16 << 10
	// maxKept bounds the bytes kept. Beyond one record they answer the client's own TLS messages.
	maxKept = 4 * recordSize
	// maxEncryptedAtOnce bounds the work of a write that must not wait. A fast reader would never let the socket fill.
	maxEncryptedAtOnce = 4 * recordSize
)

var errNotReading = errors.New("the client sends TLS messages and does not read the answers")

// ListenTLS is tls.NewListener for the clients of a Set.
func ListenTLS(l net.Listener, config *tls.Config) net.Listener {
	return tls.NewListener(underListener{l}, config)
}

type underListener struct{ net.Listener }

func (l underListener) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if tcp, ok := socket.(*net.TCPConn); ok {
		return &underTLS{TCPConn: tcp}, err
	}
	return socket, err
}

// underTLS is the socket below a tls.Conn. It is an ordinary one until newSecure.
type underTLS struct {
	*net.TCPConn
	fd      uintptr
	started bool // by newSecure

	// These belong to whoever reads.
	polling bool // Read must not wait
	emptied bool // it has read all that the kernel had

	mu   sync.Mutex
	kept []byte // encrypted, and not yet sent
	// closed says that fd may be another socket's by now. A Read that is ending can still have crypto/tls write an answer.
	closed bool
}

func (u *underTLS) Read(p []byte) (int, error) {
	if !u.polling {
		return u.TCPConn.Read(p)
	}
	if u.emptied {
		return 0, syscall.EAGAIN
	}
	n, err := readNow(u.fd, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	u.emptied = 0 < n && n < len(p)
	return n, err
}

// Write never waits once started. It holds the tls.Conn's lock, which whoever commits a write needs for the reply.
func (u *underTLS) Write(p []byte) (int, error) {
	if !u.started {
		return u.TCPConn.Write(p)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.closed {
		return 0, net.ErrClosed
	}
	sent := 0
	if len(u.kept) == 0 {
		sent, _ = writeNow(u.fd, p) // flush will meet an error again
	}
	if len(u.kept)+len(p)-sent > maxKept {
		return sent, errNotReading
	}
	u.kept = append(u.kept, p[sent:]...)
	return len(p), nil
}

// flush returns nil once nothing is kept, and EAGAIN while the socket is full.
func (u *underTLS) flush() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	for len(u.kept) > 0 {
		n, err := writeNow(u.fd, u.kept)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return err
		}
		u.kept = u.kept[n:]
	}
	u.kept = nil
	return nil
}

func (u *underTLS) Close() error {
	_ = u.flush() // a last chance for the alert that ends the stream
	u.mu.Lock()
	u.closed, u.kept = true, nil
	u.mu.Unlock()
	return u.TCPConn.Close()
}

// secure reads and writes plain text without waiting.
type secure struct {
	conn  *tls.Conn
	under *underTLS
	raw   syscall.RawConn
	// encrypted counts the bytes that write has reported as not taken, though their record is made and partly sent.
	encrypted int
}

func newSecure(conn *tls.Conn, under *underTLS, socket direct) *secure {
	under.fd, under.started = socket.fd, true
	return &secure{conn: conn, under: under, raw: socket.raw}
}

// read fills p, or else reads all that has come. Its error is EAGAIN only if that is nothing.
func (s *secure) read(p []byte) (n int, err error) {
	s.under.polling, s.under.emptied = true, false
	for n < len(p) && (err == nil || errors.Is(err, syscall.EINTR)) {
		var more int
		more, err = s.conn.Read(p[n:])
		n += more
	}
	s.under.polling = false
	if n > 0 && errors.Is(err, syscall.EAGAIN) {
		return n, nil
	}
	return n, err
}

// write returns how much of p has reached the kernel. The next call must begin with the rest.
func (s *secure) write(p []byte) (n int, err error) {
	for {
		if err = s.under.flush(); err != nil {
			return n, err
		}
		if n, s.encrypted = n+s.encrypted, 0; n == len(p) {
			return n, nil
		}
		if s.encrypted, err = s.conn.Write(p[n:min(len(p), n+recordSize)]); err != nil {
			s.encrypted = 0
			return n, err
		}
	}
}

// writeAll is write that waits for room, up to the socket's deadline.
func (s *secure) writeAll(p []byte) (n int, err error) {
	waitErr := s.raw.Write(func(uintptr) (done bool) {
		var more int
		more, err = s.write(p[n:])
		n += more
		return !errors.Is(err, syscall.EAGAIN)
	})
	if waitErr != nil {
		return n, waitErr
	}
	return n, err
}
