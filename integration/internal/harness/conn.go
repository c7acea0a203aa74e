package harness

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"strconv"
	"strings"
	"time"
)

// Reply is one RESP2 or RESP3 value.
type Reply struct {
	Kind  byte    // its first byte on the wire: '+', '-', ':', '$', '*', '%', '>' and so on
	Null  bool    // any of the three nulls
	Str   string  // the text of anything but an aggregate, integers included
	Int   int64   // the value of an integer
	Elems []Reply // an aggregate's elements; a map's keys and values alternate
}

// Strings returns the text of each element.
func (r Reply) Strings() []string {
	texts := make([]string, len(r.Elems))
	for i, e := range r.Elems {
		texts[i] = e.Str
	}
	return texts
}

// Field returns the value under name in a map, or in an array of pairs.
func (r Reply) Field(name string) Reply {
	for i := 0; i+1 < len(r.Elems); i += 2 {
		if r.Elems[i].Str == name {
			return r.Elems[i+1]
		}
	}
	return Reply{Null: true}
}

// ServerError is an error reply.
type ServerError string

func (e ServerError) Error() string { return string(e) }

// Code returns the first word of an error reply, such as "MOVED", and "" for any other error.
func Code(err error) string {
	var reply ServerError
	if !errors.As(err, &reply) {
		return ""
	}
	code, _, _ := strings.Cut(string(reply), " ")
	return code
}

// NotApplied reports whether err is a reply that promises the command had no effect,
// and that clients therefore retry.
func NotApplied(err error) bool {
	switch Code(err) {
	case "MOVED", "TRYAGAIN", "CLUSTERDOWN", "READONLY", "LOADING":
		return true
	}
	return false
}

// MovedTo returns the address in a MOVED reply.
func MovedTo(err error) (addr string, ok bool) {
	if Code(err) != "MOVED" {
		return "", false
	}
	text := err.Error()
	return text[strings.LastIndexByte(text, ' ')+1:], true
}

// Conn is a bare RESP connection: it sends nothing by itself and retries nothing.
type Conn struct {
	Timeout time.Duration // for each Write and Receive; WaitLimit at first

	conn    net.Conn
	in      *bufio.Reader
	pending []byte
}

// Dial connects to a server.
func Dial(addr string) (*Conn, error) {
	conn, err := net.DialTimeout("tcp", addr, WaitLimit)
	if err != nil {
		return nil, err
	}
	return &Conn{Timeout: WaitLimit, conn: conn, in: bufio.NewReader(conn)}, nil
}

// Close closes the connection.
func (c *Conn) Close() error { return c.conn.Close() }

// Do sends a command and returns its reply. An error reply comes with a ServerError.
func (c *Conn) Do(args ...string) (Reply, error) {
	c.Send(args...)
	return c.Receive()
}

// Send queues a command until Flush or Receive.
func (c *Conn) Send(args ...string) { c.pending = AppendCommand(c.pending, args...) }

// Flush writes the queued commands.
func (c *Conn) Flush() error {
	if len(c.pending) == 0 {
		return nil
	}
	_, err := c.Write(c.pending)
	c.pending = c.pending[:0]
	return err
}

// Write sends bytes as they are.
func (c *Conn) Write(raw []byte) (int, error) {
	c.conn.SetWriteDeadline(time.Now().Add(c.Timeout))
	return c.conn.Write(raw)
}

// Receive flushes, and reads the next reply or push. An error reply comes with a ServerError.
func (c *Conn) Receive() (Reply, error) {
	if err := c.Flush(); err != nil {
		return Reply{}, err
	}
	c.conn.SetReadDeadline(time.Now().Add(c.Timeout))
	reply, err := readReply(c.in)
	if err == nil && (reply.Kind == '-' || reply.Kind == '!') {
		err = ServerError(reply.Str)
	}
	return reply, err
}

// AppendCommand appends a command's frame to dst.
func AppendCommand(dst []byte, args ...string) []byte {
	dst = append(strconv.AppendInt(append(dst, '*'), int64(len(args)), 10), "\r\n"...)
	for _, arg := range args {
		dst = append(strconv.AppendInt(append(dst, '$'), int64(len(arg)), 10), "\r\n"...)
		dst = append(append(dst, arg...), "\r\n"...)
	}
	return dst
}

func readReply(in *bufio.Reader) (Reply, error) {
	line, err := in.ReadString('\n')
	if err != nil {
		return Reply{}, err
	}
	if len(line) < 3 || !strings.HasSuffix(line, "\r\n") {
		return Reply{}, fmt.Errorf("malformed reply %q", line)
	}
	reply, text := Reply{Kind: line[0]}, line[1:len(line)-2]
	switch reply.Kind {
	case '+', '-', ',', '#', '(':
		reply.Str = text
	case '_':
		reply.Null = true
	case ':':
		reply.Str = text
		reply.Int, err = strconv.ParseInt(text, 10, 64)
	case '$', '=', '!', '*', '~', '>', '%':
		err = reply.readBody(in, text)
	default:
		err = fmt.Errorf("malformed reply %q", line)
	}
	return reply, err
}

func (r *Reply) readBody(in *bufio.Reader, length string) error {
	n, err := strconv.Atoi(length)
	if err != nil || n < 0 {
		r.Null = true
		return err
	}
	switch r.Kind {
	case '$', '=', '!':
		body := make([]byte, n+2)
		if _, err := io.ReadFull(in, body); err != nil {
			return err
		}
		r.Str = string(body[:n])
		return Unless(string(body[n:]) == "\r\n", "a string in a reply does not end in CRLF")
	case '%':
		n *= 2
	}
	r.Elems = make([]Reply, n)
	for i := range r.Elems {
		if r.Elems[i], err = readReply(in); err != nil {
			return err
		}
	}
	return nil
}
