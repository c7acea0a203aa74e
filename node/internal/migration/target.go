package migration

import (
	"errors"
	"fmt"

	"github.com/shoal-cache/shoal/node/internal/cluster"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// intake is a batch that is arriving.
type intake struct {
	slots slots.Set
	abort func()
	done  chan struct{}
}

// checkRoom refuses bytes that would not fit, since they would push out other keys.
func (m *Mover) checkRoom(bytes int64) error {
	if free := m.store.Stats().Room; bytes > free {
		return fmt.Errorf("the target has no room: the slots hold %d bytes, and %d are free under its maxmemory", bytes, max(free, 0))
	}
	return nil
}

// admit reserves the slots of an offer.
func (r *reign) admit(l *link, offered message) (release func(), err error) {
	if err := r.checkRoom(offered.Bytes); err != nil {
		return nil, err
	}
	in := &intake{slots: cluster.SetOf(offered.Slots), abort: l.close, done: make(chan struct{})}
	r.mu.Lock()
	defer r.mu.Unlock()
	p := r.cluster.Picture()
	for slot := range each(offered.Slots) {
		if p.Holds(slot) || r.arriving(slot) {
			return nil, fmt.Errorf("the target is still busy with slot %d", slot)
		}
	}
	r.mu.intakes[offered.ID] = in
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.mu.intakes, offered.ID)
		close(in.done)
	}, nil
}

// arriving needs mu.
func (m *Mover) arriving(slot int) bool {
	for _, in := range m.mu.intakes {
		if in.slots.Has(slot) {
			return true
		}
	}
	return false
}

// take receives one batch from the other end, and returns once the shard owns it.
func (r *reign) take(l *link) error {
	offered, err := l.receive()
	if err != nil {
		return err
	}
	release, err := r.admit(l, offered)
	if err != nil {
		return err
	}
	r.trace("offered")
	l.expect(offered.Bytes)
	claims, err := r.receiveImages(l, offered.Slots)
	if err == nil {
		r.trace("deciding")
		err = r.cluster.Accept(r.id, l.shard, offered.ID, claims)
	}
	release()
	if err != nil {
		r.sweep(offered.Slots)
		return err
	}
	r.closeSlots(offered.Slots)
	r.trace("accepted")
	_ = l.send(r.verdict(true)) // the source asks again if it does not hear this
	return nil
}

func (r *reign) verdict(accepted bool) message {
	return message{Kind: answer, Accepted: accepted, Record: r.cluster.Record()}
}

// receiveImages puts images through the log until the source commits, and returns the claims to make.
func (r *reign) receiveImages(l *link, ranges []slots.Range) ([]slots.Claim, error) {
	batch, flushes := cluster.SetOf(ranges), r.store.Stats().Flushes
	var last uint64
	for reply := true; ; {
		if reply {
			if err := l.send(message{Kind: answer}); err != nil {
				return nil, err
			}
		}
		msg, err := l.receiveWhole()
		if err != nil {
			return nil, err
		}
		if reply = msg.Kind != image; !reply {
			seq, err := r.put(msg.Slot, msg.Image, func(p *cluster.Picture) bool { return batch.Has(msg.Slot) && !p.Holds(msg.Slot) })
			if err != nil {
				return nil, err
			}
			last = max(last, seq)
			continue
		}
		if err := r.awaitCommit(last); err != nil {
			return nil, err
		}
		if r.store.Stats().Flushes != flushes {
			return nil, errors.New("the target was flushed during the move")
		}
		if msg.Kind == commit {
			return msg.Claims, nil
		}
	}
}

// resolve says for good whether a handoff was accepted.
func (r *reign) resolve(l *link, id string) error {
	r.mu.Lock()
	in := r.mu.intakes[id]
	r.mu.Unlock()
	if in != nil {
		in.abort()
		<-in.done
	}
	var accepted bool
	err := r.leased(func(p *cluster.Picture, _ store.Env) error {
		accepted = p.Accepted(l.shard, id)
		return nil
	})
	if err != nil {
		return err
	}
	return l.send(r.verdict(accepted))
}

// sweep drops what moves that failed have left in slots of other shards.
func (r *reign) sweep(ranges []slots.Range) {
	for slot := range each(ranges) {
		if r.cluster.Picture().Holds(slot) || r.store.CountSlot(slot) == 0 {
			continue
		}
		// Under mu, or a new batch could begin between the check and the drop.
		err := r.leased(func(p *cluster.Picture, env store.Env) (err error) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if owner := p.Topology.Owner(slot); owner != "" && owner != r.shard && !p.Holds(slot) && !r.arriving(slot) {
				_, err = r.store.ReplaceSlot(slot, nil, env)
			}
			return err
		})
		if err != nil {
			return // the next master sweeps
		}
	}
}
