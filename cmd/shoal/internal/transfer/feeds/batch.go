package feeds

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// batch is the reply to FEED NEXT.
type batch struct {
	pieces []piece
	// lost are the slots that have left the feed, after the pieces.
	lost []int
	// libraries are all that the shard has, if newLibraries.
	libraries    []store.Library
	newLibraries bool
	// reached is a time before which the feed has sent every write to the slots that it has copied.
	reached time.Time
	// urgent says that the writers of a slot were waiting for it to be sent.
	urgent bool
	// cost is how much of the size that was asked for it has used.
	cost int
}

type piece struct {
	slot int
	last bool
	data []byte
}

func isSlot(r remote.Reply) bool { return 0 <= r.Int && r.Int < slots.Count }

// parseBatch reads the reply to a request that left at asked.
func parseBatch(reply remote.Reply, asked time.Time) (b batch, err error) {
	const pieceCost = 128 // as a node counts it
	if len(reply.Elems) != 5 {
		return b, remote.ErrProtocol
	}
	pieces, lost, libraries, behind := reply.Elems[0].Elems, reply.Elems[1].Elems, reply.Elems[2].Elems, reply.Elems[3].Int
	for p := range slices.Chunk(pieces, 3) {
		if len(p) != 3 || !isSlot(p[0]) {
			return b, remote.ErrProtocol
		}
		b.pieces = append(b.pieces, piece{int(p[0].Int), p[1].Int == 1, p[2].Text})
		b.cost += pieceCost + len(p[2].Text)
	}
	for _, slot := range lost {
		if !isSlot(slot) {
			return b, remote.ErrProtocol
		}
		b.lost = append(b.lost, int(slot.Int))
	}
	for l := range slices.Chunk(libraries, 2) {
		if len(l) != 2 {
			return b, remote.ErrProtocol
		}
		b.libraries = append(b.libraries, store.Library{Name: string(l[0].Text), Source: string(l[1].Text)})
	}
	b.newLibraries, b.reached = libraries != nil, asked.Add(-time.Duration(behind)*time.Microsecond)
	b.urgent = reply.Elems[4].Int == 1
	return b, nil
}
