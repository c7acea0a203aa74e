package migration

import (
	"errors"
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

var errFlushed = errors.New("the target was flushed during the move")

// admit reserves the slots of an offer.
func (r *masterRole) admit(l *link, offered message) (*reservation, error) {
	if offered.Kind != offer || len(offered.Slots) == 0 {
		return nil, errors.New("the source has sent something other than an offer")
	}
	if err := r.admitBytes(offered); err != nil {
		return nil, err
	}
	held := &reservation{slots: slotset.Of(offered.Slots), handoff: offered.ID, abort: l.close}
	if r.tryReserve(held) != nil {
		return nil, fmt.Errorf("the target is still busy with some of slots %v", offered.Slots)
	}
	s := r.cluster.State()
	for slot := range each(offered.Slots) {
		if s.Holds(slot) {
			r.release(held)
			return nil, fmt.Errorf("the target is still busy with slot %d", slot)
		}
	}
	return held, nil
}

// receiveBatch receives one batch from the other end, and returns once the shard owns it.
func (r *masterRole) receiveBatch(l *link) (err error) {
	defer func() { r.logFailure("could not take slots in", l, err) }()
	offered, err := l.receive()
	if err != nil {
		return err
	}
	held, err := r.admit(l, offered)
	if err != nil {
		return err
	}
	err = r.receiveAdmitted(l, offered)
	r.release(held)
	if err != nil {
		_ = l.report(err) // now, since a big slot takes long to sweep
		l.close()
		r.sweep(offered.Slots)
		return err
	}
	r.closeSlots(offered.Slots)
	r.trace("accepted")
	_ = l.send(r.verdict(true)) // the source asks again if it does not hear this
	return nil
}

func (r *masterRole) receiveAdmitted(l *link, offered message) error {
	batch := slotset.Of(offered.Slots)
	// Keys that DELSLOTS left here count again after ADDSLOTS. That must end before the first
	// image comes, or a batch that fails halfway would be taken for them.
	if err := r.editor.Disown(r.leaderEpoch, batch); err != nil {
		return err
	}
	r.trace("offered")
	flushes := r.store.Stats().Flushes
	defer r.track(l, offered, true)()
	inPieces := offered.Pieces && r.awaitReadsPieces()
	if !inPieces {
		l.expect(offered.Bytes)
	}
	admitted := message{Kind: answer, Pieces: inPieces, Features: r.store.UsableFeatures(), WantsLibraries: wantsLibraries(r.cluster.State())}
	if err := l.send(admitted); err != nil {
		return err
	}
	claims, err := r.receiveData(l, batch, flushes, r.isBig(offered))
	if err != nil {
		return err
	}
	r.trace("deciding")
	return r.editor.Accept(r.leaderEpoch, l.shard, offered.ID, claims)
}

func (r *masterRole) verdict(accepted bool) message {
	return message{Kind: answer, Accepted: accepted, Record: r.editor.ShardRecord()}
}

// receiveData puts images or pieces through the log until the source commits, and returns the claims to make.
func (r *masterRole) receiveData(l *link, batch slots.Set, flushes int64, big bool) ([]slots.Claim, error) {
	var received slots.Set // the slots that are whole
	var last uint64
	for {
		msg, err := l.receiveWhole()
		if err != nil {
			return nil, err
		}
		if err := checkStep(msg, batch, received); err != nil {
			return nil, err
		}
		if msg.Kind == libraries {
			seq, err := r.putLibraries(msg)
			if err != nil {
				return nil, err
			}
			last = max(last, seq)
			continue
		}
		if msg.hasData() {
			seq, err := r.put(msg, flushes, big)
			if err != nil {
				return nil, err
			}
			if msg.Kind == image || msg.Last {
				received.Add(slots.Range{First: msg.Slot, Last: msg.Slot})
			} else {
				received = slotset.Without(received, slotset.Of(only(msg.Slot))) // a new round of pieces has begun
			}
			last = max(last, seq)
			continue
		}
		if err := r.awaitCommit(last); err != nil {
			return nil, err
		}
		if r.store.Stats().Flushes != flushes {
			return nil, errFlushed
		}
		if msg.Kind == commit {
			return msg.Claims, nil
		}
		if err := l.send(message{Kind: answer}); err != nil {
			return nil, err
		}
	}
}

// checkStep refuses a message that does not belong in a batch of which some slots were received.
func checkStep(msg message, batch, received slots.Set) error {
	switch msg.Kind {
	case synced:
	case image, piece, libraries:
		if !batch.Has(msg.Slot) {
			return fmt.Errorf("the source has sent slot %d, which it did not offer", msg.Slot)
		}
	case commit:
		if received != batch {
			return errors.New("the source has not sent every slot that it offered")
		}
		noEpoch := slices.ContainsFunc(msg.Claims, func(c slots.Claim) bool { return c.Epoch == 0 })
		if noEpoch || slotset.ClaimedBy(msg.Claims) != batch {
			return errors.New("the source's claims are not for the slots that it offered")
		}
	default:
		return fmt.Errorf("the source has sent a message of kind %d amid a batch", msg.Kind)
	}
	return nil
}

// put writes an image or a piece through the log.
func (r *masterRole) put(msg message, flushes int64, big bool) (seq uint64, err error) {
	if msg.Kind == piece && !r.awaitReadsPieces() {
		return 0, errOlderMember
	}
	var held bool
	free := func(s *state.State) bool {
		held = s.Holds(msg.Slot)
		return !held
	}
	err = r.write(msg.Slot, free, func(s *state.State, env store.Env) (err error) {
		// A small batch may take memory over the limit. Its keys can be evicted as soon as it is in.
		if err := r.makeRoom(s, env); err != nil && big {
			return err
		}
		switch {
		case msg.Kind == piece:
			seq, err = r.store.PutPiece(msg.Slot, msg.Image, env)
		case msg.Image != nil || r.store.CountSlot(msg.Slot) > 0:
			seq, err = r.store.ReplaceSlot(msg.Slot, msg.Image, env)
		}
		return err
	})
	switch {
	case held:
		return 0, fmt.Errorf("the target has come to own slot %d meanwhile", msg.Slot)
	case msg.Kind == piece && r.store.Stats().Flushes != flushes:
		return 0, errFlushed // which also explains a piece that did not fit what came before
	}
	return seq, err
}

// resolve says for good whether a handoff was accepted. It first ends the batch, if that is still
// arriving, and reads the log under the lease, so that no entry can contradict the answer later.
func (r *masterRole) resolve(l *link, id string) error {
	r.mu.Lock()
	held := r.mu.reserved.of(id)
	r.mu.Unlock()
	if held != nil {
		if err := r.evict(held); err != nil {
			return err
		}
	}
	var accepted bool
	err := r.leased(func(s *state.State, _ store.Env) error {
		accepted = s.Accepted(l.shard, id)
		return nil
	})
	if err != nil {
		return err
	}
	return l.send(r.verdict(accepted))
}
