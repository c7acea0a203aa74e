package client

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
)

const defaultLoadJitter = 0.1

// LoadOption changes how [Client.GetOrLoad] and [Client.GetOrLoadMany] work.
type LoadOption func(*loadOptions)

type loadOptions struct {
	jitter       float64
	refreshAhead time.Duration
	notFoundTTL  time.Duration
	downAfter    time.Duration
	grace        time.Duration
	loadLimit    time.Duration // of a load that may outlive its caller
	shareErrors  bool
	invalid      error
	*valueChecks // a pointer, so that loadOptions stays comparable, as it was released
}

// valueChecks are what a cached value must pass to be used.
type valueChecks struct {
	tags   []string
	tagSet string // the same for equal tags
	// decodes, if not nil, tells the values that can be used. codec names it.
	decodes func([]byte) bool
	codec   string
}

// noChecks is shared by the calls that have no options, and never changed.
var noChecks valueChecks

// Jitter shortens the TTL of a loaded value by a random part of itself, up to
// fraction, which is at least 0 and less than 1. The default is 0.1.
func Jitter(fraction float64) LoadOption { return func(o *loadOptions) { o.jitter = fraction } }

// RefreshAhead reloads a key that is read with less than window to live. One
// caller in the fleet starts the load, in the background, and all callers get
// the old value meanwhile. The window must be shorter than the jittered TTL.
//
// The loader's context keeps the caller's values but not its cancellation. An
// error or a panic in it reaches only [Stats] and [Options.OnEvent].
func RefreshAhead(window time.Duration) LoadOption {
	return func(o *loadOptions) { o.refreshAhead = window }
}

// CacheNotFound remembers for ttl that the loader returned [ErrNotFound], and
// answers ErrNotFound meanwhile. The key then holds a marker, which Get and MGet
// report as a miss, and which any write of the key replaces.
func CacheNotFound(ttl time.Duration) LoadOption {
	return func(o *loadOptions) { o.notFoundTTL = ttl }
}

// LoadWhenDown calls the loader anyway if the cache has not answered within
// the timeout. Concurrent callers of one client share that load, but every client
// makes its own, and the value is not stored. While the key's shard is known to
// have been down for that long, calls load at once.
func LoadWhenDown(timeout time.Duration) LoadOption {
	return func(o *loadOptions) { o.downAfter = timeout }
}

// ShareErrors gives the error of a failed load to the callers who waited for it,
// and to those who come in the next 250 ms, in place of a load by each. It holds
// among the callers who use it. In other clients the error is [ErrLoadFailed].
//
// A load that ends because its caller gave up is not shared; see [Detach].
func ShareErrors() LoadOption { return func(o *loadOptions) { o.shareErrors = true } }

// StaleIfError keeps a value for grace after its TTL. In that time a caller
// reloads it, or waits for the one who does, and gets the old value if the load
// fails or the caller's deadline passes. A value that was deleted is never returned.
//
// The key's real TTL includes the grace, so a reader without this option sees
// the old value until that is over. Give a key the same grace everywhere.
func StaleIfError(grace time.Duration) LoadOption { return func(o *loadOptions) { o.grace = grace } }

// Detach lets a load go on, and store its result, after its caller has given up.
// The loader runs on a goroutine of its own, and a panic in it becomes an error.
// Its context keeps the caller's values, and ends after limit or on [Client.Close].
func Detach(limit time.Duration) LoadOption {
	return func(o *loadOptions) {
		if o.loadLimit = limit; limit <= 0 {
			o.invalid = errors.New("shoal: Detach needs a positive limit")
		}
	}
}

// Tags loads a value under names, so that [Client.Invalidate] of any of them drops it.
//
// A call with tags uses only a value that was loaded under all of them, and replaces
// any other, such as one from Set. So give a key the same tags everywhere.
func Tags(names ...string) LoadOption {
	names = slices.Clone(names)
	return func(o *loadOptions) { o.tags = append(o.tags, names...) }
}

func (o loadOptions) withDownTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	if o.downAfter == 0 {
		return ctx, func() {}
	}
	return context.WithTimeout(ctx, o.downAfter)
}

func (o loadOptions) canDecode(value []byte) bool {
	return o.decodes == nil || isNotFoundMarker(value) || o.decodes(value)
}

func newLoadOptions(ttl time.Duration, options []LoadOption) (loadOptions, error) {
	if len(options) == 0 {
		return loadOptions{jitter: defaultLoadJitter, valueChecks: &noChecks}, checkTTL(ttl)
	}
	o := loadOptions{jitter: defaultLoadJitter, valueChecks: new(valueChecks)}
	for _, option := range options {
		option(&o)
	}
	if len(o.tags) > 0 {
		slices.Sort(o.tags)
		o.tags = slices.Compact(o.tags)
		o.tagSet = fmt.Sprintf("%q", o.tags)
	}
	switch {
	case o.invalid != nil:
		return o, o.invalid
	case slices.Contains(o.tags, ""):
		return o, errEmptyTag
	case o.grace < 0 || o.grace > math.MaxInt64-max(ttl, o.refreshAhead, 0):
		return o, errors.New("shoal: the grace of StaleIfError is negative or too long")
	case !isFraction(o.jitter):
		return o, errors.New("shoal: Jitter must be at least 0 and less than 1")
	case o.refreshAhead < 0 || o.notFoundTTL < 0 || o.downAfter < 0:
		return o, errors.New("shoal: RefreshAhead, CacheNotFound and LoadWhenDown take no negative duration")
	case ttl > 0 && float64(o.refreshAhead) >= float64(ttl)*(1-o.jitter):
		return o, errors.New("shoal: RefreshAhead must be shorter than the TTL less its jitter, or every read would reload")
	}
	return o, checkTTL(ttl)
}
