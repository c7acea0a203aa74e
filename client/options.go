package client

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/client/internal/resp"
)

const (
	defaultTimeout        = 5 * time.Second
	defaultLocalCopyTTL   = 2 * time.Second
	defaultLocalCopyBytes = 32 << 20
	maxCopies             = 16
)

// Options configures a [Client]. Only Addrs is required.
type Options struct {
	// Addrs are "host:port" addresses of nodes. One is enough to find the rest.
	Addrs []string

	// Username and Password authenticate every connection. The username may be
	// left out.
	Username, Password string

	// Database is the number of the database to use. One other than 0 needs a standalone
	// server, or the proxy ports of a cluster as Addrs. Give several, to outlast a node.
	Database int

	// TLS, if not nil, encrypts every connection. Without a ServerName, a node's
	// certificate must match the address that the node announces.
	TLS *tls.Config

	// Dial, if not nil, opens connections in place of a [net.Dialer].
	Dial func(ctx context.Context, network, addr string) (net.Conn, error)

	// Name is what CLIENT LIST shows for this client's connections.
	Name string

	// Timeout is how long a command is retried, and how long a node may stay
	// silent while it owes a reply. A context can end a call sooner. The default
	// is 5 s.
	Timeout time.Duration

	// ReadFromReplicas sends reads to replicas, which may lag. For two seconds
	// after this client writes to a slot, it reads that slot from the master.
	ReadFromReplicas bool

	// DisableLocalCopies makes every read go to a server. To do that for one
	// call, see [WithoutLocalCopies].
	DisableLocalCopies bool

	// LocalCopyTTL is the longest that a hot key's local copy is used, and so the
	// most that it can lag if an invalidation is lost. The default is 2 s.
	LocalCopyTTL time.Duration

	// LocalCopyBytes bounds the memory of local copies. The default is 32 MiB.
	LocalCopyBytes int64

	// Copies names keys to keep on several shards, each with its number of
	// copies, from 1 to 16. Every client that writes such a key must have the
	// same entry for it. See [Client.CopyKeys].
	Copies map[string]int

	// SetJitter shortens each TTL given to Set and MSet by a random part of
	// itself, up to this fraction, so that keys written together do not expire
	// together. It is at least 0, the default, and less than 1.
	SetJitter float64

	// OnEvent, if not nil, is told of every finished call, on the goroutine that
	// made it. It must be quick and safe for concurrent use.
	OnEvent func(Event)
}

// normalized checks the options and fills in the defaults.
func (o Options) normalized() (Options, error) {
	if err := o.check(); err != nil {
		return o, err
	}
	addrs := make([]string, len(o.Addrs))
	for i, addr := range o.Addrs {
		addrs[i] = strings.TrimSpace(addr)
		if strings.ContainsAny(addr, "@/") { // not quoted, since it may hold a password
			return o, fmt.Errorf("shoal: Options.Addrs[%d] is not host:port; for a URL, use ParseURL", i)
		}
		_, port, _ := net.SplitHostPort(addrs[i])
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
			return o, fmt.Errorf("shoal: Options.Addrs: %q is not host:port", addr)
		}
	}
	o.Addrs, o.Copies, o.TLS = addrs, maps.Clone(o.Copies), o.TLS.Clone()
	o.Timeout = cmp.Or(o.Timeout, defaultTimeout)
	o.LocalCopyTTL = cmp.Or(o.LocalCopyTTL, defaultLocalCopyTTL)
	o.LocalCopyBytes = cmp.Or(o.LocalCopyBytes, defaultLocalCopyBytes)
	if o.Dial == nil {
		o.Dial = new(net.Dialer).DialContext
	}
	return o, nil
}

func (o Options) check() error {
	switch {
	case len(o.Addrs) == 0:
		return errors.New("shoal: Options.Addrs is empty")
	case o.Database < 0:
		return errors.New("shoal: Options.Database is negative")
	case o.Timeout < 0:
		return errors.New("shoal: Options.Timeout is negative")
	case o.LocalCopyTTL < 0:
		return errors.New("shoal: Options.LocalCopyTTL is negative")
	case o.LocalCopyBytes < 0:
		return errors.New("shoal: Options.LocalCopyBytes is negative")
	case !isFraction(o.SetJitter):
		return errors.New("shoal: Options.SetJitter must be at least 0 and less than 1")
	case strings.ContainsFunc(o.Name, func(r rune) bool { return r <= ' ' || r > '~' }):
		return errors.New("shoal: Options.Name must be printable ASCII without spaces")
	}
	for key, n := range o.Copies {
		if n < 1 || n > maxCopies {
			return fmt.Errorf("shoal: Options.Copies[%q] must be from 1 to %d", key, maxCopies)
		}
	}
	return nil
}

func isFraction(f float64) bool { return f >= 0 && f < 1 }

func (o Options) dial(ctx context.Context, addr string) (net.Conn, error) {
	conn, err := o.Dial(ctx, "tcp", addr)
	if err != nil || o.TLS == nil {
		return conn, err
	}
	config := o.TLS.Clone()
	if config.ServerName == "" {
		config.ServerName, _, _ = net.SplitHostPort(addr)
	}
	return tls.Client(conn, config), nil
}

func (o Options) greeting() [][]byte {
	hello := []string{"HELLO", "3"}
	if o.Username != "" || o.Password != "" {
		hello = append(hello, "AUTH", cmp.Or(o.Username, "default"), o.Password)
	}
	if o.Name != "" {
		hello = append(hello, "SETNAME", o.Name)
	}
	greeting := [][]byte{resp.Command(hello...)}
	if o.Database != 0 {
		greeting = append(greeting, resp.Command("SELECT", strconv.Itoa(o.Database)))
	}
	greeting = append(greeting, resp.Command("CLIENT", "SETINFO", "LIB-NAME", "shoal-go"))
	if o.ReadFromReplicas {
		greeting = append(greeting, resp.Command("READONLY"))
	}
	if !o.DisableLocalCopies {
		greeting = append(greeting, resp.Command("CLIENT", "TRACKING", "ON", "OPTIN"))
	}
	return greeting
}
