package proxy

import (
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// The entry node queues a transaction itself, since only at EXEC is it known where it belongs. Then
// the commands on keys go to their owner as one transaction. The others run here just after it.

const (
	errAborted protocol.Error = "EXECABORT Transaction discarded because of previous errors."

	errScattered = protocol.ErrCrossSlot + ". A transaction in database 0 must keep to one slot. " + remedies +
		". If it need not be atomic, set proxy-split-multi yes"
	errScatteredWatch = protocol.ErrCrossSlot + ". A transaction with WATCH must keep to one database, and in database 0 to one slot. " + remedies
)

// aborted returns the reply to an EXEC that an error has kept from running.
func aborted(why string) protocol.Error {
	return protocol.Error("EXECABORT Transaction discarded because of: " + strings.TrimPrefix(why, "ERR "))
}

// transaction is what a client has queued since MULTI.
type transaction struct {
	queue     []request
	size      int
	someWrite *command.Command // nil if the queue only reads
	failed    bool             // a command was refused
}

// watched says where a client's keys are watched.
type watched struct {
	place
	via *upstream
}

func (s *Session) multi(_ *request, out *protocol.Writer) error {
	s.txn = new(transaction)
	s.caller.Queued.Store(1)
	out.OK()
	return nil
}

func (s *Session) watch(r *request, out *protocol.Writer) error {
	database := s.caller.Database()
	p := s.locate(r, database)
	at := place{database, p.slot}
	if p.refusal != "" || s.watched != nil && s.watched.place != at {
		return errScatteredWatch
	}
	calls := []call{s.newCall(r.cmd, r.args, at, nil)}
	reply := s.exchange(calls...)[0]
	switch via := calls[0].answeredBy; {
	case via == nil:
	case s.watched == nil:
		s.watched = &watched{at, via}
	case s.watched.via != via: // the slot has changed hands, which has broken the first watch
		via.setUp("UNWATCH")
	}
	return write(out, reply)
}

func (s *Session) unwatch(_ *request, out *protocol.Writer) error {
	s.endWatch()
	out.OK()
	return nil
}

func (s *Session) endWatch() {
	if w := s.watched; w != nil && !w.via.closed {
		w.via.setUp("UNWATCH")
		w.via.flush()
	}
	s.watched = nil
}

// discard ends the transaction, if there is one, and the watches.
func (s *Session) discard() {
	s.txn = nil
	s.caller.Queued.Store(0)
	s.endWatch()
}

// inTransaction answers a request that follows MULTI.
func (s *Session) inTransaction(r *request) {
	named := &s.proxy.named
	switch {
	case r.refusal != "":
		s.txn.failed = true
		s.refuse(r, r.refusal)
	case r.cmd == named.exec:
		s.runHandler(r, s.exec)
	case r.cmd == named.discard:
		s.discard()
		s.runHandler(r, func(out *protocol.Writer) error { return write(out, []byte("+OK\r\n")) })
	case r.cmd == named.multi:
		s.refuse(r, "ERR MULTI calls can not be nested")
	case r.cmd == named.watch:
		s.refuse(r, "ERR WATCH inside MULTI is not allowed")
	default:
		s.enqueue(r)
	}
}

func (s *Session) enqueue(r *request) {
	t := s.txn
	switch {
	case r.cmd.Spec.Flags&store.NoMulti != 0:
		r.refusal = "ERR Command not allowed inside a transaction"
	case int64(t.size) > s.proxy.opts.Config.Current().ClientQueryBufferLimit:
		r.refusal = "ERR The transaction exceeds client-query-buffer-limit"
	}
	if r.refusal != "" {
		s.inTransaction(r)
		return
	}
	if !t.failed {
		t.queue = append(t.queue, request{args: cloneArgs(r.args), cmd: r.cmd})
		if r.cmd.MayWrite {
			t.someWrite = r.cmd
		}
		t.size += requestSize
		for _, arg := range r.args {
			t.size += len(arg) + argSize
		}
	}
	s.caller.Queued.Add(1)
	s.answer(r, []byte("+QUEUED\r\n"))
}

// member is a queued command, with its plan and what has come of it.
type member struct {
	*request
	plan     plan
	database int
	replies  [][]byte // one for each part, or just one
}

// places returns where its parts run. It has none if it runs on the entry node.
func (m *member) places() (places []place) {
	for _, p := range m.plan.parts {
		places = append(places, place{m.database, p.slot})
	}
	if places == nil && m.plan.slot != store.NoSlot {
		places = []place{{m.database, m.plan.slot}}
	}
	return places
}

// sweepsKeys reports whether it concerns the keys of every shard.
func (s *Session) sweepsKeys(m *member) bool {
	h := s.proxy.handlers[m.cmd]
	return h != nil && h.scope != noKeys && m.plan.slot == store.NoSlot
}

func (s *Session) exec(out *protocol.Writer) error {
	queue, failed := s.txn.queue, s.txn.failed
	s.txn, s.committing = nil, true
	defer func() {
		s.discard()
		s.committing = false
	}()
	if failed {
		return errAborted
	}
	members, err := s.planTransaction(queue)
	if err != nil {
		return err
	}
	// A transaction that is not split is one stage. Otherwise each command that sweeps all shards ends one.
	applied := false
	for stage := members; ; {
		end := slices.IndexFunc(stage, s.sweepsKeys) + 1
		if end == 0 {
			end = len(stage)
		}
		if failure := s.runStage(stage[:end], applied); failure != nil {
			return write(out, failure)
		}
		if applied, stage = true, stage[end:]; len(stage) == 0 {
			break
		}
	}
	out.Array(len(members))
	for _, m := range members {
		if m.plan.parts != nil {
			_ = write(out, merge(m.cmd, m.plan.parts, m.replies))
		} else {
			_ = write(out, m.replies[0])
		}
	}
	return nil
}

// planTransaction refuses a transaction that could not be atomic, unless it may be split.
func (s *Session) planTransaction(queue []request) (members []*member, err error) {
	cfg, database := s.proxy.opts.Config.Current(), s.caller.Database()
	places, sweeps := map[place]bool{}, false
	if s.watched != nil {
		places[s.watched.place] = true
	}
	for i := range queue {
		m := &member{request: &queue[i], database: database}
		if m.plan = s.plan(m.request, database); m.plan.refusal != "" {
			return nil, m.plan.refusal
		}
		if n, ok := protocol.ParseInt(m.args[len(m.args)-1]); m.cmd == s.proxy.named.selectDB && ok && 0 <= n && n < int64(cfg.Databases) {
			database = int(n)
		}
		for _, at := range m.places() {
			places[at] = true
		}
		members, sweeps = append(members, m), sweeps || s.sweepsKeys(m)
	}
	switch scattered := sweeps || len(places) > 1; {
	case scattered && s.watched != nil:
		return nil, errScatteredWatch
	case scattered && !cfg.ProxySplitMulti:
		return nil, errScattered
	}
	return members, nil
}

// runStage runs one transaction for each place, and then the members that have none.
// If a transaction fails, it returns the reply to EXEC.
func (s *Session) runStage(members []*member, applied bool) (failure []byte) {
	calls, owed := s.transactionsOf(members)
	replies := s.exchange(calls...)
	writes := slices.ContainsFunc(calls, func(c call) bool { return c.writes })
	if applied { // an earlier stage counts as a part that has succeeded
		failure = failureOf(append(slices.Clone(replies), consumed), true)
	} else {
		failure = failureOf(replies, writes)
	}
	if failure != nil {
		return failure
	}
	for i, reply := range replies {
		if forward.IsNull(reply) { // a watched key has changed
			return reply
		}
		for j, element := range forward.Elements(reply) {
			*owed[i][j] = element
		}
	}
	for _, m := range members {
		if m.replies == nil {
			m.replies = [][]byte{s.replyOf(func(out *protocol.Writer) error { return s.runMember(m.request, out) })}
		}
	}
	return nil
}

// transactionsOf returns an EXEC for each place, and where to put the replies to its commands.
func (s *Session) transactionsOf(members []*member) (calls []call, owed [][]*[]byte) {
	indexOf := map[place]int{}
	open := func(at place) int {
		if _, known := indexOf[at]; !known {
			indexOf[at] = len(calls)
			calls, owed = append(calls, s.newCall(s.proxy.named.exec, words("EXEC"), at, nil)), append(owed, nil)
		}
		return indexOf[at]
	}
	if s.watched != nil {
		i := open(s.watched.place)
		calls[i].pinned = s.watched.via
	}
	for _, m := range members {
		places := m.places()
		if places != nil {
			m.replies = make([][]byte, len(places))
		}
		for part, at := range places {
			args, i := m.args, open(at)
			if m.plan.parts != nil {
				args = m.plan.parts[part].args
			}
			calls[i].queued = append(calls[i].queued, statement{m.cmd, args})
			calls[i].writes = calls[i].writes || m.cmd.MayWrite
			owed[i] = append(owed[i], &m.replies[part])
		}
	}
	return calls, owed
}

func (s *Session) runMember(r *request, out *protocol.Writer) error {
	if h := s.proxy.handlers[r.cmd]; h != nil {
		return h.run(s, r, out)
	}
	s.local.RunPart(r.cmd, r.args, out)
	return nil
}
