package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	caller = Process{Node: "caller", Boot: 1}
	callee = Process{Node: "callee", Boot: 2}
)

// echoServer offers the service "echo" on loopback, and keeps what its hooks are told.
type echoServer struct {
	addr      string
	vetted    chan Process
	inquiries chan Inquiry
	refusals  chan error
}

func serveEcho(t *testing.T, self Process, guard *Guard, verdict Verdict) *echoServer {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	e := &echoServer{addr: l.Addr().String(), vetted: make(chan Process, 8), inquiries: make(chan Inquiry, 8), refusals: make(chan error, 8)}
	s := Server{
		Self: self, Guard: func() *Guard { return guard },
		Route: func(_ context.Context, service, _ string, _ bool) (Handler, error) {
			if service != "echo" {
				return nil, errors.New("no such service")
			}
			return func(conn net.Conn, _ string) {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}, nil
		},
		Vet: func(_ context.Context, p Process, _ net.Addr) (Verdict, error) {
			e.vetted <- p
			return verdict, nil
		},
		OnInquiry: func(q Inquiry) { e.inquiries <- q },
		OnRefusal: func(_ net.Addr, _ string, reason error) { e.refusals <- reason },
	}
	var serving sync.WaitGroup
	serving.Go(func() { s.Serve(t.Context(), l) })
	t.Cleanup(serving.Wait)
	return e
}

func dialerOf(self Process, guard *Guard) Dialer {
	return Dialer{
		Self: self, Guard: func() *Guard { return guard },
		Connect: func(ctx context.Context, _ net.IP, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		},
	}
}

func withSecret(t *testing.T, secret string) *Guard {
	t.Helper()
	guard, err := NewGuard(secret, nil, nil, false)
	require.NoError(t, err)
	return guard
}

// requireEcho sends more than one system call takes, and closes conn.
func requireEcho(t *testing.T, conn net.Conn) {
	t.Helper()
	defer conn.Close()
	sent := bytes.Repeat([]byte("0123456"), 100_000)
	go func() { _, _ = conn.Write(sent) }()
	got := make([]byte, len(sent))
	_, err := io.ReadFull(conn, got)
	require.NoError(t, err)
	require.True(t, bytes.Equal(sent, got))
}

func TestPeersLearnWhoTheOtherIs(t *testing.T) {
	for _, secret := range []string{"", "sesame"} {
		guard := withSecret(t, secret)
		s := serveEcho(t, callee, guard, Verdict{KnownBoot: 7})
		for _, to := range []string{callee.Node, ""} {
			conn, answer, err := dialerOf(caller, guard).Dial(t.Context(), s.addr, to, "echo")
			require.NoError(t, err)
			assert.Equal(t, Answer{callee, Verdict{KnownBoot: 7}}, answer)
			assert.Equal(t, caller, <-s.vetted)
			requireEcho(t, conn)
		}
	}
}

func TestTheFirstReleaseNeitherGetsNorGivesAVerdict(t *testing.T) {
	for _, ends := range [][2]Process{{{Node: "old"}, callee}, {caller, {Node: "old"}}} {
		s := serveEcho(t, ends[1], &Guard{}, Verdict{Twin: "elsewhere"})
		conn, answer, err := dialerOf(ends[0], &Guard{}).Dial(t.Context(), s.addr, "", "echo")
		require.NoError(t, err)
		assert.Equal(t, Answer{Process: ends[1]}, answer)
		requireEcho(t, conn)
	}
}

func TestBothEndsLearnWhyACallIsRefused(t *testing.T) {
	open, sesame, other := &Guard{}, withSecret(t, "sesame"), withSecret(t, "other")
	certificate, err := anonymous()
	require.NoError(t, err)
	untrusted := &Guard{server: certificate, client: &tls.Config{ServerName: "peer"}}
	for name, c := range map[string]struct {
		caller, callee    *Guard
		to, service, want string
	}{
		"another node":    {open, open, "gone", "echo", "another node has"},
		"unknown service": {open, open, "", "chat", "no such service"},
		"no secret":       {open, sesame, "", "echo", "only one of the two nodes has a secret"},
		"wrong secret":    {other, sesame, "", "echo", "different secrets"},
		"no TLS":          {open, untrusted, "", "echo", "tls-cluster"},
		"bad certificate": {untrusted, untrusted, "", "echo", "certificate"},
	} {
		t.Run(name, func(t *testing.T) {
			s := serveEcho(t, callee, c.callee, Verdict{})
			_, _, err := dialerOf(caller, c.caller).Dial(t.Context(), s.addr, c.to, c.service)
			require.ErrorContains(t, err, c.want)
			assert.False(t, Silent(err))
			assert.ErrorContains(t, <-s.refusals, c.want)
			assert.Empty(t, s.vetted, "a caller is vetted only once it has proved itself")
		})
	}
}

func TestAnotherVersionOrProgramIsNamed(t *testing.T) {
	s := serveEcho(t, callee, &Guard{}, Verdict{})
	dial := func() net.Conn {
		conn, err := net.Dial("tcp", s.addr)
		require.NoError(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	conn := dial()
	require.NoError(t, Write(conn, hello{Version: version + 1, Service: "echo"}))
	w, err := Read[welcome](conn, helloLimit)
	require.NoError(t, err)
	assert.Contains(t, w.Refusal, "version 1 of the peer protocol, not 2")
	assert.EqualError(t, <-s.refusals, w.Refusal)

	_, err = io.WriteString(dial(), "PING\r\n")
	require.NoError(t, err)
	assert.ErrorContains(t, <-s.refusals, "does not speak Shoal's peer protocol")
}

func TestATwinIsNotServedEvenIfItIgnoresItsVerdict(t *testing.T) {
	s := serveEcho(t, callee, &Guard{}, Verdict{Twin: "10.0.0.1:7000"})
	_, _, err := dialerOf(caller, &Guard{}).Dial(t.Context(), s.addr, callee.Node, "echo")
	assert.Equal(t, TwinError{Verdict{Twin: "10.0.0.1:7000"}}, err)
	assert.ErrorIs(t, err, syscall.ECONNREFUSED)

	conn, err := net.Dial("tcp", s.addr)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, Write(conn, hello{Version: version, Service: "echo", From: caller.Node, Boot: caller.Boot}))
	_, _ = io.WriteString(conn, "let me in")
	_ = conn.(*net.TCPConn).CloseWrite()
	answer, _ := io.ReadAll(conn)
	assert.NotContains(t, string(answer), "let me in")
}

func TestAnInquiryIsAnsweredAndNotVetted(t *testing.T) {
	s := serveEcho(t, callee, &Guard{}, Verdict{})
	inquiry := Inquiry{KnownBoot: 2, Twin: "10.0.1.1"}
	found, err := dialerOf(caller, &Guard{}).Inquire(t.Context(), s.addr, callee.Node, "echo", inquiry)
	require.NoError(t, err)
	assert.Equal(t, callee, found)
	assert.Equal(t, inquiry, <-s.inquiries)
	assert.Empty(t, s.vetted)
}

func TestACallToASilentPortEndsWithItsContext(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	ctx, cancel := context.WithCancel(t.Context())
	go func() {
		defer cancel()
		if conn, err := l.Accept(); err == nil {
			context.AfterFunc(t.Context(), func() { conn.Close() })
			_, _ = Read[hello](conn, helloLimit)
		}
	}()
	_, _, err = dialerOf(caller, &Guard{}).Dial(ctx, l.Addr().String(), "", "echo")
	assert.ErrorIs(t, err, context.Canceled)
}

func TestSilenceIsToldFromARefusal(t *testing.T) {
	for _, err := range []error{io.EOF, context.DeadlineExceeded, os.ErrDeadlineExceeded, &net.OpError{Err: syscall.ECONNREFUSED}} {
		assert.True(t, Silent(err), err)
	}
	assert.False(t, Silent(refusal("no")))
	assert.ErrorIs(t, refusal("no"), syscall.ECONNREFUSED)
}

func TestReadRefusesLongAndCutMessages(t *testing.T) {
	var wire bytes.Buffer
	require.NoError(t, Write(&wire, "message"))
	_, err := Read[string](bytes.NewReader(wire.Bytes()), 4)
	assert.ErrorContains(t, err, "over the limit")
	_, err = Read[string](bytes.NewReader(wire.Bytes()[:wire.Len()-1]), 100)
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
}

func TestPacketsOpenOnlyForPeers(t *testing.T) {
	near, far := &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}, &net.UDPAddr{IP: net.IPv4(10, 0, 0, 1)}
	sesame, probe := withSecret(t, "sesame"), []byte("a probe")
	sealed := sesame.Seal(probe)[0]
	assert.NotContains(t, string(sealed), string(probe))
	assert.Equal(t, probe, sesame.Open(sealed, far))
	assert.Nil(t, sesame.Open(probe, near))
	assert.Nil(t, withSecret(t, "other").Open(sealed, near))

	protected := &Guard{localOnly: true}
	assert.Equal(t, probe, protected.Open(probe, near))
	assert.Nil(t, protected.Open(probe, far))
	assert.Empty(t, protected.refusal(hello{}, &net.TCPAddr{IP: near.IP}))
	assert.Contains(t, protected.refusal(hello{}, &net.TCPAddr{IP: far.IP}), "loopback only")
}
