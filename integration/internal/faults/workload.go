package faults

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

const (
	textsPerShard   = 4 // and one counter
	clientsPerShard = 3
	clientPause     = 2 * time.Millisecond
	watchInterval   = 10 * time.Millisecond
	maxWatchBacklog = 1024 // reads that a watcher has sent and not yet had answered
	auditor         = 0    // the client id of the reads between rounds
)

// workload is the clients of one round.
type workload struct {
	histories []*history
	cancel    context.CancelFunc
	running   sync.WaitGroup
}

func startWorkload(t harness.T, c *harness.Cluster, prefix string, seed uint64) *workload {
	ctx, cancel := context.WithCancel(context.Background())
	w := &workload{cancel: cancel}
	t.Cleanup(w.stop)

	// Keys have slots of their own, or reads would all wait behind any one write.
	shards := make([][]*history, len(c.Tags()))
	for i := 0; len(w.histories) < len(shards)*(textsPerShard+1); i++ {
		key := fmt.Sprintf("%s:%d", prefix, i)
		if shard := &shards[harness.Slot(key)*len(shards)/harness.SlotCount]; len(*shard) <= textsPerShard {
			h := newHistory(key, len(*shard) == 0)
			*shard, w.histories = append(*shard, h), append(w.histories, h)
		}
	}

	id := auditor
	start := func(run func(client)) {
		id++
		me := client{id: id, random: rand.New(rand.NewPCG(seed, uint64(id)))}
		w.running.Go(func() { run(me) })
	}
	addrs := c.Addrs()
	for _, shard := range shards {
		for i := range clientsPerShard {
			// The hasty find a new master while the patient still wait on the old one.
			waitLimit := []time.Duration{250 * time.Millisecond, 3 * time.Second}[i%2]
			start(func(me client) { me.work(ctx, addrs, waitLimit, shard) })
		}
	}
	for _, addr := range addrs {
		start(func(me client) {
			for ctx.Err() == nil {
				me.watch(ctx, addr, shards)
				time.Sleep(watchInterval)
			}
		})
	}
	return w
}

func (w *workload) stop() {
	w.cancel()
	w.running.Wait()
}

type client struct {
	id     int
	random *rand.Rand
}

// work sends one command at a time and follows MOVED.
func (c client) work(ctx context.Context, addrs []string, waitLimit time.Duration, keys []*history) {
	router := harness.NewRouter(addrs)
	router.Timeout = waitLimit
	defer router.Close()
	for n := 0; ctx.Err() == nil; n++ {
		h := keys[c.random.IntN(len(keys))]
		r := request{name: "GET"}
		token := fmt.Sprintf("%d.%d;", c.id, n)
		switch draw := c.random.IntN(10); {
		case draw < 4 || !h.writable():
		case h.counter:
			r = request{name: "INCR"}
		case draw < 6:
			r = request{name: "SET", token: token}
		default:
			r = request{name: "APPEND", token: token}
		}
		call := now()
		reply, err := router.Once(r.args(h.key)...)
		h.record(c.id, r, call, reply, err)
		time.Sleep(clientPause)
	}
}

// watch asks one node for keys of every shard until the connection ends. It ignores MOVED
// and does not wait for replies, so a deposed master that wakes finds fresh reads waiting.
func (c client) watch(ctx context.Context, addr string, shards [][]*history) {
	conn, err := harness.Dial(addr)
	if err != nil {
		return
	}
	type read struct {
		of   *history
		call int64
	}
	backlog := make(chan read, maxWatchBacklog)
	var receiver sync.WaitGroup
	receiver.Go(func() {
		for r := range backlog {
			reply, err := conn.Receive()
			if err != nil && harness.Code(err) == "" {
				conn.Close()
			}
			r.of.record(c.id, request{name: "GET"}, r.call, reply, err)
		}
	})
	defer conn.Close()
	defer receiver.Wait()
	defer close(backlog)

	for ; err == nil && ctx.Err() == nil; time.Sleep(watchInterval) {
		var frames []byte
		var reads []read
		for _, keys := range shards {
			h := keys[c.random.IntN(len(keys))]
			frames, reads = harness.AppendCommand(frames, "GET", h.key), append(reads, read{h, now()})
		}
		_, err = conn.Write(frames)
		for _, r := range reads {
			backlog <- r
		}
	}
}
