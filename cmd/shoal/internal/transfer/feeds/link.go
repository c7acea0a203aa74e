package feeds

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	feedVersion = "1"
	// silenceLimit is how long a master may take over one batch, before its slots are sought elsewhere.
	silenceLimit = 10 * time.Second
	// idlePause is the time between two requests to a master that has little to send.
	idlePause = 10 * time.Millisecond
	// maxPause keeps a distant or busy master from being read ever more slowly.
	maxPause = 10 * time.Millisecond
)

// link reads the feed of one master.
type link struct {
	reader *Reader
	addr   string
	checks chan check
	quit   atomic.Bool
	ended  chan struct{}

	// The Reader's lock guards these.
	toAdd   []int
	held    int // how many slots it has
	reached time.Time

	// The rest belongs to its own goroutine.
	conn   *remote.Conn
	shard  *shard
	sink   Sink
	copies map[int]*arriving // by slot
	spare  []*store.Merger
	// hurried says that it must not pause until the slot under way has come, since its writers would wait.
	hurried bool
}

// arriving is a Copy whose last piece has yet to come.
type arriving struct {
	merger *store.Merger
	// again says that the slot had been begun before.
	again bool
}

type check struct {
	words []string
	done  chan struct{}
}

// passing is a failure of the link, after which its slots are sought again.
type passing struct{ error }

func newLink(r *Reader, addr string) *link {
	return &link{reader: r, addr: addr, checks: make(chan check), ended: make(chan struct{}), copies: map[int]*arriving{}}
}

// run returns an error only if the Reader cannot go on.
func (l *link) run(ctx context.Context) error {
	defer close(l.ended)
	err := l.open(ctx)
	for err == nil && !l.quit.Load() {
		added, needed := l.takeAdditions()
		if !needed {
			break
		}
		err = l.step(ctx, added)
	}
	l.close(err)
	if _, passes := errors.AsType[passing](err); passes {
		return nil
	}
	return err
}

// explain says whether a failure of the master's is a passing one.
func (l *link) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case remote.IsUnknownCommand(err):
		return fmt.Errorf("%s: %w", l.addr, remote.ErrOldShoal)
	case remote.Passing(err), remote.Code(err) == "" && !errors.Is(err, remote.ErrProtocol):
		return passing{fmt.Errorf("%s: %w", l.addr, err)}
	}
	return fmt.Errorf("%s: %w", l.addr, err)
}

func (l *link) open(ctx context.Context) (err error) {
	r, mode := l.reader, "ONCE"
	if r.opts.Follow {
		mode = "FOLLOW"
	}
	if l.conn, err = remote.Dial(ctx, r.opts.Source.Endpoint.At(l.addr)); err != nil {
		return l.explain(err)
	}
	l.conn.Silence = silenceLimit
	reply, err := l.conn.Do("FEED", "START", feedVersion, mode)
	if err != nil {
		return l.explain(err)
	}
	id := string(reply.Text)
	r.mu.Lock()
	if r.shards[id] == nil {
		r.shards[id] = &shard{id: id}
	}
	l.shard = r.shards[id]
	r.mu.Unlock()
	l.sink, err = r.opts.NewSink(id)
	return err
}

func (l *link) close(cause error) {
	if l.conn != nil {
		l.conn.Close()
	}
	for slot := range l.copies {
		l.forget(slot)
	}
	for _, merger := range l.spare {
		merger.Close()
	}
	r := l.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	if cause != nil {
		r.trouble = cause
	}
	if r.links[l.addr] == l {
		delete(r.links, l.addr)
	}
	for slot := range r.slots {
		if s := &r.slots[slot]; s.link == l {
			s.release()
		}
	}
}

// takeAdditions returns the slots that the link has been given. One that has none at all is given no more.
func (l *link) takeAdditions() (added []int, needed bool) {
	r := l.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.held == 0 {
		delete(r.links, l.addr)
	}
	added, l.toAdd = l.toAdd, nil
	return added, l.held > 0
}

// step reads one batch into the Sink.
func (l *link) step(ctx context.Context, added []int) error {
	began := time.Now()
	if err := l.add(added); err != nil {
		return err
	}
	b, err := l.next(ctx)
	if err != nil {
		return err
	}
	finished, err := l.merge(ctx, b.pieces)
	if err == nil {
		err = l.sink.Flush(ctx)
	}
	if err != nil {
		return err
	}
	for _, slot := range b.lost {
		l.forget(slot)
	}
	l.report(b, added, finished)
	l.hurried = (l.hurried || b.urgent) && len(finished) == 0
	pause := l.pauseAfter(time.Since(began))
	if b.cost < l.reader.opts.BatchBytes/2 {
		pause = max(pause, idlePause)
	}
	return l.rest(ctx, pause)
}

// pauseAfter keeps the links to their Duty.
func (l *link) pauseAfter(work time.Duration) time.Duration {
	r := l.reader
	if r.opts.Duty == 0 || l.hurried {
		return 0
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	share := r.opts.Duty / float64(max(len(r.links), 1))
	return min(time.Duration(float64(work)/share)-work, maxPause)
}

func (l *link) add(added []int) error {
	if len(added) == 0 {
		return nil
	}
	var set slots.Set
	for _, slot := range added {
		set.Add(slots.Range{First: slot, Last: slot})
	}
	words := []string{"FEED", "ADD"}
	for _, r := range set.Ranges() {
		words = append(words, strconv.Itoa(r.First), strconv.Itoa(r.Last))
	}
	_, err := l.conn.Do(words...)
	return l.explain(err)
}

// next asks for a batch. It bears with a master whose lease has lapsed, since another would have to send all slots anew.
func (l *link) next(ctx context.Context) (batch, error) {
	for began := time.Now(); ; {
		asked := time.Now()
		reply, err := l.conn.Do("FEED", "NEXT", strconv.Itoa(l.reader.opts.BatchBytes))
		if err == nil {
			b, err := parseBatch(reply, asked)
			return b, l.explain(err)
		}
		if remote.Code(err) != "TRYAGAIN" || time.Since(began) > silenceLimit {
			return batch{}, l.explain(err)
		}
		if err := remote.Pause(ctx, remote.RetryPause); err != nil {
			return batch{}, err
		}
	}
}

// outcome is a Copy that has ended.
type outcome struct {
	slot  int
	stale bool
}

// merge puts the keys of the Copies that the pieces finish.
func (l *link) merge(ctx context.Context, pieces []piece) (finished []outcome, err error) {
	var keys int64
	defer func() { l.reader.keys.Add(keys) }()
	put := func(key store.MergedKey) error {
		keys++
		return l.sink.Put(ctx, key)
	}
	var early func(store.MergedKey) error
	if l.reader.opts.Follow {
		early = put // or the changes to a big slot would pile up while all of it is put
	}
	for _, p := range pieces {
		c := l.copyOf(p.slot)
		if err := c.merger.Add(p.slot, p.data, early); err != nil {
			return nil, err
		}
		if !p.last {
			continue
		}
		clears := c.merger.Clears()
		finished = append(finished, outcome{p.slot, clears > 1 || clears == 1 && c.again})
		if err := c.merger.Finish(put); err != nil {
			return nil, err
		}
		l.forget(p.slot)
	}
	return finished, nil
}

func (l *link) copyOf(slot int) *arriving {
	if c := l.copies[slot]; c != nil {
		return c
	}
	if len(l.spare) == 0 {
		l.spare = append(l.spare, store.NewMerger(store.MergeOptions{Spill: l.spill}))
	}
	state, last := &l.reader.slots[slot], len(l.spare)-1
	c := &arriving{merger: l.spare[last], again: state.begun}
	l.copies[slot], l.spare, state.begun = c, l.spare[:last], true
	return c
}

func (l *link) forget(slot int) {
	if c := l.copies[slot]; c != nil {
		c.merger.Discard()
		l.spare = append(l.spare, c.merger)
		delete(l.copies, slot)
	}
}

// spill makes a file that has no name, and so outlives no crash.
func (l *link) spill() (store.SpillFile, error) {
	file, err := os.CreateTemp(l.reader.opts.SpillDir, ".shoal-spill-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

// report tells the Reader of a batch that is in the Sink.
func (l *link) report(b batch, added []int, finished []outcome) {
	r := l.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	if l.reached = b.reached; b.newLibraries {
		l.shard.libraries = b.libraries
	}
	for _, f := range finished {
		s := &r.slots[f.slot]
		if s.from = l.shard; r.opts.Follow {
			s.stale = s.stale || f.stale
		} else {
			s.link, l.held = nil, l.held-1
		}
	}
	for _, slot := range b.lost {
		if s := &r.slots[slot]; s.link == l {
			s.release()
		}
	}
	for _, slot := range added {
		if s := &r.slots[slot]; !s.isOrphan() {
			s.orphaned = time.Time{}
		}
	}
}

// rest pauses, unless there are keys to check.
func (l *link) rest(ctx context.Context, pause time.Duration) error {
	var c check
	select {
	case c = <-l.checks:
	default:
		select {
		case c = <-l.checks:
		case <-time.After(pause):
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	defer close(c.done)
	_, err := l.conn.Do(c.words...)
	return l.explain(err)
}

func (l *link) askToCheck(ctx context.Context, database int, keys [][]byte) error {
	c := check{[]string{"FEED", "CHECK", strconv.Itoa(database)}, make(chan struct{})}
	for _, key := range keys {
		c.words = append(c.words, string(key))
	}
	select {
	case l.checks <- c:
		<-c.done
	case <-l.ended:
	case <-ctx.Done():
	}
	return context.Cause(ctx)
}
