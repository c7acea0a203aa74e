package dispatch

import (
	"context"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/protocol"
)

// pause is a CLIENT PAUSE. It never changes once set.
type pause struct {
	until    time.Time
	all      bool          // reads are paused too
	replaced chan struct{} // closed when it is lifted or lengthened
}

type pauser struct {
	mu      sync.Mutex // orders changes
	current atomic.Pointer[pause]
}

// at returns the pause in force at now, or nil.
func (p *pauser) at(now time.Time) *pause {
	if current := p.current.Load(); current != nil && now.Before(current.until) {
		return current
	}
	return nil
}

// extend begins a pause, which is no shorter or milder than the one in force.
func (p *pauser) extend(length time.Duration, all bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	next := &pause{until: now.Add(length), all: all, replaced: make(chan struct{})}
	if old := p.at(now); old != nil {
		next.all = all || old.all
		if old.until.After(next.until) {
			next.until = old.until
		}
	}
	p.replace(next)
}

func (p *pauser) lift() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.replace(nil)
}

func (p *pauser) replace(next *pause) {
	if old := p.current.Swap(next); old != nil {
		close(old.replaced)
	}
}

// paused reports whether cmd must wait out a pause, and if so sets the Wait.
func (s *Session) paused(cmd *command.Command) bool {
	p := s.d.pause.at(s.series.epoch)
	if p == nil || (!p.all && !cmd.MayWrite) {
		return false
	}
	s.wait = &Wait{Kind: ForPermission, Sleep: func(ctx context.Context) {
		select {
		case <-p.replaced:
		case <-time.After(time.Until(p.until)):
		case <-ctx.Done():
			s.caller.Quit()
		}
	}}
	return true
}

func (d *Dispatcher) clientPause(c command.Call, args [][]byte) error {
	all := len(args) == 3 || command.Is(args[3], "all")
	ms, ok := protocol.ParseInt(args[2])
	switch {
	case len(args) > 4:
		return protocol.ErrSyntax
	case !all && !command.Is(args[3], "write"):
		return protocol.Error("ERR CLIENT PAUSE mode must be WRITE or ALL")
	case !ok:
		return protocol.Error("ERR timeout is not an integer or out of range")
	case ms < 0:
		return protocol.Error("ERR timeout is negative")
	}
	d.pause.extend(milliseconds(ms), all)
	c.Out().OK()
	return nil
}

func (d *Dispatcher) clientUnpause(c command.Call, _ [][]byte) error {
	d.pause.lift()
	c.Out().OK()
	return nil
}

// milliseconds converts a client's figure, which is cut to some 70 years.
func milliseconds(ms int64) time.Duration {
	return time.Duration(min(ms, math.MaxInt64/4/int64(time.Millisecond))) * time.Millisecond
}
