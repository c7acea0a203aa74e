package gossip

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Network is how a Gossip reaches its peers.
type Network interface {
	// Dial opens a TCP connection, from source unless that is nil.
	Dial(ctx context.Context, source net.IP, addr string) (net.Conn, error)
	// ListenPacket opens a UDP socket.
	ListenPacket(network, addr string) (net.PacketConn, error)
	// Lookup returns the addresses of a host.
	Lookup(ctx context.Context, host string) ([]netip.Addr, error)
}

// Storage holds a Gossip's file.
type Storage interface {
	ReadFile(path string) ([]byte, error)
	// ReplaceFile returns once data would survive a power cut. A crash leaves the old file or the new.
	ReplaceFile(path string, data []byte) error
}

// system is the operating system's Network and Storage.
type system struct{}

func (system) Dial(ctx context.Context, source net.IP, addr string) (net.Conn, error) {
	var dialer net.Dialer
	if source != nil {
		dialer.LocalAddr = &net.TCPAddr{IP: source}
	}
	return dialer.DialContext(ctx, "tcp", addr)
}

func (system) ListenPacket(network, addr string) (net.PacketConn, error) {
	return net.ListenPacket(network, addr)
}

func (system) Lookup(ctx context.Context, host string) ([]netip.Addr, error) {
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

func (system) ReadFile(path string) ([]byte, error) { return os.ReadFile(path) }

func (system) ReplaceFile(path string, data []byte) error {
	if err := renameio.WriteFile(path, data, 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	dir, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
