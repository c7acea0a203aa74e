package shoaltest

import (
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/slots"
)

const (
	waitLimit = 30 * time.Second
	pollEvery = 5 * time.Millisecond
)

// form takes all nodes through each step together.
func (c *Cluster) form() error {
	for _, step := range []func(i int, n *member) error{c.introduce, c.replicate, c.awaitReady} {
		var group errgroup.Group
		for i, n := range c.nodes {
			group.Go(func() error { return step(i, n) })
		}
		if err := group.Wait(); err != nil {
			return err
		}
	}
	return nil
}

func (c *Cluster) introduce(i int, n *member) error {
	if i < c.masters {
		first, next := i*slots.Count/c.masters, (i+1)*slots.Count/c.masters
		if _, err := ask(n, fmt.Sprintf("CLUSTER ADDSLOTSRANGE %d %d", first, next-1)); err != nil {
			return err
		}
	}
	if i > 0 {
		first := c.nodes[0]
		if _, err := ask(n, fmt.Sprintf("CLUSTER MEET %s %s %d", host, portOf(first.addr), first.peerPort)); err != nil {
			return err
		}
	}
	return await(n, "CLUSTER INFO", fmt.Sprintf("cluster_known_nodes:%d\r", len(c.nodes)), fmt.Sprintf("cluster_slots_ok:%d\r", slots.Count))
}

func (c *Cluster) replicate(i int, n *member) (err error) {
	if i >= c.masters {
		_, err = ask(n, "CLUSTER REPLICATE "+c.nodes[i%c.masters].id)
	}
	return err
}

func (c *Cluster) awaitReady(i int, n *member) error {
	var status, ids []string
	switch {
	case i >= c.masters:
		status = []string{"master_link_status:up"}
	case len(c.nodes) > max(c.masters, 2): // two nodes have no third vote
		status = []string{"failover_ready:1"}
	}
	if err := await(n, "INFO replication", status...); err != nil {
		return err
	}
	for _, m := range c.nodes {
		ids = append(ids, m.id)
	}
	return await(n, "CLUSTER SLOTS", ids...)
}

// await repeats a command until its reply holds all the wanted texts.
func await(n *member, command string, wanted ...string) error {
	return poll(waitLimit, func() error {
		reply, err := ask(n, command)
		missing := slices.IndexFunc(wanted, func(text string) bool { return !strings.Contains(reply, text) })
		if err != nil || missing < 0 {
			return err
		}
		return fmt.Errorf("the cluster did not form in %v: %s on %s lacks %q", waitLimit, command, n.addr, wanted[missing])
	})
}

// ask sends an inline command, and returns its reply as it is on the wire.
func ask(n *member, command string) (string, error) {
	conn, err := net.Dial("tcp", n.addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(waitLimit))
	if _, err := io.WriteString(conn, command+"\r\nQUIT\r\n"); err != nil {
		return "", err
	}
	reply, err := io.ReadAll(conn)
	if line, _, _ := strings.Cut(string(reply), "\r"); strings.HasPrefix(line, "-") {
		return "", fmt.Errorf("%s on %s: %s", command, n.addr, line[1:])
	}
	return string(reply), err
}
