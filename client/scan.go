package client

import (
	"cmp"
	"context"
	"errors"
	"iter"
	"time"

	"github.com/shoal-cache/shoal/client/internal/scan"
)

// Scan yields the keys of the whole cluster that match a glob pattern, or all
// keys if it is "". A key that exists throughout is yielded at least once, also
// across a failover or a slot move. An error is yielded last.
func (c *Client) Scan(ctx context.Context, pattern string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		var err error
		defer c.report("Scan", "", c.begin(ctx, "SCAN"), &err)
		s := scan.Scanner{
			Router: c.router, Timeout: c.options.Timeout, Failure: failure,
			Pattern: cmp.Or(pattern, "*"), Yield: func(key string) bool { return yield(key, nil) },
		}
		if err = s.Run(ctx); errors.Is(err, scan.ErrStopped) {
			err = nil
		}
		if err != nil {
			yield("", err)
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
