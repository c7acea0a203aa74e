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

func TestAWaitingConsumerClaimsWhatBecomesIdleOrIsGivenBack(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t)
	n.Do("XGROUP", "CREATE", "s", "g", "$", "MKSTREAM")
	n.Do("XADD", "s", "1", "f", "v")
	n.Do("XREADGROUP", "GROUP", "g", "ann", "STREAMS", "s", ">")
	patient := blockOn(t, n, "XREADGROUP GROUP g bob BLOCK 0 CLAIM 3600000 STREAMS s >")
	n.Do("XNACK", "s", "g", "FAIL", "IDS", "1", "1")
	assert.Equal(t, "1-0", deliveredID(t, patient))

	// No command changes the key while this one waits.
	entry := n.Do("XREADGROUP", "GROUP", "g", "cy", "BLOCK", "0", "CLAIM", "100", "STREAMS", "s", ">").Elems[0].Elems[1].Elems[0]
	assert.GreaterOrEqual(t, entry.Elems[2].Int, int64(100))
	assert.EqualValues(t, 2, entry.Elems[3].Int)
}

func TestADeliveryIsPendingAfterTheMasterDies(t *testing.T) {
	t.Parallel()
	long(t)
	c := harness.StartCluster(t, 3, 1)
	c.Do("XADD", "s", "1", "f", "old")
	master := c.MasterOf("s")
	master.Do("XGROUP", "CREATE", "s", "g", "$")
	consumer := blockOn(t, master, "XREADGROUP GROUP g ann BLOCK 0 STREAMS s >")
	add := []string{"XADD", "s", "IDMPAUTO", "producer", "*", "f", "new"}
	id := c.Do(add...).Str
	require.Equal(t, id, deliveredID(t, consumer))

	master.Kill()
	assert.Equal(t, id, c.Do(add...).Str, "a retry adds nothing")
	claimed := c.Do("XAUTOCLAIM", "s", "g", "bob", "0", "-", "JUSTID")
	assert.Equal(t, []string{id}, claimed.Elems[1].Strings())
}
