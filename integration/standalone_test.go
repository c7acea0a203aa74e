package integration

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestNodeWithNoClusterSettingOwnsAllSlots(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t, harness.With("save", ""))
	assert.Equal(t, "OK", n.Do("MSET", "a", "1", "b", "2").Str)

	plain := redis.NewClient(&redis.Options{Addr: n.Addr()})
	defer plain.Close()
	assert.Equal(t, "1", plain.Get(t.Context(), "a").Val())
	clustered := redis.NewClusterClient(&redis.ClusterOptions{Addrs: []string{n.Addr()}})
	defer clustered.Close()
	assert.Equal(t, "2", clustered.Get(t.Context(), "b").Val())

	assert.True(t, n.Do("GET", "missing").Null)
	assert.EqualValues(t, 2, n.InfoInt("keyspace_hits"))
	assert.EqualValues(t, 1, n.InfoInt("keyspace_misses"))
	assert.Positive(t, n.CPU())
	assert.False(t, harness.Listening(n.Port+harness.BusOffset), "it has no peers")

	n.Term()
	files, err := os.ReadDir(n.Dir)
	require.NoError(t, err)
	assert.Empty(t, files)
}

func TestMalformedFrameClosesOnlyItsConnection(t *testing.T) {
	t.Parallel()
	n := harness.StartNode(t)
	bystander := n.Dial()
	for name, frame := range map[string]string{
		"count is no number":   "*x\r\n",
		"count is huge":        "*99999999999\r\n",
		"length is negative":   "*1\r\n$-2\r\n",
		"length is no number":  "*1\r\n$abc\r\n",
		"length is huge":       "*1\r\n$9223372036854775807\r\n",
		"length is over limit": "*1\r\n$536870913\r\n",
		"argument is no bulk":  "*1\r\n:1\r\n",
		"quote is left open":   "SET k \"v\r\n",
		"line has no end":      strings.Repeat("a", 64<<10+2),
	} {
		t.Run(name, func(t *testing.T) {
			conn := n.Dial()
			_, err := conn.Write([]byte("PING\r\n" + frame))
			require.NoError(t, err)
			reply, err := conn.Receive()
			require.NoError(t, err, "what came before the frame is answered")
			assert.Equal(t, "PONG", reply.Str)
			_, err = conn.Receive()
			assert.ErrorContains(t, err, "ERR Protocol error")
			_, err = conn.Receive()
			assert.ErrorIs(t, err, io.EOF)

			reply, err = bystander.Do("DBSIZE")
			require.NoError(t, err)
			assert.Zero(t, reply.Int)
		})
	}
}

func TestRequestMayArriveAByteAtATime(t *testing.T) {
	t.Parallel()
	conn := harness.StartNode(t).Dial()
	request := harness.AppendCommand([]byte("\r\n"), "SET", "k", "a\r\nb")
	for _, b := range append(request, "append k \"\\x41\"\nGET k\r\n"...) {
		_, err := conn.Write([]byte{b})
		require.NoError(t, err)
	}
	for _, want := range []string{"OK", "5", "a\r\nbA"} {
		reply, err := conn.Receive()
		require.NoError(t, err)
		assert.Equal(t, want, reply.Str)
	}
}
