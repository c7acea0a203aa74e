package sim

import (
	"context"
	"errors"
	"net"
	"strings"
	"time"

	"github.com/tidwall/redcon"
)

// conn is a client's connection, with no retries and no routing, so that every reply is seen.
type conn struct {
	net.Conn
	buf []byte
}

// errorReply is an error that a node has sent.
type errorReply string

func (e errorReply) Error() string { return string(e) }

// codeOf returns the first word of an error reply, and "" for any other error.
func codeOf(err error) string {
	reply, _ := errors.AsType[errorReply](err)
	code, _, _ := strings.Cut(string(reply), " ")
	return code
}

func (w *world) dial(addr string) (*conn, error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	socket, err := w.clients.Dial(ctx, nil, addr)
	return &conn{Conn: socket, buf: make([]byte, 0, 4096)}, err
}

// do returns the text of a reply, which for an array is all that it holds, as RESP. Null is "".
func (c *conn) do(waitLimit time.Duration, command ...string) (string, error) {
	request := redcon.AppendArray(nil, len(command))
	for _, arg := range command {
		request = redcon.AppendBulkString(request, arg)
	}
	_ = c.SetDeadline(time.Now().Add(waitLimit)) // it cannot fail
	if _, err := c.Write(request); err != nil {
		return "", err
	}
	for c.buf = c.buf[:0]; ; {
		if size, reply := redcon.ReadNextRESP(c.buf); size > 0 && reply.Type == redcon.Error {
			return "", errorReply(reply.Data)
		} else if size > 0 {
			return string(reply.Data), nil
		}
		c.buf = append(c.buf, 0)[:len(c.buf)] // makes room if there is none
		n, err := c.Read(c.buf[len(c.buf):cap(c.buf)])
		if err != nil {
			return "", err
		}
		c.buf = c.buf[:len(c.buf)+n]
	}
}

// do sends one command on a connection of its own.
func (w *world) do(addr string, command ...string) (string, error) {
	const waitLimit = 10 * time.Second
	c, err := w.dial(addr)
	if err != nil {
		return "", err
	}
	defer c.Close()
	return c.do(waitLimit, command...)
}
