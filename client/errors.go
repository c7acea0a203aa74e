package client

import (
	"errors"
	"strings"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
)

// Test for these with [errors.Is]: most come wrapped with their cause.
var (
	// ErrMiss means that the cache does not hold the key.
	ErrMiss = errors.New("shoal: cache miss")

	// ErrNotFound is what a loader returns when the source of truth has no such
	// thing. See [CacheNotFound].
	ErrNotFound = errors.New("shoal: not found")

	// ErrUnknownOutcome means that a write was sent and may or may not have been
	// applied: the connection was lost, the context ended, or the server said
	// TIMEOUT. The client does not send it again.
	ErrUnknownOutcome = route.ErrUnknownOutcome

	// ErrUnavailable means that no node served the command within
	// [Options.Timeout]. It was not applied.
	ErrUnavailable = route.ErrUnavailable

	// ErrClosed means that [Client.Close] was called.
	ErrClosed = route.ErrClosed

	// ErrConflict means that the keys of [Client.Watch] kept changing for
	// [Options.Timeout]. Nothing was applied.
	ErrConflict = errors.New("shoal: the watched keys keep changing")

	// ErrLocked means that someone else holds the lock.
	ErrLocked = errors.New("shoal: lock is held")

	// ErrLockLost means that the lock expired or was removed. Someone else may
	// hold it now.
	ErrLockLost = errors.New("shoal: lock was lost")
)

// ServerError is an error reply, such as "WRONGTYPE Operation against a key
// holding the wrong kind of value".
type ServerError string

func (e ServerError) Error() string { return string(e) }

// failure returns the error of a request that has run, an error reply included.
func failure(req *route.Request) error {
	if req.Err == nil && req.Reply.Kind == resp.Error {
		return ServerError(req.Reply.Bytes)
	}
	return req.Err
}

// worse picks the error to report for a call of several commands. An unknown
// outcome comes first, since any other error invites the caller to try again.
func worse(first, next error) error {
	if first == nil || errors.Is(next, ErrUnknownOutcome) && !errors.Is(first, ErrUnknownOutcome) {
		return next
	}
	return first
}

func batchFailure(reqs []route.Request) (err error) {
	for i := range reqs {
		err = worse(err, failure(&reqs[i]))
	}
	return err
}

func isWrongType(err error) bool {
	reply, ok := errors.AsType[ServerError](err)
	return ok && strings.HasPrefix(string(reply), "WRONGTYPE")
}
