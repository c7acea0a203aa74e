// Package dev runs a throwaway cluster on this machine, one real process for each node.
//
// Invariants:
//   - The cluster is announced only once it can serve and, given replicas, fail over.
//   - A node that dies is left dead, so that a failover can be watched.
//   - When Run returns, its processes and files are gone.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"text/tabwriter"
	"time"
)

const (
	host        = "127.0.0.1"
	busOffset   = 10000
	httpOffset  = 1000
	proxyOffset = 500
	maxPort     = 65535 - busOffset
	maxNodes    = 100
	formTimeout = 30 * time.Second
)

// Options is the shape of the cluster.
type Options struct {
	Port     int // of the first node; the others follow it
	Masters  int
	Replicas int // for each master
	// HTTPPort is the dashboard's. 0 asks for Port + 1000, or any other if that is taken.
	HTTPPort int
	// ProxyPort is the first node's. 0 asks for Port + 500, and for any other in place of one that is taken.
	ProxyPort int
	// Directives are further arguments for the serve command of every node.
	Directives []string
}

func (o Options) nodes() int { return o.Masters * (1 + o.Replicas) }

func (o Options) check() error {
	switch {
	case o.Masters < 1:
		return errors.New("--masters must be at least 1")
	case o.Replicas < 0:
		return errors.New("--replicas must be at least 0")
	case o.Masters > maxNodes || o.Replicas > maxNodes || o.nodes() > maxNodes:
		return fmt.Errorf("--masters and --replicas ask for more than %d nodes", maxNodes)
	case o.Port < 1 || o.Port > maxPort-o.nodes()+1:
		return fmt.Errorf("--port must be from 1 to %d: each node also uses its port + %d", maxPort-o.nodes()+1, busOffset)
	}
	err := probe(o.Port, o.nodes())
	if err == nil {
		return nil
	}
	for other := o.Port + maxNodes; other+maxNodes <= maxPort; other += maxNodes {
		if probe(other, o.nodes()) == nil {
			return fmt.Errorf("%w\nStop what uses that port, or choose others: shoal dev --port %d", err, other)
		}
	}
	return fmt.Errorf("%w\nStop what uses that port, or choose others with --port", err)
}

// probe returns an error unless n nodes could listen from port first upwards.
func probe(first, n int) error {
	for port := first; port < first+n; port++ {
		for _, tcpPort := range []int{port, port + busOffset} {
			listener, err := net.Listen("tcp", address(tcpPort))
			if err != nil {
				return fmt.Errorf("cannot use port %d: %w", tcpPort, err)
			}
			listener.Close()
		}
		packets, err := net.ListenPacket("udp", address(port+busOffset))
		if err != nil {
			return fmt.Errorf("cannot use port %d: %w", port+busOffset, err)
		}
		packets.Close()
	}
	return nil
}

// choosePort returns the port that was given, or with 0 the usual one. Only if none was given may another stand in for one that is taken.
func choosePort(given, usual int) (int, error) {
	listener, err := net.Listen("tcp", address(cmp.Or(given, usual)))
	if err != nil && given == 0 {
		listener, err = net.Listen("tcp", address(0))
	}
	if err != nil {
		return 0, err
	}
	defer listener.Close()
	return listener.Addr().(*net.TCPAddr).Port, nil
}

// proxyPort returns that of the i-th node.
func (o Options) proxyPort(i int) (int, error) {
	given := 0
	if o.ProxyPort != 0 {
		given = o.ProxyPort + i
	}
	port, err := choosePort(given, o.Port+proxyOffset+i)
	if err != nil {
		return 0, fmt.Errorf("cannot open a proxy port: %w\nChoose others with --proxy-port", err)
	}
	return port, nil
}

func address(port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

// Run starts the cluster, describes it on out, and keeps it until ctx ends.
// The nodes run this program's serve command.
func Run(ctx context.Context, options Options, out io.Writer) error {
	password, err := options.checkDirectives()
	if err != nil {
		return err
	}
	if err := options.check(); err != nil {
		return err
	}
	ctx, release := signal.NotifyContext(ctx, syscall.SIGHUP) // the terminal was closed
	defer release()
	dir, err := os.MkdirTemp("", "shoal-dev-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	if options.HTTPPort, err = choosePort(options.HTTPPort, options.Port+httpOffset); err != nil {
		return fmt.Errorf("cannot serve the dashboard: %w\nChoose another port with --http-port", err)
	}
	c := &cluster{Options: options, password: password, exited: make(chan *child, options.nodes())}
	defer c.stop()
	if err := c.start(dir); err != nil {
		return err
	}
	if err := c.form(ctx); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	c.describe(out, dir)

	for range c.children {
		select {
		case <-ctx.Done():
			return nil
		case n := <-c.exited:
			fmt.Fprintf(out, "\nThe node on port %d has ended (%v). To bring it back:\n  %s\n", n.port, n.cmd.ProcessState, n.cmd)
		}
	}
	return errors.New("every node has ended")
}

func (c *cluster) describe(out io.Writer, dir string) {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ADDRESS\tROLE\tPID\tSERVES")
	for i, n := range c.children {
		role, serves := "replica", "a copy of "+address(c.masterOf(i).port)
		if i < c.Masters {
			role, serves = "master", "slots "+c.slotsOf(i).String()
		}
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\n", address(n.port), role, n.cmd.Process.Pid, serves)
	}
	table.Flush()
	fmt.Fprintf(out, "\nThe cluster is ready. Try:\n  redis-cli -c -p %d set greeting hello\n\n", c.Port)
	fmt.Fprint(out, "Clients that know nothing of clusters can use any of the proxy ports:")
	for _, n := range c.children {
		fmt.Fprint(out, " ", n.proxyPort)
	}
	fmt.Fprintf(out, "\n  redis-cli -p %d get greeting\n\n", c.children[0].proxyPort)
	fmt.Fprintf(out, "The last node serves a dashboard at http://%s/\n", address(c.HTTPPort))
	fmt.Fprintf(out, "Logs are in %s. Ctrl-C stops the cluster and deletes its data.\n", dir)
}
