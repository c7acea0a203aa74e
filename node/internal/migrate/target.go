package migrate

import (
	"bufio"
	"context"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/protocol"
)

const (
	errConnect protocol.Error = "IOERR error or timeout connecting to the client"
	errWrite   protocol.Error = "IOERR error or timeout writing to target instance"
	errRead    protocol.Error = "IOERR error or timeout reading to target instance"

	// writeSize is how much the target must take within the timeout.
	writeSize = 64 << 10
)

// target is the connection to the server that gets the keys.
type target struct {
	conn    net.Conn
	replies *bufio.Reader
	timeout time.Duration
	queued  protocol.Writer
}

// connect also logs in and selects the database, so that no key is sent unless both have worked.
func (s *Sender) connect(ctx context.Context, r *Request) (*target, error) {
	ctx, cancel := context.WithTimeout(ctx, r.timeout)
	defer cancel()
	conn, err := s.Dial(ctx, r.addr())
	if err != nil {
		return nil, errConnect
	}
	t := &target{conn: conn, replies: bufio.NewReader(conn), timeout: r.timeout}
	if r.login != nil {
		err = t.do("AUTH", r.login...)
	}
	if err == nil {
		err = t.do("SELECT", r.database)
	}
	if err != nil {
		conn.Close()
		return nil, err
	}
	return t, nil
}

func (t *target) do(name string, args ...[]byte) error {
	t.queue(name, args...)
	if err := t.flush(); err != nil {
		return err
	}
	refusal, err := t.reply()
	if refusal != "" {
		return refusal
	}
	return err
}

func (t *target) queue(name string, args ...[]byte) {
	t.queued.Array(1 + len(args))
	t.queued.BulkString(name)
	for _, arg := range args {
		t.queued.Bulk(arg)
	}
}

// queueRestore counts the time to live from now, as Redis does, since the clocks may differ.
func (t *target) queueRestore(name string, k *key, replace bool) {
	var ttl int64
	if k.deadline != 0 {
		ttl = max(k.deadline-time.Now().UnixMilli(), 1)
	}
	args := [][]byte{k.name, strconv.AppendInt(nil, ttl, 10), k.payload}
	if replace {
		args = append(args, []byte("REPLACE"))
	}
	t.queue(name, args...)
}

func (t *target) flush() error {
	for rest := t.queued.Buf; len(rest) > 0; {
		t.conn.SetDeadline(time.Now().Add(t.timeout))
		n, err := t.conn.Write(rest[:min(len(rest), writeSize)])
		if err != nil {
			return errWrite
		}
		rest = rest[n:]
	}
	t.queued.Buf = t.queued.Buf[:0]
	return nil
}

// reply reads one. Whatever is neither OK, a number nor an error comes from no Redis, and must not count as a receipt.
func (t *target) reply() (refusal protocol.Error, err error) {
	t.conn.SetDeadline(time.Now().Add(t.timeout))
	line, err := t.replies.ReadSlice('\n')
	switch text := strings.TrimRight(string(line), "\r\n"); {
	case err != nil:
		return "", errRead
	case text == "+OK", strings.HasPrefix(text, ":"):
		return "", nil
	case strings.HasPrefix(text, "-"):
		return protocol.Error("ERR Target instance replied with error: " + text[1:]), nil
	}
	return "", errRead
}
