package server

import (
	"bytes"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/dispatch"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/reply"
	"github.com/shoal-cache/shoal/replication"
)

// inProcess is a caller with no socket, such as a proxy would be.
type inProcess struct {
	caller.Link // what these commands do not need
	session     *dispatch.Session
	pushed      chan string
}

func (r *rig) inProcess() *inProcess {
	p := &inProcess{pushed: make(chan string, 1)}
	p.session = r.dispatcher.NewSession(1000, p)
	r.t.Cleanup(p.session.Close)
	return p
}

func (p *inProcess) Push(message []byte, _ gate.Stream, _ uint64) { p.pushed <- string(message) }
func (*inProcess) HungUp() bool                                   { return false }

// RemoteAddr is for the slow log, which any command may enter on a loaded machine.
func (*inProcess) RemoteAddr() net.Addr { return new(net.TCPAddr) }

func (p *inProcess) run(t *testing.T, lines ...string) *reply.Buffer {
	for _, line := range lines {
		require.NoError(t, p.session.Queue(bytes.Fields([]byte(line))))
	}
	out := new(reply.Buffer)
	for p.session.Pending() {
		if wait := p.session.Run(time.Now(), out); wait != nil {
			wait.Sleep(t.Context())
			wait.Then(t.Context())
		}
	}
	return out
}

func TestACallerNeedsNoSocket(t *testing.T) {
	r := start(t, "--cluster-enabled", "yes")
	p := r.inProcess()
	out := p.run(t, "MULTI", "SET k v", "GET k", "EXEC", "BLPOP none 0.001")
	assert.Equal(t, "+OK\r\n+QUEUED\r\n+QUEUED\r\n*2\r\n+OK\r\n$1\r\nv\r\n*-1\r\n", string(out.Buf))

	r.stream.stall()
	out = p.run(t, "PING", "SET k w")
	assert.Equal(t, len("+PONG\r\n"), out.Ready(), "the write is held")
	r.stream.settle(replication.Unknown)
	out.Release(gate.Stream.Fate, r.dispatcher)
	assert.Equal(t, "+PONG\r\n-"+errUnknownFate+"\r\n", string(out.Buf[:out.Ready()]))

	r.publish(gate.Replica, allSlots())
	assert.Equal(t, movedK+"\r\n", string(p.run(t, "GET k").Buf))
}

func TestACallerWithNoSocketGetsPushes(t *testing.T) {
	r := start(t)
	p := r.inProcess()
	p.run(t, "HELLO 3", "CLIENT TRACKING ON", "GET k")
	r.dial().check("SET k v", "OK")
	assert.Equal(t, ">2\r\n$10\r\ninvalidate\r\n*1\r\n$1\r\nk\r\n", <-p.pushed)
}
