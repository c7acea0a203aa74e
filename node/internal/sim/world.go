package sim

import (
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/node/internal/sim/simdisk"
	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

const (
	// timeout is cluster-node-timeout, at its default.
	timeout   = 500 * time.Millisecond
	firstPort = 7000
	// clientName is the name of every client on the network.
	clientName = "client"
)

// host is a computer, whose nodes lose power together.
type host struct {
	name, zone string
	// These are guarded by world.mu.
	ip   netip.Addr
	cuts int // power cuts that have not ended
}

// world is a cluster, its network and its clients.
type world struct {
	layout  Layout
	defect  string
	net     *simnet.Network
	clients *simnet.Endpoint
	log     *slog.Logger
	began   time.Time
	join    string // the seeds
	random  *rand.Rand
	// background holds whatever a fault has left running.
	background sync.WaitGroup

	ledger *ledger

	pieces atomic.Int64 // sent so far

	mu        sync.Mutex
	hosts     []*host
	nodes     []*machine
	made      int // nodes, including those that were removed
	addresses int
	round     *round
	breach    error // the first
	growTo    int   // the cluster-wide cluster-masters, or 0
	// cargoSteps has the last step of the cargo that was acknowledged, by database.
	cargoSteps [cargoDatabase + 1]int
	// extraDirectives, if a scenario has set them, are given to each node that starts.
	extraDirectives map[string]string
	// onStage, if a scenario has set it, is told of each stage of a move, which waits for it.
	onStage func(stage string)
}

// lockedSource lets goroutines share a source of random numbers.
type lockedSource struct {
	sync.Mutex
	source rand.Source
}

func (s *lockedSource) Uint64() uint64 {
	s.Lock()
	defer s.Unlock()
	return s.source.Uint64()
}

func newWorld(layout Layout, opts Options, log io.Writer) *world {
	w := &world{layout: layout, defect: opts.Defect, began: time.Now(), round: &round{}, ledger: newLedger()}
	w.random = rand.New(&lockedSource{source: rand.NewPCG(opts.Seed, 1)})
	w.net = simnet.New(time.Duration(layout.Latency)*time.Microsecond, w.random)
	w.log = slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: opts.LogLevel, ReplaceAttr: w.shorten}))
	w.clients = w.net.Attach(clientName, w.newAddress())
	for range layout.Hosts {
		w.addHost()
	}
	var seeds []string
	for i := range layout.nodes() {
		m := w.addNode(w.hosts[i%layout.Hosts])
		if i < 3 {
			seeds = append(seeds, m.host.name+":"+strconv.Itoa(m.port))
		}
	}
	w.join = strings.Join(seeds, ",")
	return w
}

// shorten makes the log easier to read: times count from the start, and ids keep six digits.
func (w *world) shorten(_ []string, a slog.Attr) slog.Attr {
	const idLength = 40
	if a.Value.Kind() == slog.KindTime {
		return slog.String("t", w.clock(a.Value.Time()))
	}
	if text := a.Value.String(); len(text) == idLength && !strings.Contains(text, " ") {
		return slog.String(a.Key, text[:6])
	}
	return a
}

func (w *world) clock(t time.Time) string { return fmt.Sprintf("%.4f", t.Sub(w.began).Seconds()) }

// newAddress returns an address that was never used, with the power on. Nothing is ever sent outside the process.
func (w *world) newAddress() netip.Addr {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.addresses++
	ip := netip.AddrFrom4([4]byte{198, 18, byte(w.addresses >> 8), byte(w.addresses)})
	w.net.Power(ip, true)
	return ip
}

func (w *world) addHost() *host {
	h := &host{ip: w.newAddress()}
	w.mu.Lock()
	defer w.mu.Unlock()
	h.name = "host" + strconv.Itoa(len(w.hosts))
	if w.layout.Zones > 0 {
		h.zone = "zone" + strconv.Itoa(len(w.hosts)%w.layout.Zones)
	}
	w.hosts = append(w.hosts, h)
	w.net.Name(h.name, h.ip)
	return h
}

// newMachine returns a blank node that is not running, and is not counted as part of the cluster.
func (w *world) newMachine(h *host) *machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.made++
	return &machine{
		world: w, name: "n" + strconv.Itoa(w.made-1), host: h, port: firstPort + w.made - 1, disk: w.newDisk(),
		longLeases: w.layout.Old > 0 && w.made%w.layout.Old == 0,
	}
}

func (w *world) newDisk() *simdisk.Disk { return simdisk.New(simdisk.Defect(w.defect)) }

func (w *world) addNode(h *host) *machine {
	m := w.newMachine(h)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nodes = append(w.nodes, m)
	return m
}

// machines returns the nodes that belong to the cluster, running or not.
func (w *world) machines() []*machine {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.nodes)
}

func (w *world) filter(keep func(*machine) bool) []*machine {
	return slices.DeleteFunc(w.machines(), func(m *machine) bool { return !keep(m) })
}

func names(machines []*machine) (list []string) {
	for _, m := range machines {
		list = append(list, m.name)
	}
	return list
}

// fail records a broken promise, unless one was broken before.
func (w *world) fail(err error) {
	if err == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.breach == nil {
		w.breach = fmt.Errorf("at %s s: %w", w.clock(time.Now()), err)
		w.log.Error("BREACH", "error", err)
	}
}

func (w *world) failure() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.breach
}

// await polls until check returns nil, and after limit returns what it last returned.
func (w *world) await(limit time.Duration, check func() error) error {
	const pause = 50 * time.Millisecond
	for deadline := time.Now().Add(limit); ; time.Sleep(pause) {
		if err := check(); err == nil || time.Now().After(deadline) || w.failure() != nil {
			return err
		}
	}
}

func (w *world) nodeDefect() platform.Defect { return platform.Defect(w.defect) }
