// Package forward is what an entry node and an owner say to each other for one client of a
// proxy port. It does no I/O.
//
// They speak RESP over a stream. The entry node sends the client's requests as they came, with
// orders of its own between them. The owner answers each request, and in the order of sending.
// A reply is either meant for the client, or a Refusal, which no command or script can forge.
package forward

import (
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// Service names the peer service. A change that an older node would misread needs a new name.
const Service = "proxy-1"

// Order is what an entry node may say besides requests. It is sent as the first word of a
// request, and can be no command's name. Only Served has a reply.
type Order string

// The orders.
const (
	// User is followed by the ACL rules of the client. It comes first on a stream.
	User Order = "@user"
	// Setup is followed by a command, such as SELECT, that makes the owner's session like
	// the client's. If it fails, the requests that follow get its error as a Refusal.
	Setup Order = "@setup"
	// Resume ends a run of Refusals. Once an owner has refused a request it refuses all that
	// follow, so that none overtakes the one that must be sent again.
	Resume Order = "@resume"
	// Await is followed by a slot. It waits, or refuses what follows, as a command on that slot would.
	Await Order = "@await"
	// Served asks which slots the owner served when it ran the request before.
	Served Order = "@served"
	// Timeout is followed by the milliseconds that the next blocking command has left.
	Timeout Order = "@timeout"
	// GiveWay ends the wait of a Blocked command that gives way, if it still waits.
	GiveWay Order = "@giveway"
	// Invalidate has the owner tell a tracking client that all its keys are stale.
	Invalidate Order = "@invalidate"
)

// Append appends the Order to a stream of requests.
func (o Order) Append(dst []byte, args ...[]byte) []byte {
	out := protocol.Writer{Buf: dst}
	out.Array(1 + len(args))
	out.BulkString(string(o))
	for _, arg := range args {
		out.Bulk(arg)
	}
	return out.Buf
}

// OrderOf splits an Order from its arguments. For a client's request it returns "" and the request.
func OrderOf(args [][]byte) (Order, [][]byte) {
	if len(args[0]) == 0 || args[0][0] != '@' {
		return "", args
	}
	return Order(args[0]), args[1:]
}

// A Refusal is an error reply with this first byte. It says that the request was not applied.
const refusalType = '?'

// Woken is the Refusal of a blocked command that may now succeed. The owner does not run it again
// by itself, so a master that dies while a command waits has certainly not applied it.
const Woken = "WOKEN"

// Farewell is the last message of an owner that closes a stream in good order, as when it stops.
// It has run none of the requests that it has not answered.
const Farewell = string(refusalType) + "FAREWELL\r\n"

// Refuse writes a Refusal.
func Refuse(out *protocol.Writer, text string) {
	start := len(out.Buf)
	out.Error(text)
	out.Buf[start] = refusalType
}

// Refusal returns the text of a reply that is a Refusal.
func Refusal(reply []byte) (text string, refused bool) {
	if reply[0] != refusalType {
		return "", false
	}
	return string(Line(reply)), true
}

// Blocked is the push by which an owner says that a command has found nothing, and waits.
type Blocked struct {
	Timeout  time.Duration // from when it first ran; 0 is for ever
	GivesWay store.Courtesy
	Args     [][]byte // what to send when it is Woken
}

const blockedWord = "blocked"

// Write writes the push.
func (b Blocked) Write(out *protocol.Writer) {
	push := protocol.Writer{Buf: out.Buf, Resp3: true}
	push.Push(3 + len(b.Args))
	push.BulkString(blockedWord)
	push.Int(int64(b.Timeout))
	push.Int(int64(b.GivesWay))
	for _, arg := range b.Args {
		push.Bulk(arg)
	}
	out.Buf = push.Buf
}

// IsPush reports whether a message answers no request. It is then Blocked, or an invalidation in RESP3.
func IsPush(message []byte) bool { return message[0] == '>' }

// ParseBlocked reads a push. The Args are parts of it.
func ParseBlocked(push []byte) (b Blocked, ok bool) {
	parts := Elements(push)
	if len(parts) < 4 || string(Text(parts[0])) != blockedWord {
		return b, false
	}
	b.Timeout, b.GivesWay = time.Duration(Int(parts[1])), store.Courtesy(Int(parts[2]))
	for _, arg := range parts[3:] {
		b.Args = append(b.Args, Text(arg))
	}
	return b, true
}

// WriteServed writes the reply to Served.
func WriteServed(out *protocol.Writer, served *slots.Set) {
	ranges := served.Ranges()
	out.Array(2 * len(ranges))
	for _, r := range ranges {
		out.Int(int64(r.First))
		out.Int(int64(r.Last))
	}
}

// ParseServed reads the reply to Served.
func ParseServed(reply []byte) (served slots.Set) {
	for ends := Elements(reply); len(ends) >= 2; ends = ends[2:] {
		if r := (slots.Range{First: int(Int(ends[0])), Last: int(Int(ends[1]))}); r.Valid() {
			served.Add(r)
		}
	}
	return served
}

// Number returns an argument for an Order or a command.
func Number(n int64) []byte { return strconv.AppendInt(nil, n, 10) }
