package client

import (
	"context"
	"errors"
	"time"

	"github.com/shoal-cache/shoal/client/internal/tags"
)

var errEmptyTag = errors.New("shoal: a tag must not be empty")

// Invalidate deletes every value that was loaded with this name among its [Tags],
// in any slot, and keeps loads under way from being stored. Change the source of
// truth first. After an error some of the values may remain, so call it again.
func (c *Client) Invalidate(ctx context.Context, tag string) (err error) {
	defer c.report("Invalidate", "", c.begin(ctx, "DEL"), &err)
	if tag == "" {
		return errEmptyTag
	}
	defer func() { c.loading.invalidated.Store(int64(c.clock())) }()
	return c.loading.indexes.Invalidate(ctx, tag, func(keys []string) error {
		reqs, _ := splitBySlot("DEL", keys)
		for i := range reqs {
			reqs[i].Changes = true
		}
		c.router.Batch(ctx, reqs)
		return c.wrote(ctx, batchFailure(reqs), keys...)
	})
}

type taggedKey struct{ key, tagSet string }

// vouchedAt is what the tags said of a hot key. It lasts as long as a local copy,
// which would be of no use if each read still asked the tags' shards.
type vouchedAt struct {
	digests []tags.Digest
	asked   time.Duration // on the client's clock
}

// startTagCheck asks the tags about the keys while the caller reads those. Then finish makes
// a miss of each value that they do not vouch for. That may be a load that ended between
// the two questions, so only a job, which asks one after the other, deletes such a value.
func (c *Client) startTagCheck(ctx context.Context, readings []reading, o loadOptions) (finish func()) {
	if len(o.tags) == 0 {
		return func() {}
	}
	asked := c.clock()
	remembered := tags.Vouched{}
	var unknown []string
	for _, r := range readings {
		if digests := c.rememberedDigests(ctx, taggedKey{r.key, o.tagSet}); digests != nil {
			remembered[r.key] = digests
		} else if r.err == nil {
			unknown = append(unknown, r.key)
		}
	}
	var vouched tags.Vouched
	done := make(chan error, 1)
	if len(unknown) == 0 {
		done <- nil
	} else {
		go func() {
			var err error
			vouched, err = c.loading.indexes.Read(ctx, o.tags, unknown)
			done <- err
		}()
	}

	return func() {
		err := <-done
		for i := range readings {
			r := &readings[i]
			name := taggedKey{r.key, o.tagSet}
			switch {
			case r.err != nil:
			case remembered[r.key] != nil:
				if r.Found = r.Found && r.hot && remembered.Has(r.key, r.Value); !r.Found {
					c.loading.vouched().Invalidate(name)
				}
			case err != nil:
				r.err = err
			default:
				if r.Found = r.Found && vouched.Has(r.key, r.Value); r.Found && r.hot {
					c.loading.vouched().Set(name, vouchedAt{vouched[r.key], asked})
				}
			}
		}
	}
}

func (c *Client) rememberedDigests(ctx context.Context, name taggedKey) []tags.Digest {
	if c.near == nil || ctx.Value(withoutLocalCopies{}) != nil {
		return nil
	}
	v, ok := c.loading.vouched().GetIfPresent(name)
	if !ok || c.clock()-v.asked >= c.options.LocalCopyTTL || int64(v.asked) <= c.loading.invalidated.Load() {
		return nil
	}
	return v.digests
}
