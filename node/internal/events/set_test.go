package events

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestLogsThatHaveTradedAreEqual(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() (events []Event) {
		for range random.IntN(3 * maxOfKind) {
			kind := []Kind{Move, NodeDown}[random.IntN(2)]
			key := Key{Subject: string(kind), Number: random.Uint64N(2 * maxOfKind), Ends: random.IntN(4) == 0}
			events = append(events, Event{Key: key, Kind: kind, Time: random.Int64N(1000), Slots: random.IntN(3), Detail: fmt.Sprint(random.IntN(2))})
		}
		return events
	}
	for range 20 {
		a, b := set{}.with(draw()), set{}.with(draw())
		// A late account of an event whose early one has been pushed out takes a second trade.
		for range 2 {
			a = a.with(b.events)
			b = b.with(a.missingFrom(b.events))
		}
		require.Equal(t, a.events, b.events)
		require.Equal(t, a.digest, b.digest)
	}
}

func TestTheEarliestAccountStands(t *testing.T) {
	early := Event{Key: Key{Subject: "s"}, Kind: NodeDown, Time: 1}
	late := Event{Key: early.Key, Kind: NodeDown, Time: 2}
	assert.Equal(t, []Event{early}, set{}.with([]Event{early}).with([]Event{late}).events)
	assert.Equal(t, []Event{early}, set{}.with([]Event{late}).with([]Event{early}).events)
}

func TestAFloodPushesOutOnlyItsOwnKind(t *testing.T) {
	loss := Event{Key: Key{Subject: "loss"}, Kind: DataLost}
	var flood, unknown []Event
	for i := range 2 * maxEvents {
		flood = append(flood, Event{Key: Key{Number: uint64(i)}, Kind: HotKey, Time: int64(1 + i)})
		unknown = append(unknown, Event{Key: Key{Number: uint64(i)}, Kind: Kind(fmt.Sprint(i)), Time: int64(i)})
	}
	log := set{}.with([]Event{loss}).with(flood)
	assert.Equal(t, append([]Event{loss}, flood[len(flood)-maxOfKind:]...), log.events)
	assert.Len(t, set{}.with(unknown).events, maxEvents)
}

func TestTextsAreShortAndHarmless(t *testing.T) {
	e := set{}.with([]Event{{Kind: "a\tb", Detail: "\x1b[2J\xff\n" + strings.Repeat("é", maxText)}}).events[0]
	assert.Equal(t, Kind("a?b"), e.Kind)
	assert.Equal(t, "?[2J??"+strings.Repeat("é", (maxText-9)/2)+"...", e.Detail)
	assert.Equal(t, e, e.plain(), "or each node that it passes would change it")
}
