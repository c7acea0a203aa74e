package client

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/shoal-cache/shoal/client/internal/near"
	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/client/internal/spread"
	"github.com/shoal-cache/shoal/slots"
)

const (
	// copyRounds bounds how often a writer chases an original that keeps changing.
	copyRounds = 3
	// copyTimeout is how long a read waits for a copy before it asks the original.
	copyTimeout = 250 * time.Millisecond
	// Two readings of one expiry differ by the time that they took.
	expirySlack = 50 * time.Millisecond
)

// CopyKeys returns the names under which the copies of key are now kept, or nil
// if it is not in [Options.Copies]. Copy i is "{tag}key#i", with a tag that puts
// it on a shard of its own for as long as there are shards left.
func (c *Client) CopyKeys(key string) []string {
	n := c.options.Copies[key]
	if n == 0 {
		return nil
	}
	places, _ := spread.Choose(key, n, c.router.Master)
	names := make([]string, n)
	for i, place := range places {
		names[i] = spread.Name(key, i+1, place)
	}
	return names
}

// pickCopy returns the name to read in place of key. The original takes its
// turn unless a copy is on its shard. It also answers after this client's own
// write, since a slower writer may put an older value in a copy for a moment.
func (c *Client) pickCopy(key string) string {
	n := c.options.Copies[key]
	if n == 0 || c.wroteLately(slots.Of(key)) {
		return key
	}
	places, beside := spread.Choose(key, n, c.router.Master)
	choices := n + 1
	if beside {
		choices = n
	}
	if i := rand.IntN(choices); i < n {
		return spread.Name(key, i+1, places[i])
	}
	return key
}

// readCopy finds nothing if the caller should read the original.
func (c *Client) readCopy(ctx context.Context, key string, withTTL bool) near.Item {
	name := c.pickCopy(key)
	if name == key {
		return near.Item{}
	}
	ctx, cancel := context.WithTimeout(ctx, copyTimeout)
	defer cancel()
	item, _ := c.readRemote(ctx, name, withTTL)
	return item
}

// updateCopies follows a write whose result was err.
func (c *Client) updateCopies(ctx context.Context, err error, keys []string) error {
	for _, key := range keys {
		if c.options.Copies[key] == 0 {
			continue
		}
		// A caller who gives up must not leave copies that contradict the original.
		done := make(chan error, 1)
		go func() { done <- c.mirror(context.WithoutCancel(ctx), key) }()
		var copyErr error
		select {
		case copyErr = <-done:
		case <-ctx.Done():
			copyErr = ctx.Err()
		}
		if err == nil && copyErr != nil {
			// Not wrapped: ErrUnavailable would claim that nothing was applied.
			err = fmt.Errorf("%w: %q was written, but perhaps not its copies: %s", ErrUnknownOutcome, key, copyErr.Error())
		}
	}
	return err
}

// mirror makes the copies equal to the original. Writers race, so each looks at
// the original again after writing the copies: the last to write any copy thus
// either wrote the final value, or sees that it did not.
func (c *Client) mirror(ctx context.Context, key string) error {
	var written near.Item
	for round := 0; ; round++ {
		item, _, err := c.getWithTTL(ctx, key, route.Request{Wire: resp.Command("GET", key), Slot: slots.Of(key)})
		if err != nil || !item.Found || round == copyRounds {
			return c.writeCopies(ctx, key, near.Item{}) // no copy is never wrong
		}
		if round > 0 && bytes.Equal(item.Value, written.Value) && item.Expires.Sub(written.Expires).Abs() < expirySlack {
			return nil
		}
		if err := c.writeCopies(ctx, key, item); err != nil {
			return err
		}
		written = item
	}
}

// writeCopies sets the copies to item, or removes them if it was not found, and
// removes any that were placed under another slot map.
func (c *Client) writeCopies(ctx context.Context, key string, item near.Item) error {
	var ttl time.Duration
	if !item.Expires.IsZero() {
		ttl = time.Until(item.Expires)
		item.Found = item.Found && ttl > 0
	}
	places, _ := spread.Choose(key, c.options.Copies[key], c.router.Master)
	var reqs []route.Request // all safe to repeat, since mirror checks the result
	for place := range spread.Places {
		del := []string{"DEL"}
		for i, chosen := range places {
			if name := spread.Name(key, i+1, place); item.Found && place == chosen {
				reqs = append(reqs, route.Request{Wire: storeCommand(item.Value, ttl, "SET", name), Slot: spread.Slot(place)})
			} else {
				del = append(del, name)
			}
		}
		if len(del) > 1 {
			reqs = append(reqs, route.Request{Wire: resp.Command(del...), Slot: spread.Slot(place)})
		}
	}
	c.router.Batch(ctx, reqs)
	return batchFailure(reqs)
}
