// Package dispatch takes a request from its arguments to its reply. It checks the ACL, enters
// the gate, redirects or holds what the node may not serve, runs the command, and notes which
// record the reply depends on. It knows no socket: any caller.Link may have a Session.
//
// Invariants:
//   - A Session that has returned from Run is outside the gate.
//   - A reply that depends on a record which has not committed has a reply.Hold.
package dispatch

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/monitor"
	"github.com/shoal-cache/shoal/node/internal/parking"
	"github.com/shoal-cache/shoal/node/internal/pubsub"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/node/internal/stats"
	"github.com/shoal-cache/shoal/node/internal/watch"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	// The Go client tells this from a script's own TIMEOUT by its last words.
	errUnknownFate = "TIMEOUT The write was not confirmed, and may or may not have been applied"
	errCannotSave  = "MISCONF Errors writing to the disk, so writes are refused; the log says why"
	errNotApplied  = "TRYAGAIN The command was not applied"
)

// Router decides what becomes of a command that the gate's View does not allow.
type Router interface {
	// Changed returns a channel that is closed at the next change of view, lease or topology.
	Changed() <-chan struct{}
	// Refuse returns the error reply to a command for slot, which is -1 if it has no
	// key. If mayHold, it may return "" to have the command held and tried again.
	// It returns gate.Elsewhere if the slot has an Owner. It must not block or enter the gate.
	Refuse(slot int, mayHold bool) string
	// Owner returns the address of the other node that serves a slot, or "". It must not block either.
	Owner(slot int) (addr string)
	// HoldLimit is how long a command may be held before it is refused.
	HoldLimit() time.Duration
}

// Options are the parts of the node that requests pass through.
type Options struct {
	Config   *config.Live
	Store    *store.Store
	Gate     *gate.Gate
	Router   Router // may be nil if the View always allows everything
	Logger   *slog.Logger
	Commands *command.Table
	Auth     *auth.Service
	// WideHub has the subscribers on a cluster node's proxy ports, and Hub all others.
	Hub, WideHub *pubsub.Hub
	Stats        *stats.Counters
	Monitors     *monitor.Feed
	// Slow hears of each command that took long enough for SLOWLOG or LATENCY to care.
	Slow func(by *caller.Caller, cmd *command.Command, args [][]byte, took time.Duration)
	// Closing is closed when scripts must stop.
	Closing <-chan struct{}
}

// Dispatcher holds what all Sessions share.
type Dispatcher struct {
	opts      Options
	began     time.Time // the zero of reply.Timing
	clustered bool
	databases int
	pause     pauser
	// Parked holds the commands that block, and Watches the keys of WATCH. Both must hear of every change.
	Parked  parking.Lot
	Watches watch.Table

	multi, exec, discard, watch, selectDB *command.Command
}

// New returns a Dispatcher, and adds the commands that steer a Session to opts.Commands.
func New(opts Options) *Dispatcher {
	d := &Dispatcher{opts: opts, began: time.Now(), clustered: opts.Config.Current().ClusterEnabled, databases: opts.Config.Current().Databases}
	if opts.Router != nil {
		opts.Store.SetOwners(opts.Router.Owner)
	}
	table := opts.Commands
	table.Add(d.transactionFamily(), d.sessionFamily())
	d.multi, d.exec, d.discard, d.watch = table.Named("multi"), table.Named("exec"), table.Named("discard"), table.Named("watch")
	d.selectDB = table.Named("select")
	return d
}

// refusal returns the reply to a command that the View does not allow, or "" to have it tried again
// after the next change. That is also the answer if its owner has changed between the two questions.
func (d *Dispatcher) refusal(slot int, mayHold bool) string {
	if text := d.opts.Router.Refuse(max(slot, -1), mayHold); text != gate.Elsewhere {
		return text
	}
	return string(d.opts.Store.Redirect(slot))
}

// Verdict implements reply.Judge, and counts the error.
func (d *Dispatcher) Verdict(out *protocol.Writer, h reply.Hold, fate replication.Fate) {
	text, mayBeApplied := errNotApplied, h.Kind == reply.Write && fate == replication.Unknown
	if mayBeApplied {
		text = errUnknownFate
	} else if d.opts.Router != nil {
		text = cmp.Or(d.refusal(int(h.Slot), false), text)
	}
	if h.Forwarded && !mayBeApplied {
		forward.Refuse(out, text)
		return
	}
	d.opts.Stats.CountError([]byte(text))
	out.Error(text)
}

// Lifted implements reply.Judge, and counts how long the commands have taken. Those of one series are counted at once.
func (d *Dispatcher) Lifted(holds []reply.Hold) {
	now := time.Since(d.began)
	for len(holds) > 0 {
		timing, alike := holds[0].Timing, 1
		for alike < len(holds) && holds[alike].Timing == timing {
			alike++
		}
		if timing.Durations != nil {
			timing.Durations.Add(now-timing.Began, int64(alike))
		}
		holds = holds[alike:]
	}
}

// Maintain has the store do a step of expiry, eviction and tidying, and reports whether more is urgent.
func (d *Dispatcher) Maintain() (more bool) {
	view := d.opts.Gate.Enter()
	defer d.opts.Gate.Leave()
	now := time.Now()
	// This needs no lease, and so lets an idle one lapse: a deletion is a record, which shows only if it commits.
	isMaster := view.Role == gate.Master && view.Stream.InTouch(now)
	mayDelete := isMaster && view.Stream.Room() == nil && d.pause.at(now) == nil
	return d.opts.Store.Maintain(store.Env{Now: now.UnixMilli(), Journal: view.Stream, Slots: d.reach(view), Replica: !mayDelete})
}

// reach returns the slots to which the store must keep, or nil outside a cluster.
func (d *Dispatcher) reach(view *gate.View) *slots.Set {
	if d.clustered {
		return &view.Slots
	}
	return nil
}
