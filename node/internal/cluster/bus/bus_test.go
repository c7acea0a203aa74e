package bus

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"net/netip"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/internal/local"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/sim/simnet"
)

const peerPort = 17000

// withThreeNodes runs a scenario in virtual time, on nodes that have met. Each is in a shard of its own.
func withThreeNodes(t *testing.T, scenario func(t *testing.T, a, b, c *Bus)) {
	synctest.Test(t, func(t *testing.T) {
		t.Cleanup(func() { time.Sleep(time.Minute) }) // memberlist's goroutines end with their timers
		network := simnet.New(time.Millisecond, rand.New(rand.NewPCG(1, 1)))
		first := netip.MustParseAddr("10.0.0.1")
		a, b, c := startNode(t, network, first), startNode(t, network, first.Next()), startNode(t, network, first.Next().Next())
		b.node.Gossip.Meet(netip.AddrPortFrom(first, peerPort))
		c.node.Gossip.Meet(netip.AddrPortFrom(first, peerPort))
		require.Eventually(t, func() bool { return len(a.Others()) == 2 }, time.Minute, 10*time.Millisecond)
		scenario(t, a, b, c)
	})
}

func startNode(t *testing.T, network *simnet.Network, ip netip.Addr) *Bus {
	t.Helper()
	network.Power(ip, true)
	host, logger := network.Attach(ip.String(), ip), slog.New(slog.DiscardHandler)
	g, err := gossip.Open(gossip.Options{IP: ip.String(), Port: 7000, BusPort: peerPort, Network: host, Logger: logger, OnChange: func() {}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, g.Close()) })
	g.Update(func(n *gossip.Node) { n.Shard = n.ID }, nil)

	addr := fmt.Sprintf("%s:%d", ip, peerPort)
	listener, err := host.Listen("tcp", addr)
	require.NoError(t, err)
	socket, err := host.ListenPacket("udp", addr)
	require.NoError(t, err)
	require.NoError(t, g.ServeOn([]net.Listener{listener}, []net.PacketConn{socket}))
	return New(local.New(t.Context(), g, state.Options{}, nil, logger))
}

func double(n int) int { return 2 * n }

// neverAnswer reads until the asker hangs up.
func neverAnswer(conn net.Conn) {
	defer conn.Close()
	_, _ = io.Copy(io.Discard, conn)
}

func TestANodeThatLacksAServiceRefusesAtOnce(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, a, b, c *Bus) {
		Answer(b, "double", double)
		began := time.Now()

		_, err := Ask[int](t.Context(), a, c.node.ID(), "double", 21)
		require.ErrorContains(t, err, "does not offer")
		assert.Equal(t, []From[int]{{b.node.ID(), b.node.ID(), 42}}, AskAll[int](t.Context(), a, "double", 21))
		assert.Less(t, time.Since(began), answerTimeout)
	})
}

func TestFieldsOfANewerVersionAreIgnored(t *testing.T) {
	type older struct{ N int }
	type newer struct{ N, Added int }
	withThreeNodes(t, func(t *testing.T, a, b, c *Bus) {
		Answer(b, "echo", func(request older) older { return request })
		Answer(c, "echo", func(request newer) newer { return newer{request.N, 2} })

		fromOlder, err := Ask[newer](t.Context(), a, b.node.ID(), "echo", newer{1, 2})
		require.NoError(t, err)
		assert.Equal(t, newer{N: 1}, fromOlder)

		fromNewer, err := Ask[older](t.Context(), a, c.node.ID(), "echo", older{1})
		require.NoError(t, err)
		assert.Equal(t, older{1}, fromNewer)
	})
}

func TestASilentPeerIsGivenUp(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, a, b, c *Bus) {
		Answer(b, "double", double)
		c.Handle("double", neverAnswer)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := Ask[int](ctx, a, c.node.ID(), "double", 21)
		require.ErrorIs(t, err, context.DeadlineExceeded)

		began := time.Now()
		assert.Equal(t, []From[int]{{b.node.ID(), b.node.ID(), 42}}, AskAll[int](t.Context(), a, "double", 21))
		assert.Equal(t, answerTimeout, time.Since(began))
	})
}

func TestASilentAskerIsHungUpOn(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, a, b, _ *Bus) {
		Answer(b, "double", double)
		conn, err := a.Dial(t.Context(), b.node.ID(), "double")
		require.NoError(t, err)
		defer conn.Close()

		require.NoError(t, conn.SetDeadline(time.Now().Add(2*answerTimeout)))
		_, err = conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestABadRequestGetsNoReply(t *testing.T) {
	withThreeNodes(t, func(t *testing.T, a, b, _ *Bus) {
		Answer(b, "double", double)
		_, err := Ask[int](t.Context(), a, b.node.ID(), "double", "no number")
		require.ErrorIs(t, err, io.EOF)
	})
}

func TestAMessageOverTheLimitIsNotRead(t *testing.T) {
	_, err := read[int](strings.NewReader(strings.Repeat(" ", maxMessage) + "1\n"))
	require.Error(t, err)
}
