package client

import (
	"context"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

// maxKeysPerCommand keeps a huge MGet or Del from holding up a slot.
const maxKeysPerCommand = 1024

// Set stores value under key for ttl, or with no expiry if ttl is 0.
func (c *Client) Set(ctx context.Context, key string, value []byte, ttl time.Duration) (err error) {
	defer c.report("Set", key, c.begin(ctx, "SET"), &err)
	if err := checkTTL(ttl); err != nil {
		return err
	}
	_, err = c.write(ctx, key, storeCommand(value, jittered(ttl, c.options.SetJitter), "SET", key))
	return err
}

// MSet is Set for many keys, in any slots, in one round trip. It is not atomic:
// after an error, some of the keys may have been set.
func (c *Client) MSet(ctx context.Context, values map[string][]byte, ttl time.Duration) (err error) {
	defer c.report("MSet", "", c.begin(ctx, "SET"), &err)
	if err := checkTTL(ttl); err != nil {
		return err
	}
	keys := make([]string, 0, len(values))
	reqs := make([]route.Request, 0, len(values))
	for key, value := range values {
		wire := storeCommand(value, jittered(ttl, c.options.SetJitter), "SET", key)
		keys, reqs = append(keys, key), append(reqs, route.Request{Wire: wire, Slot: slots.Of(key), Write: true})
	}
	c.router.Batch(ctx, reqs)
	return c.wrote(ctx, batchFailure(reqs), keys...)
}

// Del removes keys, in any slots, and returns how many existed. It is not
// atomic: with an error, it returns how many are known to have been removed.
//
// If its reply is lost, as in a failover, Del is sent again. The count may then be too low,
// and a value that another client has set between the two attempts is removed too.
func (c *Client) Del(ctx context.Context, keys ...string) (removed int64, err error) {
	defer c.report("Del", soleKey(keys), c.begin(ctx, "DEL"), &err)
	reqs, _ := splitBySlot("DEL", keys)
	for i := range reqs {
		reqs[i].Write, reqs[i].Repeatable = true, true
	}
	c.router.Batch(ctx, reqs)
	for i := range reqs {
		removed += reqs[i].Reply.Int
	}
	return removed, c.wrote(ctx, batchFailure(reqs), keys...)
}

// Incr adds 1 to the integer under key, which starts at 0, and returns the sum.
func (c *Client) Incr(ctx context.Context, key string) (sum int64, err error) {
	defer c.report("Incr", key, c.begin(ctx, "INCR"), &err)
	reply, err := c.write(ctx, key, resp.Command("INCR", key))
	return reply.Int, err
}

// IncrBy is Incr by any amount, which may be negative.
func (c *Client) IncrBy(ctx context.Context, key string, amount int64) (sum int64, err error) {
	defer c.report("IncrBy", key, c.begin(ctx, "INCRBY"), &err)
	reply, err := c.write(ctx, key, resp.Command("INCRBY", key, strconv.FormatInt(amount, 10)))
	return reply.Int, err
}

// Expire gives key a new, positive ttl, and reports whether the key exists.
func (c *Client) Expire(ctx context.Context, key string, ttl time.Duration) (exists bool, err error) {
	defer c.report("Expire", key, c.begin(ctx, "PEXPIRE"), &err)
	if err := checkPositiveTTL(ttl); err != nil {
		return false, err
	}
	reply, err := c.write(ctx, key, resp.Command("PEXPIRE", key, millis(ttl)))
	return reply.Int == 1, err
}

func (c *Client) write(ctx context.Context, key string, wire []byte) (resp.Value, error) {
	req := route.Request{Wire: wire, Slot: slots.Of(key), Write: true}
	c.router.Do(ctx, &req)
	return req.Reply, c.wrote(ctx, failure(&req), key)
}

// storeCommand encodes head, then value, then the ttl unless it is 0.
func storeCommand(value []byte, ttl time.Duration, head ...string) []byte {
	count, size := len(head)+1, len(value)+2*resp.Framing
	for _, arg := range head {
		size += len(arg) + resp.Framing
	}
	var px string
	if ttl > 0 {
		px = millis(ttl)
		count, size = count+2, size+len(px)+2*resp.Framing
	}
	wire := resp.AppendCount(make([]byte, 0, size), count)
	for _, arg := range head {
		wire = resp.AppendArg(wire, arg)
	}
	wire = resp.AppendArg(wire, value)
	if ttl > 0 {
		wire = resp.AppendArg(resp.AppendArg(wire, "PX"), px)
	}
	return wire
}

// splitBySlot makes commands whose keys share a slot. groups[i] holds the
// indexes in keys of the arguments of reqs[i].
func splitBySlot(command string, keys []string) (reqs []route.Request, groups [][]int) {
	open := make(map[int]int, min(len(keys), slots.Count)) // slot to its latest group
	for i, key := range keys {
		slot := slots.Of(key)
		g, ok := open[slot]
		if !ok || len(groups[g]) == maxKeysPerCommand {
			g, open[slot] = len(groups), len(groups)
			reqs, groups = append(reqs, route.Request{Slot: slot}), append(groups, nil)
		}
		groups[g] = append(groups[g], i)
	}
	args := []string{command}
	for g, group := range groups {
		args = args[:1]
		for _, i := range group {
			args = append(args, keys[i])
		}
		reqs[g].Wire = resp.Command(args...)
	}
	return reqs, groups
}
