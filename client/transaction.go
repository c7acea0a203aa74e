package client

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

const (
	firstConflictPause = time.Millisecond
	maxConflictPause   = 64 * time.Millisecond

	errCrossSlot ServerError = "CROSSSLOT The keys of a transaction must share a slot; give them one {hash tag}"
)

// Multi runs commands as one transaction, in one round trip, and returns a reply for each.
// In database 0 of a cluster their keys must share a slot.
//
// If there are no replies, none of the commands has run, unless the error is [ErrUnknownOutcome].
// With replies, the error is that of the first that failed. As in Redis, the others stay applied.
func (c *Client) Multi(ctx context.Context, commands ...[]string) (replies []Reply, err error) {
	defer c.report("Multi", "", c.begin(ctx, "EXEC"), &err)
	cmds, req, err := c.prepareTransaction(ctx, nil, commands)
	if err != nil {
		return nil, err
	}
	c.router.Do(ctx, &req)
	return c.finishTransaction(ctx, cmds, &req)
}

// Tx is one attempt of [Client.Watch]. It is not safe for concurrent use.
type Tx struct {
	client *Client
	queue  [][]string
}

// Watch changes keys according to what they hold. It watches them and calls decide, which reads
// through tx and queues commands. Those then run as by [Client.Multi], unless one of the keys has changed.
//
// If one has, or its master, Watch calls decide again, so that should have no other effects. When that has
// gone on for [Options.Timeout], the error is [ErrConflict]. An error from decide ends Watch, and nothing runs.
func (c *Client) Watch(ctx context.Context, keys []string, decide func(tx *Tx) error) (replies []Reply, err error) {
	defer c.report("Watch", soleKey(keys), c.begin(ctx, "EXEC"), &err)
	if len(keys) == 0 || decide == nil {
		return nil, errors.New("shoal: Watch needs keys and a function")
	}
	if err := c.checkOneSlot(keys); err != nil {
		return nil, err
	}
	var failingSince time.Time
	for pause := firstConflictPause; ; pause = min(2*pause, maxConflictPause) {
		replies, again, err := c.tryWatch(ctx, keys, decide)
		if failingSince.IsZero() {
			failingSince = time.Now()
		}
		if !again || time.Since(failingSince) >= c.options.Timeout {
			return replies, err
		}
		if err := sleep(ctx, rand.N(pause)); err != nil {
			return nil, err
		}
	}
}

// tryWatch makes one attempt. again says that nothing was applied, and that another may fare better.
func (c *Client) tryWatch(ctx context.Context, keys []string, decide func(*Tx) error) (replies []Reply, again bool, err error) {
	req := route.Request{Wire: resp.Command(append([]string{"WATCH"}, keys...)...), Slot: slots.Of(keys[0])}
	watch := c.router.Watch(ctx, &req)
	if watch == nil {
		return nil, false, failure(&req)
	}
	defer func() { // also if decide panics
		if watch != nil {
			watch.Abandon()
		}
	}()
	// A read from the Client in place of tx must not be older than the watch either.
	c.distrustCopies(keys)

	tx := &Tx{client: c}
	if err := decide(tx); err != nil {
		return nil, false, err
	}
	cmds, req, err := c.prepareTransaction(ctx, keys, tx.queue)
	if err != nil {
		return nil, false, err
	}
	done := watch.Exec(ctx, &req)
	watch = nil
	switch {
	case !done:
		return nil, true, fmt.Errorf("%w: %w", ErrUnavailable, req.Err)
	case req.Err == nil && req.Reply.Kind == resp.Null:
		return nil, true, ErrConflict
	}
	replies, err = c.finishTransaction(ctx, cmds, &req)
	return replies, false, err
}

// Get is [Client.Get], but always asks the master.
func (tx *Tx) Get(ctx context.Context, key string) ([]byte, error) {
	reply, err := tx.Do(ctx, "GET", key)
	if isWrongType(err) && tx.client.loading.leases.WasPlaceholder(ctx, key) {
		return nil, ErrMiss
	}
	if err != nil {
		return nil, err
	}
	if reply.IsNull() || isNotFoundMarker(reply.value.Bytes) {
		return nil, ErrMiss
	}
	return reply.value.Bytes, nil
}

// Do runs a command that only reads, at once and on the master. Writes belong in [Tx.Queue].
func (tx *Tx) Do(ctx context.Context, args ...string) (reply Reply, err error) {
	c := tx.client
	var cmd command
	defer c.reportCommand("Do", &cmd, c.begin(ctx, ""), &err)
	cmd, req, err := c.prepare(ctx, "", args)
	if err != nil {
		return Reply{err: err}, err
	}
	// A command that the server has not described has no name, and might only read.
	if s := cmd.spec; s.name != "" && (s.writes || s.blocking || s.runsScript && !s.readOnly) {
		err = fmt.Errorf("shoal: %s may write or block, and Tx.Do runs outside the transaction: use Tx.Queue", s.name)
		return Reply{err: err}, err
	}
	req.Replica = false
	c.router.Do(ctx, &req)
	reply = c.finish(ctx, cmd, &req)
	return reply, reply.Err()
}

// Queue adds a command to the transaction.
func (tx *Tx) Queue(args ...string) { tx.queue = append(tx.queue, slices.Clone(args)) }

func (c *Client) prepareTransaction(ctx context.Context, watched []string, commands [][]string) ([]command, route.Request, error) {
	req, cmds, keys := route.Transaction(commands...), make([]command, len(commands)), slices.Clone(watched)
	for i, args := range commands {
		var err error
		if cmds[i], err = c.describe(ctx, "", args); err != nil {
			return nil, req, err
		}
		keys, req.Write = append(keys, cmds[i].keys...), req.Write || !cmds[i].spec.readOnly
	}
	if req.Slot = route.AnySlot; len(keys) > 0 {
		req.Slot = slots.Of(keys[0])
	}
	if err := c.checkOneSlot(keys); err != nil {
		return nil, req, err
	}
	check := c.router.CheckMulti(ctx, req.Slot)
	return cmds, req, failure(&check)
}

// checkOneSlot refuses what two masters would redirect to each other without end.
func (c *Client) checkOneSlot(keys []string) error {
	elsewhere := func(key string) bool { return slots.Of(key) != slots.Of(keys[0]) }
	if !c.router.Standalone() && slices.ContainsFunc(keys, elsewhere) {
		return errCrossSlot
	}
	return nil
}

func (c *Client) finishTransaction(ctx context.Context, cmds []command, req *route.Request) (replies []Reply, err error) {
	if err = failure(req); err == nil {
		replies, err = replyTo(req).List()
	}
	for _, reply := range replies {
		err = worse(err, reply.Err())
	}
	for _, cmd := range cmds {
		if !cmd.spec.readOnly {
			err = c.ran(ctx, err, cmd)
		}
	}
	return replies, err
}
