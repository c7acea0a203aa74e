package protocol

import "strconv"

// Error is an error whose text is a whole error reply, code included.
type Error string

// Error returns the text of the reply.
func (e Error) Error() string { return string(e) }

// The errors that many commands share, in Redis's words.
const (
	ErrSyntax     Error = "ERR syntax error"
	ErrWrongType  Error = "WRONGTYPE Operation against a key holding the wrong kind of value"
	ErrNotInteger Error = "ERR value is not an integer or out of range"
	ErrNotFloat   Error = "ERR value is not a valid float"
	ErrNoSuchKey  Error = "ERR no such key"
	ErrCrossSlot  Error = "CROSSSLOT Keys in request don't hash to the same slot"
)

// Moved redirects a client to the node at addr, which serves slot.
func Moved(slot int, addr string) Error {
	return Error("MOVED " + strconv.Itoa(slot) + " " + addr)
}

// WrongArity refuses the number of arguments given to a command, whose name is
// in lower case: "get", or "client|setname" for a subcommand.
func WrongArity(name string) Error {
	return Error("ERR wrong number of arguments for '" + name + "' command")
}
