package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func TestOnlyOwnedSlotsAreServed(t *testing.T) {
	c := connect(t, newStore(t, store.Options{}), nil)
	c.env.Slots = new(slots.Set)
	c.env.Slots.Add(slots.Range{First: slots.Of("bar"), Last: slots.Of("bar")})
	assert.Equal(t, "$-1", c.do("GET foo"), "without owners nothing is redirected")

	c.store.SetOwners(func(slot int) string { return map[int]string{slots.Of("foo"): "there:1"}[slot] })
	assert.Equal(t, "-MOVED 12182 there:1", c.do("MSET bar 1 foo 2"))
	assert.Equal(t, "-CLUSTERDOWN Hash slot not served", c.do("SET nobodys 1"))
	assert.Equal(t, ":0", c.do("DBSIZE"))

	c.session.IncludeSlot(slots.Of("foo"))
	c.session.Begin(c.env)
	c.env = store.Env{} // the unit's own counts
	assert.Equal(t, "-MOVED 12182 there:1", c.do("SET foo 1"))
	assert.False(t, c.session.End().Wrote)
}
