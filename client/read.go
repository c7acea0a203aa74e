package client

import (
	"bytes"
	"context"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/client/internal/near"
	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

// maxLag is how long after a write its slot is read from the master, and from no
// replica or copy.
const maxLag = 2 * time.Second

// Get returns the value of key, or [ErrMiss].
func (c *Client) Get(ctx context.Context, key string) (value []byte, err error) {
	defer c.report("Get", key, c.begin(ctx, "GET"), &err)
	item, err := c.read(ctx, key, false)
	if err != nil {
		return nil, err
	}
	if !holdsValue(item) {
		return nil, ErrMiss
	}
	return item.Value, nil
}

// MGet returns the values of keys, in order, with nil for a key that is missing
// or is not a string. An empty value is not nil. The keys may be in any slots,
// and are not read at one instant.
func (c *Client) MGet(ctx context.Context, keys ...string) (values [][]byte, err error) {
	defer c.report("MGet", soleKey(keys), c.begin(ctx, "MGET"), &err)
	values = make([][]byte, len(keys))
	var hot []hotRead
	cold := make([]int, 0, len(keys))
	for i, key := range keys {
		if k := c.hotKey(ctx, key); k != nil {
			hot = append(hot, hotRead{key: k, index: i})
		} else {
			cold = append(cold, i)
		}
	}
	waitForHot := c.startHotReads(ctx, hot)
	err = c.mgetCold(ctx, keys, cold, values)
	waitForHot()
	if err != nil {
		return nil, err
	}
	for _, h := range hot {
		if h.err != nil {
			return nil, h.err
		}
		values[h.index] = h.item.Value
	}
	for i, value := range values {
		if isNotFoundMarker(value) {
			values[i] = nil
		}
		c.countRead(values[i] != nil)
	}
	return values, nil
}

// mgetCold fills values at the wanted indexes from the servers.
func (c *Client) mgetCold(ctx context.Context, keys []string, wanted []int, values [][]byte) error {
	names := make([]string, len(wanted))
	for j, i := range wanted {
		names[j] = c.pickCopy(keys[i])
	}
	for len(wanted) > 0 {
		reqs, groups := splitBySlot("MGET", names)
		for i := range reqs {
			reqs[i].Replica = c.replicaMayAnswer(reqs[i].Slot)
		}
		c.router.Batch(ctx, reqs)

		var again []int // those whose copy gave nothing
		var originals []string
		for g, group := range groups {
			err := failure(&reqs[g])
			for position, j := range group {
				i := wanted[j]
				values[i] = reqs[g].Reply.At(position).Bytes
				if values[i] == nil && names[j] != keys[i] {
					again, originals = append(again, i), append(originals, keys[i])
				} else if err != nil {
					return err
				}
			}
		}
		wanted, names = again, originals
	}
	return nil
}

// TTL returns how long key has to live, 0 if it does not expire, or [ErrMiss].
func (c *Client) TTL(ctx context.Context, key string) (ttl time.Duration, err error) {
	defer c.report("TTL", key, c.begin(ctx, "PTTL"), &err)
	req := c.readRequest("PTTL", key)
	c.router.Do(ctx, &req)
	switch err := failure(&req); {
	case err != nil:
		return 0, err
	case req.Reply.Int == ttlMissing:
		return 0, ErrMiss
	case req.Reply.Int == ttlNone:
		return 0, nil
	default:
		return fromMillis(max(req.Reply.Int, 1)), nil
	}
}

// read finds a key in the nearest place that may answer. The value is the
// caller's own. The expiry is certain to be set only if withTTL is.
func (c *Client) read(ctx context.Context, key string, withTTL bool) (item near.Item, err error) {
	if k := c.hotKey(ctx, key); k != nil {
		item, err = c.readHot(ctx, k)
	} else if item = c.readCopy(ctx, key, withTTL); !item.Found {
		item, err = c.readRemote(ctx, key, withTTL)
	}
	if isWrongType(err) && c.loading.leases.WasPlaceholder(ctx, key) {
		item, err = near.Item{}, nil
	}
	if err == nil {
		c.countRead(holdsValue(item))
	}
	return item, err
}

func (c *Client) readHot(ctx context.Context, k *near.Key) (near.Item, error) {
	if err := ctx.Err(); err != nil {
		return near.Item{}, err
	}
	item, local, err := k.Read(ctx, c.fetchTracked)
	if local {
		c.counters.localReads.Add(1)
	}
	item.Value = bytes.Clone(item.Value)
	return item, err
}

// hotRead is a hot key among the keys of a call, and what became of it.
type hotRead struct {
	key   *near.Key
	index int
	item  near.Item
	err   error
}

// startHotReads fetches side by side the keys that have no local copy, so that they share
// a round trip. As with MGET, a key that is not a string is missing.
func (c *Client) startHotReads(ctx context.Context, reads []hotRead) (wait func()) {
	if len(reads) == 0 {
		return func() {}
	}
	read := func(h *hotRead) {
		if h.item, h.err = c.readHot(ctx, h.key); isWrongType(h.err) {
			h.err = nil
		}
	}
	var fetches sync.WaitGroup
	for i := range reads {
		if h := &reads[i]; h.key.HasCopy() {
			read(h)
		} else {
			fetches.Go(func() { read(h) })
		}
	}
	return fetches.Wait
}

func (c *Client) readRemote(ctx context.Context, key string, withTTL bool) (near.Item, error) {
	req := c.readRequest("GET", key)
	if withTTL {
		item, _, err := c.getWithTTL(ctx, key, req)
		return item, err
	}
	c.router.Do(ctx, &req)
	if err := failure(&req); err != nil {
		return near.Item{}, err
	}
	return near.Item{Value: req.Reply.Bytes, Found: req.Reply.Kind == resp.Text}, nil
}

func (c *Client) fetchTracked(ctx context.Context, key string) (near.Item, bool, error) {
	return c.getWithTTL(ctx, key, route.Request{Wire: resp.Command("GET", key), Slot: slots.Of(key), Track: true})
}

// getWithTTL runs get and a PTTL in one round trip.
func (c *Client) getWithTTL(ctx context.Context, key string, get route.Request) (item near.Item, tracked bool, err error) {
	reqs := []route.Request{get, {Wire: resp.Command("PTTL", key), Slot: get.Slot, Replica: get.Replica}}
	asked := time.Now()
	c.router.Batch(ctx, reqs)
	if err := batchFailure(reqs); err != nil {
		return item, false, err
	}
	item = near.Item{Value: reqs[0].Reply.Bytes, Found: reqs[0].Reply.Kind == resp.Text}
	if ttl := reqs[1].Reply.Int; item.Found && ttl != ttlNone {
		item.Expires = asked.Add(fromMillis(max(ttl, 0)))
	}
	return item, reqs[0].Tracked, nil
}

func (c *Client) readRequest(command, key string) route.Request {
	slot := slots.Of(key)
	return route.Request{Wire: resp.Command(command, key), Slot: slot, Replica: c.replicaMayAnswer(slot)}
}

func (c *Client) replicaMayAnswer(slot int) bool {
	return c.options.ReadFromReplicas && !c.wroteLately(slot)
}

func (c *Client) wroteLately(slot int) bool {
	last := c.lastWriteTo(slot)
	return last != 0 && c.clock()-last <= maxLag
}

func holdsValue(item near.Item) bool { return item.Found && !isNotFoundMarker(item.Value) }
