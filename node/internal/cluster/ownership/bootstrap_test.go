package ownership

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/slots"
)

func TestAFounderGoesByTheLaterOfItsListAndGossip(t *testing.T) {
	const earlier, later = 5, 6 // revisions of the shard's record
	dated := slotlist.GossipVersion{Generation: 1, Term: 2, Revision: earlier}
	for name, c := range map[string]struct {
		follows     slotlist.GossipVersion
		takeOver    bool
		own, heard  string
		revision    uint64
		want        string
		emptied     []slots.Range
		stillFrozen []slots.Range // of 0-3
	}{
		"nothing was missed": {
			follows: dated, own: "0-9@1", heard: "0-9@1", revision: later, want: "0-9@1", stillFrozen: span(0, 3),
		},
		"slots arrived": {
			follows: dated, own: "0-9@1", heard: "0-9@1 10-19@2", revision: later,
			want: "0-9@1 10-19@2", emptied: span(10, 19), stillFrozen: span(0, 3),
		},
		"slots left": {
			follows: dated, own: "0-9@1", heard: "6-9@1", revision: later, want: "6-9@1",
		},
		"slots left and came back": {
			follows: dated, own: "0-9@1", heard: "0-1@3 2-9@1", revision: later,
			want: "0-1@3 2-9@1", emptied: span(0, 1), stillFrozen: span(2, 3),
		},
		"gossip is behind": {
			follows: dated, takeOver: true, own: "0-9@1", heard: "0-4@1 20-29@1", revision: earlier, want: "0-9@1", stillFrozen: span(0, 3),
		},
		"an older build's list, which a majority vouches for": {
			own: "0-9@1", heard: "0-19@1", revision: later, want: "0-9@1", stillFrozen: span(0, 3),
		},
		"an older build's list, in a takeover": {
			takeOver: true, own: "0-9@1", heard: "0-3@3 10-19@2", revision: later,
			want: "0-3@3 4-9@1 10-19@2", emptied: []slots.Range{{Last: 3}, {First: 10, Last: 19}},
		},
	} {
		t.Run(name, func(t *testing.T) {
			own := slotlist.List{Claims: claims(c.own), Handoff: handoffToB(0, 3), Follows: c.follows}
			l := own.CaughtUp(gossip.Shard{Generation: 1, Term: 2, Revision: c.revision, Claims: claims(c.heard)}, c.takeOver)
			assert.Equal(t, claims(c.want), l.Claims)
			assert.Equal(t, c.emptied, rangesOf(l.Outdated(own)))
			assert.Equal(t, c.stillFrozen, rangesOf(l.Frozen()))
		})
	}
}
