// Package client is the Go client of Shoal. It works against Redis too.
//
// A [Client] follows the slot map, pipelines concurrent callers, and rides out
// failovers. [Client.GetOrLoad] has one caller in the whole fleet rebuild a
// missing key, and keys that turn hot are served from a local copy.
//
// Invariants:
//   - A write is never sent twice unless the first certainly had no effect. When
//     that cannot be known, the error is [ErrUnknownOutcome]. Only [Client.Del]
//     and the calls of a [Lock] are repeated, since that does no harm.
//   - A local copy never hides the same client's write, and is never older than
//     [Options.LocalCopyTTL].
//   - Byte slices passed in or returned stay the caller's.
package client

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/client/internal/near"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

// Client talks to one cluster. It is safe for concurrent use, and fastest when
// a whole program shares one.
type Client struct {
	options Options
	router  *route.Router
	near    *near.Cache // nil if local copies are off
	born    time.Time

	ctx     context.Context // ends on Close
	cancel  context.CancelFunc
	workers sync.WaitGroup

	// lastWrite is when this client last wrote to each slot, counted from born.
	lastWrite         [slots.Count]atomic.Int64
	lastWriteAnywhere atomic.Int64         // the same, for writes whose slots are not known
	scriptsKeepToSlot atomic.Pointer[bool] // nil until the server has been asked
	specs             sync.Map             // command name to *spec
	loading           *loading
	counters          counters
}

// New connects to a cluster. It fails if none of the addresses answers.
func New(options Options) (*Client, error) {
	options, err := options.normalized()
	if err != nil {
		return nil, err
	}
	c := &Client{options: options, born: time.Now()}
	if !options.DisableLocalCopies {
		c.near = near.New(options.LocalCopyBytes, options.LocalCopyTTL)
	}
	c.router, err = route.New(route.Config{
		Seeds:        options.Addrs,
		Timeout:      options.Timeout,
		Dial:         options.dial,
		Greeting:     options.greeting(),
		AlsoRequired: min(options.Database, 1), // SELECT
		OnPush:       c.onPush,
		OnGap:        c.dropLocalCopies,
	})
	if err != nil {
		if strings.Contains(err.Error(), "SELECT is not allowed") {
			err = fmt.Errorf("%w; for Options.Database in a cluster, give the nodes' proxy ports as Addrs", err)
		}
		return nil, err
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.loading = c.newLoading()
	if c.near != nil {
		c.workers.Go(c.followHotKeys)
	}
	return c, nil
}

// Close closes the connections and fails the calls under way with [ErrClosed].
// It may be called more than once, and always returns nil.
func (c *Client) Close() error {
	c.cancel()
	c.router.Close()
	c.workers.Wait()
	c.dropLocalCopies()
	return nil
}

// clock is monotonic, and positive.
func (c *Client) clock() time.Duration { return time.Since(c.born) + 1 }

// lastWriteTo returns when this client may last have written to a slot, on its clock, or 0.
func (c *Client) lastWriteTo(slot int) time.Duration {
	return time.Duration(max(c.lastWrite[slot].Load(), c.lastWriteAnywhere.Load()))
}

// distrustCopies has the next reads of keys go to their masters.
func (c *Client) distrustCopies(keys []string) {
	now := int64(c.clock())
	for _, key := range keys {
		c.lastWrite[slots.Of(key)].Store(now)
		if c.near != nil {
			c.near.Drop(key)
		}
	}
}

// wrote follows every attempt to write keys, whatever its result err, which it
// returns unless it has an error of its own to add.
func (c *Client) wrote(ctx context.Context, err error, keys ...string) error {
	c.distrustCopies(keys)
	if unchanged := len(keys) == 1 && errors.Is(err, ErrUnavailable); len(c.options.Copies) > 0 && !unchanged {
		return c.updateCopies(ctx, err, keys)
	}
	return err
}
