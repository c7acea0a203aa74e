// Package placing carries out what package placement decides on: it hands shards over, has a
// new shard take its slots, and forgets dead nodes. Each node does only what is its own part.
package placing

import (
	"slices"
	"time"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/clusterwide"
	"github.com/shoal-cache/shoal/node/internal/cluster/failover"
	"github.com/shoal-cache/shoal/node/internal/cluster/forming"
	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
	"github.com/shoal-cache/shoal/node/internal/cluster/ownership"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/formation"
	"github.com/shoal-cache/shoal/node/internal/placement"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

const (
	// lookPause separates looks at the cluster.
	lookPause = 500 * time.Millisecond
	// retryPause follows a step that has failed. A handover may have held up clients, and an order of slots has had their owners count keys.
	retryPause = 5 * time.Second
)

// Options configures a Driver.
type Options struct {
	// Calm is placement.Calm, outside the simulation.
	Calm time.Duration
	// Spreads reports whether this node takes part in the spreading of masters.
	Spreads func() bool
}

// Mover orders this node's shard to fetch slots.
type Mover interface {
	Import(*slots.Set) (id string, err error)
}

// Driver takes one node's steps.
type Driver struct {
	// Mover must be set before Run.
	Mover Mover

	node     *local.Node
	slots    *ownership.Editor
	failover *failover.Driver
	wide     *clusterwide.Store
	shape    forming.Shape
	opts     Options

	// The rest belongs to Run.
	pacer placement.Pacer
	// office is the leader epoch in which the pacer has watched.
	office   state.LeaderEpoch
	retiring map[placement.Retirement]time.Time // since when each has been due
	retryAt  time.Time                          // no step is taken before
	// heldUp is for how long a handover has been due while the shard was not fit for it.
	heldUp time.Duration
}

// New returns a node's Driver. From now on the node's State has the cluster's Policy.
func New(node *local.Node, editor *ownership.Editor, f *failover.Driver, wide *clusterwide.Store, shape forming.Shape, opts Options) *Driver {
	wide.OnChange(func(all clusterwide.Entries, _ []clusterwide.Entry) { node.SetPolicy(policyIn(all)) })
	return &Driver{node: node, slots: editor, failover: f, wide: wide, shape: shape, opts: opts}
}

// view is what follows from one State.
type view struct {
	*state.State
	known       formation.State
	handovers   []placement.Handover // on a master
	retirements []placement.Retirement
}

// Run takes this node's steps until it stops.
func (d *Driver) Run() {
	var v view
	for {
		if keepsRole := !d.opts.Spreads(); keepsRole != d.node.Gossip.Topology().Self().KeepsRole {
			d.node.Gossip.Update(func(self *gossip.Node) { self.KeepsRole = keepsRole }, nil)
			d.node.Announce()
		}
		if s := d.node.State(); s != v.State {
			v = d.look(s)
		}
		d.retire(v)
		d.endPassingOver(v)
		if v.IsMaster() && !v.Topology.Self().Leaving {
			d.lead(v)
		}
		select {
		case <-time.After(lookPause - time.Duration(time.Now().UnixNano())%lookPause): // with the node's other chores
		case <-d.node.Ctx.Done():
			return
		}
	}
}

func (d *Driver) look(s *state.State) view {
	v := view{State: s, known: forming.Describe(s, d.shape)}
	v.retirements = placement.Retirements(v.known, d.opts.Calm)
	if s.IsMaster() && len(s.Topology.Members(s.Status.Shard)) > 1 {
		v.handovers = placement.SpreadOrRetry(v.known)
	}
	return v
}

// lead takes a master's step.
func (d *Driver) lead(v view) {
	// A new master waits in any case. So even two nodes that see the cluster differently cannot pass a shard to and fro.
	if v.LeaderEpoch() != d.office {
		d.office, d.pacer, d.heldUp = v.LeaderEpoch(), placement.Pacer{Period: d.opts.Calm}, 0
	}
	firstIsDue := d.pacer.Due(v.known, v.handovers, time.Now())
	own := slices.IndexFunc(v.handovers, func(h placement.Handover) bool { return h.From == d.node.ID() })
	isMovingSlots := v.Owned.Handoff != nil || len(v.Owned.Imports) > 0
	isDue := own == 0 && firstIsDue
	isFit := !isMovingSlots && !v.Owned.Growing && survivesItsMaster(d.node.Host.Status())
	if isDue && !isFit {
		if d.heldUp += lookPause; d.heldUp > d.opts.Calm/3 {
			d.passOver(v.handovers[own].To)
		}
	}
	switch {
	case time.Now().Before(d.retryAt):
	case own >= 0 && v.Policy.Drains(v.Topology.Self()):
		d.handOver(v.handovers[own].To, "this host is drained")
	case isDue && isFit:
		d.handOver(v.handovers[own].To, "that spreads the masters better")
	case v.Owned.Growing && !isMovingSlots:
		d.noteOutcome("this new shard cannot take its share of the slots yet", d.takeShare(v))
	}
}

// passOver tells all masters to plan without a handover from this node to a replica.
func (d *Driver) passOver(replica string) {
	d.heldUp = 0
	t := d.node.Gossip.Topology()
	goes := func(id string) bool {
		n, _ := t.Node(id)
		return id == replica || n.Shard != t.Self().Shard
	}
	d.setPassedOver(append(slices.DeleteFunc(slices.Clone(t.Self().PassedOver), goes), replica))
}

// endPassingOver takes that back once another node leads the shard. A new term is no reason: a failed handover may begin one.
func (d *Driver) endPassingOver(v view) {
	self := v.Topology.Self()
	if len(self.PassedOver) > 0 && v.Topology.Shard(self.Shard).Master != self.ID {
		d.setPassedOver(nil)
	}
}

func (d *Driver) setPassedOver(replicas []string) {
	d.node.Gossip.Update(func(self *gossip.Node) { self.PassedOver = replicas }, nil)
	d.node.Announce()
}

func survivesItsMaster(status replication.Status) bool {
	return status.FailoverReady || status.FatalLoss != "" // no host or zone is judged unless the first holds
}

func (d *Driver) handOver(to, why string) {
	err := d.failover.HandOverTo(to)
	if err == nil {
		d.node.Logger.Info("handed the shard over", "node", to, "because", why)
	} else {
		d.passOver(to)
	}
	d.noteOutcome("could not hand the shard over, though "+why, err)
	d.pacer = placement.Pacer{Period: d.opts.Calm} // a try may hold up clients, so one that fails waits for calm anew
}

// takeShare orders the slots that a growing shard lacks, or else ends its growth.
func (d *Driver) takeShare(v view) error {
	if !v.known.AllServed() {
		return nil
	}
	shard, others := v.Status.Shard, v.known.ShardsWithSlots()
	hasSlots := v.SlotCount(shard) > 0
	if hasSlots {
		others--
	}
	share, wanted := placement.Share(v.known.Slots, shard), others < v.Policy.Masters
	switch {
	case hasSlots && (share.Len() == 0 || !wanted):
		d.node.Logger.Info("this new shard has taken its slots", "slots", v.SlotCount(shard))
		return d.slots.EndGrowing()
	case !wanted, !hasSlots && !d.hasItsReplicas():
		return nil
	}
	_, err := d.Mover.Import(&share)
	return err
}

// hasItsReplicas reports whether keys would be as safe in this shard as the cluster means them to be.
func (d *Driver) hasItsReplicas() bool {
	status, inSync := d.node.Host.Status(), 0
	for _, f := range status.Followers {
		if !f.Witness && f.InSync && !f.Down {
			inSync++
		}
	}
	return d.shape.Replicas == 0 || inSync >= d.shape.Replicas && survivesItsMaster(status)
}

// retire forgets the dead nodes that have been replaced for long enough.
func (d *Driver) retire(v view) {
	if len(v.retirements) == 0 {
		d.retiring = nil
		return
	}
	before := d.retiring
	d.retiring = map[placement.Retirement]time.Time{}
	for _, r := range v.retirements {
		since, wasDue := before[r]
		if !wasDue {
			since = time.Now()
		}
		d.retiring[r] = since
		if time.Since(since) >= r.After && (!r.FromShard || d.node.Host.HasRemoved(r.Node)) {
			dead, _ := v.Topology.Node(r.Node)
			d.node.Logger.Info("forgetting a dead node that has been replaced", "node", r.Node, "addr", dead.Addr())
			d.node.Gossip.Retire(r.Node)
			d.node.Announce()
		}
	}
}

// noteOutcome logs a step that has failed, and puts off the next.
func (d *Driver) noteOutcome(what string, err error) {
	if err != nil && d.node.Ctx.Err() == nil {
		d.retryAt = time.Now().Add(retryPause)
		d.node.Logger.Warn(what, "error", err)
	}
}
