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
	"github.com/shoal-cache/shoal/replication/internal/roster"
	"github.com/shoal-cache/shoal/replication/internal/transfer"
	"github.com/shoal-cache/shoal/replication/internal/wait"
)

// Machine is the state that a group replicates, in parts that are copied one at a time.
type Machine interface {
	// Parts returns how many parts there are.
	Parts() int
	// Apply applies a record to the parts whose stamp is below seq, and makes seq their stamp.
	// It must copy what it keeps of the record.
	Apply(seq uint64, record []byte) error
	// Expect is a hint that these records will be applied next.
	Expect(records [][]byte)
	// Dump appends a part's image to dst. The stamp is that of the last record in it.
	Dump(part int, dst []byte) (image []byte, stamp uint64)
	// BeginLoad empties the machine, and has Apply skip each part until it is loaded.
	BeginLoad()
	// Load replaces a part with what Dump returned.
	Load(part int, image []byte, stamp uint64) error
	// Reset empties the machine and sets every stamp to 0.
	Reset()
}

type (
	// Piecewise is a Machine whose parts are copied in pieces, and so may have any size.
	Piecewise = transfer.Piecewise
	// Cutter makes the pieces of a part.
	Cutter = transfer.Cutter
	// Piece describes one of them.
	Piece = transfer.Piece
)

// Place says where a node runs.
type Place struct {
	Node, Host, Zone string
	// Master says that the node serves slots, which makes it the better host for a witness.
	Master bool
	// Available says that it may host the witness of the shard in question.
	Available bool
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

// featureWitnessCover is the report, in each append to a witness, of how far the replica is.
const featureWitnessCover = "witness-cover"

// Features names what this build understands beyond the first release.
func Features() []string { return []string{featureWitnessCover} }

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
	Machine Machine
	Peers   Peers
	// Understands reports whether a node is known to have one of the Features. Nil says that all have.
	Understands func(node, feature string) bool
	// OnChange gets each new Status, one at a time. When it returns, the node must
	// have stopped doing what the Status does not allow. It must not call the Host.
	OnChange func(Status)
	// OnFounding, if set, returns the meta that a new generation starts with. It may change the
	// machine, which nobody else uses meanwhile. It must not call the Host.
	OnFounding func(Founding) []byte
	// OnFailure reports that the node must stop, or it would destroy the last copy of its data. It must not block.
	OnFailure func(error)
	Logger    *slog.Logger
}

// simulated is a hook for the simulation, whose Peers may ask for a Host that no setting gives.
type simulated interface {
	// UncheckedRemovals has voters removed without asking whether the rest can commit.
	UncheckedRemovals() bool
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
	home    atomic.Pointer[seat]

	moving     wait.Mutex // held while the home seat is replaced, taken over or closed
	publishing sync.Mutex
	serving    sync.WaitGroup // one for each peer connection; it grows only under mu, while ctx is live

	copiesSent, copiesReceived atomic.Uint64
	transfers                  transfer.Board

	mu struct {
		sync.Mutex
		seats map[string]*seat
	}
}

// Open loads what the directory holds into the machine, and resumes the node's members.
func Open(opts Options) (*Host, error) {
	if opts.FS == nil {
		opts.FS = disk.OS{}
	}
	records, err := disk.OpenRecords(opts.FS, opts.Dir)
	if err != nil {
		return nil, err
	}
	h := &Host{opts: opts}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.timeout.Store(int64(opts.Timeout))
	h.mu.seats = map[string]*seat{}
	for shard, record := range records {
		h.mu.seats[shard] = newSeat(h, shard, record)
	}
	if opts.Shard != "" {
		h.home.Store(h.seat(opts.Shard))
	}
	for _, s := range h.seats() {
		if err := s.resume(); err != nil {
			return nil, errors.Join(err, h.Close())
		}
	}
	h.publish()
	return h, nil
}

// fail has the node stop. Until it has, no seat may vote or found on what the failure left behind.
func (h *Host) fail(err error) {
	h.cancel()
	h.opts.OnFailure(err)
}

func (h *Host) seat(shard string) *seat {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.mu.seats[shard] == nil {
		h.mu.seats[shard] = newSeat(h, shard, disk.NewRecordFile(h.opts.FS, h.opts.Dir, shard))
	}
	return h.mu.seats[shard]
}

func (h *Host) seats() []*seat {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.mu.seats))
}

// Create leaves the node's shard, empties the machine, and makes the node the
// master of a new shard, whose id must be 40 hex digits.
func (h *Host) Create(shard string, meta []byte) error {
	return h.move(shard, func(s *seat) error { return s.found(roster.Generation(0).After(1), meta, false, false) })
}

// Join leaves the node's shard, empties the machine, and sets about becoming a replica in another.
func (h *Host) Join(shard string) error { return h.move(shard, func(*seat) error { return nil }) }

func (h *Host) move(shard string, begin func(*seat) error) error {
	h.moving.Lock()
	defer h.moving.Unlock()
	if err := h.ctx.Err(); err != nil {
		return err
	}
	next, old := h.seat(shard), h.home.Load()
	// A node that cannot save had better stay where it is.
	if err := next.record.Update(func(*disk.Record) {}); err != nil {
		return err
	}
	if old != nil {
		old.pause()
		old.sayGoodbye()
		old.vacate()
		defer old.tend() // it may still have a witness
	}
	next.pause()
	defer next.tend()
	h.home.Store(next) // from here on it refuses to host a witness
	next.vacate()
	h.opts.Machine.Reset()
	next.mu.Lock()
	defer next.mu.Unlock()
	err := begin(next)
	if err != nil && old != nil {
		h.home.Store(old) // it finds its way back in there
		h.publish()
	}
	return err
}

// TakeOver makes this node its shard's master with whatever data it has, and
// asks nobody. Acknowledged writes may be lost, and the old master serves on
// until it hears of this. For a nil meta, OnFounding is offered the last that this member saved.
func (h *Host) TakeOver(meta []byte) error {
	// An old master that is cut off may found generations of its own meanwhile.
	const lead = 100
	h.moving.Lock()
	defer h.moving.Unlock()
	s := h.home.Load()
	s.pause()
	defer s.tend()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stop()
	saved, _ := s.record.Get()
	_, announced := h.opts.Peers.Shard(s.shard)
	return s.found(max(saved.ID.Generation, roster.Generation(announced)).After(lead), meta, s.state != nil && s.state.HasCopy(), true)
}

func (h *Host) master() (*member.Member, error) {
	if s := h.home.Load(); s != nil {
		if stream := s.running.Load(); stream != nil {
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

// AskHandOver asks the master, on the given node, to hand over to this one.
func (h *Host) AskHandOver(ctx context.Context, master string) error {
	_, err := h.ask(ctx, master, hello{Call: callHandOver, Shard: h.home.Load().shard})
	return err
}

// AskToLeave asks the master, on the given node, to remove this replica, but only if the shard
// can fail over without it. Create or Join should follow, or the replica joins again.
func (h *Host) AskToLeave(ctx context.Context, master string) error {
	_, err := h.ask(ctx, master, hello{Call: callLeave, Shard: h.home.Load().shard, CanWait: true})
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

// Wake tells the Host that Peers has news.
func (h *Host) Wake() {
	for _, s := range h.seats() {
		s.wake()
	}
}

// Close stops every member. Hand over first, or the shard waits out its timeout.
func (h *Host) Close() error {
	h.moving.Lock()
	defer h.moving.Unlock()
	if s := h.home.Load(); s != nil && h.opts.Durability == MemoryOnly {
		s.pause()
		s.sayGoodbye()
	}
	h.mu.Lock()
	h.cancel()
	h.mu.Unlock()
	h.serving.Wait()
	var err error
	for _, s := range h.seats() {
		s.pause()
		err = errors.Join(err, s.close())
	}
	return err
}
