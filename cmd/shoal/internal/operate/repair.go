package operate

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/triage"
	"github.com/shoal-cache/shoal/slots"
)

const (
	// electionTime is how long a shard that is not served gets to help itself, before it counts as broken.
	electionTime = 3 * time.Second
	// probeTimeout bounds a call to a node that the cluster cannot reach.
	probeTimeout = 2 * time.Second
	// surveyPause is longer than a node reuses its overview, so the next shows what has just been done.
	surveyPause = 200 * time.Millisecond
)

// checkAnswers refuses a master that has failed. A move to or from it would only stall.
func (n node) checkAnswers() error {
	if n.failed {
		return fmt.Errorf("the master at %s does not answer: start it, or see what shoal cluster repair proposes", n)
	}
	return nil
}

func (o *Operator) survey(ctx context.Context) (c triage.Cluster, err error) {
	_, raw, err := o.overview(ctx)
	if err != nil {
		return c, err
	}
	return c, json.Unmarshal(raw, &c)
}

// Repair explains what is broken and what would cure it, and with consent carries that out.
func (o *Operator) Repair(ctx context.Context, consent bool) error {
	c, err := o.examine(ctx)
	if err != nil {
		return err
	}
	problems := c.Diagnose()
	if len(problems) == 0 {
		fmt.Fprintln(o.Out, "Nothing needs repair.")
		for _, warning := range c.Warnings {
			fmt.Fprintln(o.Out, "WARNING:", warning)
		}
		return nil
	}
	o.explain(problems)
	curable := slices.ContainsFunc(problems, func(p triage.Problem) bool { return len(p.Steps) > 0 })
	if !consent {
		if curable {
			fmt.Fprintln(o.Out, "Nothing has changed. To carry this out, run it again with --yes.")
		}
		return nil
	}
	if curable {
		if c, err = o.cure(ctx, problems); err != nil {
			return err
		}
	}
	if c.SlotsServed < slots.Count {
		return fmt.Errorf("%d slots are still not served", slots.Count-c.SlotsServed)
	}
	fmt.Fprintln(o.Out, "All slots are served.")
	return nil
}

// cure carries out the cures, and then those that they uncover, if these lose nothing: the operator has not seen them.
func (o *Operator) cure(ctx context.Context, problems []triage.Problem) (c triage.Cluster, err error) {
	for _, last := range []bool{false, true} {
		for _, p := range problems {
			for _, step := range p.Steps {
				if err := o.take(ctx, step); err != nil {
					return c, fmt.Errorf("the repair has stopped halfway; run it again: %w", err)
				}
			}
		}
		if c, err = o.examine(ctx); err != nil || last {
			break
		}
		problems = slices.DeleteFunc(c.Diagnose(), func(p triage.Problem) bool { return p.Loses != "" || len(p.Steps) == 0 })
		if len(problems) == 0 {
			break
		}
		o.explain(problems)
	}
	return c, err
}

func (o *Operator) explain(problems []triage.Problem) {
	for _, p := range problems {
		fmt.Fprintln(o.Out, p.What)
		switch {
		case len(p.Steps) == 0:
			fmt.Fprintf(o.Out, "  Up to you: %s\n\n", p.Cure)
		case p.Loses == "":
			fmt.Fprintf(o.Out, "  Cure: %s\n  It loses nothing.\n\n", p.Cure)
		default:
			fmt.Fprintf(o.Out, "  Cure: %s\n  It LOSES %s.\n\n", p.Cure, p.Loses)
		}
	}
}

// examine gives the cluster a while to serve all slots, and then looks closely at the nodes in doubt.
func (o *Operator) examine(ctx context.Context) (c triage.Cluster, err error) {
	for deadline := time.Now().Add(electionTime); ; {
		if err := sleep(ctx, surveyPause); err != nil {
			return c, err
		}
		if c, err = o.survey(ctx); err != nil {
			return c, err
		}
		if c.SlotsServed == slots.Count || time.Now().After(deadline) {
			break
		}
	}
	var probes sync.WaitGroup
	for _, s := range c.Shards {
		for i := range s.Nodes {
			switch n := &s.Nodes[i]; {
			case n.Down():
				probes.Go(func() { n.Found = o.probe(ctx, *n) })
			case !s.Served:
				probes.Go(func() { n.Generation, n.Offset = o.position(ctx, *n) })
			}
		}
	}
	probes.Wait()
	return c, ctx.Err()
}

// dialable puts the brackets around an IPv6 address, which the cluster leaves out as Redis does.
func dialable(addr string) string {
	colon := strings.LastIndex(addr, ":")
	return net.JoinHostPort(addr[:max(colon, 0)], addr[colon+1:])
}

// probe finds out what is at the address of a node that the cluster cannot reach.
func (o *Operator) probe(ctx context.Context, n triage.Node) triage.Finding {
	conn, err := (&net.Dialer{Timeout: probeTimeout}).DialContext(ctx, "tcp", dialable(n.Addr))
	if err != nil {
		return triage.Nobody
	}
	conn.Close()
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	seen, err := o.nodesSeenBy(ctx, dialable(n.Addr))
	self := slices.IndexFunc(seen, func(n node) bool { return n.self })
	switch {
	case err != nil || self < 0:
		return triage.Mute
	case seen[self].id == n.ID:
		return triage.Itself
	case len(seen) == 1 && len(seen[self].slots) == 0:
		return triage.Newcomer
	}
	return triage.Another
}

// position says how far a node's copy goes. That of one which does not say goes nowhere.
func (o *Operator) position(ctx context.Context, n triage.Node) (generation, offset int64) {
	reply, _ := o.ask(ctx, dialable(n.Addr), "INFO", "replication")
	text, _ := reply.Text()
	for line := range strings.Lines(text) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":"); name {
		case "raft_generation":
			generation, _ = strconv.ParseInt(value, 10, 64)
		case "master_repl_offset":
			offset, _ = strconv.ParseInt(value, 10, 64)
		}
	}
	return generation, offset
}

// take carries out one step of a cure.
func (o *Operator) take(ctx context.Context, step triage.Step) error {
	switch step.Action {
	case triage.Forget:
		return o.insist(ctx, o.Seed, "CLUSTER", "FORGET", step.Other)
	case triage.Meet:
		n, err := o.newcomer(ctx, nil, dialable(step.Addr))
		if err != nil {
			return err
		}
		if _, err := o.ask(ctx, o.Seed, "CLUSTER", "MEET", n.ip, n.port, n.bus); err != nil {
			return err
		}
		return o.await(ctx, n.addr(), "the cluster", func(seen []node) bool { return len(seen) > 1 })
	case triage.Equip:
		return o.copyLibraries(ctx, dialable(step.Other), dialable(step.Addr))
	case triage.AddSlots:
		args := []string{"CLUSTER", "ADDSLOTSRANGE"}
		for _, r := range step.Slots {
			args = append(args, strconv.Itoa(r.First), strconv.Itoa(r.Last))
		}
		return o.insist(ctx, dialable(step.Addr), args...)
	case triage.Replicate:
		reply, err := o.ask(ctx, dialable(step.Other), "CLUSTER", "MYID")
		if err != nil {
			return err
		}
		id, _ := reply.Text() // the next command refuses an empty one
		return o.insist(ctx, dialable(step.Addr), "CLUSTER", "REPLICATE", id)
	case triage.TakeOver:
		return o.takeOver(ctx, dialable(step.Addr))
	}
	return errors.New("this step of the cure is not known")
}

// insist repeats a command that fails until news of the step before has reached its node.
func (o *Operator) insist(ctx context.Context, addr string, args ...string) error {
	for deadline := time.Now().Add(agreeTimeout); ; {
		_, err := o.ask(ctx, addr, args...)
		if err == nil || time.Now().After(deadline) {
			return err
		}
		if err := sleep(ctx, pollPause); err != nil {
			return err
		}
	}
}

func (o *Operator) copyLibraries(ctx context.Context, from, to string) error {
	reply, _ := o.ask(ctx, from, "FUNCTION", "LIST") // the first release has none, and answers with an error
	if libraries, _ := reply.List(); len(libraries) == 0 {
		return nil
	}
	reply, err := o.ask(ctx, from, "FUNCTION", "DUMP")
	if err != nil {
		return err
	}
	dump, _ := reply.Text() // the next command refuses an empty one
	_, err = o.ask(ctx, to, "FUNCTION", "RESTORE", dump, "REPLACE")
	return err
}

// takeOver first waits out an election, which would lose nothing.
func (o *Operator) takeOver(ctx context.Context, addr string) error {
	_, err := o.ask(ctx, addr, "CLUSTER", "FAILOVER", "FORCE")
	if err != nil && strings.Contains(err.Error(), "no majority") {
		_, err = o.ask(ctx, addr, "CLUSTER", "FAILOVER", "TAKEOVER")
	}
	if err != nil && strings.Contains(err.Error(), "FAILOVER to a replica") {
		return nil // it has been elected meanwhile
	}
	return err
}
