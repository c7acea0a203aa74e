package server

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// writeBehindCopy sends a write while a copy of its slot is behind, and reports whether it is made to wait.
func (r *rig) writeBehindCopy(p *inProcess) (waits bool) {
	data, slot := r.opts.Store, slots.Of([]byte("k"))
	for { // a copy holds writers back only for a moment, which a busy machine may miss
		behind := data.CopySlot(slot, store.CopyOptions{PieceBytes: 1 << 10})
		r.inProcess().run(r.t, "APPEND k "+strings.Repeat("v", 16<<10))
		require.NoError(r.t, p.session.Queue(bytes.Fields([]byte("APPEND k v"))))
		waits = p.session.Run(time.Now(), new(reply.Buffer)) != nil
		stillBehind := data.Pace(slot) != nil
		if behind.Close(); waits || stillBehind {
			return waits
		}
	}
}

func TestEachWriteWaitsForACopyAlsoAfterOneWasRedirected(t *testing.T) {
	r := start(t, "--cluster-enabled", "yes")
	p := r.inProcess()
	require.True(t, r.writeBehindCopy(p))
	r.publish(gate.Replica, allSlots())
	assert.Equal(t, movedK+"\r\n", string(p.run(t).Buf))
	r.publish(gate.Master, allSlots())
	assert.True(t, r.writeBehindCopy(p))
}
