package stream

import (
	"strconv"
	"time"

	"github.com/shoal-cache/shoal/store/internal/core"
)

func openGroupSource(tx *core.Tx, key, name, idText []byte) (src source, err error) {
	if src.it, src.stream, err = open(tx, key); err != nil {
		return src, err
	}
	src.it.CountRead()
	if src.group = src.stream.group(name); src.group == nil {
		return src, noKeyOrGroup(key, name) + " in XREADGROUP with GROUP option"
	}
	switch string(idText) {
	case ">":
		src.after = maxID
	case "$", "+":
		err = core.Errorf("The %s ID is meaningless in the context of XREADGROUP: you want to read the history of this consumer by "+
			"specifying a proper ID, or use the > ID to get new messages. The %[1]s ID would just return an empty result set.", idText)
	default:
		src.after, err = parseID(idText)
	}
	return src, err
}

func xReadGroup(tx *core.Tx, args [][]byte) (err error) {
	r := reading{grouped: true}
	if err := r.parse(args, tx.Now()); err != nil {
		return err
	}
	sources := make([]source, len(r.keys))
	for i, key := range r.keys {
		if sources[i], err = openGroupSource(tx, key, r.names[0], r.ids[i]); err != nil {
			return err
		}
	}
	if !r.reply(tx.Out, func(i int) bool { return r.serve(tx, &sources[i], r.ids[i]) }) {
		r.wait(tx, core.Block{RetryAfter: r.untilClaimable(sources, tx.Now())})
	}
	return nil
}

// serve writes what one stream has for the consumer, and reports whether that is part of the reply.
func (r *reading) serve(tx *core.Tx, src *source, idText []byte) bool {
	c, created := src.meet(r.names[1], tx.Now())
	history := src.after != maxID
	r.claims = r.claims && !history // as in Redis, also for the streams after this one
	var claimed []id
	var read int
	list(tx.Out, func() int {
		if history {
			read = r.redeliver(tx, src, c)
			return read
		}
		if r.claims {
			claimed = r.claimIdle(tx, src, c)
		}
		read = r.deliver(tx, src, c, len(claimed))
		return len(claimed) + read
	})
	if len(claimed) > 0 {
		src.it.Changed(core.StreamEvent, "")
		r.replicateClaim(tx, src.it, claimed)
	}
	if read > 0 || created && len(claimed) == 0 {
		src.it.Changed(core.StreamEvent, "")
		r.replicateRead(tx, src.it, idText, read)
	}
	return history || len(claimed)+read > 0
}

// replicateRead sends the command for one of the streams, which may lie in different slots.
func (r *reading) replicateRead(tx *core.Tx, it *core.Item, idText []byte, count int) {
	if !tx.Recording() {
		return
	}
	args := [][]byte{[]byte("xreadgroup"), []byte("group"), r.names[0], r.names[1], []byte("count"), strconv.AppendInt(nil, int64(count), 10)}
	if r.noAck {
		args = append(args, []byte("noack"))
	}
	tx.Effect(it, append(args, []byte("streams"), it.Key, idText)...)
}

// replicateClaim names the entries, since a replica that began with a copy may queue those of one millisecond in another order.
func (r *reading) replicateClaim(tx *core.Tx, it *core.Item, claimed []id) {
	if !tx.Recording() {
		return
	}
	args := [][]byte{[]byte("xclaim"), it.Key, r.names[0], r.names[1], []byte("0")}
	for _, at := range claimed {
		args = append(args, at.appendText(nil))
	}
	tx.Effect(it, args...)
}

// meet returns the consumer that is asking, and creates it if need be.
func (src *source) meet(name []byte, now int64) (c *consumer, created bool) {
	if c, created = src.stream.meet(src.group, name, now); created {
		src.it.Changed(core.StreamEvent, "xgroup-createconsumer")
	}
	return c, created
}

// isFull reports whether n entries are all that was asked of a stream.
func (r *reading) isFull(n int) bool { return r.count > 0 && int64(n) >= r.count }

// claimIdle writes the pending entries that have been idle for long enough, and gives them to c.
func (r *reading) claimIdle(tx *core.Tx, src *source, c *consumer) (claimed []id) {
	s, g := src.stream, src.group
	var gone []*pending
	for p := range g.queue.Scan {
		if r.isFull(len(claimed)) || p.waited(tx.Now()) < r.minIdle {
			break
		}
		if e, b := s.find(p.id); b != nil {
			e.replyClaimed(tx.Out, p.waited(tx.Now()), p.deliveries)
			claimed = append(claimed, p.id)
		} else {
			gone = append(gone, p)
		}
	}
	for _, p := range gone {
		g.queue.Delete(p) // it stays pending, and is in no later reader's way
	}
	for _, at := range claimed {
		p := s.assign(g, c, at)
		s.setDelivery(g, p, tx.Now(), increment(p.deliveries))
		c.active = tx.Now()
	}
	return claimed
}

// waited is the idle time by which CLAIM goes. As in Redis, a nacked entry has waited since 1970.
func (p *pending) waited(now int64) int64 { return max(now-max(p.time, 0), 0) }

// untilClaimable returns how soon a reader that found nothing may claim an entry, or 0 for never.
func (r *reading) untilClaimable(sources []source, now int64) (soonest time.Duration) {
	if !r.claims {
		return 0
	}
	for _, src := range sources {
		if p, found := src.group.queue.Min(); found {
			if left := duration(r.minIdle - p.waited(now)); soonest == 0 || left < soonest {
				soonest = left
			}
		}
	}
	return soonest
}

// deliver writes entries that the group has not had, after so many that were claimed.
func (r *reading) deliver(tx *core.Tx, src *source, c *consumer, claimed int) (n int) {
	s, g := src.stream, src.group
	if r.isFull(claimed) || !g.last.less(s.last) {
		return 0
	}
	s.ascend(g.last.next(), maxID, func(e entry) bool {
		if s.advance(g, e.id); !r.noAck {
			s.setDelivery(g, s.assign(g, c, e.id), tx.Now(), 1)
			c.active = tx.Now()
		}
		if r.claims {
			e.replyClaimed(tx.Out, 0, 0)
		} else {
			e.reply(tx.Out)
		}
		n++
		return !r.isFull(claimed + n)
	})
	return n
}

// redeliver writes the consumer's own pending entries.
func (r *reading) redeliver(tx *core.Tx, src *source, c *consumer) (n int) {
	c.pending.Ascend(&pending{id: src.after.next()}, func(p *pending) bool {
		if e, b := src.stream.find(p.id); b != nil {
			e.reply(tx.Out)
			src.stream.setDelivery(src.group, p, tx.Now(), increment(p.deliveries))
		} else {
			tx.Out.Array(2)
			p.id.reply(tx.Out)
			tx.Out.NullArray()
		}
		n++
		return !r.isFull(n)
	})
	return n
}
