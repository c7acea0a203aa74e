package server

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"time"

	"github.com/shoal-cache/shoal/node/internal/caller"
	"github.com/shoal-cache/shoal/node/internal/conn"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/mux"
)

const (
	// acceptBackoff is the pause after a failed accept, such as for want of descriptors.
	acceptBackoff = 50 * time.Millisecond
	// handshakeLimit is how long a client has for its TLS handshake.
	handshakeLimit = 10 * time.Second
)

func (s *Server) accept(l net.Listener, open conn.Opener) {
	listening, stop := context.WithCancel(context.Background())
	defer stop()
	failing := false
	for {
		socket, err := l.Accept()
		switch secure, isTLS := socket.(*tls.Conn); {
		case errors.Is(err, net.ErrClosed):
			return
		case err == nil && !s.opts.Descriptors.Take():
			s.turnAway(socket)
		case isTLS:
			s.greet(listening, secure, open)
		case err == nil:
			s.admit(socket, open)
		default:
			if !failing {
				s.opts.Logger.Warn("cannot accept clients", "err", err)
			}
			time.Sleep(acceptBackoff)
		}
		failing = err != nil
	}
}

// greet admits a client once its handshake is done. As many may be shaking hands as may be connected.
func (s *Server) greet(ctx context.Context, socket *tls.Conn, open conn.Opener) {
	if s.greeting.Add(1) > int64(s.opts.Config.Current().MaxClients) {
		s.greeting.Add(-1)
		s.turnAway(socket)
		s.opts.Descriptors.Return()
		return
	}
	s.acceptors.Go(func() {
		defer s.greeting.Add(-1)
		ctx, cancel := context.WithTimeout(ctx, handshakeLimit)
		defer cancel()
		if err := socket.HandshakeContext(ctx); err != nil {
			s.opts.Logger.Debug("a TLS handshake failed", "client", socket.RemoteAddr().String(), "error", err)
			socket.Close()
			s.opts.Descriptors.Return()
			return
		}
		s.admit(socket, open)
	})
}

func (s *Server) openOrdinary(id int64, link caller.Link) conn.Session {
	return s.dispatcher.NewSession(id, link)
}

func (s *Server) openProxied(id int64, link caller.Link) conn.Session {
	if s.proxy != nil {
		return s.proxy.NewSession(id, link)
	}
	session := s.dispatcher.NewSession(id, link) // a standalone node needs no proxy to look like one
	session.Caller().Proxied = true
	return session
}

// admitForwarded starts to serve the client of an entry node.
func (s *Server) admitForwarded(stream *mux.Stream) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.stop:
		_, _ = stream.WriteNow([]byte(forward.Farewell)) // without it the entry node assumes the worst
		stream.Close()
	default:
		s.serving.Go(s.Conns.AddForwarded(stream).Serve)
	}
}

const (
	errMaxClients = "ERR max number of clients reached"
	errProtected  = "DENIED Shoal is running in protected mode: the default user has no password, so it accepts clients only " +
		"from loopback. Set requirepass or, if every host that can reach this port is trusted, protected-mode no."
)

// admit starts to serve a new client, or tells it why not.
func (s *Server) admit(socket net.Conn, open conn.Opener) {
	cfg := s.opts.Config.Current()
	refusal := errProtected
	if !cfg.ProtectedMode || isLocal(socket.RemoteAddr()) || s.Auth.NeedsPassword() {
		if c := s.Conns.Add(socket, open); c != nil {
			s.serving.Go(func() {
				c.Serve()
				s.opts.Descriptors.Return()
			})
			return
		}
		refusal = errMaxClients
	}
	s.refuseClient(socket, refusal)
	s.opts.Descriptors.Return()
}

// turnAway closes a new socket at once. A TLS client is not told why, which would take a handshake.
func (s *Server) turnAway(socket net.Conn) {
	if _, isTLS := socket.(*tls.Conn); !isTLS {
		s.refuseClient(socket, errMaxClients)
		return
	}
	s.stats.RejectedConns.Add(1)
	socket.Close()
}

func (s *Server) refuseClient(socket net.Conn, refusal string) {
	s.stats.RejectedConns.Add(1)
	socket.SetWriteDeadline(time.Now().Add(acceptBackoff))
	_, _ = socket.Write([]byte("-" + refusal + "\r\n")) // the client is turned away whether it hears or not
	socket.Close()
}

func isLocal(addr net.Addr) bool {
	tcp, ok := addr.(*net.TCPAddr)
	return !ok || tcp.IP.IsLoopback()
}
