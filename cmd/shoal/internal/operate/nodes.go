// Package operate carries out the operator's commands, through any one node of a cluster.
package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/slots"
)

const (
	// askTimeout bounds one command to one node, agreeTimeout a wait for news to spread.
	askTimeout   = 15 * time.Second
	agreeTimeout = 15 * time.Second
	pollPause    = 50 * time.Millisecond
)

// Operator runs commands on one cluster.
type Operator struct {
	Client *client.Client
	// Seed is the node that is asked first.
	Seed string
	// DryRun stops each command after it has shown its plan.
	DryRun bool
	// Out takes the plan and the result, and Progress the progress bar.
	Out, Progress io.Writer

	known []node // as last seen
}

// node is a line of CLUSTER NODES.
type node struct {
	id, ip, port, bus string
	self, failed      bool
	master            string // "" for a master
	slots             []slots.Range
}

func (n node) addr() string   { return net.JoinHostPort(n.ip, n.port) }
func (n node) String() string { return n.addr() }
func (n node) isMaster() bool { return n.master == "" }

func parseNodes(text string) (nodes []node, err error) {
	for line := range strings.Lines(text) {
		f := strings.Fields(line)
		if len(f) < 8 || !strings.Contains(f[1], ":") {
			return nil, fmt.Errorf("cannot read this line of CLUSTER NODES: %q", line)
		}
		addr, _, _ := strings.Cut(f[1], ",")
		addr, bus, _ := strings.Cut(addr, "@")
		colon, flags := strings.LastIndex(addr, ":"), strings.Split(f[2], ",")
		n := node{
			id: f[0], ip: addr[:max(colon, 0)], port: addr[colon+1:], bus: bus,
			self: slices.Contains(flags, "myself"), failed: slices.Contains(flags, "fail"),
		}
		if !slices.Contains(flags, "master") {
			n.master = f[3]
		}
		if n.slots, err = ParseSlots(slices.DeleteFunc(f[8:], func(s string) bool { return s[0] == '[' })); err != nil {
			return nil, err
		}
		nodes = append(nodes, n)
	}
	slices.SortFunc(nodes, func(a, b node) int { return strings.Compare(a.addr(), b.addr()) })
	return nodes, nil
}

// ParseSlots reads slots and ranges such as "7" and "0-5460".
func ParseSlots(words []string) ([]slots.Range, error) {
	var set slots.Set
	for _, word := range words {
		from, to, isRange := strings.Cut(word, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(from))
		last, lastErr := strconv.Atoi(strings.TrimSpace(to))
		r := slots.Range{First: first, Last: last}
		if firstErr != nil || lastErr != nil || !r.Valid() {
			return nil, fmt.Errorf("%q is not a slot or a range of slots, from 0 to %d", word, slots.Count-1)
		}
		set.Add(r)
	}
	return set.Ranges(), nil
}

func expand(ranges []slots.Range) (all []int) {
	for _, r := range ranges {
		for slot := r.First; slot <= r.Last; slot++ {
			all = append(all, slot)
		}
	}
	return all
}

func (o *Operator) ask(ctx context.Context, addr string, args ...string) (client.Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	reply, err := o.Client.DoOnNode(ctx, addr, args...)
	if err != nil {
		err = fmt.Errorf("%s on %s: %w", strings.Join(args[:min(2, len(args))], " "), addr, err)
	}
	return reply, err
}

func (o *Operator) nodesSeenBy(ctx context.Context, addr string) ([]node, error) {
	reply, err := o.ask(ctx, addr, "CLUSTER", "NODES")
	if err != nil {
		return nil, err
	}
	text, err := reply.Text()
	if err != nil {
		return nil, err
	}
	return parseNodes(text)
}

// look asks for the nodes: the seed, or any other once the seed has stopped answering.
func (o *Operator) look(ctx context.Context) ([]node, error) {
	nodes, err := o.nodesSeenBy(ctx, o.Seed)
	for _, n := range o.known {
		if err != nil && !n.failed && n.addr() != o.Seed {
			o.Seed = n.addr()
			nodes, err = o.nodesSeenBy(ctx, o.Seed)
		}
	}
	if err == nil {
		o.known = nodes
	}
	return nodes, err
}

// find returns the node that an operator has named by its address, or by the start of its id.
func find(ctx context.Context, nodes []node, name string) (node, error) {
	var ips []string
	host, port, err := net.SplitHostPort(name)
	if err == nil {
		if ips, err = net.DefaultResolver.LookupHost(ctx, host); err != nil {
			return node{}, err
		}
	}
	matches := slices.DeleteFunc(slices.Clone(nodes), func(n node) bool {
		byAddr := n.port == port && slices.Contains(ips, n.ip)
		return !byAddr && (len(name) < 4 || !strings.HasPrefix(n.id, strings.ToLower(name)))
	})
	switch len(matches) {
	case 0:
		return node{}, fmt.Errorf("the cluster has no node %q; name one by its host:port or its id", name)
	case 1:
		return matches[0], nil
	}
	return node{}, fmt.Errorf("%q fits %d nodes; name one by its whole id", name, len(matches))
}

// await waits until the node at addr lists nodes that satisfy cond.
func (o *Operator) await(ctx context.Context, addr, what string, cond func([]node) bool) error {
	for deadline := time.Now().Add(agreeTimeout); ; {
		nodes, err := o.nodesSeenBy(ctx, addr)
		if err == nil && cond(nodes) {
			return nil
		}
		if time.Now().After(deadline) {
			return errors.Join(fmt.Errorf("%s does not see %s", addr, what), err)
		}
		if err := sleep(ctx, pollPause); err != nil {
			return err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// pairs reads a reply that is a map of single values.
func pairs(reply client.Reply) (map[string]string, error) {
	list, err := reply.List()
	fields := map[string]string{}
	for ; err == nil && len(list) >= 2; list = list[2:] {
		var name string
		if name, err = list[0].Text(); err == nil {
			fields[name], err = list[1].Text()
		}
	}
	return fields, err
}
