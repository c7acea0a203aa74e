package migration

import (
	"bytes"
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
)

func span(first, last int) []slots.Range { return []slots.Range{{First: first, Last: last}} }

func spanSet(first, last int) slots.Set { return slotset.Of(span(first, last)) }

func TestABatchIsBoundedButNeverEmpty(t *testing.T) {
	const batchBytes = 1 << 20
	served := spanSet(10, 99)
	sizeOf := func(slot int) int64 {
		if slot == 20 {
			return 5 * batchBytes
		}
		return batchBytes / 4
	}
	for _, c := range []struct{ wanted, want []slots.Range }{
		{span(0, 99), span(10, 12)},
		{span(19, 99), span(19, 19)},
		{span(20, 99), span(20, 20)},
		{span(98, 200), span(98, 99)},
		{span(0, 9), nil},
	} {
		batch, _ := nextBatch(c.wanted, &served, batchBytes, sizeOf)
		assert.Equal(t, c.want, batch, c.wanted)
	}
}

func TestAFrozenSlotIsNeverDone(t *testing.T) {
	for _, s := range []standing{frozen, stranded} {
		assert.NotEqual(t, stepDone, nextStep(s, true))
		assert.Equal(t, stepWait, nextStep(s, false))
	}
	assert.Equal(t, stepWait, nextStep(frozen, true), "its target may yet answer")
}

func TestTheTargetCommitsOnlyTheWholeBatchThatWasOffered(t *testing.T) {
	batch := spanSet(0, 3)
	commitTo := func(last int, epoch uint64) message {
		return message{Kind: commit, Claims: []slots.Claim{{Range: slots.Range{Last: last}, Epoch: epoch}}}
	}
	assert.NoError(t, checkStep(message{Kind: image, Slot: 3}, batch, slots.Set{}))
	assert.NoError(t, checkStep(commitTo(3, 2), batch, batch))

	assert.ErrorContains(t, checkStep(message{Kind: image, Slot: 4}, batch, batch), "did not offer")
	assert.ErrorContains(t, checkStep(commitTo(3, 2), batch, spanSet(0, 2)), "not sent every slot")
	for _, wrong := range []message{commitTo(4, 2), commitTo(2, 2), commitTo(3, 0)} {
		assert.ErrorContains(t, checkStep(wrong, batch, batch), "claims are not for")
	}
	assert.ErrorContains(t, checkStep(message{Kind: offer}, batch, batch), "amid a batch")
}

func TestReservationsExcludeEachOther(t *testing.T) {
	m := new(Mover)
	r := &masterRole{Mover: m, ctx: t.Context()}
	batch := &reservation{slots: spanSet(0, 9), handoff: "h"}
	batch.abort = func() { go m.release(batch) }
	require.Nil(t, m.tryReserve(batch))
	assert.Same(t, batch, m.tryReserve(&reservation{slots: spanSet(9, 20)}))
	assert.Same(t, batch, m.tryReserve(&reservation{slots: spanSet(30, 39), handoff: "h", abort: func() {}}), "a verdict must find one batch")
	assert.Nil(t, m.tryReserve(&reservation{slots: spanSet(10, 20)}))

	seized, err := r.seize(spanSet(5, 5))
	require.NoError(t, err)
	assert.Same(t, seized, m.mu.reserved.conflict(spanSet(0, 9)))
	assert.Nil(t, m.mu.reserved.of("h"))
	assert.PanicsWithValue(t, "migration: broken invariant: only a reservation that is held is released", func() { m.release(batch) })
}

// pipe returns the near end of a link, on whose far end talk runs.
func pipe(t *testing.T, talk func(*link) error) *link {
	near, far := net.Pipe()
	done := make(chan error, 1)
	go func() { done <- talk(newLink(t.Context(), far)) }()
	t.Cleanup(func() { assert.NoError(t, <-done) })
	return newLink(t.Context(), near)
}

func TestALargeImageArrivesWhole(t *testing.T) {
	large := bytes.Repeat([]byte("0123456"), maxData/3)
	msg, err := pipe(t, func(l *link) error { return l.sendData(message{Kind: image, Slot: 7, Image: large}) }).receiveWhole()
	require.NoError(t, err)
	assert.Equal(t, 7, msg.Slot)
	assert.True(t, bytes.Equal(large, msg.Image))
}

func TestAPeerCannotNameASlotThatDoesNotExist(t *testing.T) {
	for _, msg := range []message{
		{Slot: slots.Count},
		{Slot: -1},
		{Slots: span(5, 1)},
		{Claims: []slots.Claim{{Range: slots.Range{Last: slots.Count}, Epoch: 1}}},
	} {
		_, err := pipe(t, func(l *link) error { return l.send(msg) }).receive()
		assert.ErrorContains(t, err, "does not exist")
	}
}
