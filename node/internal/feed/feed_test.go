package feed

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// stream has one record, which stays pending until somebody waits for it.
type stream struct {
	gate.Stream
	leased        bool
	fate, outcome replication.Fate
}

func (*stream) Recording() bool                { return true }
func (*stream) Append([]byte) uint64           { return 1 }
func (s *stream) Leased(time.Time) bool        { return s.leased }
func (s *stream) Fate(uint64) replication.Fate { return s.fate }

func (s *stream) Notify(_ uint64, w replication.Waiter) bool {
	s.fate = s.outcome
	w.Settled()
	return true
}

func TestABatchNeedsTheLeaseAndLeavesOnlyOnceCommitted(t *testing.T) {
	commands, slot := store.Commands(), slots.Of("k")
	incr := commands[slices.IndexFunc(commands, func(c *store.Command) bool { return c.Name == "incr" })]
	for outcome, want := range map[replication.Fate]error{replication.Committed: nil, replication.Void: errEnded, replication.Unknown: errEnded} {
		h, s := &Hub{Store: store.New(store.Options{}), Gate: new(gate.Gate)}, &stream{fate: replication.Pending, outcome: outcome}
		t.Cleanup(h.Store.Close)
		view, only := &gate.View{Role: gate.Master, Stream: s}, slots.Range{First: slot, Last: slot}
		view.Slots.Add(only)
		h.Gate.Publish(view)
		h.Store.NewSession().Exec(incr, [][]byte{[]byte("incr"), []byte("k")}, slot, store.Env{Now: 1, Journal: s}, new(protocol.Writer))
		f, err := h.open(nil, view, false)
		require.NoError(t, err)
		f.add(only)

		var b batch
		require.Equal(t, errNoLease, f.next(&b, minPieceBytes))
		s.leased = true
		require.NoError(t, f.next(&b, minPieceBytes))
		require.Len(t, b.pieces, 1)
		assert.False(t, f.committed(&b))
		assert.Equal(t, want, f.awaitCommit(t.Context(), &b))
	}
}
