package remote

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/protocol"
)

const (
	maxDepth = 16
	// A string gets its memory in steps of this size, as its bytes arrive.
	readStep = 16 << 20
)

// ErrProtocol says that a server's bytes are not RESP2.
var ErrProtocol = errors.New("the answer is not in Redis's protocol")

// Reply is a reply in RESP2.
type Reply struct {
	Text  []byte // of a string or a status; nil for a null
	Int   int64
	Elems []Reply
	Err   error // a protocol.Error, if the reply is an error
}

// Code returns the first word of an error reply, or "" for any other error.
func Code(err error) string {
	refusal, _ := errors.AsType[protocol.Error](err)
	code, _, _ := strings.Cut(string(refusal), " ")
	return code
}

// Passing reports whether a refusal is one that ends by itself, as during an election.
// TIMEOUT is among them, and alone leaves open whether the command was applied.
func Passing(err error) bool {
	return slices.Contains([]string{"MOVED", "ASK", "TRYAGAIN", "CLUSTERDOWN", "READONLY", "LOADING", "MASTERDOWN", "BUSY", "TIMEOUT"}, Code(err))
}

// Field returns the value of a name, in an array of names and values.
func (r Reply) Field(name string) Reply {
	for i := 0; i+1 < len(r.Elems); i += 2 {
		if string(r.Elems[i].Text) == name {
			return r.Elems[i+1]
		}
	}
	return Reply{}
}

// ReadReply reads one reply, which shares no memory with in.
func ReadReply(in *bufio.Reader) (Reply, error) { return readReply(in, 0) }

func readReply(in *bufio.Reader, depth int) (r Reply, err error) {
	line, err := in.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) || err == nil && (len(line) < 3 || depth > maxDepth) {
		return r, ErrProtocol
	} else if err != nil {
		return r, err
	}
	kind, body := line[0], line[1:len(line)-2]
	switch kind {
	case '+':
		return Reply{Text: bytes.Clone(body)}, nil
	case '-':
		return Reply{Err: protocol.Error(body)}, nil
	}
	n, ok := protocol.ParseInt(body)
	switch {
	case !ok || kind != ':' && kind != '$' && kind != '*':
		return r, ErrProtocol
	case kind == ':':
		r.Int = n
	case n < 0:
	case kind == '$':
		r.Text, err = readString(in, n)
	default:
		r.Elems = make([]Reply, 0, min(n, 1024))
		for ; n > 0 && err == nil; n-- {
			var elem Reply
			elem, err = readReply(in, depth+1)
			r.Elems = append(r.Elems, elem)
		}
	}
	return r, err
}

func readString(in *bufio.Reader, n int64) ([]byte, error) {
	text := []byte{}
	for n > 0 {
		start, step := len(text), int(min(n, readStep))
		text = slices.Grow(text, step)[:start+step]
		if _, err := io.ReadFull(in, text[start:]); err != nil {
			return nil, err
		}
		n -= int64(step)
	}
	_, err := in.Discard(2)
	return text, err
}

// Words makes the arguments of a command.
func Words(words ...string) [][]byte {
	args := make([][]byte, len(words))
	for i, word := range words {
		args[i] = []byte(word)
	}
	return args
}

// Number makes an argument.
func Number[N int | int64](n N) []byte { return fmt.Append(nil, n) }

// Info is the fields of INFO.
type Info map[string]string

// ParseInfo reads the reply to INFO.
func ParseInfo(text []byte) Info {
	info := Info{}
	for line := range strings.Lines(string(text)) {
		if name, value, found := strings.Cut(strings.TrimSpace(line), ":"); found {
			info[name] = value
		}
	}
	return info
}

// Int returns a field that is a number, or else 0.
func (i Info) Int(name string) int64 {
	n, _ := protocol.ParseInt([]byte(i[name]))
	return n
}
