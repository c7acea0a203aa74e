package conn

import (
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/reply"
)

// Session runs a connection's requests. dispatch.Session says what the methods do.
type Session interface {
	Caller() *caller.Caller
	Guest() bool
	Queue(args [][]byte) error
	Pending() bool
	Full() bool
	Run(now time.Time, out *reply.Buffer) *dispatch.Wait
	Held() int64
	Rest()
	Close()
}

// Opener returns the Session of a new connection.
type Opener func(id int64, link caller.Link) Session
