package migration

import (
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// outgoing is a batch that is being copied.
type outgoing interface {
	// sendNews sends what the target lacks. It returns how many bytes that took, and the newest record in them.
	sendNews() (bytes int, appliedSeq uint64, err error)
	// close may be called more than once.
	close()
}

// open begins to send a batch as the target has asked for it. It also returns in how many rounds that may catch up.
func (r *masterRole) open(l *link, offered, admitted message) (out outgoing, rounds int) {
	const pieceRounds = 16
	if offered.Pieces && admitted.Pieces {
		slot := offered.Slots[0].First
		return &pieces{link: l, slot: slot, size: offered.Bytes, copy: r.store.CopySlot(slot, r.copyOptions()), onPiece: r.platform.OnPiece}, pieceRounds
	}
	l.expect(offered.Bytes)
	return &images{masterRole: r, link: l, slots: offered.Slots, sent: map[int]uint64{}}, 1
}

// images sends each slot whole, and again if it has changed. It is for small slots, and for the first release.
type images struct {
	*masterRole
	link       *link
	slots      []slots.Range
	sent       map[int]uint64 // the version of each slot before it was dumped
	appliedSeq uint64
	buf        []byte
}

func (o *images) sendNews() (bytes int, appliedSeq uint64, err error) {
	for slot := range each(o.slots) {
		version := o.store.SlotStats(slot).Version
		sent, resending := o.sent[slot]
		if resending && sent == version {
			continue
		}
		o.sent[slot] = version
		o.buf, appliedSeq = o.store.DumpSlot(slot, o.buf[:0])
		o.appliedSeq, bytes = max(o.appliedSeq, appliedSeq), bytes+len(o.buf)
		if err := o.link.sendData(message{Kind: image, Slot: slot, Image: o.buf}); err != nil {
			return bytes, o.appliedSeq, err
		}
	}
	return bytes, o.appliedSeq, nil
}

func (*images) close() {}

// pieces sends one big slot.
type pieces struct {
	link    *link
	slot    int
	size    int64 // of the slot, when it was offered
	copy    *store.Copy
	buf     []byte
	onPiece func()
}

func (o *pieces) sendNews() (bytes int, appliedSeq uint64, err error) {
	var p store.Piece
	for !p.Last && err == nil {
		if bytes > 0 && o.onPiece != nil {
			o.onPiece()
		}
		o.buf, p = o.copy.Next(o.buf[:0])
		bytes += len(o.buf)
		err = o.link.sendData(message{Kind: piece, Slot: o.slot, Image: o.buf, Last: p.Last, Percent: int(min(100*p.Covered/o.size, 99))})
	}
	return bytes, p.AppliedSeq, err
}

func (o *pieces) close() { o.copy.Close() }

// catchUp sends a batch while it is served, and waits for the target'p log. So the freeze waits
// only for what is written during the last round, which is repeated while that is much.
func (r *masterRole) catchUp(l *link, out outgoing, maxRounds int) error {
	for range maxRounds {
		bytes, _, err := out.sendNews()
		if err != nil {
			return err
		}
		if _, err := l.ask(message{Kind: synced}); err != nil {
			return err
		}
		if bytes < r.pieceBytes()/2 {
			break
		}
	}
	return nil
}
