package server

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/shoal-cache/shoal/node/internal/conn"
	"github.com/shoal-cache/shoal/replication"
)

// listenTLS gives the rig a TLS port, and returns what connects to it.
func (r *rig) listenTLS() (dial func() *peer) {
	issuer := httptest.NewTLSServer(nil) // only for its certificate
	issuer.Close()
	plain, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(r.t, err)
	r.t.Cleanup(func() { plain.Close() })
	l := conn.ListenTLS(recording{plain, &r.accepted}, &tls.Config{Certificates: issuer.TLS.Certificates})
	r.acceptors.Go(func() { r.accept(l, r.openOrdinary) })
	return func() *peer {
		socket, err := tls.Dial("tcp", plain.Addr().String(), issuer.Client().Transport.(*http.Transport).TLSClientConfig)
		require.NoError(r.t, err)
		r.t.Cleanup(func() { socket.Close() })
		require.NoError(r.t, socket.SetDeadline(time.Now().Add(waitLimit)))
		return &peer{socket, r.t, bufio.NewReader(socket)}
	}
}

// withAndWithoutTLS runs a test twice, on sockets whose buffers are smaller than a large reply.
func withAndWithoutTLS(t *testing.T, test func(t *testing.T, r *rig, dial func() *peer)) {
	for name, port := range map[string]func(*rig) func() *peer{"plain": func(r *rig) func() *peer { return r.dial }, "TLS": (*rig).listenTLS} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			dial := port(r)
			test(t, r, func() *peer {
				p := dial()
				p.quiet()
				require.NoError(t, r.socketOf(p).SetWriteBuffer(64<<10))
				return p
			})
		})
	}
}

func (r *rig) socketOf(p *peer) *net.TCPConn {
	socket, _ := r.accepted.Load(p.LocalAddr().String())
	return socket.(*net.TCPConn)
}

// numbered returns about size bytes, no stretch of which is like any other of any name.
func numbered(name string, size int) string {
	var text strings.Builder
	for i := 0; text.Len() < size; i++ {
		fmt.Fprintf(&text, "%s.%d%s", name, i, filler(i%100))
	}
	return text.String()
}

// Large buffers pass from client to client. None may pass while it is still being read or sent.
func TestLargeValuesOfSlowClientsStayApart(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, r *rig, dial func() *peer) {
		peers := []*peer{dial(), dial(), dial()}
		for _, size := range []int{5_000, 300_000, 290_000, 1_100_000} {
			values := make([]string, len(peers))
			for i, p := range peers {
				key := fmt.Sprint("k", i)
				values[i] = numbered(fmt.Sprint(key, size), size)
				p.write(slices.Concat(encode("SET", key, values[i]), encode("SET", key, values[i])[:size/2]))
				p.expect("OK")
			}
			r.stream.stall()
			before := r.stream.records()
			for i, p := range peers {
				key := fmt.Sprint("k", i)
				p.write(slices.Concat(encode("SET", key, values[i])[size/2:], encode("GET", key), encode("ECHO", key)))
			}
			r.untilRecords(before + len(peers))
			r.stream.settle(replication.Committed, replication.Committed, replication.Committed)
			for i, p := range peers {
				key := fmt.Sprint("k", i)
				p.send("GET " + key)
				for _, want := range []string{"OK", values[i], key, values[i]} {
					require.True(t, p.read() == want, "client %d got a wrong reply in place of one of %d bytes", i, len(want))
				}
			}
		}
	})
}

func TestAClientThatStopsReadingHoldsUpNobody(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, r *rig, dial func() *peer) {
		listener, publisher := dial(), dial()
		listener.check("SUBSCRIBE news", "[subscribe news 1]")
		const messages = 300
		for i := range messages {
			publisher.sendFrame("PUBLISH", "news", numbered(fmt.Sprint(i), 20_000))
			publisher.expect("1")
		}
		require.Positive(t, stateOf(r.Conns.Caller(1)).Unsent, "the socket has not filled")
		for i := range messages {
			require.True(t, listener.read() == "[message news "+numbered(fmt.Sprint(i), 20_000)+"]", "message %d", i)
		}
	})
}

func TestInputDuringAWaitAndBeforeAHangUpIsAnswered(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, r *rig, dial func() *peer) {
		p := dial()
		p.send("BLPOP list 0", "ECHO first")
		r.untilBlocked(1)
		p.sendFrame("ECHO", filler(40_000))
		dial().check("RPUSH list item", "1")
		p.expect("[list item]", "first", filler(40_000))

		p.send("ECHO last")
		require.NoError(t, p.Conn.(interface{ CloseWrite() error }).CloseWrite())
		p.expect("last")
		p.closed()
	})
}

func TestASilentClientIsProbed(t *testing.T) {
	withAndWithoutTLS(t, func(t *testing.T, r *rig, dial func() *peer) {
		raw, err := r.socketOf(dial()).SyscallConn()
		require.NoError(t, err)
		r.until("keepalive is on", func() (on bool) {
			assert.NoError(t, raw.Control(func(fd uintptr) {
				value, _ := unix.GetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_KEEPALIVE)
				on = value != 0
			}))
			return on
		})
	})
}

func TestEverySubscriberOfManyGetsEveryMessage(t *testing.T) {
	r := start(t)
	listeners := make([]*peer, 300) // more than one goroutine writes to
	for i := range listeners {
		listeners[i] = r.dial()
		listeners[i].check("SUBSCRIBE news", "[subscribe news 1]")
	}
	publisher := r.dial()
	for _, message := range []string{"a", "b", "c"} {
		publisher.check("PUBLISH news "+message, "300")
	}
	for _, p := range listeners {
		p.expect("[message news a]", "[message news b]", "[message news c]")
	}
}

// Prefetching looks at a collection before the commands on it have been checked.
func TestAPipelineOnOneLargeCollection(t *testing.T) {
	p := start(t).dial()
	const members = 2000
	for _, database := range []string{"0", "1"} {
		p.check("SELECT "+database, "OK")
		for _, step := range []struct{ command, reply string }{
			{"HSET h f%d v", "1"}, {"HGET h f%d", "v"}, {"HEXISTS h g%d", "0"}, {"HDEL h f%d", "1"},
			{"ZADD z NX 1 m%d", "1"}, {"ZINCRBY z 1 m%d", "2"}, {"SADD s m%d", "1"}, {"SISMEMBER s m%d", "1"},
			{"HGET s m%d", "-WRONGTYPE Operation against a key holding the wrong kind of value"},
			{"ZINCRBY z %d", "-ERR wrong number of arguments for 'zincrby' command"},
		} {
			lines := make([]string, members)
			for i := range lines {
				lines[i] = fmt.Sprintf(step.command, i)
			}
			p.send(lines...)
			for range lines {
				p.expect(step.reply)
			}
		}
	}
}
