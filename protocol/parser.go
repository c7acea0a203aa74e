package protocol

import (
	"bytes"
	"math"
	"slices"

	"github.com/tidwall/redcon"
)

// The limits on a request.
const (
	// DefaultMaxBulk is the longest argument, in bytes, unless a Parser says otherwise.
	DefaultMaxBulk = 512 << 20
	// DefaultMaxArgs is the most arguments, unless a Parser says otherwise.
	DefaultMaxArgs = 1 << 24
	// MaxInline is the longest inline request, in bytes.
	MaxInline = 64 << 10
	// MaxFieldDeadline is the latest that a hash's field can expire, in Unix milliseconds. It is Redis's, in the year 4199.
	MaxFieldDeadline = 1<<46 - 1
	// GuestMaxArgs and GuestMaxBulk are enough to log in.
	GuestMaxArgs, GuestMaxBulk = 10, 16 << 10
)

const (
	errArgCount   Error = "ERR Protocol error: invalid multibulk length"
	errBulkLength Error = "ERR Protocol error: invalid bulk length"
	errGuestCount Error = "ERR Protocol error: unauthenticated multibulk length"
	errGuestBulk  Error = "ERR Protocol error: unauthenticated bulk length"
	errInlineSize Error = "ERR Protocol error: too big inline request"
	errQuotes     Error = "ERR Protocol error: unbalanced quotes in request"
)

// maxHeader is the length of a line holding a type byte and any int64.
const maxHeader = len("*-9223372036854775808\r\n")

// Parser splits one connection's input into requests. The zero Parser is ready to use.
//
// redcon trusts the lengths in a frame and starts an unfinished one anew, so the
// Parser first checks each frame as it arrives, remembering how far it got.
type Parser struct {
	MaxBulk int  // the longest argument; 0 means DefaultMaxBulk
	MaxArgs int  // the most arguments; 0 means DefaultMaxArgs
	Guest   bool // the client has yet to log in, so GuestMaxArgs and GuestMaxBulk hold too

	checked int // bytes of the unfinished request that are known to be good
	count   int // its arguments in all; 0 until its header is checked
	left    int // those that lie beyond checked
	need    int // where the argument that is arriving will end
}

// Need returns the least length that the unfinished request has declared, or 0.
func (p *Parser) Need() int { return p.need }

// Next reads the request at the start of buf, and returns its arguments and its
// length n. The arguments reuse the room in scratch and may point into buf. An
// empty request, which needs no reply, has a length but no arguments.
//
// If n is 0 the request is unfinished, and the next call must pass the same bytes
// and more. After an error, always of type Error, the stream is beyond repair.
func (p *Parser) Next(buf []byte, scratch [][]byte) (args [][]byte, n int, err error) {
	args = scratch[:0]
	if len(buf) == 0 {
		return args, 0, nil
	}
	if buf[0] != '*' {
		return p.inline(buf, args)
	}
	if p.count == 0 {
		count, size := header(buf)
		switch {
		case size == 0:
			return args, 0, nil
		case size < 0 || count > limit(p.MaxArgs, DefaultMaxArgs):
			return args, 0, errArgCount
		case p.Guest && count > GuestMaxArgs:
			return args, 0, errGuestCount
		case count <= 0:
			return args, size, nil
		}
		p.checked, p.count, p.left = size, int(count), int(count)
	}
	if err := p.checkArgs(buf); err != nil || p.left > 0 {
		return args, 0, err
	}
	n, args = p.checked, slices.Grow(args, p.count)
	p.checked, p.count, p.need = 0, 0, 0
	if _, args, _, _, err = redcon.ReadNextCommand(buf[:n], args); err != nil {
		return args, 0, errBulkLength // an argument does not end in CRLF
	}
	return args, n, nil
}

// checkArgs moves past the arguments that have arrived whole.
func (p *Parser) checkArgs(buf []byte) error {
	maxBulk := limit(p.MaxBulk, DefaultMaxBulk)
	for p.left > 0 && p.checked < len(buf) {
		rest := buf[p.checked:]
		if rest[0] != '$' {
			return Error("ERR Protocol error: expected '$', got '" + string(rest[:1]) + "'")
		}
		length, size := header(rest)
		switch {
		case size == 0:
			return nil
		case size < 0 || length < 0 || length > maxBulk:
			return errBulkLength
		case p.Guest && length > GuestMaxBulk:
			return errGuestBulk
		case length > int64(len(rest)-size-2):
			p.need = p.checked + size + 2 + int(min(length, math.MaxInt/2))
			return nil
		}
		p.checked += size + int(length) + 2
		p.left--
	}
	return nil
}

func limit(set, fallback int) int64 {
	if set == 0 {
		return int64(fallback)
	}
	return int64(set)
}

// header reads a line such as "$12\r\n". Its size is 0 if the line is unfinished
// and -1 if it is malformed.
func header(buf []byte) (n int64, size int) {
	if len(buf) >= 5 { // most lengths have one digit or two
		first, second := buf[1]-'0', buf[2]-'0'
		switch {
		case first > 9:
		case string(buf[2:4]) == "\r\n":
			return int64(first), 4
		case first > 0 && second <= 9 && string(buf[3:5]) == "\r\n":
			return int64(10*first + second), 5
		}
	}
	for i, c := range buf {
		if c == '\n' {
			if buf[i-1] != '\r' {
				return 0, -1
			}
			if n, ok := ParseInt(buf[1 : i-1]); ok {
				return n, i + 1
			}
			return 0, -1
		}
		if i >= maxHeader {
			return 0, -1
		}
	}
	return 0, 0
}

func (p *Parser) inline(buf []byte, args [][]byte) ([][]byte, int, error) {
	window := buf[:min(len(buf), MaxInline+1)]
	end := bytes.IndexByte(window[p.checked:], '\n')
	if end < 0 {
		if p.checked = len(window); p.checked > MaxInline {
			return args, 0, errInlineSize
		}
		return args, 0, nil
	}
	end += p.checked
	p.checked = 0
	args, ok := SplitLine(args, buf[:end])
	if !ok {
		return args, 0, errQuotes
	}
	return args, end + 1, nil
}
