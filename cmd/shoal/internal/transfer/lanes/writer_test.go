package lanes_test

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/lanes"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/node"
	"github.com/shoal-cache/shoal/protocol/rdb"
)

// rig is a node behind a relay that can lose its replies.
type rig struct {
	*remote.Server
	toLose atomic.Int64 // so many of the next replies are dropped, each with its connection
}

func newRig(t *testing.T) *rig {
	n, err := node.Start(node.Options{Directives: map[string]string{"port": "0", "dir": t.TempDir()}, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { n.Close() })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	r := new(rig)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.relay(client, n.Addr())
		}
	}()
	r.Server, err = remote.Open(t.Context(), remote.Endpoint{Addr: listener.Addr().String()})
	require.NoError(t, err)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) relay(client net.Conn, addr string) {
	defer client.Close()
	server, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer server.Close()
	go func() { _, _ = io.Copy(server, client) }()
	for buf := make([]byte, 4096); ; {
		n, err := server.Read(buf)
		answersBatch := n > 0 && buf[0] == '*'
		if err != nil || answersBatch && r.toLose.Add(-1) >= 0 {
			return
		}
		_, _ = client.Write(buf[:n])
	}
}

func (r *rig) do(t *testing.T, words ...string) remote.Reply {
	reply, err := r.Ask(t.Context(), r.Endpoint.Addr, words...)
	require.NoError(t, err)
	return reply
}

func (r *rig) writer(t *testing.T) *lanes.Writer {
	w := lanes.NewWriter(t.Context(), r.Server, lanes.Options{
		At:     time.Now().UnixMilli(),
		Failed: func(count int64, first error) error { return fmt.Errorf("%d failed: %w", count, first) },
	})
	t.Cleanup(func() { _ = w.Close(t.Context()) })
	return w
}

func incr(key string) []lanes.Write {
	return []lanes.Write{{Lane: lanes.Of(0, []byte(key)), Args: remote.Words("INCR", key)}}
}

func TestWritesApplyOnceThoughRepliesAreLost(t *testing.T) {
	t.Parallel()
	const rounds, keys = 5, 200
	r := newRig(t)
	w := r.writer(t)
	for round := range rounds {
		r.toLose.Store(2)
		for key := range keys {
			require.NoError(t, w.Apply(int64(round*keys+key), incr(fmt.Sprint("k", key))))
		}
		require.NoError(t, w.Sync())
		require.Negative(t, r.toLose.Load())
	}
	for key := range keys {
		require.Equal(t, fmt.Sprint(rounds), string(r.do(t, "GET", fmt.Sprint("k", key)).Text))
	}
}

func TestFailureIsReportedThoughItsReplyIsLost(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.writer(t)
	require.NoError(t, errors.Join(w.Apply(1, incr("k")), w.Sync()))
	r.do(t, "SET", "k", "text")
	r.toLose.Store(1)
	assert.ErrorContains(t, errors.Join(w.Apply(2, incr("k")), w.Sync()), "1 failed")
}

func TestLossInAnIdleLaneIsFound(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	w := r.writer(t)
	require.NoError(t, errors.Join(w.Apply(1, incr("k")), w.Sync()))
	r.do(t, "FLUSHALL")
	assert.ErrorIs(t, w.Confirm(), lanes.ErrLost)
}

func TestLoadedKeysAndCommandsKeepTheirOrder(t *testing.T) {
	t.Parallel()
	const keys = 2000
	r := newRig(t)
	w := r.writer(t)
	r.toLose.Store(2)
	loader, name := w.NewLoader(), func(i int) string { return fmt.Sprintf("{%d}%d", i%3, i) }
	value := func(i int) string { return strings.Repeat("v", i*i%5000) } // some are larger than a buffer
	for i := range keys {
		key := []byte(name(i))
		lane := lanes.Of(0, key)
		if i%7 == 0 {
			require.NoError(t, loader.Add(lane, remote.Words("SET", name(i), "replaced")...))
		}
		require.NoError(t, loader.Restore(lane, key, 0, rdb.AppendStringPayload(nil, []byte(value(i)))))
		if i%5 == 0 {
			require.NoError(t, loader.Add(lane, remote.Words("APPEND", name(i), "+")...))
		}
	}
	require.NoError(t, errors.Join(loader.Flush(), w.Sync()))
	require.Zero(t, w.Buffered())
	get := []string{"MGET"}
	for i := range keys {
		get = append(get, name(i))
	}
	for i, got := range r.do(t, get...).Elems {
		want := value(i)
		if i%5 == 0 {
			want += "+"
		}
		require.True(t, want == string(got.Text), "key %d", i)
	}
}
