package client

import (
	"errors"
	"time"
)

const defaultLoadJitter = 0.1

// LoadOption changes how [Client.GetOrLoad] works.
type LoadOption func(*loadOptions)

type loadOptions struct {
	jitter       float64
	refreshAhead time.Duration
	notFoundTTL  time.Duration
	downAfter    time.Duration
}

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
// makes its own, and the value is not stored.
func LoadWhenDown(timeout time.Duration) LoadOption {
	return func(o *loadOptions) { o.downAfter = timeout }
}

func newLoadOptions(ttl time.Duration, options []LoadOption) (loadOptions, error) {
	if len(options) == 0 {
		return loadOptions{jitter: defaultLoadJitter}, checkTTL(ttl)
	}
	o := loadOptions{jitter: defaultLoadJitter}
	for _, option := range options {
		option(&o)
	}
	switch {
	case !isFraction(o.jitter):
		return o, errors.New("shoal: Jitter must be at least 0 and less than 1")
	case o.refreshAhead < 0 || o.notFoundTTL < 0 || o.downAfter < 0:
		return o, errors.New("shoal: RefreshAhead, CacheNotFound and LoadWhenDown take no negative duration")
	case ttl > 0 && float64(o.refreshAhead) >= float64(ttl)*(1-o.jitter):
		return o, errors.New("shoal: RefreshAhead must be shorter than the TTL less its jitter, or every read would reload")
	}
	return o, checkTTL(ttl)
}
