package store_test

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

func TestHotKeysHaveRatesAndLFUCounts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, long := connect(t, newStore(t, store.Options{}), nil), strings.Repeat("k", 600)
		c.do("SET %s v", long)
		for range 200 {
			c.do("GET %s", long)
		}
		c.do("GET missing")
		time.Sleep(time.Second)

		hottest, all := c.store.HotKeys()
		require.Len(t, hottest, 2)
		assert.Equal(t, long[:512], string(hottest[0].Key))
		assert.Equal(t, store.Rates{Reads: 200, Writes: 1, Bytes: 200*(621+7) + 628 + 5, Variance: 201}, hottest[0].Rates)
		assert.Equal(t, store.HotKey{Key: []byte("missing"), Rates: store.Rates{Reads: 1, Bytes: 26 + 5, Variance: 1}}, hottest[1])
		assert.EqualValues(t, 201, all.Reads)
		assert.EqualValues(t, 200*7+5, c.store.SlotStats(slots.Of(long)).BytesOut)
		assert.Equal(t, c.do("OBJECT FREQ %s", long), fmt.Sprint(":", hottest[0].Frequency))

		for range 15 {
			time.Sleep(100 * time.Millisecond)
			c.maintain()
		}
		hottest, _ = c.store.HotKeys()
		assert.Empty(t, hottest)
	})
}

// Of 200,000 reads a second one in 64 is sampled, which would catch neither of the two keys twice.
func TestRareAccessesShowIfTheyAreMostOfTheBytesOrWrites(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newStore(t, store.Options{})
		c, session := connect(t, s, nil), s.NewSession()
		commands := store.Commands()
		get := commands[slices.IndexFunc(commands, func(cmd *store.Command) bool { return cmd.Name == "get" })]
		c.do("SETRANGE big 999999 v")
		var out protocol.Writer
		read := func(key string) {
			out.Buf = out.Buf[:0]
			session.Exec(get, [][]byte{[]byte("get"), []byte(key)}, slots.Of(key), c.env, &out)
		}
		for range 20 {
			for i := range 20_000 {
				read(strconv.Itoa(i))
			}
			read("big")
			c.do("INCR counter")
			time.Sleep(100 * time.Millisecond)
			c.maintain()
		}
		hottest, all := s.HotKeys()
		rates := map[string]store.Rates{}
		for _, h := range hottest {
			rates[string(h.Key)] = h.Rates
		}
		assert.InDelta(t, 10, rates["big"].Reads, 0.01)
		assert.InEpsilon(t, 10e6, rates["big"].Bytes, 0.01)
		assert.InDelta(t, 10, rates["counter"].Writes, 0.01)
		assert.InEpsilon(t, 200_000, all.Reads, 0.1)
	})
}
