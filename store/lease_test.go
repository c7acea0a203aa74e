package store_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func TestAStoreVoidsItsLeases(t *testing.T) {
	replace := func(key string) func(*client) {
		return func(c *client) {
			_, err := c.store.ReplaceSlot(slots.Of(key), nil, c.env)
			require.NoError(c.t, err)
		}
	}
	for name, test := range map[string]struct {
		event func(holder *client)
		voids bool
	}{
		"write":                 {func(c *client) { c.do("SET k new") }, true},
		"flush":                 {func(c *client) { c.do("FLUSHALL") }, true},
		"slot replaced":         {replace("k"), true},
		"holder closed":         {func(c *client) { c.session.Close() }, true},
		"another slot replaced": {replace("other"), false},
		"another closed":        {func(c *client) { c.store.NewSession().Close() }, false},
		"expiry":                {func(c *client) { c.env.Now += 101; c.do("GET k") }, false},
	} {
		t.Run(name, func(t *testing.T) {
			c := connect(t, newStore(t, store.Options{}), nil)
			var ended []string
			c.store.OnLeaseEnd(func(_, _ int, key []byte) { ended = append(ended, string(key)) })
			c.do("SET k old PX 100")
			token := strings.Fields(c.do("LEASE.GET k REFRESH 1000 HOLD 600000"))[2]

			test.event(c)
			assert.Equal(t, test.voids, c.store.Stats().LeasesVoided == 1)
			assert.Equal(t, test.voids, c.do("LEASE.SET k %s loaded", token) == ":0")
			assert.Equal(t, []string{"k"}, ended)
			assert.Zero(t, c.store.Stats().LeasesHeld)
		})
	}
}
