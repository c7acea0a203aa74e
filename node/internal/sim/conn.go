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
	if err := c.send(waitLimit, command); err != nil {
		return "", err
	}
	return c.receive()
}

// send writes commands at once. Their replies must come within waitLimit.
func (c *conn) send(waitLimit time.Duration, commands ...[]string) error {
	var requests []byte
	for _, command := range commands {
		requests = redcon.AppendArray(requests, len(command))
		for _, arg := range command {
			requests = redcon.AppendBulkString(requests, arg)
		}
	}
	_ = c.SetDeadline(time.Now().Add(waitLimit)) // it cannot fail
	_, err := c.Write(requests)
	return err
}

func (c *conn) receive() (string, error) {
	for {
		if size, reply := redcon.ReadNextRESP(c.buf); size > 0 {
			text := string(reply.Data)
			if c.buf = append(c.buf[:0], c.buf[size:]...); reply.Type == redcon.Error {
				return "", errorReply(text)
			}
			return text, nil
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
