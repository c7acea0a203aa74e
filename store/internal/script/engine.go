package script

import (
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/script/internal/codec"
	"github.com/shoal-cache/shoal/store/internal/script/internal/stdlib"
)

const (
	// slowAfter is how long a script runs before SCRIPT KILL applies to it, so that
	// the quick ones on other slots are spared.
	slowAfter = 100 * time.Millisecond
	// warnAfter is how long it runs before the log says so.
	warnAfter = 5 * time.Second
	// defaultMemory is what scripts may hold if there is no Host to say.
	defaultMemory = 256 << 20
)

const (
	errKilled  protocol.Error = "ERR Script killed by user with SCRIPT KILL..."
	errMemory  protocol.Error = "ERR Script stopped: running scripts would hold more than script-max-memory."
	errFlooded protocol.Error = "ERR Script stopped: its writes have gone far past maxmemory."
)

// engine is what a store's scripts share.
type engine struct {
	cache     cache
	libraries atomic.Pointer[librarySet] // replaced under the Annex's lock
	instances instances
	coolOff   coolOff

	// What the libraries keep from one script to the next.
	generator stdlib.Generator
	json      atomic.Pointer[codec.JSONSettings]

	mu      sync.Mutex
	granted int64            // the memory allowed to running scripts
	held    [kindCount]int64 // what they needed when they last asked
	slow    map[*meter]struct{}
}

func newEngine() core.Annex {
	e := new(engine)
	e.generator.Seed(rand.Uint32()) // or every shard would draw the same numbers
	e.json.Store(&codec.DefaultJSON)
	e.libraries.Store(newLibrarySet())
	return e
}

func engineOf(db *core.DB) *engine { return db.Annex().(*engine) }

// The states of a running script.
const (
	reading = iota
	writing
	killed
)

// meter decides how far one script may go.
type meter struct {
	engine *engine
	job    *job
	state  atomic.Int32

	began, wanted time.Time // the first check, and the first since the node has been waiting
	listed        bool      // in engine.slow
	warned        bool
	granted, held int64
}

// beginWrite reports whether the script may write, after which only force kills it.
func (m *meter) beginWrite() bool {
	return m.state.Load() == writing || m.state.CompareAndSwap(reading, writing)
}

func (m *meter) hasWritten() bool { return m.state.Load() == writing }

func (m *meter) Check() error {
	now := time.Now()
	if m.began.IsZero() {
		m.began = now
	}
	if m.state.Load() == killed {
		return errKilled
	}
	ran := now.Sub(m.began)
	if limit := m.job.timeLimit; limit != 0 && ran > limit {
		return errLoadTimeout
	}
	busy := isBusy(m.job.tx.DB(), ran)
	if busy || ran >= slowAfter {
		m.noteSlow(ran)
	}
	if busy { // only now, so that a client which is told BUSY finds a script to kill
		m.job.tx.BeBusy(m.job.script.kind().errBusy())
	}
	if ran < quick {
		return nil
	}
	return m.giveWay(now)
}

func isBusy(db *core.DB, ran time.Duration) bool {
	after := db.BusyAfter()
	return after != 0 && ran >= after
}

func (m *meter) noteSlow(ran time.Duration) {
	if !m.listed {
		m.list()
	}
	runtime.Gosched() // heartbeats need not wait for this goroutine to be preempted
	if host := m.job.tx.Host; host != nil && !m.warned && ran > warnAfter {
		m.warned = true
		s := m.job.script
		label := [...]string{evaluated: "sha1", function: "function"}[s.kind()]
		host.Log(slog.LevelWarn, "a script is running long and holding up other commands; "+s.kind().container()+" KILL stops it", slog.String(label, s.name))
	}
}

func (m *meter) list() {
	m.engine.mu.Lock()
	defer m.engine.mu.Unlock()
	if m.listed = true; m.engine.slow == nil {
		m.engine.slow = map[*meter]struct{}{}
	}
	m.engine.slow[m] = struct{}{}
}

func (m *meter) limit() int64 {
	if m.job.tx.Host == nil {
		return defaultMemory
	}
	return m.job.tx.Host.ScriptMemory()
}

func (m *meter) Allow(need, wish int64) (int64, error) {
	limit, e := m.limit(), m.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	free := limit - e.granted + m.granted
	if need > free {
		return 0, errMemory
	}
	e.granted -= m.granted
	m.granted = min(wish, need+(free-need)/2) // half of what is spare is left to others
	e.granted += m.granted
	e.held[m.job.script.kind()] += need - m.held
	m.held = need
	return m.granted, nil
}

func (m *meter) close() {
	m.job.tx.EndBusy()
	if m.listed || m.granted > 0 {
		m.engine.mu.Lock()
		defer m.engine.mu.Unlock()
		m.engine.granted -= m.granted
		m.engine.held[m.job.script.kind()] -= m.held
		delete(m.engine.slow, m)
	}
}
