package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/client/internal/route"
	"github.com/shoal-cache/shoal/slots"
)

const (
	scanCount = "1000"
	scanPause = 50 * time.Millisecond
)

var errScanStopped = errors.New("the loop over Scan ended")

// Scan yields the keys of the whole cluster that match a glob pattern, or all
// keys if it is "". A key that exists throughout is yielded at least once, also
// across a failover or a slot move. An error is yielded last.
func (c *Client) Scan(ctx context.Context, pattern string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var err error
		defer c.report("Scan", "", c.begin(), &err)
		err = c.scan(ctx, cmp.Or(pattern, "*"), func(key string) bool { return yield(key, nil) })
		if errors.Is(err, errScanStopped) {
			err = nil
		}
		if err != nil {
			yield("", err)
		}
	}
}

// scan accounts by slot, because a cursor means nothing to another node.
func (c *Client) scan(ctx context.Context, pattern string, yield func(string) bool) error {
	done := make([]bool, slots.Count)
	var failingSince time.Time
	for {
		slot := slices.Index(done, false)
		if slot < 0 {
			return nil
		}
		err := c.scanOwner(ctx, slot, done, pattern, yield)
		switch {
		case err == nil:
			failingSince = time.Time{}
			continue
		case !errors.Is(err, ErrUnavailable):
			return err
		case failingSince.IsZero():
			failingSince = time.Now()
		case time.Since(failingSince) >= c.options.Timeout:
			return err
		}
		if err := sleep(ctx, scanPause); err != nil {
			return err
		}
	}
}

// scanOwner scans the master of slot, and marks as done the slots that it owned
// both before and after.
func (c *Client) scanOwner(ctx context.Context, slot int, done []bool, pattern string, yield func(string) bool) error {
	addr := c.router.Master(slot)
	if addr == "" {
		return fmt.Errorf("%w: slot %d has no owner", ErrUnavailable, slot)
	}
	wanted := make([]bool, slots.Count)
	for s := range wanted {
		wanted[s] = !done[s] && c.router.Master(s) == addr
	}
	for cursor := "0"; ; {
		req := route.Request{Wire: resp.Command("SCAN", cursor, "MATCH", pattern, "COUNT", scanCount), Addr: addr}
		c.router.Do(ctx, &req)
		if err := failure(&req); err != nil {
			return err
		}
		for _, key := range req.Reply.At(1).Elems {
			if wanted[slots.Of(key.Bytes)] && !yield(key.String()) {
				return errScanStopped
			}
		}
		if cursor = req.Reply.At(0).String(); cursor == "0" {
			break
		}
	}
	if err := c.router.Consult(ctx, addr); err != nil {
		return err
	}
	for s := range wanted {
		done[s] = done[s] || wanted[s] && c.router.Master(s) == addr
	}
	if !done[slot] {
		return fmt.Errorf("%w: slot %d keeps moving", ErrUnavailable, slot)
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
