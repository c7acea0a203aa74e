package giveway

import (
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/store"
)

const waiter = "*2\r\n$9\r\nLEASE.GET\r\n$1\r\nk\r\n"

func TestWhatAWaiterGivesWayToAtOnce(t *testing.T) { synctest.Test(t, givesWayAtOnce) }

func givesWayAtOnce(t *testing.T) {
	holders, others, all := store.ToHolders, store.AsHolder, store.ToAll
	for name, test := range map[string]struct {
		input string
		due   []store.Courtesy
	}{
		"nothing":                {"\r\n*0\r\n", nil},
		"half a request":         {"*4\r\n$9\r\nLEASE.SET\r\n", nil},
		"waiters":                {waiter + "lease.get j\r\n", []store.Courtesy{all}},
		"a name inside a value":  {waiter + "SET k LEASE.SET\r\n", []store.Courtesy{others, all}},
		"a holder":               {waiter + "PING\r\nLease.Release k token\r\n", []store.Courtesy{holders, others, all}},
		"a value beyond reach":   {"*4\r\n$9\r\nLEASE.SET\r\n$9999999\r\n" + strings.Repeat("v", maxPreview), []store.Courtesy{holders, others, all}},
		"input beyond all sense": {"*1\r\n+\r\n", []store.Courtesy{holders, others, all}},
	} {
		for _, courtesy := range []store.Courtesy{holders, others, all} {
			for _, step := range []int{1, 7, len(test.input)} {
				var line Line
				line.Join()
				lookout := line.Watch(courtesy, 0)
				for part := range slices.Chunk([]byte(test.input), step) {
					lookout.Preview(part)
				}
				assert.Equal(t, slices.Contains(test.due, courtesy), lookout.IsDue(), "%s, courtesy %d, in steps of %d", name, courtesy, step)
				lookout.End()
			}
		}
	}
}

func TestOnlyTheWaitersBeforeAHolderAreHurried(t *testing.T) {
	var line Line
	line.Join()
	first := line.Watch(store.ToHolders, 0)
	first.Preview([]byte(waiter + "LEASE.SET k token v\r\n" + waiter))
	first.End()
	for range 3 {
		line.Join()
	}
	assert.True(t, line.Watch(store.ToHolders, 2).IsDue())
	assert.False(t, line.Watch(store.ToHolders, 0).IsDue())
}
