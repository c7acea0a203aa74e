package link

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"
)

// Handler serves a connection from a node, and closes it.
type Handler func(conn net.Conn, from string)

// Server accepts connections for one node.
type Server struct {
	Self  Process
	Guard func() *Guard
	// Route returns the handler for a caller's service, or the reason to refuse it.
	Route func(ctx context.Context, service, from string, named bool) (Handler, error)
	// Vet judges a caller that has passed the Guard. If it cannot, the call is dropped.
	Vet func(ctx context.Context, caller Process, addr net.Addr) (Verdict, error)
	// OnInquiry is told of each Inquiry from a caller that has passed the Guard.
	OnInquiry func(Inquiry)
	// OnRefusal is told why a caller was turned away, unless Vet did it. The caller's id is unproven.
	OnRefusal func(addr net.Addr, from string, reason error)
}

// Serve accepts until ctx ends, and then closes the listener.
func (s Server) Serve(ctx context.Context, l net.Listener) {
	var greeting sync.WaitGroup
	defer greeting.Wait()
	room := make(chan struct{}, maxGreetings)
	defer context.AfterFunc(ctx, func() { _ = l.Close() })()
	for {
		conn, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors, for now
			continue
		}
		select {
		case room <- struct{}{}:
		default:
			_ = conn.Close()
			continue
		}
		greeting.Go(func() {
			defer func() { <-room }()
			if serve := s.greet(ctx, quicken(conn)); serve != nil {
				go serve()
			} else {
				_ = conn.Close()
			}
		})
	}
}

// greet returns what serves a caller, or nil if there is nothing more to say to it.
func (s Server) greet(ctx context.Context, conn net.Conn) (serve func()) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	h, err := readGreeting[hello](conn)
	if err == nil {
		serve, err = s.answer(ctx, conn, h)
	}
	expected := h.Tentative && isMismatch(err)
	if err != nil && !Silent(err) && !expected {
		s.OnRefusal(conn.RemoteAddr(), h.From, err)
	}
	return serve
}

func (s Server) answer(ctx context.Context, conn net.Conn, h hello) (serve func(), err error) {
	guards, w := s.Guard().suiting(h), welcome{Node: s.Self.Node, Boot: s.Self.Boot}
	handle, err := s.admit(ctx, guards[0], h, conn.RemoteAddr())
	if err != nil {
		if !Silent(err) {
			w.Refusal = err.Error()
			_ = Write(conn, w)
		}
		return nil, err
	}
	if err := Write(conn, w); err != nil {
		return nil, err
	}
	secured, err := secureAnswer(ctx, guards, conn, h, s.Self.Node)
	if err != nil {
		return nil, err
	}
	if h.Inquiry != nil {
		s.OnInquiry(*h.Inquiry)
		return nil, nil
	}
	if hasVerdict(h, w) {
		verdict, err := s.Vet(ctx, Process{Node: h.From, Boot: h.Boot}, conn.RemoteAddr())
		if err != nil {
			return nil, err
		}
		if err := Write(secured, verdict); err != nil || verdict.Twin != "" {
			return nil, err
		}
	}
	return func() { handle(secured, h.From) }, nil
}

// admit returns the handler for a hello, or the reason to refuse it before any proof.
func (s Server) admit(ctx context.Context, guard *Guard, h hello, addr net.Addr) (Handler, error) {
	if h.Version != version {
		return nil, fmt.Errorf("this node speaks version %d of the peer protocol, not %d", version, h.Version)
	}
	if reason := guard.refusal(h, addr); reason != "" {
		return nil, errors.New(reason)
	}
	if h.To != "" && h.To != s.Self.Node {
		return nil, errors.New("another node has this address now, and the caller wants the one before")
	}
	return s.Route(ctx, h.Service, h.From, h.To != "")
}
