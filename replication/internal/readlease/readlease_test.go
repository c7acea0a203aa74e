package readlease

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

const timeout = time.Second

func TestTheLeaseEndsBeforeThePromise(t *testing.T) {
	for _, delay := range []time.Duration{0, timeout / 2, 2 * timeout} { // each way
		synctest.Test(t, func(t *testing.T) {
			lease, promise, sent := New(), NewPromise(timeout, false), time.Now()
			time.Sleep(delay)
			promise.Renew(timeout)
			time.Sleep(delay)
			lease.Update([]Expiry{lease.Count(sent, timeout), 0})

			end := sent.Add(timeout * 9 / 10)
			assert.True(t, lease.Holds(end.Add(-1)))
			assert.False(t, lease.Holds(end))
			assert.True(t, promise.Until().After(end))
		})
	}
}

func TestTheLeaseNeedsAMajority(t *testing.T) {
	for name, c := range map[string]struct {
		others []Expiry
		want   Expiry
	}{
		"two voters":            {[]Expiry{5}, 5},
		"three voters":          {[]Expiry{7, 5}, 7},
		"three, one silent":     {[]Expiry{5, 0}, 5},
		"three, both silent":    {[]Expiry{0, 0}, 0},
		"four voters":           {[]Expiry{9, 5, 7}, 7},
		"five voters":           {[]Expiry{9, 3, 7, 5}, 7},
		"five, only one answer": {[]Expiry{9, 0, 0, 0}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			lease := New()
			lease.Update(c.others)
			end := lease.origin.Add(time.Duration(c.want))
			assert.True(t, lease.Holds(end.Add(-1)))
			assert.False(t, lease.Holds(end))
		})
	}
}

func TestASoleVoterHasTheLeaseUntilAnotherJoins(t *testing.T) {
	lease := New()
	assert.False(t, lease.Holds(time.Now()))
	lease.Update(nil)
	assert.True(t, lease.Holds(time.Now().Add(1000*time.Hour)))
	lease.Update([]Expiry{0})
	assert.False(t, lease.Holds(time.Now()))
}

func TestOnlyALeaseThatHadRunOutIsRegained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lease := New()
		acknowledge := func() bool { return lease.Update([]Expiry{lease.Count(time.Now(), timeout)}) }
		assert.True(t, acknowledge())
		time.Sleep(timeout / 2)
		assert.False(t, acknowledge())
		time.Sleep(timeout)
		assert.True(t, acknowledge())
	})
}

func TestAPromiseBindsForOneTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		assert.True(t, NewPromise(timeout, false).AllowsVote(false), "a new member has promised nothing")
		promise := NewPromise(timeout, true)
		assert.False(t, promise.AllowsVote(false), "one that has restarted may have")
		time.Sleep(timeout / 2)
		promise.Renew(timeout)
		time.Sleep(timeout - time.Nanosecond)
		assert.False(t, promise.AllowsVote(false))
		time.Sleep(time.Nanosecond)
		assert.True(t, promise.AllowsVote(false))
	})
}

func TestAPromiseIsNeverShortenedAndNeverExceedsTheTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		promise, began := NewPromise(timeout, false), time.Now()
		for asked, want := range map[time.Duration]time.Duration{0: timeout, timeout / 5: timeout / 5, 2 * timeout: timeout} {
			assert.Equal(t, want, promise.Length(asked))
		}
		promise.Renew(timeout / 2)
		promise.Renew(timeout / 5)
		assert.Equal(t, timeout/2, promise.Until().Sub(began))
	})
}

func TestAWaiverCoversOneElection(t *testing.T) {
	promise := NewPromise(time.Hour, true)
	promise.Waive(7)
	for term, want := range map[uint64]bool{7: false, 8: true, 9: false} {
		assert.Equal(t, want, promise.AllowsVote(promise.Waived(term)), "term %d", term)
	}
}

func TestAMasterIsBoundForAsLongAsItHasVouched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		promise := NewPromise(timeout, false)
		promise.Vouch(time.Now().Add(2 * timeout))
		promise.Vouch(time.Now())
		promise.Renew(timeout)
		time.Sleep(2*timeout - time.Nanosecond)
		assert.False(t, promise.AllowsVote(false))
		time.Sleep(time.Nanosecond)
		assert.True(t, promise.AllowsVote(false))
	})
}
