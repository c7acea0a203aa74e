package sim

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/slots"
)

const (
	slotCount = slots.Count
	// The keys are spread evenly over the slots. A move takes a key's slot and those after it.
	keyCount   = 6
	movedSlots = 40

	writePause = 40 * time.Millisecond
	watchPause = 100 * time.Millisecond
	// largeValue does not fit in a small packet.
	largeValue = 3000
)

func keySlot(key int) int { return 1000 + key*(slotCount/keyCount) }

// keyNames has a key for every slot.
var keyNames = sync.OnceValue(func() []string {
	keys := make([]string, slotCount)
	for n, left := 0, slotCount; left > 0; n++ {
		if key := "k" + strconv.Itoa(n); keys[slots.Of(key)] == "" {
			keys[slots.Of(key)], left = key, left-1
		}
	}
	return keys
})

// workload is the clients of one round.
type workload struct {
	*world
	histories []*history
	ctx       context.Context
	running   sync.WaitGroup
}

// startClients starts clients that add to the histories, until stop is called.
func (w *world) startClients(histories []*history) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	l := &workload{world: w, histories: histories, ctx: ctx}
	// The hasty find a new master while the patient still wait on the old one.
	for _, waitLimit := range []time.Duration{timeout / 2, 8 * timeout} {
		l.running.Go(func() { l.followRedirects(waitLimit) })
	}
	l.running.Go(l.useGoClient)
	l.running.Go(l.useLoaders)
	l.running.Go(l.useProxyPorts)
	l.running.Go(l.loadLibraries)
	l.running.Go(l.changeSettings)
	l.running.Go(l.importCount)
	for _, key := range []int{0, l.random.IntN(keyCount)} {
		l.running.Go(func() { l.readHotKey(key) })
	}
	if w.layout.Piece > 0 {
		for _, database := range cargoDatabases {
			l.running.Go(func() { l.changeCargo(database) })
		}
	}
	for _, m := range w.machines() {
		l.running.Go(func() { l.watch(m) })
	}
	return func() { cancel(); l.running.Wait() }
}

// pause waits for about d, and reports whether the round goes on.
func (l *workload) pause(d time.Duration) bool {
	time.Sleep(d/2 + time.Duration(l.random.Int64N(int64(d))))
	return l.ctx.Err() == nil
}

// next draws a key and a command for it.
func (l *workload) next() (key int, op operation) {
	key = l.random.IntN(keyCount)
	return key, l.nextOn(key)
}

func (l *workload) nextOn(key int) operation {
	token := strconv.FormatUint(l.random.Uint64()>>16, 36)
	switch draw := l.random.IntN(20); {
	case draw < 5 || !l.histories[key].writable():
		return operation{name: "GET"}
	case draw < 7:
		return operation{name: "SET", value: token + strings.Repeat("_", largeValue) + ";"}
	case draw < 11:
		return operation{name: "SET", value: token + ";"}
	}
	return operation{name: "APPEND", value: token + ";"}
}

// session keeps a client's connections, by address.
type session map[string]*conn

func (s session) close() {
	for _, c := range s {
		c.Close()
	}
}

// send makes one try, and records what came of it.
func (l *workload) send(s session, addr string, key int, op operation, waitLimit time.Duration) (err error) {
	c := s[addr]
	if c == nil {
		if c, err = l.dial(addr); err != nil {
			return err
		}
		s[addr] = c
	}
	h := l.histories[key]
	op.call, op.client = time.Now(), addr
	op.reply, err = c.do(waitLimit, op.command(h.key)...)
	if err != nil && codeOf(err) == "" {
		c.Close()
		delete(s, addr)
	}
	l.fail(h.record(op, err))
	return err
}

// followRedirects is a client that remembers where MOVED has sent it, and after any other failure asks anywhere.
func (l *workload) followRedirects(waitLimit time.Duration) {
	s := session{}
	defer s.close()
	var routes [keyCount]string
	for l.pause(writePause) {
		key, op := l.next()
		if routes[key] == "" {
			all := l.machines()
			routes[key] = all[l.random.IntN(len(all))].addr()
		}
		if err := l.send(s, routes[key], key, op, waitLimit); codeOf(err) == "MOVED" {
			routes[key] = strings.Fields(err.Error())[2]
		} else if err != nil {
			routes[key] = ""
		}
	}
}

// watch reads from one node whatever keys it takes for its own, with or without a lease, so that
// a deposed master is given its chance to answer. A master that the round spares must answer them all.
func (l *workload) watch(m *machine) {
	s := session{}
	defer s.close()
	for key := 0; l.pause(watchPause); {
		p := m.running()
		for tries := 0; p != nil && tries < keyCount; tries++ {
			key = (key + 1) % keyCount
			if view := p.probe.Gate.Peek(); view.Stream == nil || !view.Slots.Has(keySlot(key)) {
				continue
			}
			if err := l.send(s, m.addr(), key, operation{name: "GET"}, 2*timeout); err != nil && l.isSpared(m) {
				l.fail(fmt.Errorf("%w: node %s: %w", ErrBystanderHurt, m.name, err))
			}
			break
		}
	}
}
