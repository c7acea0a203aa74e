package lanes

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
)

const (
	// writeSize is about how much a link sends at a time.
	writeSize = 128 << 10
	// If a master answers nothing for so long, the cluster is asked whether it still is one.
	suspicion = 500 * time.Millisecond
	// A master serves one connection on one core, and takes longer over a key than the tool does.
	linksPerMaster = 2
)

// linkName tells the links of a Writer apart.
type linkName struct {
	addr   string
	number int
}

// link is a connection to a master. The Writer's lock guards it.
type link struct {
	linkName
	queue    []*state
	inFlight []*state  // in the order of their replies
	heard    time.Time // when it last answered, or began to owe an answer
	wake     chan struct{}
	cut      context.CancelCauseFunc
}

func (l *link) idle() bool { return len(l.queue) == 0 && len(l.inFlight) == 0 }

// route has a lane's waiting batch sent as soon as can be. It needs the lock.
func (w *Writer) route(s *state) {
	if s.waiting.due = true; !s.routed {
		s.routed = true
		w.enqueue(s)
	}
}

// enqueue hands a lane to the link for its master.
func (w *Writer) enqueue(s *state) {
	if w.ctx.Err() != nil {
		return
	}
	addr := w.server.Layout().Owner(s.lane.Slot())
	if addr == "" {
		w.strand(s, errors.New("no node serves it"))
		return
	}
	name := linkName{addr, s.lane.Slot() % linksPerMaster}
	l := w.links[name]
	if l == nil {
		l = &link{linkName: name, wake: make(chan struct{}, 1)}
		var ctx context.Context
		ctx, l.cut = context.WithCancelCause(w.ctx)
		w.links[name] = l
		w.running.Go(func() { w.run(ctx, l) })
	}
	if l.idle() {
		l.heard = time.Now()
	}
	if l.queue = append(l.queue, s); len(l.queue) == 1 {
		select {
		case l.wake <- struct{}{}:
		default:
		}
	}
}

// strand leaves a lane to supervise. It needs the lock.
func (w *Writer) strand(s *state, why error) {
	if s.troubled.IsZero() {
		s.troubled = time.Now()
	} else if time.Since(s.troubled) > remote.Patience {
		w.fail(fmt.Errorf("slot %d of the target has taken no write for %v: %w", s.lane.Slot(), remote.Patience, why))
	}
	w.stranded = append(w.stranded, s)
}

// run serves a link until it breaks, and then strands its lanes.
func (w *Writer) run(ctx context.Context, l *link) {
	if conn, err := remote.Dial(ctx, w.server.Endpoint.At(l.addr)); err != nil {
		l.cut(err)
	} else {
		var sending sync.WaitGroup
		sending.Go(func() { l.cut(w.send(ctx, l, conn)) })
		l.cut(w.receive(l, conn))
		conn.Close()
		sending.Wait()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.links, l.linkName)
	for _, s := range slices.Concat(l.inFlight, l.queue) {
		w.strand(s, context.Cause(ctx))
	}
}

func (w *Writer) send(ctx context.Context, l *link, conn *remote.Conn) error {
	var requests []byte
	for {
		if cap(requests) > 2*(writeSize+maxBatch) {
			requests = nil
		}
		if requests = w.take(l, requests[:0]); len(requests) > 0 {
			if _, err := conn.Write(requests); err != nil {
				return err
			}
			continue
		}
		select {
		case <-l.wake:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// take appends the requests of the lanes that are next in a link's queue.
func (w *Writer) take(l *link, requests []byte) []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(l.queue) > 0 && len(requests) < writeSize {
		s := l.queue[0]
		l.queue, l.inFlight = l.queue[1:], append(l.inFlight, s)
		s.cut()
		requests = s.appendRequest(requests, w.id, w.opts.At)
	}
	w.answered.Broadcast() // those lanes have room again
	return requests
}

func (w *Writer) receive(l *link, conn *remote.Conn) error {
	var replies []remote.Reply
	for {
		reply, err := remote.ReadReply(conn.In)
		if err != nil {
			return err
		}
		if replies = append(replies, reply); conn.In.Buffered() > 0 {
			continue
		}
		if err := w.settleAll(l, replies); err != nil {
			return err
		}
		replies = replies[:0]
	}
}

func (w *Writer) settleAll(l *link, replies []remote.Reply) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	defer w.answered.Broadcast()
	if len(replies) > len(l.inFlight) {
		return remote.ErrProtocol
	}
	l.heard = time.Now()
	for _, reply := range replies {
		s := l.inFlight[0]
		l.inFlight = l.inFlight[1:]
		switch {
		case remote.Passing(reply.Err):
			w.strand(s, reply.Err)
		case remote.Code(reply.Err) == "GAP":
			w.fail(fmt.Errorf("%w (slot %d)", ErrLost, s.lane.Slot()))
		case reply.Err != nil:
			w.fail(fmt.Errorf("the target at %s refuses writes: %w", l.addr, reply.Err))
		case len(reply.Elems) != 2:
			w.fail(remote.ErrProtocol)
		default:
			w.noteFailures(s, reply.Elems[0].Int, reply.Elems[1].Text)
			w.commit(s)
		}
	}
	return nil
}

func (w *Writer) noteFailures(s *state, total int64, first []byte) {
	if total == s.failures {
		return
	}
	why := fmt.Errorf("a write to slot %d failed, and the reply that said why was lost", s.lane.Slot())
	if first != nil {
		why = errors.New(string(first))
	}
	if err := w.opts.Failed(total-s.failures, why); err != nil {
		w.fail(err)
	}
	s.failures = total
}

// commit forgets the batch that the server has acknowledged, and sends the next if that is due.
func (w *Writer) commit(s *state) {
	if opening := s.committed == 0; !opening {
		if w.open[s.sent.round]--; w.open[s.sent.round] == 0 {
			delete(w.open, s.sent.round)
		}
	}
	if w.buffered -= cap(s.sent.data); cap(s.sent.data) == bufferSize {
		w.spare = append(w.spare, s.sent.data[:0])
	}
	s.committed, s.sent, s.routed, s.troubled = s.sent.offset, batch{}, false, time.Time{}
	if s.waiting.due {
		w.route(s)
	}
}

// supervise routes stranded lanes again, gives up links to masters that have been replaced, and renews the lanes.
func (w *Writer) supervise() {
	renewed := time.Now()
	for remote.Pause(w.ctx, remote.RetryPause) == nil {
		if w.inTrouble() {
			w.reroute(w.server.Refresh(w.ctx))
		}
		if time.Since(renewed) > renewal {
			for _, lane := range w.Used() {
				w.Touch(lane)
			}
			renewed = time.Now()
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.fail(context.Cause(w.ctx))
}

func (w *Writer) inTrouble() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range w.links {
		if l.silent() {
			return true
		}
	}
	return len(w.stranded) > 0
}

func (l *link) silent() bool { return !l.idle() && time.Since(l.heard) > suspicion }

func (w *Writer) reroute(layout *remote.Layout) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, l := range w.links {
		isMaster := slices.ContainsFunc(layout.Masters, func(m remote.Master) bool { return m.Addr == l.addr })
		if l.silent() && !isMaster {
			l.cut(errors.New("its master has been replaced"))
		}
	}
	stranded := w.stranded
	w.stranded = nil
	for _, s := range stranded {
		w.enqueue(s)
	}
}
