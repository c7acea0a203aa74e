package dev

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/slots"
)

const pollInterval = 10 * time.Millisecond

type cluster struct {
	Options
	password string
	children []*child    // the masters, then a replica for each in turn
	exited   chan *child // has room for all
}

func (c *cluster) masterOf(i int) *child { return c.children[i%c.Masters] }

// slotsOf returns the share of the i-th master.
func (c *cluster) slotsOf(i int) slots.Range { return slots.Split(c.Masters)[i] }

// form takes the steps of redis-cli --cluster create.
func (c *cluster) form(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, formTimeout)
	defer cancel()
	steps := []func() error{
		func() error { return c.await(ctx, "the nodes to start", c.started) },
		func() error { return c.each(c.introduce) },
		func() error { return c.await(ctx, "the nodes to meet", c.agreed) },
		func() error { return c.each(c.replicate) },
		func() error { return c.await(ctx, "the replicas", c.ready) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// each runs f for all nodes at once.
func (c *cluster) each(f func(i int, n *child) error) error {
	var group errgroup.Group
	for i, n := range c.children {
		group.Go(func() error { return f(i, n) })
	}
	return group.Wait()
}

func (c *cluster) await(ctx context.Context, what string, check func() error) error {
	for {
		err := check()
		if err == nil || errors.Is(err, errShutOut) {
			return err
		}
		select {
		case n := <-c.exited:
			return n.failure()
		case <-ctx.Done():
			return fmt.Errorf("waited %v for %s: %w", formTimeout, what, err)
		case <-time.After(pollInterval):
		}
	}
}

func (c *cluster) started() error {
	return c.each(func(_ int, n *child) error {
		_, err := n.ask("PING")
		return err
	})
}

func (c *cluster) introduce(i int, n *child) (err error) {
	if i < c.Masters {
		share := c.slotsOf(i)
		_, err = n.ask("CLUSTER", "ADDSLOTSRANGE", strconv.Itoa(share.First), strconv.Itoa(share.Last))
	}
	if i > 0 && err == nil {
		_, err = n.ask("CLUSTER", "MEET", host, strconv.Itoa(c.Port))
	}
	return err
}

func (c *cluster) replicate(i int, n *child) error {
	if i < c.Masters {
		return nil
	}
	id, err := c.masterOf(i).ask("CLUSTER", "MYID")
	if err == nil {
		_, err = n.ask("CLUSTER", "REPLICATE", id)
	}
	return err
}

// agreed returns nil if every node lists all nodes, with the same roles and slots.
func (c *cluster) agreed() error {
	var first []string
	for i, n := range c.children {
		nodes, err := n.ask("CLUSTER", "NODES")
		if err != nil {
			return err
		}
		view := roles(nodes)
		if i == 0 {
			first = view
		}
		if len(view) != c.nodes() || !slices.Equal(view, first) {
			return fmt.Errorf("port %d sees\n%s", n.port, nodes)
		}
	}
	return nil
}

// roles reduces CLUSTER NODES to each node's id, master and slots.
func roles(nodes string) []string {
	const id, master, firstSlot = 0, 3, 8
	var lines []string
	for line := range strings.Lines(nodes) {
		if fields := strings.Fields(line); len(fields) >= firstSlot {
			lines = append(lines, fmt.Sprint(fields[id], fields[master], fields[firstSlot:]))
		}
	}
	slices.Sort(lines)
	return lines
}

func (c *cluster) ready() error {
	err := c.each(func(i int, n *child) error {
		if err := n.reports("cluster_slots_ok:"+strconv.Itoa(slots.Count), "CLUSTER", "INFO"); err != nil {
			return err
		}
		switch {
		case i >= c.Masters:
			return n.reports("master_link_status:up", "INFO", "replication")
		case c.Replicas > 0 && c.nodes() >= 3: // with two nodes there is no third vote
			return n.reports("failover_ready:1", "INFO", "replication")
		}
		return nil
	})
	if err != nil {
		return err
	}
	return c.agreed()
}

// reports returns nil if the reply to a command holds a line.
func (n *child) reports(line string, command ...string) error {
	reply, err := n.ask(command...)
	if err == nil && !slices.Contains(strings.Fields(reply), line) {
		return fmt.Errorf("port %d does not report %s", n.port, line)
	}
	return err
}
