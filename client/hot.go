package client

import (
	"context"
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/client/internal/near"
	"github.com/shoal-cache/shoal/client/internal/resp"
)

const (
	// A key on the servers' list gets a local copy if it has this share of all
	// reads and is read more than it is written.
	listedShare = 0.01
	// listRetry is how long a server that has no such list is left alone.
	listRetry = time.Minute
)

var clusterHotKeys = resp.Command("CLUSTER", "HOTKEYS", "COUNT", "32")

type withoutLocalCopies struct{}

// WithoutLocalCopies returns a context under which reads go to a server even if
// the key is hot.
func WithoutLocalCopies(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutLocalCopies{}, true)
}

// hotKey counts a read, and returns nil unless it should use a local copy.
func (c *Client) hotKey(ctx context.Context, key string) *near.Key {
	if c.near == nil {
		return nil
	}
	if k := c.near.Touch(key); k != nil && ctx.Value(withoutLocalCopies{}) == nil {
		return k
	}
	return nil
}

func (c *Client) onPush(push resp.Value) {
	if c.near == nil || push.At(0).String() != "invalidate" {
		return
	}
	keys := push.At(1)
	if keys.Kind == resp.Null {
		c.near.DropAll()
	}
	for _, key := range keys.Elems {
		c.near.Drop(key.String())
	}
}

func (c *Client) dropLocalCopies() {
	if c.near != nil {
		c.near.DropAll()
	}
}

// followHotKeys lets keys cool and, while the client reads at all, learns which
// are hot in the fleet though not in this process.
func (c *Client) followHotKeys() {
	ticker := time.NewTicker(near.SweepEvery)
	defer ticker.Stop()
	var refused time.Time
	for {
		select {
		case <-ticker.C:
		case <-c.ctx.Done():
			return
		}
		if !c.near.Sweep() || time.Since(refused) < listRetry {
			continue
		}
		ctx, cancel := context.WithTimeout(c.ctx, near.SweepEvery/2)
		list, _ := c.router.Inquire(ctx, clusterHotKeys) // after a failure the list is empty
		cancel()
		if list.Kind == resp.Error {
			refused = time.Now()
		}
		for _, row := range list.Elems {
			share, _ := strconv.ParseFloat(row.Field("share").String(), 64)
			if share >= listedShare && row.Field("reads-per-sec").Int > row.Field("writes-per-sec").Int {
				c.near.Listed(row.Field("key").String())
			}
		}
	}
}
