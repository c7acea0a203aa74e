// Package link shares one TCP port among all that peers say to each other.
//
// A connection opens with a hello that names the version, the service, the
// caller and the node that it wants. Another node at that address refuses it,
// so a recycled address is never mistaken for its old owner.
package link

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"syscall"
	"time"
)

const (
	version = 1
	// These bound what strangers can cost.
	maxGreetings = 4096
	helloLimit   = 1 << 10
	helloTimeout = 5 * time.Second
)

type hello struct {
	Version int    `json:"shoal"`
	Service string `json:"service"`
	From    string `json:"from"`
	To      string `json:"to,omitempty"` // empty for whoever is there
	TLS     bool   `json:"tls,omitempty"`
	Secret  bool   `json:"secret,omitempty"`
}

type welcome struct {
	Node    string `json:"node"`
	Refusal string `json:"refusal,omitempty"`
}

// Write sends v as JSON behind its length.
func Write[T any](w io.Writer, v T) error {
	body, err := json.Marshal(v)
	if err != nil {
		return err
	}
	_, err = w.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...))
	return err
}

// Read reads what Write sent, if it is no longer than limit.
func Read[T any](r io.Reader, limit int64) (v T, err error) {
	var size uint32
	if err := binary.Read(r, binary.BigEndian, &size); err != nil {
		return v, err
	}
	if int64(size) > limit {
		return v, fmt.Errorf("a message of %d bytes is over the limit of %d", size, limit)
	}
	body, err := io.ReadAll(io.LimitReader(r, int64(size)))
	if err != nil {
		return v, err
	}
	return v, json.Unmarshal(body, &v)
}

// Dialer opens connections for one node.
type Dialer struct {
	Self   string
	Source net.IP // nil for any
	Guard  func() *Guard
	// Connect opens a TCP connection.
	Connect func(ctx context.Context, source net.IP, addr string) (net.Conn, error)
}

// Dial connects to a service of node to, and returns the id of the node that
// answered. A refusal is syscall.ECONNREFUSED, as when nothing listens.
func (d Dialer) Dial(ctx context.Context, addr, to, service string) (net.Conn, string, error) {
	conn, err := d.Connect(ctx, d.Source, addr)
	if err != nil {
		return nil, "", err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, node, err := d.greet(ctx, quicken(conn), to, service)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, "", err
	}
	return secured, node, nil
}

func (d Dialer) greet(ctx context.Context, conn net.Conn, to, service string) (net.Conn, string, error) {
	guard := d.Guard()
	h := hello{Version: version, Service: service, From: d.Self, To: to, TLS: guard.server != nil, Secret: guard.key != nil}
	if err := Write(conn, h); err != nil {
		return nil, "", err
	}
	w, err := Read[welcome](conn, helloLimit)
	switch {
	case err != nil:
		return nil, "", err
	case w.Refusal != "":
		return nil, "", fmt.Errorf("%w by %s: %s", syscall.ECONNREFUSED, conn.RemoteAddr(), w.Refusal)
	case to != "" && w.Node != to:
		return nil, "", fmt.Errorf("%w: another node answers at %s", syscall.ECONNREFUSED, conn.RemoteAddr())
	}
	conn, err = guard.secure(ctx, conn, h, w.Node, true)
	return conn, w.Node, err
}

// Handler serves a connection from a node, and closes it.
type Handler func(conn net.Conn, from string)

// Server accepts connections for one node.
type Server struct {
	Self  string
	Guard func() *Guard
	// Route returns the handler for a caller's service, or nil to refuse.
	Route func(service, from string, named bool) Handler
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

// greet returns what serves a caller, or nil if it is refused.
func (s Server) greet(ctx context.Context, conn net.Conn) (serve func()) {
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	h, err := Read[hello](conn, helloLimit)
	if err != nil {
		return nil
	}
	guard, handle := s.Guard(), s.Route(h.Service, h.From, h.To != "")
	w := welcome{Node: s.Self, Refusal: guard.refusal(h, conn.RemoteAddr())}
	switch {
	case h.Version != version:
		w.Refusal = fmt.Sprintf("this node speaks version %d of the peer protocol, not %d", version, h.Version)
	case w.Refusal != "":
	case h.To != "" && h.To != s.Self:
		w.Refusal = "another node has this address now"
	case handle == nil:
		w.Refusal = "this node does not offer that to the caller"
	}
	if Write(conn, w) != nil || w.Refusal != "" {
		return nil
	}
	secured, err := guard.secure(ctx, conn, h, s.Self, false)
	if err != nil {
		return nil
	}
	return func() { handle(secured, h.From) }
}
