package stream

import (
	"math"

	"github.com/tidwall/btree"

	"github.com/shoal-cache/shoal/store/internal/core"
)

// What receipts take on the heap besides their names, with their share of their trees.
const (
	receiptsSize = 560
	producerSize = 48
	receiptSize  = 104
)

// message names an idempotent addition. Redis calls the two parts its pid and its iid.
type message struct{ producer, name []byte }

// receipt says under which id a message was added. It outlasts the entry.
type receipt struct {
	producer *producer
	name     string
	id       id
	turn     int64 // how many receipts the stream had had before it
}

// producer exists while it has receipts.
type producer struct {
	name  string
	count int64
}

// receipts are those of one stream. Each is in all three trees.
type receipts struct {
	limits core.Idempotency
	added  int64
	// duplicates counts the additions that were repeats. A repeat is no change, so that
	// it wakes no reader and costs no replication: replicas may have an older count.
	duplicates int64

	producers *btree.BTreeG[*producer]
	byName    *btree.BTreeG[*receipt] // to find a repeat
	byTurn    *btree.BTreeG[*receipt] // to find a producer's first
	byAge     *btree.BTreeG[*receipt] // to find the next to expire
	bytes     int
}

func byName(a, b *receipt) bool {
	if a.producer != b.producer {
		return a.producer.name < b.producer.name
	}
	return a.name < b.name
}

// byTurn compares producers by name, since a follower may hold a receipt of one that has gone and come back.
func byTurn(a, b *receipt) bool {
	if a.producer != b.producer && a.producer.name != b.producer.name {
		return a.producer.name < b.producer.name
	}
	return a.turn < b.turn
}

func byAge(a, b *receipt) bool { return a.id.less(b.id) || a.id == b.id && a.turn < b.turn }

func newReceipts(limits core.Idempotency) *receipts {
	return &receipts{
		limits: limits, bytes: receiptsSize,
		producers: newTree(func(a, b *producer) bool { return a.name < b.name }),
		byName:    newTree(byName), byTurn: newTree(byTurn), byAge: newTree(byAge),
	}
}

func (all *receipts) size() int {
	if all == nil {
		return 0
	}
	return all.bytes
}

// producer returns a new one if there is none. That is kept once it is given a receipt.
func (all *receipts) producer(name []byte) *producer {
	p := &producer{name: string(name)}
	if known, found := all.producers.Get(p); found {
		return known
	}
	return p
}

// find returns nil if the message has no receipt or no producer, or the stream has no receipts.
func (all *receipts) find(m message) *receipt {
	if all == nil || m.producer == nil {
		return nil
	}
	r, _ := all.byName.Get(&receipt{producer: all.producer(m.producer), name: string(m.name)})
	return r
}

// hasRoomFor reports whether a receipt that comes from outside can be added.
func (all *receipts) hasRoomFor(r *receipt) bool {
	_, sameName := all.byName.Get(r)
	_, sameTurn := all.byTurn.Get(r)
	_, sameAge := all.byAge.Get(r)
	return !sameName && !sameTurn && !sameAge && r.producer.count < all.limits.MaxSize
}

// issue makes a receipt for a message that has none, in place of its producer's first if it has enough.
func (s *stream) issue(m message, at id) {
	all := s.receipts
	p := all.producer(m.producer)
	if p.count >= all.limits.MaxSize {
		var oldest *receipt
		all.byTurn.Ascend(&receipt{producer: p}, func(r *receipt) bool {
			oldest = r
			return false
		})
		s.dropReceipt(oldest)
	}
	s.addReceipt(&receipt{producer: p, name: string(m.name), id: at, turn: all.added})
	all.added++
}

func (s *stream) addReceipt(r *receipt) {
	all := s.receipts
	if r.producer.count++; r.producer.count == 1 {
		all.producers.Set(r.producer)
		all.bytes += producerSize + len(r.producer.name)
	}
	all.byName.Set(r)
	all.byTurn.Set(r)
	all.byAge.Load(r)
	all.bytes += receiptSize + len(r.name)
	s.followers.receiptAdded(r)
}

func (s *stream) dropReceipt(r *receipt) {
	all := s.receipts
	s.followers.receiptDropped(r)
	all.byName.Delete(r)
	all.byTurn.Delete(r)
	all.byAge.Delete(r)
	all.bytes -= receiptSize + len(r.name)
	if r.producer.count--; r.producer.count == 0 {
		all.producers.Delete(r.producer)
		all.bytes -= producerSize + len(r.producer.name)
	}
}

// dropReceipts keeps the limits and the counters.
func (s *stream) dropReceipts() {
	s.followers.receiptsDropped()
	old := s.receipts
	s.receipts = newReceipts(old.limits)
	s.receipts.added, s.receipts.duplicates = old.added, old.duplicates
}

// soonest returns the deadline of the next receipt to expire, or 0. A receipt is as old as its id says.
// Deadlines are rounded up to a second, so that a busy stream expires its receipts in batches.
func (all *receipts) soonest() int64 {
	const second, latest = 1000, math.MaxInt64 / 2
	if all == nil {
		return 0
	}
	oldest, found := all.byAge.Min()
	if !found {
		return 0
	}
	added := int64(min(oldest.id.ms, latest))
	return ((added+second-1)/second + all.limits.Seconds) * second
}

func soonest(it *core.Item) int64 { return it.Object().(*stream).receipts.soonest() }

func expireReceipts(it *core.Item, now int64, limit int) (n int) {
	s := it.Object().(*stream)
	for ; n < limit; n++ {
		if deadline := s.receipts.soonest(); deadline == 0 || deadline >= now {
			break
		}
		oldest, _ := s.receipts.byAge.Min()
		s.dropReceipt(oldest)
	}
	it.SetSoonest(s.receipts.soonest())
	return n
}
