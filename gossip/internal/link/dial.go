package link

import (
	"context"
	"fmt"
	"net"
)

// Dialer opens connections for one node.
type Dialer struct {
	Self   Process
	Source net.IP // nil for any
	Guard  func() *Guard
	// Connect opens a TCP connection.
	Connect func(ctx context.Context, source net.IP, addr string) (net.Conn, error)
}

// Answer is who took a call, and what it makes of the caller.
type Answer struct {
	Process
	Verdict
}

// Dial connects to a service of node to, or of any node if that is empty. A refusal
// is syscall.ECONNREFUSED, as when nothing listens.
func (d Dialer) Dial(ctx context.Context, addr, to, service string) (net.Conn, Answer, error) {
	return d.call(ctx, addr, hello{Service: service, To: to})
}

// Inquire returns the process that answers as node to at addr. The first release
// knows no inquiries, and takes this for a call to the service.
func (d Dialer) Inquire(ctx context.Context, addr, to, service string, inquiry Inquiry) (Process, error) {
	conn, answer, err := d.call(ctx, addr, hello{Service: service, To: to, Inquiry: &inquiry})
	if err == nil {
		_ = conn.Close()
	}
	return answer.Process, err
}

// ConfirmSecret returns nil if the latest secret of node to is that of this one.
func (d Dialer) ConfirmSecret(ctx context.Context, addr, to, service string) error {
	conn, _, err := d.callWith(ctx, d.Guard(), addr, hello{Service: service, To: to, Tentative: true, Latest: true})
	if err == nil {
		_ = conn.Close()
	}
	return err
}

func (d Dialer) call(ctx context.Context, addr string, h hello) (conn net.Conn, answer Answer, err error) {
	guards := d.Guard().all()
	for i, guard := range guards {
		h.Tentative = i < len(guards)-1
		if conn, answer, err = d.callWith(ctx, guard, addr, h); !isMismatch(err) {
			break
		}
	}
	return conn, answer, err
}

func (d Dialer) callWith(ctx context.Context, guard *Guard, addr string, h hello) (net.Conn, Answer, error) {
	conn, err := d.Connect(ctx, d.Source, addr)
	if err != nil {
		return nil, Answer{}, err
	}
	keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
	secured, answer, err := d.greet(ctx, guard, quicken(conn), h)
	if !keep() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, Answer{}, err
	}
	return secured, answer, nil
}

func (d Dialer) greet(ctx context.Context, guard *Guard, conn net.Conn, h hello) (net.Conn, Answer, error) {
	h.Version, h.From, h.Boot = version, d.Self.Node, d.Self.Boot
	h.TLS, h.Secret = guard.server != nil, guard.key != nil
	if err := Write(conn, h); err != nil {
		return nil, Answer{}, err
	}
	w, err := readGreeting[welcome](conn)
	switch {
	case err != nil:
		return nil, Answer{}, err
	case h.To != "" && w.Node != h.To:
		return nil, Answer{}, refusal(fmt.Sprintf("another node has the address %s now, with the id %.40s", conn.RemoteAddr(), w.Node))
	case w.Refusal != "":
		return nil, Answer{}, refusal(fmt.Sprintf("refused by %s: %s", conn.RemoteAddr(), w.Refusal))
	}
	if conn, err = guard.secureCall(ctx, conn, h, w.Node); err != nil {
		return nil, Answer{}, err
	}
	answer := Answer{Process: Process{Node: w.Node, Boot: w.Boot}}
	if !hasVerdict(h, w) {
		return conn, answer, nil
	}
	if answer.Verdict, err = Read[Verdict](conn, helloLimit); err != nil {
		return nil, Answer{}, err
	}
	if answer.Twin != "" {
		return nil, Answer{}, TwinError{answer.Verdict}
	}
	return conn, answer, nil
}

// hasVerdict reports whether a Verdict follows a greeting.
func hasVerdict(h hello, w welcome) bool { return h.Boot != 0 && w.Boot != 0 && h.Inquiry == nil }
