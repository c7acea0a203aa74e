package replication

import (
	"io"
	"net"
	"time"
)

// writeError is a failure to write to a peer.
type writeError struct{ error }

func (e writeError) Unwrap() error { return e.error }

// idleLimited fails a read or write that makes no progress for a while.
type idleLimited struct {
	conn  net.Conn
	limit time.Duration
}

func (h *Host) withIdleLimit(conn net.Conn) io.ReadWriter {
	return idleLimited{conn, max(10*h.electionTimeout(), 5*time.Second)}
}

func (c idleLimited) Read(p []byte) (int, error) {
	if err := c.conn.SetReadDeadline(time.Now().Add(c.limit)); err != nil {
		return 0, err
	}
	return c.conn.Read(p)
}

func (c idleLimited) Write(p []byte) (int, error) {
	if err := c.conn.SetWriteDeadline(time.Now().Add(c.limit)); err != nil {
		return 0, writeError{err}
	}
	n, err := c.conn.Write(p)
	if err != nil {
		return n, writeError{err}
	}
	return n, nil
}
