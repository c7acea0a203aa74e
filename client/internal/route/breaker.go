package route

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
	"github.com/shoal-cache/shoal/slots"
)

// This file is the circuit breaker. A command that fails on a node, or meets
// silence there, begins an outage of that node. The router then probes it until
// it answers. Once the outage has lasted for Config.Timeout, new commands for its
// slots fail at once, since waiting so long has just been tried.
//
// The probes decide, not the commands, so no caller is spent on a trial, and a
// slow script or a frozen slot does not condemn the node. A probe reads a key,
// because a master that has lost its majority still answers PING. An outage is
// the node's, so a failover ends it for the slots as soon as the map shows it.
const (
	outageProbePause = 50 * time.Millisecond
	outageProbeLimit = time.Second
	// outageForgotten is how long an outage is followed after the last command met it.
	outageForgotten = 30 * time.Second
)

type outage struct {
	began time.Time
	met   atomic.Int64 // when a command last met it, counted from began
}

// meet returns how long the outage has lasted.
func (o *outage) meet() time.Duration {
	lasted := time.Since(o.began)
	o.met.Store(int64(lasted))
	return lasted
}

// DownFor returns how long the slot's master has failed to serve, or 0 if it is not known to.
func (r *Router) DownFor(slot int) time.Duration {
	if s := r.owners[slot].Load(); s != nil {
		if o := s.master.outage.Load(); o != nil {
			return o.meet()
		}
	}
	return 0
}

// HasReplica reports whether the slot has a replica that is not in trouble.
func (r *Router) HasReplica(slot int) bool {
	s := r.owners[slot].Load()
	return s != nil && slices.ContainsFunc(s.replicas, func(n *node) bool { return !n.troubled() })
}

// drawSlot returns a random slot, if possible one whose master is not known to be down.
func (r *Router) drawSlot() int {
	first := rand.IntN(slots.Count)
	var passed *shard
	for i := range slots.Count {
		slot := (first + i) % slots.Count
		if s := r.owners[slot].Load(); s != nil && s != passed {
			if r.DownFor(slot) == 0 {
				return slot
			}
			passed = s
		}
	}
	return first
}

// shortCircuit fails a request that is not worth a first attempt, and reports whether it did.
func (r *Router) shortCircuit(req *Request) bool {
	if req.failures > 0 || req.Addr != "" || req.Slot == AnySlot {
		return false
	}
	down := r.DownFor(req.Slot)
	if down < r.config.Timeout {
		return false
	}
	if req.Replica && r.HasReplica(req.Slot) {
		return false
	}
	req.Err = unavailable(fmt.Errorf("%s has been down for %v", r.Master(req.Slot), down.Round(time.Millisecond)))
	return true
}

// suspect begins an outage, which is already so old, unless the node has one.
func (n *node) suspect(age time.Duration) {
	if o := n.outage.Load(); o != nil {
		o.meet()
		return
	}
	o := &outage{began: time.Now().Add(-age)}
	if o.meet(); n.outage.CompareAndSwap(nil, o) {
		go n.followOutage(o)
	}
}

func (n *node) followOutage(o *outage) {
	defer n.outage.Store(nil)
	r := n.router
	for r.ctx.Err() == nil && time.Since(o.began)-time.Duration(o.met.Load()) < outageForgotten {
		key, owns := n.probeKey()
		if !owns || n.serves(key) {
			return
		}
		r.requestMap() // commands that fail at once no longer ask for it
		r.pause(r.ctx, outageProbePause)
	}
}

// probeKey draws a key of one of the node's slots, if it has any.
func (n *node) probeKey() (key string, owns bool) {
	for n.router.owns(n) {
		for range slots.Count {
			key = "shoal:probe:" + strconv.Itoa(int(rand.Int32()))
			if s := n.router.owners[slots.Of(key)].Load(); s != nil && s.master == n {
				return key, true
			}
		}
	}
	return "", false
}

// serves counts a redirect and a refused password as answers: commands should meet those themselves.
func (n *node) serves(key string) bool {
	ctx, cancel := context.WithTimeout(n.router.ctx, outageProbeLimit)
	defer cancel()
	conn, err := n.borrow(false)
	if err != nil {
		return false
	}
	result := conn.Do(ctx, nil, resp.Command("EXISTS", key))
	n.giveBack(conn, result.Err == nil)
	return judge(&result, false, n.addr).action != retry
}
