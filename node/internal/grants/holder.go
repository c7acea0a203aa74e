package grants

import (
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/store"
)

// commitWait is how long an Answer waits for its values to commit.
const commitWait = time.Second

// holder is one connection of an entry node. Its grants outlast it, since the node may be using them still.
type holder struct {
	table  *Table
	conn   *Conn
	locker *locker

	// The Table's mu guards these.
	recalls map[uint64]*recall // under way, by ID
	debt    debt
}

type recall struct {
	of      *guarded
	sent    time.Time
	lapse   *time.Timer
	release func()
}

func newHolder(t *Table, conn *Conn) *holder {
	return &holder{table: t, conn: conn, locker: newLocker(t.store), recalls: map[uint64]*recall{}}
}

// serve answers aside, because an Answer may wait for a commit that waits for this very holder.
func (h *holder) serve() {
	asks := make(chan *Ask, 1)
	var answering sync.WaitGroup
	answering.Go(func() {
		for ask := range asks {
			h.conn.Send(Message{Answer: h.answer(ask)})
		}
	})
	defer answering.Wait()
	defer close(asks)
	defer h.conn.Close()
	for {
		switch m, err := h.conn.Receive(); {
		case err != nil:
			return
		case m.Ask == nil:
			h.endRecall(m.Dropped)
		case len(m.Ask.Wanted) > MaxWanted || len(asks) > 0:
			return
		default:
			asks <- m.Ask
		}
	}
}

// recall calls release once the holder has dropped its copy, or else when its grant lapses. It needs the Table's mu.
func (h *holder) recall(g *guarded, lapse time.Time, release func()) {
	id := h.table.nextSerial()
	g.recalls++
	h.recalls[id] = &recall{of: g, sent: time.Now(), release: release, lapse: time.AfterFunc(time.Until(lapse), func() { h.endRecall(id) })}
	h.conn.Send(Message{Recall: &Recall{Key: g.Key, ID: id}})
}

func (h *holder) endRecall(id uint64) {
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	r := h.recalls[id]
	if r == nil {
		return
	}
	delete(h.recalls, id)
	r.lapse.Stop()
	r.of.recalls--
	r.release()
	now := time.Now()
	h.debt.add(now, delayCost*now.Sub(r.sent))
}

// terms are what all grants of one Answer share.
type terms struct {
	now    time.Time
	length time.Duration
	room   int // for further values
}

func (h *holder) answer(ask *Ask) *Answer {
	// A holder that is refused rests for long. No grant stands without a lease, so no recall waits behind this.
	if view := h.table.gate.Peek(); view.Role == gate.Master {
		view.Stream.AwaitLease(h.table.ctx)
	}
	grants := make([]Grant, len(ask.Wanted))
	stream, seq := h.grantAll(ask, grants)
	if seq > 0 && !h.commits(stream, seq) {
		for i, wanted := range ask.Wanted {
			if grants[i].Version != wanted.Version {
				grants[i] = Grant{}
			}
		}
	}
	return &Answer{Grants: grants}
}

// grantAll fills in the grants, and returns the record that their values depend on.
func (h *holder) grantAll(ask *Ask, grants []Grant) (stream gate.Stream, seq uint64) {
	view := h.table.gate.Enter()
	defer h.table.gate.Leave()
	if view.Role != gate.Master {
		return nil, 0
	}
	now := time.Now()
	t := terms{now: now, length: view.Stream.Vouch(now), room: min(ask.Room, maxAnswer)}
	env := store.Env{Now: now.UnixMilli(), Journal: view.Stream, Slots: &view.Slots}
	for i, wanted := range ask.Wanted {
		if t.length <= 0 || !wanted.valid() || !view.Slots.Has(wanted.slot()) {
			continue
		}
		seen := h.locker.with(wanted.Key, env, func(tx store.Tx) { grants[i] = h.grant(tx, wanted, t) })
		if g := grants[i]; g.Length > 0 && g.Version != wanted.Version {
			seq, t.room = max(seq, seen), t.room-len(g.Value)
		}
	}
	return view.Stream, seq
}

func (k Key) valid() bool {
	return 0 <= k.Database && k.Database < store.MaxDatabases && len(k.Name) <= MaxName
}

func (k Key) slot() int { return store.SlotOf(k.Database, []byte(k.Name)) }

// grant runs under the key's lock, so the key cannot change between the parts that hold the Table's mu.
func (h *holder) grant(tx store.Tx, wanted Wanted, t terms) Grant {
	name := []byte(wanted.Name)
	// These may find the key expired, which is a change. So they come before mu is taken.
	_, expiry := tx.Lifetime(name)
	tx.CountReads(name, wanted.Reads, wanted.Bytes)
	if !tx.Copyable(name, maxValue) {
		return Grant{}
	}
	if left := expiry - tx.Now(); expiry != 0 && left <= t.length.Milliseconds() {
		t.length = time.Duration(left) * time.Millisecond
	}

	g, version := h.admit(tx, wanted.Key, t.now)
	if g == nil {
		return Grant{}
	}
	grant := Grant{Length: t.length, Version: version}
	if version != wanted.Version {
		if grant.Value = tx.Dump(name); len(grant.Value) > t.room {
			return Grant{}
		}
	}
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	// An earlier grant may be the longer one, and the holder is using it until this one arrives.
	if lapse := t.now.Add(t.length); lapse.After(g.grants[h]) {
		g.grants[h] = lapse
	}
	return grant
}

// admit has a key guarded, and returns it if this holder may have a grant for it.
func (h *holder) admit(tx store.Tx, key Key, now time.Time) (g *guarded, version uint64) {
	h.table.mu.Lock()
	defer h.table.mu.Unlock()
	if g = h.table.guard(tx, key, key.slot()); g == nil {
		return nil, 0
	}
	if g.askedAt = now; g.debt.high(now) || h.debt.high(now) {
		return nil, 0
	}
	return g, g.version
}

type settled chan struct{}

func (s settled) Settled() { close(s) }

// commits waits for a record, and reports whether it has committed.
func (h *holder) commits(stream gate.Stream, seq uint64) bool {
	if done := make(settled); stream.Notify(seq, done) {
		select {
		case <-done:
		case <-time.After(commitWait):
		case <-h.conn.Closed():
		}
	}
	return stream.Fate(seq) == replication.Committed
}
