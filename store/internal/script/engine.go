package script

import (
	"errors"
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
	cache   cache
	coolOff coolOff

	// What the libraries keep from one script to the next.
	generator stdlib.Generator
	json      atomic.Pointer[codec.JSONSettings]

	mu      sync.Mutex
	granted int64 // the memory allowed to running scripts
	slow    map[*meter]struct{}
}

func newEngine() core.Annex {
	e := new(engine)
	e.generator.Seed(rand.Uint32()) // or every shard would draw the same numbers
	e.json.Store(&codec.DefaultJSON)
	return e
}

// Dump and Load make an engine a core.Annex. As in Redis, each node has its own cache.
func (*engine) Dump(dst []byte) []byte { return dst }

func (*engine) Load(dump []byte) error {
	if len(dump) > 0 {
		return errors.New("the data holds functions, which this version does not have")
	}
	return nil
}

// kill stops the slow scripts, but for those that have written unless it is forced.
func (e *engine) kill(force bool) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if len(e.slow) == 0 {
		return errNotBusy
	}
	var err error
	for m := range e.slow {
		if force {
			m.state.Store(killed)
		} else if !m.state.CompareAndSwap(reading, killed) && m.state.Load() == writing {
			err = errUnkillable
		}
	}
	return err
}

// The states of a running script.
const (
	reading = iota
	writing
	killed
)

// meter decides how far one script may go.
type meter struct {
	engine *engine
	tx     *core.Tx
	script *script
	state  atomic.Int32

	began, wanted time.Time // the first check, and the first since the node has been waiting
	listed        bool      // in engine.slow
	warned        bool
	granted       int64
}

// beginWrite reports whether the script may write, after which only force kills it.
func (m *meter) beginWrite() bool {
	return m.state.Load() == writing || m.state.CompareAndSwap(reading, writing)
}

func (m *meter) Check() error {
	now := time.Now()
	if m.began.IsZero() {
		m.began = now
	}
	if m.state.Load() == killed {
		return errKilled
	}
	ran := now.Sub(m.began)
	if ran < quick {
		return nil
	}
	if ran >= slowAfter {
		m.noteSlow(ran)
	}
	return m.giveWay(now)
}

func (m *meter) noteSlow(ran time.Duration) {
	if !m.listed {
		m.list()
	}
	runtime.Gosched() // heartbeats need not wait for this goroutine to be preempted
	if host := m.tx.Host; host != nil && !m.warned && ran > warnAfter {
		m.warned = true
		host.Log(slog.LevelWarn, "a script is running long and holding up other commands; SCRIPT KILL stops it", slog.String("sha1", m.script.digest))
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
	if m.tx.Host == nil {
		return defaultMemory
	}
	return m.tx.Host.ScriptMemory()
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
	return m.granted, nil
}

func (m *meter) close() {
	if m.listed || m.granted > 0 {
		m.engine.mu.Lock()
		defer m.engine.mu.Unlock()
		m.engine.granted -= m.granted
		delete(m.engine.slow, m)
	}
}
