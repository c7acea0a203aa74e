package sim

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/node/internal/sim/simdisk"
	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
	"github.com/shoal-cache/shoal/replication"
)

// restartPause is how long a supervisor waits before it starts a node again that could not start.
const restartPause = time.Second

// machine is the place of one node: its host, its port and its disk. Processes come and go there.
type machine struct {
	world *world
	name  string
	host  *host
	port  int
	// isCopy says that it runs on a copy of another node's folder, and so is expected to be refused.
	isCopy bool

	// These are guarded by world.mu.
	disk      *simdisk.Disk
	process   *process
	holds     int // faults that keep it from running
	diskFault int // faults that keep it from saving
	lastID    string
	lastShard string
	// longLeases says that its next process treats leases as the first release does.
	longLeases bool
}

// process is one run of a node.
type process struct {
	endpoint *simnet.Endpoint
	mount    *simdisk.Mount
	killed   chan struct{}
	kill     func()
	stopping atomic.Bool // it was told to stop

	node  atomic.Pointer[node.Node] // set once it has started
	probe platform.Probe            // set before node
}

func (m *machine) addr() string {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	return netip.AddrPortFrom(m.host.ip, uint16(m.port)).String()
}

func (m *machine) id() string {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	return m.lastID
}

// running returns the process, if one has started and has not been killed.
func (m *machine) running() *process {
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	if p := m.process; p != nil && p.node.Load() != nil {
		return p
	}
	return nil
}

func (m *machine) status() (status replication.Status) {
	if p := m.running(); p != nil {
		status, _ = p.probe.Replication()
	}
	return status
}

// shard returns the shard whose data the node holds, or held when it was last looked at.
func (m *machine) shard() string {
	shard := m.status().Shard
	m.world.mu.Lock()
	defer m.world.mu.Unlock()
	if shard != "" {
		m.lastShard = shard
	}
	return m.lastShard
}

// masterView returns what the node serves, if it is a master that has its lease or may renew it. Looking does not renew it.
func (m *machine) masterView() *gate.View {
	if p := m.running(); p != nil {
		if view := p.probe.Gate.Peek(); view.Role == gate.Master && view.Stream.InTouch(time.Now()) {
			return view
		}
	}
	return nil
}

func (m *machine) servesSlots() bool {
	view := m.masterView()
	return view != nil && view.Slots.Len() > 0
}

// isSpare reports whether the node is alone in a shard that was never given anything.
func (m *machine) isSpare() bool {
	status := m.status()
	return status.Role == replication.Master && len(status.Meta) == 0 && len(status.Followers) == 0
}

// directives needs world.mu.
func (m *machine) directives() map[string]string {
	l := m.world.layout
	directives := map[string]string{
		"bind": m.host.ip.String(), "port": strconv.Itoa(m.port), "dir": "/", "protected-mode": "no", "zone": m.host.zone,
		"proxy-port": strconv.Itoa(m.port + proxyOffset), "databases": strconv.Itoa(cargoDatabase + 1),
		"join": m.world.join, "cluster-masters": strconv.Itoa(l.Masters), "cluster-replicas": strconv.Itoa(l.Replicas),
	}
	if m.host.zone == "" {
		delete(directives, "zone")
	}
	if l.Disk != "memory" {
		directives["appendonly"], directives["appendfsync"] = "yes", l.Disk
	}
	maps.Copy(directives, m.world.extraDirectives)
	return directives
}

// start launches a process, unless one runs or a fault holds the node down. It does not wait.
func (m *machine) start() {
	w := m.world
	w.mu.Lock()
	defer w.mu.Unlock()
	if m.process != nil || m.holds > 0 {
		return
	}
	p := &process{endpoint: w.net.Attach(m.name, m.host.ip), mount: m.disk.Mount(), killed: make(chan struct{})}
	p.kill = sync.OnceFunc(func() {
		p.mount.Kill()
		p.endpoint.Kill()
		close(p.killed)
	})
	m.process = p
	opts := node.Options{
		Directives: m.directives(), Logger: untilKilled(w.log, p.killed).With("on", m.name),
		Platform: platform.Platform{
			Network: p.endpoint, Disk: p.mount, Killed: p.killed, Defect: w.nodeDefect(),
			OnStart: func(probe platform.Probe) { p.probe = probe }, OnMoveStage: w.moveReached,
			PieceBytes: w.layout.Piece, OnPiece: w.pieceSent, MinLogBytes: int64(w.layout.Piece) * logPieces, Calm: w.layout.calm(),
			LongLeases: m.longLeases,
		},
	}
	mayFail := m.diskFault > 0
	w.background.Go(func() { m.supervise(p, opts, mayFail) })
}

// supervise runs a process to its end, which must be one that was asked for.
func (m *machine) supervise(p *process, opts node.Options, mayFail bool) {
	w := m.world
	n, err := node.Start(opts)
	if err == nil {
		w.mu.Lock()
		if m.process == p {
			m.lastID = n.ID()
		}
		p.node.Store(n)
		w.mu.Unlock()
		<-n.Done()
		err = errors.Join(errors.New("it has exited"), n.Err())
	}
	w.mu.Lock()
	asked := m.process != p || p.stopping.Load()
	startMayFail := n == nil && (mayFail || m.diskFault > 0)
	if m.process == p {
		m.process = nil
	}
	w.mu.Unlock()
	p.kill()
	switch {
	case asked:
	case m.isCopy:
		w.log.Info("the copy has ended", "node", m.name, "error", err)
	case startMayFail:
		w.log.Info("could not start", "node", m.name, "error", err)
		time.Sleep(restartPause)
		m.start()
	default:
		w.fail(fmt.Errorf("%w: node %s: %w", ErrExited, m.name, err))
	}
}

// kill ends the process at once, and holds the node down until release.
func (m *machine) kill() {
	m.world.mu.Lock()
	p := m.process
	m.process = nil
	m.holds++
	m.world.mu.Unlock()
	if p != nil {
		p.kill()
	}
}

// stop is kill by way of SIGTERM. It returns when the process has ended.
func (m *machine) stop() {
	const waitLimit = 30 * time.Second // what the manual tells operators to allow
	if p := m.running(); p != nil {
		p.stopping.Store(true)
		m.world.background.Go(func() { _ = p.node.Load().Close() }) // a failing disk makes it fail
		select {
		case <-p.killed:
		case <-time.After(waitLimit):
			m.world.fail(fmt.Errorf("%w: node %s does not stop", ErrNotHealed, m.name))
		}
	}
	m.kill()
}

func (m *machine) release() {
	m.world.mu.Lock()
	m.holds--
	m.world.mu.Unlock()
	m.start()
}
