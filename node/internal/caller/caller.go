// Package caller describes whoever sends commands to a node. A caller need not be a
// socket: all that depends on how it is connected lies behind its Link.
package caller

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/pubsub"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/node/internal/tracking"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// GuestBuffer bounds the waiting input, and the unread output, of a caller that has not logged in.
const GuestBuffer = 256 << 10

// maxLabel bounds a caller's name and those of its library, which live as long as it does.
const maxLabel = 1024

// ErrTimedOut and ErrUnblocked are the causes with which CLIENT UNBLOCK ends a wait.
var ErrTimedOut = errors.New("unblocked as if timed out")

// ErrUnblocked is also the reply of the command that waited.
const ErrUnblocked protocol.Error = "UNBLOCKED client unblocked via CLIENT UNBLOCK"

// Link is the way back to a caller.
type Link interface {
	RemoteAddr() net.Addr
	LocalAddr() net.Addr
	// Push sends a message that answers no request, once record seq is no longer pending. It never blocks.
	Push(message []byte, stream gate.Stream, seq uint64)
	// Unblock ends the wait of a blocking command, and reports whether there was one.
	Unblock(cause error) bool
	// Interrupt ends any wait, since the caller is quitting.
	Interrupt()
	State(now time.Time) LinkState

	// The rest is only for the goroutine that runs the caller's commands.

	// TakePushes moves the pushes that wait for the replies in out to its end.
	TakePushes(out *reply.Buffer)
	// Send is for a reply too long for memory, while its command blocks. It sends a part, and waits until the caller has read most.
	Send(ctx context.Context, part []byte) error
	// Spend frees a part of a request that is never read again.
	Spend(part []byte)
	// HungUp reports whether the caller will send nothing more.
	HungUp() bool
}

// LinkState is what CLIENT LIST shows of a Link.
type LinkState struct {
	Descriptor     uintptr
	Idle           time.Duration
	Blocked        bool
	Unsent, Memory int64
}

// Profile is what a caller has said about itself.
type Profile struct {
	Name, LibName, LibVersion string
	NoEvict, NoTouch          bool
}

// Caller is the state of one client that commands read and change, its own and those of others.
type Caller struct {
	Link
	ID      int64
	Created time.Time
	// Proxied says that the client came by a proxy port, this node's or another's, and so
	// takes the cluster for one standalone server. It is set before the first command.
	Proxied bool
	// In a cluster such a client has a Caller AtEntry, whose commands on keys run elsewhere,
	// and a Forwarded one at each owner.
	AtEntry, Forwarded bool

	// These belong to the goroutine that runs its commands.
	Store     *store.Session
	LastWrite Write
	Caching   bool // CLIENT CACHING was given for the next command

	// Any goroutine may read these.
	Resp3, ReadOnly, Monitoring atomic.Bool
	Account                     atomic.Pointer[acl.Account]   // nil until it has logged in
	Tracking                    atomic.Pointer[tracking.Mode] // nil while that is off
	LastCommand                 atomic.Pointer[store.Command]
	Queued                      atomic.Int64 // MULTI and the commands since
	Subscriptions               pubsub.Subscriber

	hub      *pubsub.Hub
	database atomic.Int32
	quitting atomic.Bool
	mu       sync.Mutex
	profile  Profile
}

// Write names a record. The zero Write is none.
type Write struct {
	Stream gate.Stream
	Seq    uint64
}

// New returns a Caller that would subscribe at hub.
func New(id int64, link Link, session *store.Session, hub *pubsub.Hub) *Caller {
	c := &Caller{Link: link, ID: id, Created: time.Now(), Store: session, hub: hub}
	c.Subscriptions.Client = subscriber{c}
	return c
}

// subscriber is a Caller as a Hub sees it.
type subscriber struct{ caller *Caller }

func (s subscriber) Resp3() bool       { return s.caller.Resp3.Load() }
func (s subscriber) Push(frame []byte) { s.caller.Push(frame, nil, 0) }

// Quit runs no more of the caller's commands. It still gets the replies that it is owed.
func (c *Caller) Quit() {
	if !c.quitting.Swap(true) {
		c.Interrupt()
	}
}

// Quitting reports whether Quit was called.
func (c *Caller) Quitting() bool { return c.quitting.Load() }

// Database returns the database that the caller has selected. Any goroutine may call it.
func (c *Caller) Database() int { return int(c.database.Load()) }

// Select is for the caller's own commands. What a script selects concerns only that script.
func (c *Caller) Select(database int) {
	if c.Store.Select(database); !c.Store.InScript() {
		c.database.Store(int32(database))
	}
}

// ListensBeyond reports whether it has a subscription that a user may not have.
func (c *Caller) ListensBeyond(user *acl.User) bool {
	return c.Subscriptions.Active() && c.hub.AnySubscription(&c.Subscriptions, func(k pubsub.Kind, name string) bool {
		return !user.HasChannel(name, k == pubsub.Pattern)
	})
}

// Listening reports whether the caller takes every reply for a message, as a subscriber does in RESP2.
func (c *Caller) Listening() bool { return c.Subscriptions.Active() && !c.Resp3.Load() }

// SubscriptionBytes returns the memory that its subscriptions take.
func (c *Caller) SubscriptionBytes() (size int64) {
	if c.Subscriptions.Active() {
		_, size = c.hub.Describe(&c.Subscriptions)
	}
	return size
}

// Protocol returns 2 or 3.
func (c *Caller) Protocol() int64 {
	if c.Resp3.Load() {
		return 3
	}
	return 2
}

// UserName names the user as whom it acts.
func (c *Caller) UserName() string {
	if account := c.Account.Load(); account != nil {
		return account.User().Name
	}
	return acl.Default
}

// Profile may be called from any goroutine.
func (c *Caller) Profile() Profile {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.profile
}

// EditProfile is for the caller's own commands.
func (c *Caller) EditProfile(edit func(*Profile)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	edit(&c.profile)
	c.Store.NoTouch = c.profile.NoTouch
}

// CheckLabel keeps out of CLIENT LIST whatever could pass for another field or line.
func CheckLabel(what string, label []byte) error {
	if len(label) > maxLabel {
		return fmt.Errorf("%s cannot be longer than %d bytes", what, maxLabel)
	}
	if bytes.ContainsFunc(label, func(r rune) bool { return r < '!' || r > '~' }) {
		return protocol.Error("ERR " + what + " cannot contain spaces, newlines or special characters.")
	}
	return nil
}

// Directory finds a node's callers that are not quitting.
type Directory interface {
	// Callers returns them in no order.
	Callers() []*Caller
	// Caller returns the one with an id, or nil.
	Caller(id int64) *Caller
}

// Kill has the callers that match quit, and counts them.
func Kill(in Directory, match func(*Caller) bool) (killed int64) {
	for _, c := range in.Callers() {
		if match(c) {
			c.Quit()
			killed++
		}
	}
	return killed
}
