package harness

import (
	"io"
	"math/rand/v2"
	"net"
	"strconv"
)

// BusOffset is how far above its client port a node talks to its peers.
const BusOffset = 10000

// Client ports lie in [firstPort, firstPort+BusOffset), so they never meet bus ports,
// and both stay below the ephemeral range, where any dial could take one.
const (
	firstPort    = 12000
	portAttempts = 200
	localhost    = "127.0.0.1"
)

// Ports reserves n consecutive client ports and their bus ports until the test ends,
// and returns the first.
func Ports(t T, n int) int {
	t.Helper()
	for range portAttempts {
		first := firstPort + rand.IntN(BusOffset-n)
		var held []io.Closer
		release := func() {
			for _, c := range held {
				c.Close()
			}
		}
		for port := first; port < first+n; port++ {
			if reservation, ok := reserve(port); ok {
				held = append(held, reservation)
			}
		}
		if len(held) == n {
			t.Cleanup(release)
			return first
		}
		release()
	}
	t.Fatalf("found no %d free ports in a row", n)
	return 0
}

// reserve binds the client port's UDP twin, which no server uses. That keeps other runs
// away while a node is down, and ends with this process however it dies.
func reserve(port int) (io.Closer, bool) {
	reservation, err := net.ListenPacket("udp", hostPort(localhost, port))
	if err != nil {
		return nil, false
	}
	if Listening(port) || Listening(port+BusOffset) {
		reservation.Close()
		return nil, false
	}
	return reservation, true
}

// Listening reports whether a TCP port of 127.0.0.1 is taken.
func Listening(port int) bool {
	// A probe of our own that bound the port could linger in a child between fork and exec.
	forkLock.RLock()
	defer forkLock.RUnlock()
	l, err := net.Listen("tcp", hostPort(localhost, port))
	if err != nil {
		return true
	}
	l.Close()
	return false
}

func hostPort(ip string, port int) string {
	return net.JoinHostPort(ip, strconv.Itoa(port))
}

// HostIP returns the address of the i-th pretended host, counted from 0.
func HostIP(t T, i int) string {
	t.Helper()
	NeedLinux(t, "loopback addresses other than 127.0.0.1")
	return "127.0.1." + strconv.Itoa(i+1)
}
