package replication

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/member"
	"github.com/shoal-cache/shoal/replication/internal/plan"
	"github.com/shoal-cache/shoal/replication/internal/recovery"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// seat is a node's place in one shard, which successive identities occupy.
type seat struct {
	host    *Host
	shard   string
	record  *disk.RecordFile
	logger  *slog.Logger
	running atomic.Pointer[Stream] // changed under mu
	woken   chan struct{}
	// unsaved is why the disk last failed the seat, until a member runs again.
	unsaved atomic.Pointer[error]

	tending struct {
		wait.Mutex
		stop func()
	}

	mu       wait.Mutex
	state    *member.State // nil if the last identity's log is lost
	reloaded bool          // the state was read from disk a second time, and has not run since
	votes    uint64        // counts the votes given to other founders
}

func newSeat(h *Host, shard string, record *disk.RecordFile) *seat {
	return &seat{host: h, shard: shard, record: record, logger: h.opts.Logger.With("shard", shard[:min(8, len(shard))]), woken: make(chan struct{}, 1)}
}

func (s *seat) isHome() bool { return s.host.home.Load() == s }

// resume loads what an earlier process left on disk, and runs it if it is whole.
func (s *seat) resume() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.load(); err != nil {
		return err
	}
	saved, _ := s.record.Get()
	if s.state != nil && saved.Doubtful {
		s.logger.Warn("the log may have lost its end, and any torn entry was cut off; this member will not vote as its old self")
	}
	if s.state != nil && !saved.Doubtful && len(saved.Pledges) == 0 {
		if err := s.start(s.state, true); err != nil {
			return err
		}
	}
	s.tend()
	return nil
}

// load reads the last identity's state from disk, if it left one. It needs mu.
func (s *seat) load() error {
	saved, _ := s.record.Get()
	folder, durability := s.record.Folder(saved.ID), roster.Durability(s.host.opts.Durability)
	var err error
	switch {
	case saved.Durability == roster.MemoryOnly || !folder.Exists() || !saved.ID.Witness && !s.isHome():
	case saved.ID.Witness:
		if s.state, err = member.Load(s.record, transfer.Nothing{}, saved.Durability); err != nil {
			s.logger.Warn("a witness's log is unreadable; its master will start another", "error", err)
		}
	case durability == roster.MemoryOnly:
		return fmt.Errorf("%s holds data written with appendonly yes: set appendonly yes, or remove that folder to start without the data", folder)
	default:
		s.state, err = member.Load(s.record, s.host.opts.Machine, durability)
		if disk.Failed(err) {
			return err // nothing is wrong with the folder
		}
		if err != nil {
			return fmt.Errorf("cannot load the shard's data: %w. Restore the folder %s, or remove it to take a new copy from the shard", err, folder)
		}
	}
	return nil
}

func (s *seat) options(restarted bool) member.Options {
	h := s.host
	unchecked, minLogBytes := false, int64(0)
	if hook, ok := h.opts.Peers.(simulated); ok {
		unchecked, minLogBytes = hook.UncheckedRemovals(), hook.MinLogBytes()
	}
	return member.Options{
		Context: h.ctx, Timeout: h.electionTimeout(), Restarted: restarted, Logger: s.logger, Transfers: &h.transfers,
		UncheckedRemovals: unchecked, MinLogBytes: minLogBytes,
		Dial: h.dialMember, StartWitness: h.startWitness,
		Places: func() (map[string]plan.Place, []string) {
			places, hosts := map[string]plan.Place{}, []string(nil)
			for _, p := range h.opts.Peers.Places(s.shard) {
				places[p.Node] = plan.Place{Node: p.Node, Host: p.Host, Zone: p.Zone, Master: p.Master}
				if p.Available {
					hosts = append(hosts, p.Node)
				}
			}
			return places, hosts
		},
		Changed: s.changed,
		ReadsCover: func(node string) bool {
			return h.opts.Understands == nil || h.opts.Understands(node, featureWitnessCover)
		},
	}
}

func (s *seat) changed() {
	if s.isHome() {
		s.host.publish()
	}
}

// start runs Raft on a state. It needs mu.
func (s *seat) start(state *member.State, restarted bool) error {
	s.state = state
	return s.run(member.Start(state, s.options(restarted)))
}

func (s *seat) run(m *member.Member, err error) error {
	var stream *Stream
	if err == nil {
		stream, s.reloaded = &Stream{member: m}, false
		if s.unsaved.Swap(nil) != nil {
			s.logger.Info("this node can save again")
		}
	}
	s.running.Store(stream)
	s.changed()
	s.wake()
	return err
}

// stop ends the Raft instance, and keeps the state unless that is what stopped it. A state that
// the disk has failed never runs again, but it is whole, and may found the next generation.
// It needs mu.
func (s *seat) stop() {
	stream := s.running.Load()
	if stream == nil {
		return
	}
	stream.member.Stop()
	s.running.Store(nil)
	s.changed()
	switch err := stream.member.Err(); {
	case errors.Is(err, context.Canceled):
	case disk.Failed(err):
		s.noteDisk(err)
	default:
		s.logger.Warn("this member has stopped, and needs a new copy", "error", err)
		s.state.Abandon()
		s.state = nil
	}
}

// drop gives up the identity. Its files stay until a new identity replaces them. It needs mu.
func (s *seat) drop() {
	if s.stop(); s.state != nil {
		s.state.Abandon()
		s.state = nil
		s.noteDisk(s.record.Update(func(r *disk.Record) { r.Doubtful = true }))
	}
}

// vacate gives up a data member's identity and deletes its data. A witness stays,
// since its shard may need its vote until the master has removed it.
func (s *seat) vacate() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.state == nil || !s.state.ID.Witness {
		s.drop()
		s.removeFolders(roster.ID{})
	}
	s.changed()
}

func (s *seat) close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.record.Close()
	if s.stop(); s.state == nil {
		return nil
	}
	state := s.state
	s.state = nil
	return state.Close()
}

// noteDisk records err, if it is a failure of the disk, and logs the first of a series.
func (s *seat) noteDisk(err error) {
	if disk.Failed(err) && s.unsaved.Swap(&err) == nil {
		s.logger.Error("this node cannot save, so it does not vote in this shard until it can", "error", err)
	}
}

func (s *seat) saveError() error {
	if err := s.unsaved.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *seat) removeFolders(keep roster.ID) {
	if err := s.record.RemoveFolders(keep); err != nil {
		s.logger.Debug("could not delete data that is no longer needed", "error", err)
	}
}

// found starts a generation with this node as its only member. It needs mu, and no member may run.
func (s *seat) found(generation roster.Generation, meta []byte, keepData, takeOver bool) (err error) {
	if s.running.Load() != nil {
		panic("replication: founding a generation while a member of the last one runs")
	}
	h := s.host
	id := roster.NewID(s.shard, generation, h.opts.Node, false)
	at := roster.Marker{Index: 1, Facts: roster.Facts{Term: 1, Index: 1, Members: roster.Members{{ID: id, Voter: true}}, Master: id}}
	if keepData {
		if at.Seq, err = s.state.Finish(); err != nil {
			s.drop()
			return err
		}
	} else {
		h.opts.Machine.Reset()
	}
	at.Facts.Meta = s.foundingMeta(generation, meta, keepData, takeOver)
	state, err := member.Create(s.record, id, h.opts.Machine, roster.Durability(h.opts.Durability), at)
	// If the disk has failed, the machine may be all that is left of the data. It is kept for the next try.
	if s.state != nil && (err == nil || !keepData) {
		s.state.Abandon()
		s.state = nil
	}
	if err != nil {
		s.noteDisk(err)
		return err
	}
	return s.start(state, false)
}

// report gives this node's account of the shard. It needs mu.
func (s *seat) report() recovery.Report {
	saved, _ := s.record.Get()
	r := recovery.Report{ID: saved.ID, Facts: saved.Facts, Pledges: saved.Pledges, Durability: saved.Durability, Willing: s.isHome(), CoveredBy: saved.CoveredBy, ReadsCover: true}
	if s.state != nil {
		r.Intact, r.Last, r.HasCopy = !saved.Doubtful, s.state.Log.Last(), s.state.HasCopy()
		if r.Intact {
			r.Facts, r.Memberships = s.state.Log.Facts(), s.state.Memberships() // the record may lack a change of term
		}
	}
	if stream := s.running.Load(); stream != nil && stream.member.Err() == nil {
		r.Running, r.Serving = true, stream.member.Serving()
	}
	return r
}

// vote stops this member for good, in favour of a generation that founder may found.
func (s *seat) vote(founder string, basis roster.Facts) (recovery.Report, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.report(); r.ID == (roster.ID{}) || r.Serving != nil || r.Facts.Compare(basis) > 0 {
		return r, errors.New("this node knows better")
	}
	s.stop()
	if founder != s.host.opts.Node {
		s.votes++
	}
	err := s.record.Update(func(r *disk.Record) { r.Pledge(founder) })
	s.noteDisk(err)
	return s.report(), err
}

// hostWitness starts a witness, in place of any earlier one.
func (s *seat) hostWitness(id roster.ID, at roster.Marker, d roster.Durability) error {
	s.tend()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.isHome() {
		return errors.New("this node holds the shard's data")
	}
	if saved, _ := s.record.Get(); saved.Facts.Compare(at.Facts) > 0 {
		return errors.New("this node has heard from a later master")
	}
	s.drop()
	state, err := member.Create(s.record, id, transfer.Nothing{}, d, at)
	if err != nil {
		s.noteDisk(err)
		return err
	}
	return s.start(state, false)
}
