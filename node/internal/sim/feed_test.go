package sim

import (
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

// feedReader reads the feed of one slot.
type feedReader struct {
	*conn
	t *testing.T
}

func followSlot(t *testing.T, m *machine, slot int) feedReader {
	c, err := m.world.dial(m.addr())
	require.NoError(t, err)
	for _, command := range [][]string{{"FEED", "START", "1", "FOLLOW"}, {"FEED", "ADD", strconv.Itoa(slot), strconv.Itoa(slot)}} {
		_, err = c.do(timeout, command...)
		require.NoError(t, err)
	}
	return feedReader{c, t}
}

func (f feedReader) tryNext() (string, error) { return f.do(healLimit, "FEED", "NEXT", "1000") }

func (f feedReader) next() string {
	batch, err := f.tryNext()
	assert.NoError(f.t, err)
	return batch
}

func TestFeedOfAMasterThatIsCutOffSendsNothingThatIsLost(t *testing.T) {
	scenario(t, threeHosts, func(w *world) {
		w.setIn(slotOfA, "first")
		old := w.ownerOf(slotOfA)
		feed := followSlot(t, old, slotOfA)
		defer feed.Close()
		assert.Contains(t, feed.next(), "first")

		others := w.filter(func(m *machine) bool { return m != old })
		repair := w.breakBothWays(names([]*machine{old}), names(others), simnet.Fault{Drop: true})
		w.background.Go(func() { _, _ = w.do(old.addr(), "SET", keyNames()[slotOfA], "never committed") })
		time.Sleep(timeout / 10)
		batch, err := feed.tryNext()
		assert.Equal(t, "CLUSTERDOWN", codeOf(err), batch)

		w.setIn(slotOfA, "second")
		repair()
		again := followSlot(t, w.ownerOf(slotOfA), slotOfA)
		defer again.Close()
		assert.Contains(t, again.next(), "second")
	})
}

func TestFeedLosesASlotThatMovesAwayAndBack(t *testing.T) {
	scenario(t, threeLoneMasters, func(w *world) {
		w.setIn(slotOfA, "first")
		home, away := w.ownerOf(slotOfA), w.ownerOf(slotOfB)
		feed, lost := followSlot(t, home, slotOfA), fmt.Sprintf("*0\r\n*1\r\n:%d\r\n", slotOfA)
		defer feed.Close()
		assert.Contains(t, feed.next(), "first")

		resume := w.holdMoveAt("copied", func() { away.importRanges(slotOfA, slotOfA) })
		early := followSlot(t, away, slotOfA)
		defer early.Close()
		assert.Contains(t, early.next(), lost, "the target has its keys, and does not serve it yet")
		resume()
		away.awaitSlot(slotOfA)
		w.setIn(slotOfA, "written elsewhere")
		home.fetch(slotOfA)
		assert.Contains(t, feed.next(), lost)
	})
}
