package grants

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/store"
)

// stream counts the times that records are withheld.
type stream struct {
	gate.Stream
	withheld int
}

func (*stream) Recording() bool      { return false }
func (*stream) Append([]byte) uint64 { return 1 }

func (s *stream) Withhold() (release func()) {
	s.withheld++
	return func() {}
}

// An Ask may wait long for its key's lock, behind a script, and be overtaken by another holder's.
func TestALateAskDoesNotUnguardAKeyWithAGrant(t *testing.T) {
	keys := store.New(store.Options{})
	defer keys.Close()
	table, master, key := New(keys, new(gate.Gate)), new(stream), Key{Name: "k"}
	now := time.Now()
	env := store.Env{Now: now.UnixMilli(), Journal: master}
	ask := func(arrived time.Time, length time.Duration) {
		socket, _ := net.Pipe()
		h := newHolder(table, NewConn(socket))
		t.Cleanup(h.conn.Close)
		h.locker.with(key, env, func(tx store.Tx) {
			require.Equal(t, length, h.grant(tx, Wanted{Key: key}, terms{now: arrived, length: length}).Length)
		})
	}
	ask(now, time.Hour) // so that it stands however slowly the test runs
	ask(now.Add(-2*keepFor), MaxLength)

	table.Sweep(now)
	newLocker(keys).with(key, env, func(tx store.Tx) { tx.Set([]byte(key.Name), []byte("new"), 0) })
	assert.Equal(t, 1, master.withheld)
}
