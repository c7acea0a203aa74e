package remote

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/protocol"
)

const (
	dialTimeout = 5 * time.Second
	// A server that neither takes nor sends a byte for so long is taken for dead.
	silenceLimit = 20 * time.Second
	bufferSize   = 64 << 10
	writeStep    = 1 << 20
)

// Conn is one connection. One goroutine may write while another reads.
type Conn struct {
	// In is what the server sends.
	In *bufio.Reader
	// Silence is how long one read or write may take. Change it only while there is none.
	Silence time.Duration

	socket net.Conn
	unhook func() bool
}

// Dial connects and logs in. The connection is closed when ctx ends.
func Dial(ctx context.Context, e Endpoint) (*Conn, error) {
	socket, err := dial(ctx, e)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket, Silence: dialTimeout}
	c.In = bufio.NewReaderSize(watchedReader{c}, bufferSize)
	c.unhook = context.AfterFunc(ctx, func() { socket.Close() })
	if err := c.logIn(e); err != nil {
		c.Close()
		return nil, err
	}
	c.Silence = silenceLimit
	return c, nil
}

func dial(ctx context.Context, e Endpoint) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: dialTimeout}
	if e.TLS == nil {
		return dialer.DialContext(ctx, "tcp", e.Addr)
	}
	return (&tls.Dialer{NetDialer: dialer, Config: e.TLS}).DialContext(ctx, "tcp", e.Addr)
}

func (c *Conn) logIn(e Endpoint) (err error) {
	switch {
	case e.User != "" && e.User != "default":
		_, err = c.Do("AUTH", e.User, e.Password)
	case e.Password != "":
		_, err = c.Do("AUTH", e.Password) // Redis 5 knows no users
	default:
		if _, err = c.Do("PING"); Code(err) != "" && Code(err) != "NOAUTH" {
			return nil
		}
	}
	// A server that does not know AUTH repeats its arguments, or the start of them.
	if refusal, refused := errors.AsType[protocol.Error](err); refused {
		text, _, _ := strings.Cut(string(refusal), ", with args")
		if e.Password != "" && Code(err) != "WRONGPASS" && strings.Contains(text, e.Password) {
			text = "ERR the login was refused"
		}
		if Code(err) == "NOAUTH" && e.PasswordHint != "" {
			return fmt.Errorf("cannot log in: %w (%s)", protocol.Error(text), e.PasswordHint)
		}
		return fmt.Errorf("cannot log in: %w", protocol.Error(text))
	}
	return err
}

// watchedReader gives each read its deadline.
type watchedReader struct{ c *Conn }

func (r watchedReader) Read(p []byte) (int, error) {
	r.c.socket.SetReadDeadline(time.Now().Add(r.c.Silence))
	return r.c.socket.Read(p)
}

// Write sends bytes at once.
func (c *Conn) Write(p []byte) (written int, err error) {
	for written < len(p) && err == nil {
		var n int
		c.socket.SetWriteDeadline(time.Now().Add(c.Silence))
		n, err = c.socket.Write(p[written:min(written+writeStep, len(p))])
		written += n
	}
	return written, err
}

// Send sends a command, and waits for no reply.
func (c *Conn) Send(words ...string) error {
	_, err := c.Write(protocol.AppendCommand(nil, Words(words...)...))
	return err
}

// Do runs a command. An error reply is returned as a protocol.Error.
func (c *Conn) Do(words ...string) (Reply, error) {
	if err := c.Send(words...); err != nil {
		return Reply{}, err
	}
	reply, err := ReadReply(c.In)
	if err != nil {
		return reply, err
	}
	return reply, reply.Err
}

// pipeline is commands that are sent together. It refers to a large argument, and copies the others.
type pipeline struct {
	parts [][]byte // all that comes before last
	last  []byte
	count int
}

// add returns the place of the command's reply.
func (p *pipeline) add(args ...[]byte) int {
	p.last = fmt.Appendf(p.last, "*%d\r\n", len(args))
	for _, arg := range args {
		p.last = append(strconv.AppendInt(append(p.last, '$'), int64(len(arg)), 10), "\r\n"...)
		if len(arg) < bufferSize {
			p.last = append(p.last, arg...)
		} else {
			p.parts, p.last = append(p.parts, p.last, arg), nil
		}
		p.last = append(p.last, "\r\n"...)
	}
	p.count++
	return p.count - 1
}

// run sends a pipeline, and returns its replies.
func (c *Conn) run(p *pipeline) ([]Reply, error) {
	// A server may stop reading until its replies are taken, so both go on at once.
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		for _, part := range append(p.parts, p.last) {
			if _, err := c.Write(part); err != nil {
				c.Close() // which fails the read
				return
			}
		}
	}()
	replies := make([]Reply, p.count)
	var err error
	for i := 0; i < p.count && err == nil; i++ {
		if replies[i], err = ReadReply(c.In); err != nil {
			c.Close()
		}
	}
	<-sent
	return replies, err
}

// Close ends the connection, with any read or write that is under way.
func (c *Conn) Close() {
	c.unhook()
	c.socket.Close()
}
