package link

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// quickConn reads and writes without telling Go's scheduler, as these calls cannot
// block. Told of one, the scheduler wakes its monitor thread and may hand the
// processor to yet another, which costs a replica more than the entry it was sent.
//
// One goroutine may read while one writes.
type quickConn struct {
	net.Conn
	raw     syscall.RawConn
	in, out transfer
}

// transfer is a call in progress. It is kept, so that calls allocate nothing.
type transfer struct {
	call, flags uintptr
	buf         []byte
	done        int
	errno       syscall.Errno
	try         func(fd uintptr) bool
}

func quicken(conn net.Conn) net.Conn {
	socket, ok := conn.(syscall.Conn)
	if !ok {
		return conn
	}
	raw, err := socket.SyscallConn()
	if err != nil {
		return conn // it is closed, and will say so
	}
	c := &quickConn{Conn: conn, raw: raw, in: transfer{call: syscall.SYS_RECVFROM}, out: transfer{call: syscall.SYS_SENDTO, flags: syscall.MSG_NOSIGNAL}}
	c.in.try, c.out.try = c.in.attempt, c.out.attempt
	return c
}

func (t *transfer) attempt(fd uintptr) bool {
	n, _, errno := syscall.RawSyscall6(t.call, fd, uintptr(unsafe.Pointer(&t.buf[0])), uintptr(len(t.buf)), t.flags, 0, 0)
	t.done, t.errno = int(n), errno
	return errno != syscall.EAGAIN
}

// maxCall keeps one call short, since nothing can preempt it.
const maxCall = 256 << 10

func (t *transfer) run(p []byte, wait func(func(uintptr) bool) error) (int, error) {
	t.buf = p[:min(len(p), maxCall)]
	err := wait(t.try)
	switch t.buf = nil; {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, os.NewSyscallError("socket", t.errno)
	}
	return t.done, nil
}

func (c *quickConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	n, err := c.in.run(p, c.raw.Read)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (c *quickConn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		n, err = c.out.run(p[written:], c.raw.Write)
		written += n
	}
	return written, err
}
