package hotkeys

import (
	"cmp"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// Moment is a reading of the clock and of the processor time that the process has used.
type Moment struct {
	Time         time.Time
	User, System time.Duration
}

// Cost is what commands took.
type Cost struct {
	Time  time.Duration
	Bytes int64
}

func (c *Cost) add(other Cost) { c.Time, c.Bytes = c.Time+other.Time, c.Bytes+other.Bytes }

// Profiler is Redis's HOTKEYS: a session, off until it is started, that ranks one
// node's keys by time or bytes. It begins with no session.
type Profiler struct {
	// Store reports its commands while a session runs.
	Store *store.Store

	active atomic.Bool

	mu      sync.Mutex
	session *session
}

type session struct {
	Plan
	began, ended           Moment
	all, selected, sampled Cost
	byTime, byBytes        ranking
}

// Active reports whether a session is running.
func (p *Profiler) Active() bool { return p.active.Load() }

// Start begins a session, in place of the last one.
func (p *Profiler) Start(plan Plan, now Moment) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.active.Swap(true) {
		return protocol.Error("ERR hotkey tracking session already in progress")
	}
	p.session = &session{Plan: plan, began: now, byTime: ranking{}, byBytes: ranking{}}
	p.Store.Profile(p.record)
	return nil
}

// Stop ends the session, and reports whether one was running.
func (p *Profiler) Stop(now Moment) bool {
	return p.stopIf(now, func(*session) bool { return true })
}

// Advance ends a session whose duration is over.
func (p *Profiler) Advance(now Moment) {
	p.stopIf(now, func(s *session) bool { return s.duration > 0 && now.Time.Sub(s.began.Time) >= s.duration })
}

func (p *Profiler) stopIf(now Moment, due func(*session) bool) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.Active() || !due(p.session) {
		return false
	}
	p.active.Store(false)
	p.Store.Profile(nil)
	p.session.ended = now
	return true
}

// Reset forgets a session that has ended.
func (p *Profiler) Reset() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.Active() {
		return protocol.Error("ERR hotkey tracking session in progress, stop tracking first")
	}
	p.session = nil
	return nil
}

// record shares a command's cost among its keys. slot is negative if they have no one slot.
func (p *Profiler) record(slot int, keys [][]byte, took time.Duration, bytes int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.Active() {
		return
	}
	s, cost := p.session, Cost{took, int64(bytes)}
	if s.all.add(cost); s.chosen && (slot < 0 || !s.slots.Has(slot)) {
		return
	}
	if s.selected.add(cost); rand.Int64N(s.ratio) != 0 {
		return
	}
	s.sampled.add(cost)
	for _, key := range keys {
		if s.cpu {
			s.byTime.add(key, int64(cost.Time)/int64(len(keys)))
		}
		if s.net {
			s.byBytes.add(key, cost.Bytes/int64(len(keys)))
		}
	}
}

// Report writes the reply to HOTKEYS GET.
func (p *Profiler) Report(out *protocol.Writer, now Moment) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := p.session
	if s == nil {
		out.Null()
		return
	}
	active := int64(1)
	if !p.Active() {
		active, now = 0, s.ended
	}
	body, fields := protocol.Writer{Resp3: out.Resp3}, 0
	field := func(name string, shown bool) bool {
		if shown {
			body.BulkString(name)
			fields++
		}
		return shown
	}
	number := func(name string, shown bool, n int64) {
		if field(name, shown) {
			body.Int(n)
		}
	}
	number("tracking-active", true, active)
	number("sample-ratio", true, s.ratio)
	field("selected-slots", true)
	s.writeSlots(&body)
	number("sampled-commands-selected-slots-us", s.chosen && s.ratio > 1, s.sampled.Time.Microseconds())
	number("all-commands-selected-slots-us", s.chosen, s.selected.Time.Microseconds())
	number("all-commands-all-slots-us", true, s.all.Time.Microseconds())
	number("net-bytes-sampled-commands-selected-slots", s.chosen && s.ratio > 1, s.sampled.Bytes)
	number("net-bytes-all-commands-selected-slots", s.chosen, s.selected.Bytes)
	number("net-bytes-all-commands-all-slots", true, s.all.Bytes)
	number("collection-start-time-unix-ms", true, s.began.Time.UnixMilli())
	number("collection-duration-ms", true, now.Time.Sub(s.began.Time).Milliseconds())
	number("total-cpu-time-user-ms", s.cpu, (now.User - s.began.User).Milliseconds())
	number("total-cpu-time-sys-ms", s.cpu, (now.System - s.began.System).Milliseconds())
	number("total-net-bytes", s.net, s.sampled.Bytes)
	if field("by-cpu-time-us", s.cpu) {
		s.byTime.write(&body, s.count, int64(time.Microsecond))
	}
	if field("by-net-bytes", s.net) {
		s.byBytes.write(&body, s.count, 1)
	}
	out.Array(1)
	out.Map(fields)
	out.Buf = append(out.Buf, body.Buf...)
}

func (s *session) writeSlots(out *protocol.Writer) {
	ranges := s.slots.Ranges()
	out.Array(len(ranges))
	for _, r := range ranges {
		ends := slices.Compact([]int{r.First, r.Last})
		out.Array(len(ends))
		for _, slot := range ends {
			out.Int(int64(slot))
		}
	}
}

const (
	// maxRanked bounds a ranking.
	maxRanked = 4096
	// maxName is how much of a key it keeps.
	maxName = 512
)

// ranking sums an amount for each key. When it is full, the lesser half goes, and
// the rest are marked down by as much, so that a newcomer can catch up (Misra and
// Gries). A key that has more than 2/maxRanked of the total is sure to be in it.
type ranking map[string]*score

type score struct{ total, credit int64 }

func (r ranking) add(key []byte, amount int64) {
	key = key[:min(len(key), maxName)]
	s := r[string(key)]
	if s == nil {
		if len(r) == maxRanked {
			r.halve()
		}
		s = new(score)
		r[string(key)] = s
	}
	s.total += amount
	s.credit += amount
}

func (r ranking) halve() {
	credits := make([]int64, 0, len(r))
	for _, s := range r {
		credits = append(credits, s.credit)
	}
	slices.Sort(credits)
	for key, s := range r {
		if s.credit -= credits[len(credits)/2]; s.credit <= 0 {
			delete(r, key)
		}
	}
}

func (r ranking) write(out *protocol.Writer, count int, unit int64) {
	keys := slices.SortedFunc(maps.Keys(r), func(a, b string) int {
		return cmp.Or(cmp.Compare(r[b].total, r[a].total), cmp.Compare(a, b))
	})
	keys = keys[:min(len(keys), count)]
	out.Array(2 * len(keys))
	for _, key := range keys {
		out.BulkString(key)
		out.Int(r[key].total / unit)
	}
}
