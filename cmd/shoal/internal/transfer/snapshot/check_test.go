package snapshot

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/scratch"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/spool"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/slots"
)

func TestEstimateIsNearWhatTheStoreTakes(t *testing.T) {
	keyspace := scratch.New(1)
	defer keyspace.Close()
	do := func(words ...string) remote.Reply {
		reply, err := keyspace.Do(0, remote.Words(words...)...)
		require.NoError(t, err)
		return reply
	}
	for _, shape := range []string{"APPEND key #", "RPUSH key #", "SADD key #", "ZADD key 1.5 #", "HSET key # #", "XADD key * field #"} {
		for _, size := range [][2]int{{10, 8}, {100, 20}, {10, 200}, {300, 8}, {3000, 8}, {3000, 100}} {
			elements, length := size[0], size[1]
			do("DEL", "key")
			for i := range elements {
				do(strings.Fields(strings.ReplaceAll(shape, "#", fmt.Sprintf("m%0*d", length-1, i)))...)
			}
			payload := do("DUMP", "key").Text
			do("RESTORE", "key", "0", string(payload), "REPLACE")

			data, err := spool.NewFile()
			require.NoError(t, err)
			w := rdb.NewWriter(data)
			require.NoError(t, w.WritePayload(&rdb.Entry{Name: []byte("key")}, payload))
			require.NoError(t, w.Close())
			files := Files{Spooled("file", data, nil)}
			summary, err := Check(t.Context(), files, 0, new(atomic.Int64))
			files.Close()
			require.NoError(t, err)
			assert.InEpsilon(t, do("MEMORY", "USAGE", "key").Int, summary.Memory[slots.Of("key")], 0.3, "%s, %d times %d bytes", shape, elements, length)
		}
	}
}
