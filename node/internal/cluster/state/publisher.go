package state

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/replication"
)

// Options configures a Publisher.
type Options struct {
	Gate *gate.Gate
	// OnView is called after each new View has been published.
	OnView func(before, after *gate.View)
	// PreferHostname reports whether clients are sent to the hostname of a node that announces one.
	PreferHostname func() bool
	Defect         platform.Defect
}

// Publisher holds the latest State, and keeps the gate in step with it.
type Publisher struct {
	opts       Options
	topology   func() *gossip.Topology
	current    atomic.Pointer[State]
	policy     atomic.Pointer[Policy]
	publishing sync.Mutex // see "Lock order" in docs/architecture.md
}

// NewPublisher returns a Publisher whose first State serves nothing.
func NewPublisher(topology func() *gossip.Topology, opts Options) *Publisher {
	p := &Publisher{opts: opts, topology: topology}
	p.policy.Store(&Policy{})
	p.current.Store(&State{
		Topology: topology(), View: &gate.View{}, preferHostname: opts.PreferHostname, defect: opts.Defect, changed: make(chan struct{}),
	})
	return p
}

// State returns what the node knows now.
func (p *Publisher) State() *State { return p.current.Load() }

// SetPolicy publishes a State with that Policy.
func (p *Publisher) SetPolicy(policy Policy) {
	if before := p.policy.Swap(&policy); !reflect.DeepEqual(*before, policy) {
		_ = p.Publish(nil) // only a new status can be unreadable
	}
}

// Publish replaces the State by one with the present topology, and with status unless that
// is nil. If the slot list in status is unreadable, it says so, and the new State has no slots.
func (p *Publisher) Publish(status *replication.Status) error {
	p.publishing.Lock()
	defer p.publishing.Unlock()
	before := p.State()
	if status == nil {
		status = &before.Status
	}
	after, err := before.next(*status, p.topology(), time.Now())
	after.Policy = *p.policy.Load()
	p.opts.Gate.SetElecting(status.Role == replication.Replica && status.Master == "")
	if after.View != before.View {
		p.opts.Gate.Publish(after.View)
	}
	p.current.Store(after)
	close(before.changed)
	if after.View != before.View {
		p.opts.OnView(before.View, after.View)
	}
	return err
}

// Await reports whether the State came to satisfy cond within limit.
func (p *Publisher) Await(ctx context.Context, limit time.Duration, cond func(*State) bool) bool {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for {
		s := p.State()
		if cond(s) {
			return true
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
			return false
		}
	}
}
