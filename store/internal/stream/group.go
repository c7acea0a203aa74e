package stream

import "github.com/tidwall/btree"

// unknown stands for a count that removed entries hide, or a time that never was.
const unknown = -1

// group is a consumer group. Each pending entry is in its tree and in its owner's.
type group struct {
	name      string
	last      id    // the last entry delivered
	read      int64 // entries added up to last, or unknown
	pending   *btree.BTreeG[*pending]
	consumers *btree.BTreeG[*consumer]

	// queue has the pending entries in the order in which CLAIM takes them. It
	// may lack some that are no longer in the stream, which cannot be claimed.
	queue    *btree.BTreeG[*pending]
	lastTurn int64
	nacked   int // how many pending entries have no owner
}

type consumer struct {
	name string
	// seen is when it last asked. Asking in vain is no change, so that it wakes no
	// other reader and costs no replication: replicas may have an older time.
	seen    int64
	active  int64 // when it last got an entry, or unknown
	pending *btree.BTreeG[*pending]
}

// pending is an entry that was delivered and not acknowledged.
type pending struct {
	id         id
	owner      *consumer // nil if XNACK has given it back
	time       int64     // of the last delivery, or unknown if it has no owner
	deliveries int64
	turn       int64 // orders those with one time; it may differ between nodes, and is 0 until setDelivery
}

func (p *pending) isNacked() bool { return p.owner == nil }

// idle returns unknown for a nacked entry.
func (p *pending) idle(now int64) int64 {
	if p.isNacked() {
		return unknown
	}
	return max(now-p.time, 0)
}

func (p *pending) hasIdled(minIdle, now int64) bool { return p.isNacked() || p.idle(now) >= minIdle }

func (p *pending) ownerName() string {
	if p.isNacked() {
		return ""
	}
	return p.owner.name
}

func longestIdleFirst(a, b *pending) bool {
	switch {
	case a.time != b.time:
		return a.time < b.time
	case a.turn != b.turn:
		return a.turn < b.turn
	}
	return byID(a, b)
}

func byID(a, b *pending) bool { return a.id.less(b.id) }

// group returns nil if there is no such group, or no stream.
func (s *stream) group(name []byte) *group {
	if s == nil {
		return nil
	}
	g, _ := s.groups.Get(&group{name: string(name)})
	return g
}

func (s *stream) addGroup(name []byte, last id, read int64) *group {
	g := &group{
		name: string(name), last: last, read: read, pending: newTree(byID), queue: newTree(longestIdleFirst),
		consumers: newTree(func(a, b *consumer) bool { return a.name < b.name }),
	}
	s.groups.Set(g)
	s.size += groupSize + len(name)
	return g
}

func (s *stream) dropGroup(g *group) {
	s.followers.groupDropped(g)
	s.groups.Delete(g)
	s.reopenAll()
	s.slowGroup = nil
	s.size -= groupSize + len(g.name) + g.pending.Len()*pendingSize
	g.consumers.Scan(func(c *consumer) bool {
		s.size -= consumerSize + len(c.name)
		return true
	})
}

func (g *group) consumer(name []byte) *consumer {
	c, _ := g.consumers.Get(&consumer{name: string(name)})
	return c
}

func (s *stream) addConsumer(g *group, name []byte, now int64) *consumer {
	c := &consumer{name: string(name), seen: now, active: unknown, pending: newTree(byID)}
	g.consumers.Set(c)
	s.size += consumerSize + len(name)
	return c
}

// meet returns a consumer that is seen now, and creates it if need be. Only one that was met may be changed.
func (s *stream) meet(g *group, name []byte, now int64) (c *consumer, created bool) {
	if c = g.consumer(name); c == nil {
		c, created = s.addConsumer(g, name, now), true
	}
	c.seen = now
	s.followers.consumerMet(g, c)
	return c, created
}

func (s *stream) dropConsumer(g *group, c *consumer) {
	s.followers.consumerDropped(g, c)
	c.pending.Scan(func(p *pending) bool {
		g.pending.Delete(p)
		g.queue.Delete(p)
		s.reopen(p.id)
		return true
	})
	g.consumers.Delete(c)
	s.size -= consumerSize + len(c.name) + c.pending.Len()*pendingSize
}

func (g *group) pendingAt(at id) *pending {
	p, _ := g.pending.Get(&pending{id: at})
	return p
}

// pendingFrom returns the first pending id from start on, or zero.
func (g *group) pendingFrom(start id) (found id) {
	g.pending.Ascend(&pending{id: start}, func(p *pending) bool {
		found = p.id
		return false
	})
	return found
}

// assign makes an entry pending for c, or for nobody if that is nil, whether or not
// it was for another. The caller must then call setDelivery.
func (s *stream) assign(g *group, c *consumer, at id) *pending {
	p := &pending{id: at, owner: c, deliveries: 1}
	if old, replaced := g.pending.Load(p); replaced {
		g.disown(old)
		p.deliveries = old.deliveries
	} else {
		s.size += pendingSize
	}
	if p.isNacked() {
		g.nacked++
	} else {
		c.pending.Load(p)
	}
	return p
}

func (g *group) disown(p *pending) {
	g.queue.Delete(p)
	if p.isNacked() {
		g.nacked--
	} else {
		p.owner.pending.Delete(p)
	}
}

// setDelivery says when a pending entry was last delivered, and how often.
func (s *stream) setDelivery(g *group, p *pending, time, deliveries int64) {
	s.enqueue(g, p, time, deliveries, increment(g.lastTurn))
}

// nack makes an entry pending for nobody. Such entries are claimed first, by their turns.
func (s *stream) nack(g *group, at id, deliveries, turn int64) {
	s.enqueue(g, s.assign(g, nil, at), unknown, deliveries, turn)
}

func (s *stream) enqueue(g *group, p *pending, time, deliveries, turn int64) {
	if p.turn != 0 {
		g.queue.Delete(p)
	}
	p.time, p.deliveries, p.turn = time, deliveries, turn
	g.lastTurn = max(g.lastTurn, turn)
	g.queue.Load(p)
	s.followers.pendingChanged(g, p)
}

// requeueAfter is called when the ids after last may be used again, so that removed entries may come back.
func (s *stream) requeueAfter(last id) {
	for g := range s.groups.Scan {
		g.pending.Ascend(&pending{id: last}, func(p *pending) bool {
			g.queue.Set(p)
			return true
		})
	}
}

func (s *stream) acknowledge(g *group, p *pending) {
	s.followers.acknowledged(g, p)
	g.pending.Delete(p)
	g.disown(p)
	s.reopen(p.id)
	s.size -= pendingSize
}

// groupThatNeeds returns one that has yet to read or to acknowledge an entry, or nil.
func (s *stream) groupThatNeeds(at id) *group {
	needs := func(g *group) bool { return g.last.less(at) || g.pendingAt(at) != nil }
	if s.slowGroup != nil && needs(s.slowGroup) {
		return s.slowGroup
	}
	for g := range s.groups.Scan {
		if needs(g) {
			s.slowGroup = g
			return g
		}
	}
	return nil
}

// holeFrom reports whether XDEL has removed an entry at or after an id.
func (s *stream) holeFrom(at id) bool {
	return s.length > 0 && !s.maxDeleted.isZero() && !s.maxDeleted.less(at)
}

// position returns how many entries were added up to an id, where the counters can tell.
func (s *stream) position(at id) int64 {
	switch {
	case s.added == 0:
		return 0
	case s.length == 0 && !s.last.less(at):
		return s.added
	case !at.isZero() && at.less(s.maxDeleted):
		return unknown
	case at == s.last:
		return s.added
	case s.last.less(at), !s.maxDeleted.less(s.first), s.first.less(at):
		return unknown
	case at == s.first:
		return s.added - s.length + 1
	}
	return s.added - s.length
}

// advance moves a group on to the next entry.
func (s *stream) advance(g *group, to id) {
	if g.read != unknown && !g.last.less(s.first) && !s.holeFrom(g.last) {
		g.read = increment(g.read)
	} else if s.added != 0 {
		g.read = s.position(to)
	}
	g.last = to
}

// lag returns how many entries a group has yet to be given, if that is known.
func (s *stream) lag(g *group) (lag int64, known bool) {
	switch {
	case s.added == 0, s.length == 0:
		return 0, true
	case g.last.less(s.first) && s.maxDeleted.less(s.first):
		return s.length, true
	case g.read != unknown && !s.holeFrom(g.last):
		return s.added - g.read, true
	}
	read := s.position(g.last)
	return s.added - read, read != unknown
}

// increment stops at the greatest number, to which clients can set a counter.
func increment(n int64) int64 { return max(n, n+1) }
