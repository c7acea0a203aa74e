package shoaltest

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/shoal-cache/shoal/node"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/replication"
)

const host = "127.0.0.1"

// member is a node's place in the cluster, which outlasts its runs.
type member struct {
	// These are final after the first start.
	dir, id         string
	addr, proxyAddr string
	peerPort        int

	run atomic.Pointer[run] // nil while it is down
}

// run is a node from its start to its end.
type run struct {
	node    *node.Node
	probe   platform.Probe
	sockets *sockets
	killed  chan struct{}
}

func portOf(addr string) string { return addr[strings.LastIndexByte(addr, ':')+1:] }

// startBlank starts the node for the first time, and notes the ports that it picks.
func (m *member) startBlank() error {
	m.addr = net.JoinHostPort(host, "0")
	m.proxyAddr = m.addr
	if err := m.start(); err != nil {
		return err
	}
	r := m.run.Load()
	m.id, m.addr, m.proxyAddr = r.node.ID(), r.node.Addr(), r.sockets.proxy.Addr().String()
	members, err := ask(m, "CLUSTER NODES")
	if err == nil {
		_, rest, _ := strings.Cut(members, m.addr+"@")
		_, err = fmt.Sscanf(rest, "%d", &m.peerPort)
	}
	if err != nil {
		return errors.Join(fmt.Errorf("%s does not list its peer port: %w", m.addr, err), m.stop())
	}
	return nil
}

func (m *member) start() (err error) {
	r := &run{killed: make(chan struct{})}
	if r.sockets, err = newSockets(m.proxyAddr); err != nil {
		return err
	}
	r.node, err = node.Start(node.Options{
		Directives: map[string]string{
			"cluster-enabled": "yes", "dir": m.dir, "bind": host,
			"port": portOf(m.addr), "cluster-port": strconv.Itoa(m.peerPort), "proxy-port": portOf(r.sockets.proxy.Addr().String()),
		},
		Logger:   slog.New(slog.DiscardHandler),
		Platform: platform.Platform{Network: r.sockets, Killed: r.killed, OnStart: func(p platform.Probe) { r.probe = p }},
	})
	if err != nil {
		r.sockets.cut()
		return err
	}
	m.run.Store(r)
	return nil
}

// kill returns once the node has let go of its folder.
func (m *member) kill() {
	if r := m.run.Swap(nil); r != nil {
		r.sockets.cut()
		close(r.killed)
		<-r.node.Done()
	}
}

func (m *member) stop() error {
	r := m.run.Swap(nil)
	if r == nil {
		return nil
	}
	defer r.sockets.cut()
	return r.node.Close()
}

// running returns nil if the node was killed, or has stopped on SHUTDOWN.
func (m *member) running() *run {
	r := m.run.Load()
	if r == nil {
		return nil
	}
	select {
	case <-r.node.Done():
		return nil
	default:
		return r
	}
}

// status is the zero Status while the node is down.
func (m *member) status() (status replication.Status) {
	if r := m.running(); r != nil {
		status, _ = r.probe.Replication()
	}
	return status
}
