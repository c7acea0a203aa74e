package conn

import (
	"crypto/tls"
	"net"
	"syscall"

	"github.com/shoal-cache/shoal/node/internal/mux"
)

// direct reads and writes a socket without waiting. One that is not the operating system's may have no such way.
type direct struct {
	raw    syscall.RawConn // set for a socket with a descriptor
	fd     uintptr         // valid until it is closed
	secure *secure         // set besides, if it speaks TLS
	stream *mux.Stream     // set for a stream from an entry node
}

func directTo(socket net.Conn) (d direct) {
	switch socket := socket.(type) {
	case *mux.Stream:
		d.stream = socket
	case *tls.Conn:
		if under, ok := socket.NetConn().(*underTLS); ok {
			if d = directTo(under.TCPConn); d.raw != nil {
				d.secure = newSecure(socket, under, d)
			}
		}
	case syscall.Conn:
		raw, err := socket.SyscallConn()
		if err == nil && raw.Control(func(fd uintptr) { d.fd = fd }) == nil {
			d.raw = raw
		}
	}
	return d
}

func (d *direct) possible() bool { return d.raw != nil || d.stream != nil }

// whenReadable calls readable now, and whenever input may have come, until it returns true.
func (d *direct) whenReadable(readable func(fd uintptr) (leave bool)) error {
	if d.raw != nil {
		return d.raw.Read(readable)
	}
	for !readable(0) {
		if err := d.stream.AwaitInput(); err != nil {
			return err
		}
	}
	return nil
}

// read is for readable. Its error is EAGAIN if nothing has come.
func (d *direct) read(p []byte) (int, error) {
	if d.secure != nil {
		return d.secure.read(p)
	}
	if d.raw != nil {
		return readNow(d.fd, p)
	}
	n, err := d.stream.ReadNow(p)
	if n == 0 && err == nil {
		return 0, syscall.EAGAIN
	}
	return n, err
}

// write returns how much the socket took at once. The next write must begin with the rest, and will meet any error again.
func (d *direct) write(p []byte) (n int) {
	switch {
	case d.secure != nil:
		n, _ = d.secure.write(p[:min(len(p), maxEncryptedAtOnce)])
	case d.raw != nil:
		n, _ = writeNow(d.fd, p)
	case d.stream != nil:
		n, _ = d.stream.WriteNow(p)
	}
	return n
}
