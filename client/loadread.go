package client

import (
	"context"
	"fmt"
	"time"

	"github.com/shoal-cache/shoal/client/internal/near"
	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/client/internal/tags"
	"github.com/shoal-cache/shoal/slots"
)

// This file is the first look that GetOrLoad and GetOrLoadMany take, which is all that a hit costs.

// reading is what that look found of one key. A value that cannot be used counts as not found.
type reading struct {
	key string
	near.Item
	hot bool // it came by way of a local copy
	err error
}

// isHit reports whether the reading is the answer, with nothing left to do.
func (o loadOptions) isHit(r reading) bool {
	return r.err == nil && r.Found && !r.endsWithin(o.grace+o.refreshAhead)
}

// endsWithin is false for the not-found marker, which has no grace and is not refreshed.
func (r reading) endsWithin(window time.Duration) bool {
	return window > 0 && holdsValue(r.Item) && !r.Expires.IsZero() && time.Until(r.Expires) < window
}

func (o loadOptions) needsTTL() bool { return o.grace > 0 || o.refreshAhead > 0 }

func (c *Client) readOne(ctx context.Context, key string, o loadOptions) reading {
	if len(o.tags) > 0 || o.decodes != nil {
		return c.readMany(ctx, []string{key}, o)[0]
	}
	r := reading{key: key, err: c.knownUnreadable(key, o)}
	if r.err == nil {
		ctx, cancel := o.withDownTimeout(ctx)
		r.Item, r.err = c.read(ctx, key, o.needsTTL())
		cancel()
	}
	return r
}

func (c *Client) readMany(ctx context.Context, keys []string, o loadOptions) []reading {
	ctx, cancel := o.withDownTimeout(ctx)
	defer cancel()
	readings := make([]reading, len(keys))
	for i, key := range keys {
		readings[i] = reading{key: key, err: c.knownUnreadable(key, o)}
	}
	checkTags := c.startTagCheck(ctx, readings, o)

	var hot []hotRead
	cold := make([]*reading, 0, len(keys))
	for i := range readings {
		r := &readings[i]
		if r.err != nil {
			continue
		}
		if k := c.hotKey(ctx, r.key); k != nil {
			hot = append(hot, hotRead{key: k, index: i})
		} else if r.Item = c.readCopy(ctx, r.key, o.needsTTL()); !r.Found {
			cold = append(cold, r)
		}
	}
	waitForHot := c.startHotReads(ctx, hot)
	c.readCold(ctx, cold, o.needsTTL())
	waitForHot()
	for _, h := range hot {
		readings[h.index] = reading{key: keys[h.index], Item: h.item, hot: true, err: h.err}
	}

	checkTags()
	for i := range readings {
		if r := &readings[i]; r.err == nil {
			r.Found = r.Found && o.canDecode(r.Value)
			c.countRead(holdsValue(r.Item))
		}
	}
	return readings
}

// readCold takes one round trip to each node. Each key has an error of its own, since one shard may be down.
func (c *Client) readCold(ctx context.Context, readings []*reading, withTTL bool) {
	keys := make([]string, len(readings))
	for i, r := range readings {
		keys[i] = r.key
	}
	reqs, groups := splitBySlot("MGET", keys)
	for i := range reqs {
		reqs[i].Replica = c.replicaMayAnswer(reqs[i].Slot)
	}
	if withTTL {
		for _, key := range keys {
			reqs = append(reqs, c.readRequest("PTTL", key))
		}
	}
	asked := time.Now()
	c.router.Batch(ctx, reqs)

	for g, group := range groups {
		for position, i := range group {
			r, value := readings[i], reqs[g].Reply.At(position)
			r.Item, r.err = near.Item{Value: value.Bytes, Found: value.Kind == resp.Text}, failure(&reqs[g])
		}
	}
	for i, pttl := range reqs[len(groups):] {
		r := readings[i]
		if r.err = worse(r.err, failure(&pttl)); r.Found && pttl.Reply.Int != ttlNone {
			r.Expires = asked.Add(fromMillis(max(pttl.Reply.Int, 0)))
		}
	}
}

// readFromMasters returns the values that the keys have now, as far as the cache answers.
func (c *Client) readFromMasters(ctx context.Context, keys []string) map[string][]byte {
	reqs := make([]route.Request, len(keys))
	for i, key := range keys {
		reqs[i] = route.Request{Wire: resp.Command("GET", key), Slot: slots.Of(key)}
	}
	c.router.Batch(ctx, reqs)
	values := map[string][]byte{}
	for i, key := range keys {
		if reqs[i].Reply.Kind == resp.Text {
			values[key] = reqs[i].Reply.Bytes
		}
	}
	return values
}

// knownUnreadable is knownDown, unless a replica or a spread key's copy may answer for the master.
func (c *Client) knownUnreadable(key string, o loadOptions) error {
	err := c.knownDown(key, o)
	if err == nil || len(o.tags) > 0 { // only masters vouch
		return err
	}
	if slot := slots.Of(key); c.options.Copies[key] > 0 || c.replicaMayAnswer(slot) && c.router.HasReplica(slot) {
		return nil
	}
	return err
}

// knownDown spares a caller with LoadWhenDown the wait that others have just sat through.
func (c *Client) knownDown(key string, o loadOptions) error {
	if o.downAfter == 0 {
		return nil
	}
	down := c.router.DownFor(slots.Of(key))
	for _, tag := range o.tags {
		down = max(down, c.router.DownFor(tags.Slot(tag)))
	}
	// The router notices an outage a moment after the first caller has begun to wait.
	if down < o.downAfter-o.downAfter/10 {
		return nil
	}
	return fmt.Errorf("%w: a shard has been down for %v", ErrUnavailable, down.Round(time.Millisecond))
}

func keysOfReadings(readings []reading, wanted func(reading) bool) (keys []string) {
	for _, r := range readings {
		if wanted(r) {
			keys = append(keys, r.key)
		}
	}
	return keys
}
