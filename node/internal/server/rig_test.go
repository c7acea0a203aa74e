package server

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const waitLimit = 20 * time.Second

const (
	errNoAuth      = "NOAUTH Authentication required."
	errAborted     = "EXECABORT Transaction discarded because of previous errors."
	errUnknownFate = "TIMEOUT The write was not confirmed, and may or may not have been applied"
)

// stream is a shard's log whose records a test settles by hand.
type stream struct {
	mu       sync.Mutex
	stalled  bool
	fates    []replication.Fate // of the records from 1 on
	waiters  []replication.Waiter
	unleased bool
	lapsed   bool // it has no lease until one is awaited
	room     chan struct{}
	asked    atomic.Bool // a write has found no room
}

func locked[T any](s *stream, read func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return read()
}

func (s *stream) edit(change func()) { locked(s, func() bool { change(); return true }) }

func (s *stream) Recording() bool { return true }
func (s *stream) Leased(time.Time) bool {
	return locked(s, func() bool { return !s.unleased && !s.lapsed })
}

func (s *stream) InTouch(time.Time) bool { return locked(s, func() bool { return !s.unleased }) }

func (s *stream) AwaitLease(ctx context.Context) {
	select {
	case <-time.After(20 * time.Millisecond): // the round trip
	case <-ctx.Done():
	}
	// On a loaded machine the deadline may pass before this goroutine runs again.
	if !errors.Is(ctx.Err(), context.Canceled) {
		s.edit(func() { s.lapsed = false })
	}
}

func (s *stream) Vouch(time.Time) time.Duration { return 0 }
func (s *stream) Withhold() (release func())    { return func() {} }

func (s *stream) Room() <-chan struct{} { return locked(s, func() chan struct{} { return s.room }) }

func (s *stream) SaveError() error {
	s.asked.Store(true)
	return nil
}

func (s *stream) records() int { return locked(s, func() int { return len(s.fates) }) }
func (s *stream) stall()       { s.edit(func() { s.stalled = true }) }

func (s *stream) Append([]byte) uint64 {
	return locked(s, func() uint64 {
		fate := replication.Committed
		if s.stalled {
			fate = replication.Pending
		}
		s.fates = append(s.fates, fate)
		return uint64(len(s.fates))
	})
}

// Draft takes a long record as the real log does, which lets the store give arguments back.
func (s *stream) Draft() (add func([]byte), end func() uint64) {
	return func([]byte) {}, func() uint64 { return s.Append(nil) }
}

func (s *stream) Fate(seq uint64) replication.Fate {
	return locked(s, func() replication.Fate { return s.fates[seq-1] })
}

func (s *stream) Notify(seq uint64, w replication.Waiter) bool {
	return locked(s, func() bool {
		if s.fates[seq-1] != replication.Pending {
			return false
		}
		s.waiters = append(s.waiters, w)
		return true
	})
}

// settle gives the pending records their fates in turn, and ends the stall.
func (s *stream) settle(fates ...replication.Fate) {
	var waiters []replication.Waiter
	s.edit(func() {
		copy(s.fates[len(s.fates)-len(fates):], fates)
		waiters, s.waiters, s.stalled = s.waiters, nil, false
	})
	for _, w := range waiters {
		w.Settled()
	}
}

// rig is a Server on a real socket and a real store, with the cluster played by the test.
type rig struct {
	*Server
	t        *testing.T
	addr     string
	stream   *stream
	log      strings.Builder // may be read after Close
	accepted sync.Map        // the server's sockets, by their clients' addresses

	routing sync.Mutex
	changed chan struct{}

	holdLimit atomic.Int64 // a time.Duration, or 0 for waitLimit
}

type recording struct {
	net.Listener
	accepted *sync.Map
}

func (l recording) Accept() (net.Conn, error) {
	socket, err := l.Listener.Accept()
	if err == nil {
		l.accepted.Store(socket.RemoteAddr().String(), socket)
	}
	return socket, err
}

func allSlots() (all slots.Set) {
	all.Add(slots.Range{Last: slots.Count - 1})
	return all
}

func start(t *testing.T, args ...string) *rig {
	_, directives, err := config.ParseArgs(args)
	require.NoError(t, err)
	cfg, err := config.Load("", directives)
	require.NoError(t, err)
	listeners, err := Listen(nil, cfg.Bind, 0)
	require.NoError(t, err)

	r := &rig{t: t, addr: listeners[0].Addr().String(), stream: new(stream), changed: make(chan struct{})}
	data := store.New(store.Options{})
	r.Server = New(Options{Config: config.NewLive(cfg), Store: data, Gate: new(gate.Gate), Router: r, Logger: slog.New(slog.NewTextHandler(&r.log, nil))})
	nap := func(c command.Call, args [][]byte) error {
		time.Sleep(2 * time.Millisecond)
		return command.OK(c, args)
	}
	r.Commands.Add(command.Family{Rows: []command.Row{command.New("nap", -1, 0, "server", "Takes two milliseconds.", nap)}})
	listeners[0] = recording{listeners[0], &r.accepted}
	r.publish(gate.Master, allSlots())
	require.NoError(t, r.Auth.Open())
	r.Serve(listeners)
	t.Cleanup(data.Close)
	t.Cleanup(r.Close)
	return r
}

func (r *rig) publish(role gate.Role, served slots.Set) {
	before, after := r.opts.Gate.Peek(), &gate.View{Role: role, Slots: served}
	if role == gate.Master {
		after.Stream = r.stream
	}
	r.opts.Gate.Publish(after)
	r.routing.Lock()
	close(r.changed)
	r.changed = make(chan struct{})
	r.routing.Unlock()
	r.ViewChanged(before, after)
}

func (r *rig) Changed() <-chan struct{} {
	r.routing.Lock()
	defer r.routing.Unlock()
	return r.changed
}

func (r *rig) HoldLimit() time.Duration { return cmp.Or(time.Duration(r.holdLimit.Load()), waitLimit) }

func (r *rig) Refuse(_ int, mayHold bool) string {
	if mayHold && (r.opts.Gate.Peek().Role == gate.Closed || !r.stream.Leased(time.Now())) {
		return ""
	}
	return gate.Elsewhere
}

func (r *rig) Owner(int) string { return "there:1" }

func (r *rig) until(what string, condition func() bool) {
	r.t.Helper()
	require.Eventually(r.t, condition, waitLimit, time.Millisecond, what)
}

func (r *rig) untilBlocked(n int64) {
	r.t.Helper()
	r.until("clients block", func() bool {
		return strings.Contains(r.Commands.InfoText("clients"), fmt.Sprintf("\nblocked_clients:%d\r", n))
	})
}

func (r *rig) untilRecords(n int) {
	r.t.Helper()
	r.until("writes run", func() bool { return r.stream.records() == n })
}

// peer is a client that sends inline commands, and shows replies as text such as
// `[OK 1 nil]`, with - before an error and > before a push.
type peer struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func (r *rig) dial() *peer {
	conn, err := net.Dial("tcp", r.addr)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	conn.SetDeadline(time.Now().Add(waitLimit))
	return &peer{conn, r.t, bufio.NewReader(conn)}
}

// dial3 connects in RESP3, and runs commands that must answer OK.
func (r *rig) dial3(setup ...string) *peer {
	p := r.dial()
	p.do("HELLO 3")
	for _, line := range setup {
		p.check(line, "OK")
	}
	return p
}

func (p *peer) send(lines ...string) {
	p.t.Helper()
	_, err := io.WriteString(p, strings.Join(lines, "\r\n")+"\r\n")
	require.NoError(p.t, err)
}

func (p *peer) read() string {
	p.t.Helper()
	line, err := p.in.ReadString('\n')
	require.NoError(p.t, err)
	kind, text := line[0], strings.TrimSuffix(line[1:], "\r\n")
	n, _ := strconv.Atoi(text)
	switch {
	case kind == '-':
		return "-" + text
	case strings.IndexByte("+:,#", kind) >= 0:
		return text
	case kind == '_' || n < 0:
		return "nil"
	case kind == '$' || kind == '=':
		body := make([]byte, n+2)
		_, err := io.ReadFull(p.in, body)
		require.NoError(p.t, err)
		return string(body[:n])
	case kind == '%':
		n *= 2
	}
	elems := make([]string, n)
	for i := range elems {
		elems[i] = p.read()
	}
	return map[byte]string{'>': ">"}[kind] + "[" + strings.Join(elems, " ") + "]"
}

func (p *peer) do(line string) string {
	p.t.Helper()
	p.send(line)
	return p.read()
}

func (p *peer) expect(replies ...string) {
	p.t.Helper()
	for _, want := range replies {
		require.Equal(p.t, want, p.read())
	}
}

func (p *peer) check(line, want string) {
	p.t.Helper()
	require.Equal(p.t, want, p.do(line), line)
}

// quiet checks that nothing has been pushed. A push is queued before its write is answered.
func (p *peer) quiet() {
	p.t.Helper()
	p.check("ECHO quiet", "quiet")
}

// silent checks that nothing comes for a moment. Slowness can hide a fault from it, but not fail it.
func (p *peer) silent() {
	p.t.Helper()
	p.SetReadDeadline(time.Now().Add(20 * time.Millisecond))
	_, err := p.in.Peek(1)
	require.ErrorIs(p.t, err, os.ErrDeadlineExceeded)
	p.SetReadDeadline(time.Now().Add(waitLimit))
}

func (p *peer) closed() {
	p.t.Helper()
	_, err := p.in.ReadByte()
	require.ErrorIs(p.t, err, io.EOF)
}

func (p *peer) info(field string) string {
	p.t.Helper()
	_, rest, _ := strings.Cut(p.do("INFO all"), "\n"+field+":")
	value, _, _ := strings.Cut(rest, "\r")
	return value
}
