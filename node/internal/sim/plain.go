package sim

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"
)

// proxyOffset is how far above its ordinary port a node has its proxy port.
const proxyOffset = 1000

// plainWaitLimit is longer than an entry node waits for a master.
const plainWaitLimit = 20 * timeout

func (m *machine) proxyAddr() string {
	return netip.AddrPortFrom(m.host.ip, uint16(m.port+proxyOffset)).String()
}

// useProxyPorts is a client that knows nothing of clusters, behind a load balancer.
// It keeps to one node for a while, and sends short pipelines on one key.
func (l *workload) useProxyPorts() {
	const pipelinesEach, longest = 20, 3
	for l.pause(writePause) {
		all := l.machines()
		addr := all[l.random.IntN(len(all))].proxyAddr()
		c, err := l.dial(addr)
		if err != nil {
			continue
		}
		for n, alive := 0, true; n < pipelinesEach && alive && l.pause(2*writePause); n++ {
			key := l.random.IntN(keyCount)
			pipeline := make([]operation, 1+l.random.IntN(longest))
			for i := range pipeline {
				pipeline[i] = l.nextOn(key)
			}
			alive = l.sendPipeline(c, addr, l.histories[key], pipeline)
		}
		c.Close()
	}
}

// sendPipeline records what comes of each command, and reports whether the connection has survived.
func (l *workload) sendPipeline(c *conn, addr string, h *history, pipeline []operation) (alive bool) {
	var commands [][]string
	for _, op := range pipeline {
		commands = append(commands, op.command(h.key))
	}
	var succeeded []operation
	sent, broken := time.Now(), c.send(plainWaitLimit, commands...)
	for _, op := range pipeline {
		op.call, op.client = sent, addr
		err := broken
		if err == nil {
			op.reply, err = c.receive()
		}
		switch code := codeOf(err); {
		case err == nil:
			succeeded = append(succeeded, op)
		case code == "":
			broken = err
		case code == "MOVED":
			l.fail(fmt.Errorf("%w: a proxy port answered %w", ErrUntruthful, err))
		}
		l.fail(h.record(op, err))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.pipelines = append(h.pipelines, succeeded)
	return broken == nil
}

// checkPipelines is called once the clients have stopped. Linearizability lets commands that
// overlap take effect in any order, but those of one pipeline must keep theirs.
func (h *history) checkPipelines() error {
	for _, pipeline := range h.pipelines {
		for i, earlier := range pipeline {
			for _, later := range pipeline[i+1:] {
				if h.overtook(later, earlier) {
					return fmt.Errorf("%w: on key %s via %s, %s %s came after %s %s", ErrReordered,
						h.key, later.client, earlier.name, brief(earlier.value), later.name, brief(later.value))
				}
			}
		}
	}
	return nil
}

// overtook reports whether some read proves that a write took effect before a command that was sent ahead of it.
func (h *history) overtook(write, ahead operation) bool {
	position := func(read operation, token string) int {
		return slices.Index(strings.SplitAfter(read.reply, ";"), token)
	}
	switch {
	case write.name == "GET":
		return false
	case ahead.name == "GET":
		return position(ahead, write.value) >= 0
	}
	return slices.ContainsFunc(h.operations, func(read operation) bool {
		at := position(read, write.value)
		return at >= 0 && position(read, ahead.value) > at
	})
}
