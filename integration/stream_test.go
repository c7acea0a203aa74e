package integration

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// deliveredID returns the id of the one entry that a reader of one stream gets.
func deliveredID(t *testing.T, conn *harness.Conn) string {
	reply, err := conn.Receive()
	require.NoError(t, err)
	entries := reply.Elems[0].Elems[1].Elems
	require.Len(t, entries, 1)
	return entries[0].Elems[0].Str
}

func TestAnEntryWakesEveryReaderAndOneConsumer(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t)
	n.Do("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
	reader := blockOn(t, n, "XREAD BLOCK 0 STREAMS s $")
	ahead := blockOn(t, n, "XREAD BLOCK 0 STREAMS s 1")
	ann := blockOn(t, n, "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >")
	bob := blockOn(t, n, "XREADGROUP GROUP g bob BLOCK 0 STREAMS s >")

	n.Do("XADD", "s", "1", "f", "v")
	assert.Equal(t, "1-0", deliveredID(t, reader))
	harness.Wait(t, "a consumer to take the entry", func() error {
		return harness.Unless(n.Do("XPENDING", "s", "g").Elems[0].Int == 1, "nothing is pending")
	})
	n.Do("XADD", "s", "2", "f", "v")
	assert.Equal(t, "2-0", deliveredID(t, ahead))
	assert.ElementsMatch(t, []string{"1-0", "2-0"}, []string{deliveredID(t, ann), deliveredID(t, bob)})
}

func TestLosingTheKeyEndsAConsumersWaitButNotAReaders(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t)
	n.Do("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
	reader := blockOn(t, n, "XREAD BLOCK 0 STREAMS s $")
	consumer := blockOn(t, n, "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >")

	n.Do("SET", "s", "text")
	_, err := consumer.Receive()
	assert.Equal(t, "WRONGTYPE", harness.Code(err))
	n.Do("DEL", "s")
	n.Do("XADD", "s", "7", "f", "v")
	assert.Equal(t, "7-0", deliveredID(t, reader))
}

func TestADeliveryIsPendingAfterTheMasterDies(t *testing.T) {
	t.Parallel()
	long(t)
	c := harness.StartCluster(t, 3, 1)
	c.Do("XADD", "s", "1", "f", "old")
	master := c.MasterOf("s")
	master.Do("XGROUP", "CREATE", "s", "g", "$")
	consumer := blockOn(t, master, "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >")
	id := c.Do("XADD", "s", "*", "f", "new").Str
	require.Equal(t, id, deliveredID(t, consumer))

	master.Kill()
	claimed := c.Do("XAUTOCLAIM", "s", "g", "bob", "0", "-", "JUSTID")
	assert.Equal(t, []string{id}, claimed.Elems[1].Strings())
}
