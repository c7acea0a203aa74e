// Package command says what a command is, and holds the table of all that a node knows.
//
// The store declares the commands that concern keys. Each other command is one Row of a
// Family, whose handler sees nothing of the node but its Call and what its Family was given.
package command

import (
	"context"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Dialect is the version of Redis whose replies Shoal gives. Clients choose their commands by it.
const Dialect = "8.8.0"

// Call is one run of a command.
type Call interface {
	// Out returns where the command writes its one reply.
	Out() *protocol.Writer
	Caller() *caller.Caller
	// Block finishes the command with wait, which may take its time. The handler must return nil
	// next, having written nothing. wait writes the reply or returns it as an error, and may use the
	// command's arguments. When ctx ends (the client left or was unblocked, or the node is closing)
	// it must answer at once, as if it had timed out.
	Block(wait func(ctx context.Context) error)
	// BlockFor is Block with a ctx that also ends after timeout, unless that is 0.
	BlockFor(timeout time.Duration, wait func(ctx context.Context) error)
	// Nested reports whether EXEC or a script runs the command.
	Nested() bool
	// TakePushes puts the pushes that wait for the caller's replies before this one.
	TakePushes()
}

// Handler writes one reply to c.Out, or returns it as an error, which drops what it has written. An
// error that is no protocol.Error gets the code ERR. The arguments are valid until it has replied.
type Handler func(c Call, args [][]byte) error

// Traits are what a Row says beyond the flags that COMMAND shows.
type Traits uint8

const (
	// Routed runs inside the gate, on the node that serves the slot of its keys.
	Routed Traits = 1 << iota
	// LockFree may run while its caller holds slots' locks, as in a script.
	LockFree
	// WhileListening may be sent by a subscriber that speaks RESP2.
	WhileListening
	// NotQueued runs at once, even after MULTI.
	NotQueued
	// KeepsCaching does not use up a CLIENT CACHING that came before it.
	KeepsCaching
	// Stateful changes how its connection behaves or depends on what that did before, so callers
	// who share a connection cannot use it. A test holds the Go client's list to this.
	Stateful
	// Confirms answers with pushes, which CLIENT REPLY does not turn off. Its errors are ordinary replies.
	Confirms
)

// Anytime are the flags of a command that needs no data.
const Anytime = store.Loading | store.Stale

// Row declares a command that the node answers itself.
type Row struct {
	// Spec describes it. A name such as "cluster|nodes" makes a subcommand, and
	// with the first of those its container and a HELP.
	Spec   store.Command
	Run    Handler
	Traits Traits
	// Channels are those that the ACL checks, if it has the flag store.PubSub.
	Channels acl.Channels
	// Secret, if set, reports whether an argument must be kept out of MONITOR and SLOWLOG.
	Secret func(args [][]byte, i int) bool
}

// New returns a Row with what every command needs.
func New(name string, arity int, flags store.Flags, group, summary string, run Handler) Row {
	return Row{Spec: store.Command{Name: name, Arity: arity, Flags: flags, Group: group, Summary: summary}, Run: run}
}

// With adds traits.
func (r Row) With(traits Traits) Row {
	r.Traits |= traits
	return r
}

// Keyed says where its keys are.
func (r Row) Keyed(keys store.KeyRange) Row {
	r.Spec.Keys = keys
	return r
}

// Using says what it does with its keys.
func (r Row) Using(flags store.KeyFlags) Row {
	r.Spec.Use.First = flags
	return r
}

// Reaching gives it a store.Command.KeyPattern.
func (r Row) Reaching(pattern func(args [][]byte) []byte) Row {
	r.Spec.KeyPattern = pattern
	return r
}

// On gives it Channels.
func (r Row) On(channels acl.Channels) Row {
	r.Channels = channels
	return r
}

// Tipped gives it store.Command.Tips.
func (r Row) Tipped(tips ...string) Row {
	r.Spec.Tips = tips
	return r
}

// Hiding gives it a Secret.
func (r Row) Hiding(secret func(args [][]byte, i int) bool) Row {
	r.Secret = secret
	return r
}

// From is the Secret of a command whose arguments are all secret from an index on.
func From(first int) func([][]byte, int) bool {
	return func(_ [][]byte, i int) bool { return i >= first }
}

// AfterAuth is the Secret of a command with an option AUTH or AUTH2.
func AfterAuth(args [][]byte, i int) bool {
	isLogin := func(i int) bool { return i >= 1 && (Is(args[i], "auth") || Is(args[i], "auth2")) }
	return isLogin(i-1) || isLogin(i-2)
}

// Family is a group of commands, with all else that it adds to a node.
type Family struct {
	Rows []Row
	// Traits are those that all its Rows share.
	Traits Traits
	Info   []Section
	// Forget, if set, drops what the Family keeps for a caller, at RESET and when the caller leaves.
	Forget func(Call)
	// ResetStats, if set, is called for CONFIG RESETSTAT.
	ResetStats func()
}
