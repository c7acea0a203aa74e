package node

import (
	"errors"
	"fmt"
	"math"
	"net"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/certs"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/conn"
	"github.com/shoal-cache/shoal/node/internal/platform"
	"github.com/shoal-cache/shoal/node/internal/server"
)

// ports are the sockets that a node listens on.
type ports struct {
	network            platform.Network
	clients, peers     []net.Listener
	secure             []net.Listener // for clients that speak TLS
	proxy, secureProxy []net.Listener
	probes             []net.PacketConn
}

// listen opens the node's ports, and writes into cfg those that it was left to pick.
func listen(on platform.Network, cfg *config.Config) (p *ports, err error) {
	p = &ports{network: on}
	anyPort := cfg.ClientPort() == 0 && cfg.ClusterPort == 0
	if cfg.Port != 0 || cfg.TLS.Port == 0 {
		if p.clients, err = server.Listen(p.network, cfg.Bind, cfg.Port); err != nil {
			return nil, err
		}
		cfg.Port = portOf(p.clients[0])
	}
	for _, extra := range []struct {
		name string
		port int
		into *[]net.Listener
	}{{"tls-port", cfg.TLS.Port, &p.secure}, {"proxy-port", cfg.ProxyPort, &p.proxy}, {"proxy-tls-port", cfg.TLS.ProxyPort, &p.secureProxy}} {
		if extra.port == 0 {
			continue
		}
		if *extra.into, err = server.Listen(p.network, cfg.Bind, extra.port); err != nil {
			return nil, errors.Join(fmt.Errorf("%s: %w", extra.name, err), p.close())
		}
	}
	switch {
	case !cfg.ClusterEnabled:
	case anyPort:
		// A port that is free for TCP may be taken for UDP.
		for range 10 {
			if err = p.listenForPeers(cfg.Bind, 0); err == nil {
				cfg.ClusterPort = portOf(p.peers[0])
				break
			}
		}
	case cfg.BusPort() > math.MaxUint16:
		err = fmt.Errorf("peers use port + %d, so choose a port up to %d, or set cluster-port", config.BusPortOffset, math.MaxUint16-config.BusPortOffset)
	default:
		if err = p.listenForPeers(cfg.Bind, cfg.BusPort()); err != nil {
			err = fmt.Errorf("cannot listen for peers, who use port + %d unless cluster-port is set: %w", config.BusPortOffset, err)
		}
	}
	if err != nil {
		return nil, errors.Join(err, p.close())
	}
	return p, nil
}

// addr returns where clients connect, without TLS if they can.
func (p *ports) addr() string { return slices.Concat(p.clients, p.secure)[0].Addr().String() }

// withTLS returns the plain listeners, and the secure ones made to speak TLS.
func withTLS(plain, secure []net.Listener, source *certs.Source) []net.Listener {
	listeners := slices.Clone(plain)
	for _, l := range secure {
		listeners = append(listeners, conn.ListenTLS(l, source.ServerConfig()))
	}
	return listeners
}

func portOf(l net.Listener) int { return l.Addr().(*net.TCPAddr).Port }

func (p *ports) listenForPeers(bind []string, port int) (err error) {
	listenPacket := net.ListenPacket
	if p.network != nil {
		listenPacket = p.network.ListenPacket
	}
	var opened ports
	if opened.peers, err = server.Listen(p.network, bind, port); err != nil {
		return err
	}
	for _, l := range opened.peers {
		addr, network := l.Addr().(*net.TCPAddr), "udp6"
		if addr.IP.To4() != nil {
			network = "udp4"
		}
		socket, err := listenPacket(network, addr.String())
		if err != nil {
			return errors.Join(err, opened.close())
		}
		opened.probes = append(opened.probes, socket)
	}
	p.peers, p.probes = opened.peers, opened.probes
	return nil
}

// close closes whichever sockets those who took them over have not.
func (p *ports) close() error {
	for _, l := range slices.Concat(p.clients, p.secure, p.proxy, p.secureProxy, p.peers) {
		l.Close()
	}
	for _, s := range p.probes {
		s.Close()
	}
	return nil
}
