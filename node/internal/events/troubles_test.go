package events

import (
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
)

// startPeer runs the gossip of a node that announces a client port, and returns its peer address.
func startPeer(t *testing.T, clientPort int) (*gossip.Gossip, netip.AddrPort) {
	var listener net.Listener
	var socket net.PacketConn
	require.Eventually(t, func() bool { // a port that is free for TCP may be taken for UDP
		var err error
		if listener, err = net.Listen("tcp", "127.0.0.1:0"); err == nil {
			if socket, err = net.ListenPacket("udp", listener.Addr().String()); err != nil {
				listener.Close()
			}
		}
		return err == nil
	}, time.Minute, time.Millisecond)
	addr := netip.MustParseAddrPort(listener.Addr().String())
	g, err := gossip.Open(gossip.Options{IP: "127.0.0.1", Port: clientPort, BusPort: int(addr.Port()), OnChange: func() {}})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, g.Close()) })
	require.NoError(t, g.ServeOn([]net.Listener{listener}, []net.PacketConn{socket}))
	return g, addr
}

func TestOnlyANodeThatStillHasItsAddressReturns(t *testing.T) {
	const oldPort = 7000
	for name, c := range map[string]struct{ newPort, returns int }{
		"a newcomer elsewhere":      {oldPort + 1, 1},
		"a newcomer at its address": {oldPort, 0},
	} {
		t.Run(name, func(t *testing.T) {
			// It stays up on a peer port of its own, so that the newcomer is told that it is alive.
			peer, addr := startPeer(t, oldPort)
			old := peer.Topology().Self()
			require.Eventually(t, func() bool { return time.Now().UnixMilli() > int64(old.Boot) }, time.Minute, time.Millisecond)
			newcomer, _ := startPeer(t, c.newPort)
			newcomer.Meet(addr)
			var seen state.State
			require.Eventually(t, func() bool {
				seen.Topology = newcomer.Topology()
				return seen.Topology.Health(old.ID) == gossip.Alive
			}, time.Minute, time.Millisecond)

			down := eventOf(old, NodeDown, set{}.nextTrouble(absence(old)), time.Now().Add(-time.Second), "")
			found := (&troubles{started: true}).look(&seen, set{}.with([]Event{down}), time.Now(), 0)
			require.Len(t, found.certain, c.returns)
			for _, e := range found.certain {
				assert.Equal(t, NodeUp, e.Kind)
				assert.Equal(t, old.ID, e.NodeID)
			}
		})
	}
}
