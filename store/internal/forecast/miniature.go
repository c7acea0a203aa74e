package forecast

import (
	"math/bits"
	"reflect"

	"github.com/shoal-cache/shoal/store/internal/usage"
)

const (
	// A miniature evicts the same share of the keys that it ranks as the keyspace does. It ranks
	// fewer at a time, or its victims would be a large part of it, and wait long for their turn.
	rankedAtOnce = usage.RankedAtOnce / 4

	// A table is full when one cell in emptyShare is left.
	emptyShare = 8
)

var (
	entryBytes       = int(reflect.TypeFor[entry]().Size())
	calibrationBytes = int(reflect.TypeFor[usage.Calibration]().Size())
	// cellBytes is the most memory that one cell takes, with the ghosts that go with it.
	cellBytes = entryBytes + usage.GhostsPerKey*usage.GhostBytes
)

// name stands for a key: the low bits of its hash, and its slot.
type name struct {
	hash uint32
	slot uint16
}

// spread returns 64 well-mixed bits. The keys of a sample have much of their hashes in common.
func (n name) spread() uint64 {
	const golden = 0x9E3779B97F4A7C15
	high, low := bits.Mul64((uint64(n.slot)<<32|uint64(n.hash))^golden, golden)
	return (high ^ low) * golden
}

// entry is a key in a miniature. Its name is spelled out, since padding would make it a third larger.
type entry struct {
	usage    usage.Usage
	hash     uint32
	size     uint32 // 0 in an empty cell
	deadline moment // 0 is none
	slot     uint16
	exempt   bool
	// refillDue says that the key was read here while the keyspace lacked it. The client is about
	// to store it again, which it would not do with a cache of this size.
	refillDue bool
}

func (e *entry) name() name { return name{e.hash, e.slot} }

func (e *entry) expired(now moment) bool { return e.deadline != 0 && e.deadline < now }

type victim struct {
	rank  int64
	name  name
	usage usage.Usage
}

// miniature is a cache that keeps no values, only what the policy needs to know of each key.
type miniature struct {
	policy   usage.Policy
	capacity int64 // in bytes
	random   uint64

	cells     []entry // probed linearly
	keys      int
	timed     int // keys with a deadline
	evictable int
	bytes     int64
	ghosts    *usage.Ghosts

	calibration usage.Calibration
	quota       usage.Quota

	tick      uint16
	untilTick int64
	hand      int // of eviction
	broom     int // of expiry
	victims   []victim
}

func (m *miniature) clock(now instant) usage.Clock {
	return usage.Clock{Tick: m.tick, Seconds: now.seconds}
}

// overhead returns the memory that the miniature itself takes.
func (m *miniature) overhead() int64 {
	if m.cells == nil {
		return 0
	}
	return int64(len(m.cells)*entryBytes+calibrationBytes) + m.ghosts.Bytes()
}

func (m *miniature) chance() uint16 { return uint16(usage.Draw(&m.random) >> 16) }

func (m *miniature) crowded() bool { return m.keys >= len(m.cells)-len(m.cells)/emptyShare }

func (m *miniature) home(n name) int {
	i, _ := bits.Mul64(n.spread(), uint64(len(m.cells)))
	return int(i)
}

func (m *miniature) next(i int) int {
	if i++; i == len(m.cells) {
		return 0
	}
	return i
}

// locate returns the cell that holds a key, or else the empty one where it belongs.
func (m *miniature) locate(n name) int {
	i := m.home(n)
	for m.cells[i].size != 0 && m.cells[i].name() != n {
		i = m.next(i)
	}
	return i
}

// find returns a key's entry, or nil. It is valid until a key is next removed.
func (m *miniature) find(n name, now instant) *entry {
	i := m.locate(n)
	switch e := &m.cells[i]; {
	case e.size == 0:
		return nil
	case e.expired(now.moment):
		m.removeAt(i)
		return nil
	default:
		return e
	}
}

func (m *miniature) mayEvict(e *entry) bool {
	return !e.exempt && m.policy != usage.NoEviction && (e.deadline != 0 || !m.policy.Volatile())
}

// count adds an entry to the totals, or with a sign of -1 takes it out.
func (m *miniature) count(e *entry, sign int) {
	m.keys += sign
	m.bytes += int64(sign) * int64(e.size)
	if e.deadline != 0 {
		m.timed += sign
	}
	if m.mayEvict(e) {
		m.evictable += sign
	}
}

// removeAt empties a cell, and moves up the entries that had been pushed past it.
func (m *miniature) removeAt(gap int) {
	m.count(&m.cells[gap], -1)
	behind := func(from, to int) int {
		if to < from {
			to += len(m.cells)
		}
		return to - from
	}
	for i := m.next(gap); m.cells[i].size != 0; i = m.next(i) {
		if behind(m.home(m.cells[i].name()), i) >= behind(gap, i) {
			m.cells[gap], gap = m.cells[i], i
		}
	}
	m.cells[gap] = entry{}
}

func (m *miniature) remove(n name) {
	if i := m.locate(n); m.cells[i].size != 0 {
		m.removeAt(i)
	}
}

// removeIf looks at n cells from the first on, and returns the next.
func (m *miniature) removeIf(first, n int, gone func(*entry) bool) (next int) {
	for next = first; n > 0; n-- {
		for m.cells[next].size != 0 && gone(&m.cells[next]) {
			m.removeAt(next)
		}
		next = m.next(next)
	}
	return next
}

// read counts a use of a key, and returns its entry or nil.
func (m *miniature) read(n name, touch bool, now instant) *entry {
	e := m.find(n, now)
	switch {
	case e == nil || !touch:
	case m.policy.IgnoresReads():
		e.usage = e.usage.Count(m.clock(now), m.chance())
	default:
		e.usage = m.touch(e, now)
	}
	return e
}

// touch returns an entry's usage after one more use.
func (m *miniature) touch(e *entry, now instant) usage.Usage {
	clock, random := m.clock(now), m.chance()
	if !e.usage.Spared(clock) && m.mayEvict(e) {
		m.calibration.Hit(e.usage, clock, random)
	}
	return e.usage.Touch(clock, random)
}

// write gives a key a new size and deadline, or adds it.
func (m *miniature) write(written entry, now instant) {
	e := m.find(written.name(), now)
	switch {
	case e == nil:
		m.add(written, now)
	case e.refillDue:
		e.refillDue = false
	default:
		written.usage = m.touch(e, now)
		if written.size > e.size {
			m.age(written.size - e.size)
			written.usage = written.usage.Grow(m.clock(now))
		}
		m.count(e, -1)
		*e = written
		m.count(e, 1)
		m.makeRoom(now)
	}
}

// add stores a key that is missing, unless there is no room for it.
func (m *miniature) add(e entry, now instant) {
	if !m.makeRoom(now) {
		return
	}
	if e.usage = usage.New(m.clock(now)); m.ghosts != nil {
		e.usage = m.ghosts.Admit(e.name().spread(), m.clock(now), m.chance())
	}
	m.age(e.size)
	e.usage = e.usage.Grow(m.clock(now))
	m.put(e)
}

func (m *miniature) put(e entry) {
	m.cells[m.locate(e.name())] = e
	m.count(&e, 1)
}

func (m *miniature) age(added uint32) {
	if m.untilTick -= int64(added); m.untilTick < 0 {
		m.tick++
		// What is overdrawn carries over: here one key is a good part of a tick.
		perTick := m.bytes / usage.TicksPerTurnover
		m.untilTick = max(m.untilTick, -perTick) + perTick
	}
}

// makeRoom evicts until the keys are within the capacity, and reports whether they are.
func (m *miniature) makeRoom(now instant) bool {
	for m.bytes+m.ghosts.Bytes() > m.capacity {
		if m.evictable == 0 {
			return false
		}
		if len(m.victims) == 0 {
			m.rank(now)
			continue
		}
		v := m.victims[0]
		m.victims = append(m.victims[:0], m.victims[1:]...)
		i := m.locate(v.name)
		if e := &m.cells[i]; e.size == 0 || e.usage != v.usage || !m.mayEvict(e) {
			continue // it has gone, or was used since it was ranked
		}
		if m.ghosts != nil {
			m.ghosts.Remember(v.name.spread(), v.usage, m.clock(now))
		}
		m.removeAt(i)
	}
	return true
}

// rank queues the lowest of the next keys under the hand, lowest first. It removes those that have expired.
func (m *miniature) rank(now instant) {
	want, clock := min(rankedAtOnce, m.evictable), m.clock(now)
	keep := m.quota.Begin(m.policy, want)
	m.ghosts = m.ghosts.Fitted(m.policy, m.evictable, m.capacity)
	m.calibration.Renew(clock, m.evictable)
	for seen := 0; seen < want && m.evictable > 0; {
		e := &m.cells[m.hand]
		if e.size != 0 && e.expired(now.moment) {
			m.removeAt(m.hand)
			continue
		}
		if m.hand = m.next(m.hand); e.size == 0 || !m.mayEvict(e) {
			continue
		}
		seen++
		m.quota.Note(e.usage)
		rank := m.policy.Rank(e.usage, clock, int(e.size), int64(e.deadline), m.chance(), &m.calibration)
		if len(m.victims) == keep && rank >= m.victims[keep-1].rank {
			continue
		}
		m.victims = append(m.victims[:min(len(m.victims), keep-1)], victim{rank, e.name(), e.usage})
		for i := len(m.victims) - 1; i > 0 && m.victims[i-1].rank > rank; i-- {
			m.victims[i], m.victims[i-1] = m.victims[i-1], m.victims[i]
		}
	}
	m.victims = m.victims[:m.quota.Cut(len(m.victims), func(i int) usage.Usage { return m.victims[i].usage })]
}
