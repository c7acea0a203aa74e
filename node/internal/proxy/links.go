package proxy

import (
	"context"
	"net"
	"runtime"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/mux"
)

const (
	dialTimeout = time.Second
	// redialPause follows a failed dial, whose error stands for failureLife.
	redialPause = 50 * time.Millisecond
	failureLife = time.Second
	// A peer that has been silent for suspectAfter gets no new requests. If it has died, the
	// fate of each write that it was sent is unknown.
	suspectAfter = 3 * mux.Beat
	// unusedLimit is how long a link without streams is kept.
	unusedLimit = time.Minute
	// One goroutine reads each link, so a large machine has several to each node.
	coresPerLane = 4
	maxLanes     = 4
)

// links keeps the connections to other nodes, and serves theirs.
type links struct {
	proxy *Proxy
	lanes int64
	ctx   context.Context
	stop  context.CancelFunc
	tasks sync.WaitGroup

	mu     sync.Mutex
	dialed map[lane]*dial
}

type lane struct {
	node   string
	number int64
}

// dial is the latest attempt at a lane's link. links.mu guards it.
type dial struct {
	link     *mux.Link // set while it is up
	running  bool      // it is being dialed, or is up
	err      error
	failedAt time.Time
	boot     uint64 // the start of the node that was known at the dial that failed
}

func newLinks(p *Proxy) *links {
	l := &links{proxy: p, lanes: int64(min(1+(runtime.GOMAXPROCS(0)-1)/coresPerLane, maxLanes)), dialed: map[lane]*dial{}}
	l.ctx, l.stop = context.WithCancel(context.Background())
	return l
}

// to returns a client's link to a node. If there is none yet, it has one dialed and
// returns nil, with the error of the last dial if that has just failed. It never waits.
func (l *links) to(node string, client int64) (*mux.Link, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	key := lane{node, client % l.lanes}
	d := l.dialed[key]
	if d == nil {
		d = new(dial)
		l.dialed[key] = d
	}
	if d.link == nil && d.boot != l.bootOf(node) { // a failure says nothing of a node that has restarted since
		d.err, d.failedAt = nil, time.Time{}
	}
	sinceFailure := time.Since(d.failedAt)
	if !d.running && sinceFailure >= redialPause && l.ctx.Err() == nil {
		d.running = true
		l.tasks.Go(func() { l.carry(key, d) })
	}
	if d.link == nil && sinceFailure < failureLife {
		return nil, d.err
	}
	return d.link, nil
}

func (l *links) bootOf(node string) uint64 {
	n, _ := l.proxy.opts.Cluster.State().Topology.Node(node)
	return n.Boot
}

// carry dials a lane's link, and runs it until it ends.
func (l *links) carry(key lane, d *dial) {
	boot := l.bootOf(key.node)
	conn, err := l.connect(key.node)
	if err == nil {
		var link *mux.Link
		link = mux.NewLink(conn, mux.Options{
			// A node that is stopping still takes connections. A write that went there would be in doubt for nothing.
			Answered: func() {
				l.mu.Lock()
				defer l.mu.Unlock()
				d.link = link
			},
			GiveUp: func(silent, unused time.Duration) bool {
				replaced := silent >= suspectAfter && !l.proxy.currentRoutes().isMaster(key.node)
				return replaced || silent > l.silenceLimit() || unused > unusedLimit
			},
		})
		err = l.run(link, key.node)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if d.link == nil {
		*d = dial{err: err, failedAt: time.Now(), boot: boot}
	} else {
		delete(l.dialed, key)
	}
}

// connect reaches this node's own shard through memory, and in all else as it does any other.
func (l *links) connect(node string) (net.Conn, error) {
	if node == l.proxy.opts.Cluster.ID() {
		near, far := net.Pipe()
		l.tasks.Go(func() { l.serve(far) })
		return near, nil
	}
	ctx, cancel := context.WithTimeout(l.ctx, dialTimeout)
	defer cancel()
	return l.proxy.opts.Peers.Dial(ctx, node, forward.Service)
}

// serve takes the streams of an entry node until its link ends.
func (l *links) serve(conn net.Conn) {
	if l.ctx.Err() != nil {
		conn.Close()
		return
	}
	giveUp := func(silent, _ time.Duration) bool { return silent > l.silenceLimit() }
	_ = l.run(mux.NewLink(conn, mux.Options{Accept: l.proxy.opts.Serve, GiveUp: giveUp}), conn.RemoteAddr().String()) // it is logged
}

func (l *links) run(link *mux.Link, peer string) error {
	defer context.AfterFunc(l.ctx, link.Close)()
	err := link.Run()
	l.proxy.opts.Logger.Debug("a link for proxy clients has ended", "peer", peer, "error", err)
	return err
}

func (l *links) silenceLimit() time.Duration {
	return max(l.proxy.opts.Cluster.HoldLimit(), time.Second)
}

func (l *links) close() {
	l.mu.Lock()
	l.stop()
	l.mu.Unlock()
	l.tasks.Wait()
}
