package client

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"time"
)

// What PTTL answers in place of a time.
const (
	ttlNone    = -1
	ttlMissing = -2
)

func checkTTL(ttl time.Duration) error {
	if ttl < 0 {
		return fmt.Errorf("shoal: TTL %v is negative", ttl)
	}
	return nil
}

func checkPositiveTTL(ttl time.Duration) error {
	if ttl <= 0 {
		return fmt.Errorf("shoal: TTL %v is not positive", ttl)
	}
	return nil
}

// jittered only ever shortens, so that a TTL remains a bound on staleness.
func jittered(ttl time.Duration, fraction float64) time.Duration {
	if fraction == 0 {
		return ttl
	}
	return ttl - time.Duration(rand.Float64()*fraction*float64(ttl))
}

// millis rounds a positive duration up, since 0 would mean something else.
func millis(d time.Duration) string {
	return strconv.FormatInt(int64((d-1)/time.Millisecond)+1, 10)
}

func fromMillis(ms int64) time.Duration {
	return time.Duration(min(ms, math.MaxInt64/int64(time.Millisecond))) * time.Millisecond
}
