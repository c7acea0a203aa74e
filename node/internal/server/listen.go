package server

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
	"syscall"

	"github.com/shoal-cache/shoal/node/internal/platform"
)

// Listen opens port on each address of a bind directive. For port 0 it opens the
// same free port on all. A nil network is the operating system's.
func Listen(on platform.Network, bind []string, port int) ([]net.Listener, error) {
	var listeners []net.Listener
	for _, address := range bind {
		host, optional := strings.CutPrefix(address, "-")
		l, err := listen(on, host, port)
		if err == nil {
			listeners = append(listeners, l)
			port = l.Addr().(*net.TCPAddr).Port
			continue
		}
		if optional && (errors.Is(err, syscall.EADDRNOTAVAIL) || errors.Is(err, syscall.EAFNOSUPPORT)) {
			continue
		}
		for _, l := range listeners {
			l.Close()
		}
		if errors.Is(err, syscall.EADDRINUSE) {
			return nil, fmt.Errorf("port %d is taken: stop the program that uses it, or choose another with --port (%w)", port, err)
		}
		return nil, err
	}
	if len(listeners) == 0 {
		return nil, fmt.Errorf("bind %s: this host has none of these addresses", strings.Join(bind, " "))
	}
	return listeners, nil
}

func listen(on platform.Network, host string, port int) (net.Listener, error) {
	switch host {
	case "*":
		host = "0.0.0.0"
	case "::*":
		host = "::"
	}
	// Plain "tcp" would open a wildcard address in both families.
	network := "tcp"
	if ip, err := netip.ParseAddr(host); err == nil {
		network = "tcp6"
		if ip.Is4() {
			network = "tcp4"
		}
	}
	addr := net.JoinHostPort(host, strconv.Itoa(port))
	if on != nil {
		return on.Listen(network, addr)
	}
	options := net.ListenConfig{KeepAlive: -1} // conn follows tcp-keepalive
	options.SetMultipathTCP(false)
	return options.Listen(context.Background(), network, addr)
}
