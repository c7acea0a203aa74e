// Package replication keeps a shard's copies equal, and one of them in charge,
// with a Raft group over opaque records.
//
// A Host is one node's part in all groups: the data member of its own shard, and
// the witnesses that it keeps for others. The master executes a write, appends
// a record to its Stream, and answers once that has committed.
//
// Invariants:
//   - A committed record is on a majority of the group's voters.
//   - While a Stream is leased, its shard has no other master, short of TakeOver.
//   - A member that may have forgotten anything never votes as its old self. It
//     takes a new identity and a new copy, as do lagging and diverged members.
package replication

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/replication/internal/disk"
	"github.com/shoal-cache/shoal/replication/internal/member"
	"github.com/shoal-cache/shoal/replication/internal/recovery"
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

type (
	// Machine is the state that a group replicates, in parts that are copied one at a time.
	Machine interface{ transfer.Machine }
	// Piecewise is a Machine whose parts are copied in pieces, and so may have any size.
	Piecewise = transfer.Piecewise
	// Cutter makes the pieces of a part.
	Cutter = transfer.Cutter
	// Piece describes one of them.
	Piece = transfer.Piece
)

// Versioned is a Machine whose records and copies may need features that an older build lacks.
type Versioned interface {
	// Features names those that this build has.
	Features() []string
	// Confine keeps the machine to some features until release is called. It fails if another is in use.
	Confine(features []string) (release func(), err error)
}

// Place says where a node runs.
type Place struct {
	Node, Host, Zone string
	// Master says that the node serves slots, which makes it the better host for a witness.
	Master bool
	// Available says that it may host the witness of the shard in question.
	Available bool
	// Drained says that it is to have no vote that another node could have.
	Drained bool
}

// Peers is what a Host knows of the other nodes.
type Peers interface {
	// Dial connects to the node with exactly that id, whose Host serves the connection.
	Dial(ctx context.Context, node string) (net.Conn, error)
	// Shard returns the nodes that are said to be in a shard, and the highest
	// Status.Generation that one of its masters has announced.
	Shard(shard string) (nodes []string, generation uint64)
	// Places returns every known node.
	Places(shard string) []Place
}

// Durability says how much of the log goes to disk.
type Durability uint8

// The durabilities, weakest first. All but MemoryOnly survive the death of every process.
const (
	MemoryOnly Durability = iota
	SyncNever
	SyncEverySecond
	SyncAlways
)

// FS is a file system, and File one of its open files.
type (
	FS   = disk.FS
	File = disk.File
)

const (
	// featureWitnessCover is the report, in each append to a witness, of how far the replica is.
	featureWitnessCover = "witness-cover"
	// featureShortLeases is the length of promise that each append asks for.
	featureShortLeases = "short-leases"
)

// Features names what this build understands beyond the first release.
func Features() []string { return []string{featureWitnessCover, featureShortLeases} }

// Options configures a Host.
type Options struct {
	Node string
	// Shard is the shard that the node held when it last ran, if any.
	Shard string
	// Dir holds the files. If it is empty there are none, and Durability must be MemoryOnly.
	Dir        string
	Durability Durability
	// FS holds Dir. Nil stands for the operating system's.
	FS FS
	// Timeout is how long a silent master keeps its place.
	Timeout time.Duration
	// ShortPromise is about how long a master keeps its place when it refuses connections, as after a crash.
	// Its lease is as short, and lapses when nobody asks for it. With 0 both last the whole Timeout.
	ShortPromise time.Duration
	// MaxVouch bounds Stream.Vouch. It must be the same on all nodes, and from one start to the next.
	MaxVouch time.Duration
	Machine  Machine
	Peers    Peers
	// Understands reports whether a node is known to have one of the Features. Nil says that all have.
	Understands func(node, feature string) bool
	// OnChange gets each new Status, one at a time. When it returns, the node must
	// have stopped doing what the Status does not allow. It must not call the Host.
	OnChange func(Status)
	// OnBootstrap, if set, returns the meta that a new generation starts with. It may change the
	// machine, which nobody else uses meanwhile. It must not call the Host.
	OnBootstrap func(Bootstrap) []byte
	// OnSync, if set, is told how long each fsync took. It must not block.
	OnSync func(time.Duration)
	// OnFailure reports that the node must stop, or it would destroy the last copy of its data. It must not block.
	OnFailure func(error)
	Logger    *slog.Logger
}

// simulated is a hook for the simulation, whose Peers may ask for a Host that no setting gives.
type simulated interface {
	// UncheckedRemovals has voters removed without asking whether the rest can commit.
	UncheckedRemovals() bool
	// BreaksPromises has voters vote in spite of their promises.
	BreaksPromises() bool
	// MinLogBytes, unless 0, is how much the log must grow before a snapshot is taken.
	MinLogBytes() int64
}

// ErrNotMaster is the answer to what only a serving master can do.
var ErrNotMaster = member.ErrNotMaster

// Host runs a node's members.
type Host struct {
	opts    Options
	ctx     context.Context
	cancel  context.CancelFunc
	timeout atomic.Int64
	own     atomic.Pointer[localMember]
	// vouchedBefore is until when the node's last process may have vouched.
	vouchedBefore time.Time

	// See "Lock order" in docs/architecture.md.
	moving     wait.Mutex // held while the member of the own shard is replaced, taken over or closed
	publishing sync.Mutex
	serving    sync.WaitGroup // one for each peer connection; it grows only under mu, while ctx is live

	copiesSent, copiesReceived atomic.Uint64
	transfers                  transfer.Board

	mu struct {
		sync.Mutex
		localMembers map[string]*localMember
	}
}

// Open loads what the directory holds into the machine, and resumes the node's members.
func Open(opts Options) (*Host, error) {
	if opts.FS == nil {
		opts.FS = disk.OS{}
	}
	if opts.OnSync != nil {
		opts.FS = disk.Timed{FS: opts.FS, OnSync: opts.OnSync}
	}
	files, err := disk.OpenMemberFiles(opts.FS, opts.Dir)
	if err != nil {
		return nil, err
	}
	h := &Host{opts: opts, vouchedBefore: time.Now().Add(opts.MaxVouch)}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.timeout.Store(int64(opts.Timeout))
	h.mu.localMembers = map[string]*localMember{}
	for shard, file := range files {
		h.mu.localMembers[shard] = newLocalMember(h, shard, file)
	}
	if opts.Shard != "" {
		h.own.Store(h.localMember(opts.Shard))
	}
	for _, lm := range h.localMembers() {
		if err := lm.resume(); err != nil {
			return nil, errors.Join(err, h.Close())
		}
		lm.startRecovery()
	}
	h.publish()
	return h, nil
}

// fail has the node stop. Until it has, no local member may vote or bootstrap on what the failure left behind.
func (h *Host) fail(err error) {
	h.cancel()
	h.opts.OnFailure(err)
}

func (h *Host) localMember(shard string) *localMember {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mu.localMembers[shard] == nil {
		h.mu.localMembers[shard] = newLocalMember(h, shard, disk.NewMemberFile(h.opts.FS, h.opts.Dir, shard))
	}
	return h.mu.localMembers[shard]
}

func (h *Host) localMembers() []*localMember {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.mu.localMembers))
}

// Create leaves the node's shard, empties the machine, and makes the node the
// master of a new shard, whose id must be 40 hex digits.
func (h *Host) Create(shard string, meta []byte) error {
	return h.move(shard, func(lm *localMember) error {
		return lm.bootstrap(roster.Generation(0).After(1), meta, recovery.Empty, false)
	})
}

// Join leaves the node's shard, empties the machine, and sets about becoming a replica in another.
func (h *Host) Join(shard string) error {
	return h.move(shard, func(*localMember) error { return nil })
}

func (h *Host) move(shard string, begin func(*localMember) error) error {
	h.moving.Lock()
	defer h.moving.Unlock()
	if err := h.ctx.Err(); err != nil {
		return err
	}
	next, old := h.localMember(shard), h.own.Load()
	// A node that cannot save had better stay where it is.
	if err := next.file.Update(func(*disk.HardState) {}); err != nil {
		return err
	}
	if old != nil {
		old.stopRecovery()
		old.sayGoodbye()
		old.vacate()
		defer old.startRecovery() // it may still have a witness
	}
	next.stopRecovery()
	defer next.startRecovery()
	h.own.Store(next) // from here on it refuses to host a witness
	next.vacate()
	h.opts.Machine.Reset()
	next.mu.Lock()
	defer next.mu.Unlock()
	err := begin(next)
	if err != nil && old != nil {
		h.own.Store(old) // it finds its way back in there
		h.publish()
	}
	return err
}

// TakeOver makes this node its shard's master with whatever data it has, and
// asks nobody. Acknowledged writes may be lost, and the old master serves on
// until it hears of this. For a nil meta, OnBootstrap is offered the last that this member saved.
func (h *Host) TakeOver(meta []byte) error {
	// An old master that is cut off may bootstrap generations of its own meanwhile.
	const lead = 100
	h.moving.Lock()
	defer h.moving.Unlock()
	lm := h.own.Load()
	lm.stopRecovery()
	defer lm.startRecovery()
	lm.mu.Lock()
	defer lm.mu.Unlock()
	lm.stop()
	wait.Sleep(h.ctx, h.opts.MaxVouch) // a master that has just died may have vouched for that long
	saved, _ := lm.file.Get()
	_, announced := h.opts.Peers.Shard(lm.shard)
	data := recovery.Empty
	if lm.state != nil && lm.state.HasData() {
		data = recovery.MostComplete
	}
	return lm.bootstrap(max(saved.ID.Generation, roster.Generation(announced)).After(lead), meta, data, true)
}

func (h *Host) master() (*member.Member, error) {
	if lm := h.own.Load(); lm != nil {
		if stream := lm.running.Load(); stream != nil {
			return stream.member, nil
		}
	}
	return nil, ErrNotMaster
}

// SetMeta commits the shard's own small state, which every member syncs to its
// directory and which outlives the loss of all data.
func (h *Host) SetMeta(ctx context.Context, meta []byte) error {
	m, err := h.master()
	if err != nil {
		return err
	}
	return m.SetMeta(ctx, meta)
}

// HandOver makes a replica that accept agrees to the master in this node's place.
func (h *Host) HandOver(accept func(node string) bool) error {
	m, err := h.master()
	if err != nil {
		return err
	}
	return m.HandOver(accept)
}

// HasRemoved reports whether this node is the master, and the shard has committed a membership without a node.
func (h *Host) HasRemoved(node string) bool {
	m, err := h.master()
	if err != nil {
		return false
	}
	status := m.Status()
	onNode := func(member roster.Member) bool { return member.Node == node }
	return status.Serving && !slices.ContainsFunc(slices.Concat(status.Members, status.Applied.GroupState.Members), onNode)
}

// AskHandOver asks the master, on the given node, to hand over to this one.
func (h *Host) AskHandOver(ctx context.Context, master string) error {
	_, err := h.ask(ctx, master, hello{Call: callHandOver, Shard: h.own.Load().shard})
	return err
}

// AskToLeave asks the master, on the given node, to remove this replica, but only if the shard
// can fail over without it. Create or Join should follow, or the replica joins again.
func (h *Host) AskToLeave(ctx context.Context, master string) error {
	_, err := h.ask(ctx, master, hello{Call: callLeave, Shard: h.own.Load().shard, CanWait: true})
	return err
}

// WaitReplicas waits until want replicas have applied record seq or ctx ends,
// and returns how many have.
func (h *Host) WaitReplicas(ctx context.Context, seq uint64, want int) (int, error) {
	m, err := h.master()
	if err != nil {
		return 0, err
	}
	return m.WaitReplicas(ctx, seq, want)
}

// SetTimeout changes Options.Timeout.
func (h *Host) SetTimeout(d time.Duration) {
	h.timeout.Store(int64(d))
	h.Wake()
}

func (h *Host) electionTimeout() time.Duration { return time.Duration(h.timeout.Load()) }

// understands returns what reports whether a node has a feature.
func (h *Host) understands(feature string) func(node string) bool {
	return func(node string) bool { return h.opts.Understands == nil || h.opts.Understands(node, feature) }
}

// Wake tells the Host that Peers has news.
func (h *Host) Wake() {
	for _, lm := range h.localMembers() {
		lm.wake()
	}
}

// Close stops every member. Hand over first, or the shard waits out its timeout.
func (h *Host) Close() error {
	h.moving.Lock()
	defer h.moving.Unlock()
	if lm := h.own.Load(); lm != nil && h.opts.Durability == MemoryOnly {
		lm.stopRecovery()
		lm.sayGoodbye()
	}
	h.mu.Lock()
	h.cancel()
	h.mu.Unlock()
	h.serving.Wait()
	var err error
	for _, lm := range h.localMembers() {
		lm.stopRecovery()
		err = errors.Join(err, lm.close())
	}
	return err
}
