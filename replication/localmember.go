package replication

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/member"
	"github.com/shoal-cache/shoal/replication/internal/plan"
	"github.com/shoal-cache/shoal/replication/internal/recovery"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// localMember is a node's place in one shard, which successive identities occupy.
type localMember struct {
	host    *Host
	shard   string
	file    *disk.MemberFile
	logger  *slog.Logger
	running atomic.Pointer[Stream] // changed under mu
	woken   chan struct{}
	// unsaved is why the disk last failed the local member, until a member runs again.
	unsaved atomic.Pointer[error]

	// See "Lock order" in docs/architecture.md.
	recovering struct {
		wait.Mutex
		stop func()
	}

	mu       wait.Mutex
	state    *member.State // nil if the last identity's log is lost
	reloaded bool          // the state was read from disk a second time, and has not run since
	votes    uint64        // counts the votes given to other founders
}

func newLocalMember(h *Host, shard string, file *disk.MemberFile) *localMember {
	return &localMember{host: h, shard: shard, file: file, logger: h.opts.Logger.With("shard", shard[:min(8, len(shard))]), woken: make(chan struct{}, 1)}
}

func (lm *localMember) inOwnShard() bool { return lm.host.own.Load() == lm }

// resume loads what an earlier process left on disk, and runs it if it is whole.
func (lm *localMember) resume() error {
	lm.mu.Lock()
	defer lm.mu.Unlock()
	if err := lm.load(); err != nil {
		return err
	}
	saved, _ := lm.file.Get()
	if lm.state != nil && saved.TailMayBeLost {
		lm.logger.Warn("the log may have lost its end, and any torn entry was cut off; this member will not vote as its old self")
	}
	if lm.state == nil || saved.TailMayBeLost || len(saved.RecoveryVotes) > 0 {
		return nil
	}
	return lm.start(lm.state, true)
}

// load reads the last identity's state from disk, if it left one. It needs mu.
func (lm *localMember) load() error {
	saved, _ := lm.file.Get()
	folder, durability := lm.file.Folder(saved.ID), roster.Durability(lm.host.opts.Durability)
	var err error
	switch {
	case saved.Durability == roster.MemoryOnly, !folder.Exists(): // nothing was left
	case !saved.ID.Witness && !lm.inOwnShard(): // the data of a shard that the node has left
	case saved.ID.Witness:
		if lm.state, err = member.Load(lm.file, transfer.Nothing{}, saved.Durability); err != nil {
			lm.logger.Warn("a witness's log is unreadable; its master will start another", "error", err)
		}
	case durability == roster.MemoryOnly:
		return fmt.Errorf("%s holds data written with appendonly yes: set appendonly yes, or remove that folder to start without the data", folder)
	default:
		lm.state, err = member.Load(lm.file, lm.host.opts.Machine, durability)
		if disk.Failed(err) {
			return err // nothing is wrong with the folder
		}
		if err != nil {
			return fmt.Errorf("cannot load the shard's data: %w. Restore the folder %s, or remove it to take a new copy from the shard", err, folder)
		}
	}
	return nil
}

func (lm *localMember) options(restarted bool) member.Options {
	h := lm.host
	unchecked, breaksPromises, minLogBytes := false, false, int64(0)
	if hook, ok := h.opts.Peers.(simulated); ok {
		unchecked, breaksPromises, minLogBytes = hook.UncheckedRemovals(), hook.BreaksPromises(), hook.MinLogBytes()
	}
	var vouched time.Time
	if restarted {
		vouched = h.vouchedBefore
	}
	return member.Options{
		Context: h.ctx, Timeout: h.electionTimeout(), Restarted: restarted, Vouched: vouched, Logger: lm.logger, Transfers: &h.transfers,
		ShortPromise: h.opts.ShortPromise, MaxVouch: h.opts.MaxVouch,
		UncheckedRemovals: unchecked, BreaksPromises: breaksPromises, MinLogBytes: minLogBytes,
		Dial: h.dialMember, StartWitness: h.startWitness,
		Places: func() (map[string]plan.Place, []string) {
			places, hosts := map[string]plan.Place{}, []string(nil)
			for _, p := range h.opts.Peers.Places(lm.shard) {
				places[p.Node] = plan.Place{Node: p.Node, Host: p.Host, Zone: p.Zone, Master: p.Master, Drained: p.Drained}
				if p.Available {
					hosts = append(hosts, p.Node)
				}
			}
			return places, hosts
		},
		Changed:    lm.changed,
		ReadsCover: h.understands(featureWitnessCover), ReadsShortPromise: h.understands(featureShortLeases),
	}
}

func (lm *localMember) changed() {
	if lm.inOwnShard() {
		lm.host.publish()
	}
}

// start runs Raft on a state. It needs mu.
func (lm *localMember) start(state *member.State, restarted bool) error {
	lm.state = state
	return lm.run(member.Start(state, lm.options(restarted)))
}

func (lm *localMember) run(m *member.Member, err error) error {
	var stream *Stream
	if err == nil {
		stream, lm.reloaded = &Stream{member: m}, false
		if lm.unsaved.Swap(nil) != nil {
			lm.logger.Info("this node can save again")
		}
	}
	lm.running.Store(stream)
	lm.changed()
	lm.wake()
	return err
}

// stop ends the Raft instance, and keeps the state unless that is what stopped it. A state that
// the disk has failed never runs again, but it is whole, and may bootstrap the next generation.
// It needs mu.
func (lm *localMember) stop() {
	stream := lm.running.Load()
	if stream == nil {
		return
	}
	stream.member.Stop()
	lm.running.Store(nil)
	lm.changed()
	switch err := stream.member.Err(); {
	case errors.Is(err, context.Canceled):
	case disk.Failed(err):
		lm.noteDisk(err)
	default:
		lm.logger.Warn("this member has stopped, and needs a new copy", "error", err)
		lm.state.Abandon()
		lm.state = nil
	}
}

// drop gives up the identity. Its files stay until a new identity replaces them. It needs mu.
func (lm *localMember) drop() {
	lm.stop()
	if lm.state != nil {
		lm.state.Abandon()
		lm.state = nil
		lm.noteDisk(lm.file.Update(func(r *disk.HardState) { r.TailMayBeLost = true }))
	}
}

// vacate gives up a data member's identity and deletes its data. A witness stays,
// since its shard may need its vote until the master has removed it.
func (lm *localMember) vacate() {
	lm.mu.Lock()
	defer lm.mu.Unlock()
	if lm.state == nil || !lm.state.ID.Witness {
		lm.drop()
		lm.removeFolders(roster.ID{})
	}
	lm.changed()
}

func (lm *localMember) close() error {
	lm.mu.Lock()
	defer lm.mu.Unlock()
	defer lm.file.Close()
	lm.stop()
	if lm.state == nil {
		return nil
	}
	state := lm.state
	lm.state = nil
	return state.Close()
}

// noteDisk records err, if it is a failure of the disk, and logs the first of a series.
func (lm *localMember) noteDisk(err error) {
	if disk.Failed(err) && lm.unsaved.Swap(&err) == nil {
		lm.logger.Error("this node cannot save, so it does not vote in this shard until it can", "error", err)
	}
}

func (lm *localMember) saveError() error {
	if err := lm.unsaved.Load(); err != nil {
		return *err
	}
	return nil
}

func (lm *localMember) removeFolders(keep roster.ID) {
	if err := lm.file.RemoveFolders(keep); err != nil {
		lm.logger.Debug("could not delete data that is no longer needed", "error", err)
	}
}

// bootstrap starts a generation with this node as its only member. It needs mu, and no member may run.
func (lm *localMember) bootstrap(generation roster.Generation, meta []byte, data recovery.Data, takeOver bool) (err error) {
	if lm.running.Load() != nil {
		panic("replication: founding a generation while a member of the last one runs")
	}
	h, keepData := lm.host, data != recovery.Empty
	id := roster.NewID(lm.shard, generation, h.opts.Node, false)
	at := roster.SnapshotMeta{Index: 1, GroupState: roster.GroupState{Term: 1, Index: 1, Members: roster.Members{{ID: id, Voter: true}}, Master: id}}
	if keepData {
		if at.Seq, err = lm.state.Finish(); err != nil {
			lm.drop()
			return err
		}
	} else {
		h.opts.Machine.Reset()
	}
	at.GroupState.Meta = lm.bootstrapMeta(generation, meta, data, takeOver)
	state, err := member.Create(lm.file, id, h.opts.Machine, roster.Durability(h.opts.Durability), at)
	// If the disk has failed, the machine may be all that is left of the data. It is kept for the next try.
	if lm.state != nil && (err == nil || !keepData) {
		lm.state.Abandon()
		lm.state = nil
	}
	if err != nil {
		lm.noteDisk(err)
		return err
	}
	return lm.start(state, false)
}

// report gives this node's account of the shard. It needs mu.
func (lm *localMember) report() recovery.Report {
	saved, _ := lm.file.Get()
	r := recovery.Report{ID: saved.ID, GroupState: saved.GroupState, RecoveryVotes: saved.RecoveryVotes, Durability: saved.Durability, Willing: lm.inOwnShard(), CoveredBy: saved.CoveredBy, ReadsCover: true}
	if lm.state != nil {
		r.Intact, r.Last, r.HasData = !saved.TailMayBeLost, lm.state.Log.Last(), lm.state.HasData()
		if r.Intact {
			r.GroupState, r.Memberships = lm.state.Log.GroupState(), lm.state.Memberships() // the member file may lack a change of term
		}
	}
	if stream := lm.running.Load(); stream != nil && stream.member.Err() == nil {
		r.Running, r.Serving = true, stream.member.Serving()
	}
	return r
}

// leadsMajority reports whether this member is a master that is in touch, whether or not it has let its lease lapse.
func (lm *localMember) leadsMajority() bool {
	stream := lm.running.Load()
	return stream != nil && stream.InTouch(time.Now())
}

// awaitLease lets a master that has left its lease to lapse report that it serves. It must not hold mu.
func (lm *localMember) awaitLease() {
	if stream := lm.running.Load(); stream != nil {
		ctx, cancel := context.WithTimeout(lm.host.ctx, lm.host.electionTimeout()/2) // the caller waits for one timeout
		defer cancel()
		stream.AwaitLease(ctx)
	}
}

// vote stops this member for good, in favour of a generation that founder may bootstrap. It returns
// only when nothing that this node has vouched for still stands, since a founder of the first release would not wait.
func (lm *localMember) vote(founder string, basis roster.GroupState) (recovery.Report, error) {
	if left := time.Until(lm.host.vouchedBefore); left > 0 && !wait.Sleep(lm.host.ctx, left) {
		return recovery.Report{}, lm.host.ctx.Err()
	}
	lm.mu.Lock()
	defer lm.mu.Unlock()
	if r := lm.report(); r.ID == (roster.ID{}) || lm.leadsMajority() || r.GroupState.Compare(basis) > 0 {
		return r, errors.New("this node knows better")
	}
	if lm.stop(); lm.host.ctx.Err() != nil {
		return recovery.Report{}, lm.host.ctx.Err() // the wait was cut short
	}
	if founder != lm.host.opts.Node {
		lm.votes++
	}
	err := lm.file.Update(func(r *disk.HardState) { r.AddRecoveryVote(founder) })
	lm.noteDisk(err)
	return lm.report(), err
}

// hostWitness starts a witness, in place of any earlier one.
func (lm *localMember) hostWitness(id roster.ID, at roster.SnapshotMeta, d roster.Durability) error {
	lm.startRecovery()
	lm.mu.Lock()
	defer lm.mu.Unlock()
	if lm.inOwnShard() {
		return errors.New("this node holds the shard's data")
	}
	if saved, _ := lm.file.Get(); saved.GroupState.Compare(at.GroupState) > 0 {
		return errors.New("this node has heard from a later master")
	}
	lm.drop()
	state, err := member.Create(lm.file, id, transfer.Nothing{}, d, at)
	if err != nil {
		lm.noteDisk(err)
		return err
	}
	return lm.start(state, false)
}
