package operate

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/client"
)

// This file changes and shows the settings and users of the whole cluster. The seed does the work.

// wideReply is the reply to CONFIG CLUSTER-SET and its kin.
type wideReply struct {
	nodes   int64
	missed  []missedNode
	entries []wideEntry
	notes   []string
}

type missedNode struct{ id, addr, why string }

// wideEntry is a setting or a user. One that is not set for the cluster is the seed's own.
type wideEntry struct {
	name, value string
	clusterWide bool
}

func (o *Operator) askWide(ctx context.Context, command, subcommand string, args []string) (r wideReply, err error) {
	reply, err := o.ask(ctx, o.Seed, slices.Concat([]string{command, subcommand}, args)...)
	if err != nil && strings.Contains(strings.ToLower(err.Error()), "unknown subcommand") {
		return r, fmt.Errorf("the node at %s has no cluster-wide settings; upgrade it, or name another with --addr", o.Seed)
	}
	if err != nil {
		return r, err
	}
	fields, err := reply.List()
	for ; err == nil && len(fields) >= 2; fields = fields[2:] {
		name, _ := fields[0].Text() // a field without a name is passed over, like one that is not known
		switch value := fields[1]; name {
		case "nodes":
			r.nodes, err = value.Int()
		case "notes":
			r.notes, err = texts(value)
		case "missed":
			r.missed, err = triples(value, func(id, addr, why string) missedNode { return missedNode{id, addr, why} })
		case "entries":
			r.entries, err = triples(value, func(name, value, source string) wideEntry { return wideEntry{name, value, source == "cluster"} })
		}
	}
	return r, err
}

func texts(reply client.Reply) ([]string, error) {
	list, err := reply.List()
	all := make([]string, len(list))
	for i := 0; err == nil && i < len(list); i++ {
		all[i], err = list[i].Text()
	}
	return all, err
}

// triples reads a list whose elements begin with three texts.
func triples[T any](reply client.Reply, build func(a, b, c string) T) (all []T, err error) {
	list, err := reply.List()
	for _, element := range list {
		parts, err := texts(element)
		if err != nil || len(parts) < 3 {
			return nil, errors.Join(errors.New("cannot read the node's reply"), err)
		}
		all = append(all, build(parts[0], parts[1], parts[2]))
	}
	return all, err
}

// changeWide makes a change, and says how far it has come.
func (o *Operator) changeWide(ctx context.Context, command, subcommand string, args []string, done string) error {
	r, err := o.askWide(ctx, command, subcommand, args)
	if err != nil {
		return err
	}
	fmt.Fprintf(o.Out, "%s on %d of %d nodes.\n", done, r.nodes-int64(len(r.missed)), r.nodes)
	for _, note := range r.notes {
		fmt.Fprintf(o.Out, "Note: %s.\n", note)
	}
	printMissed(o.Out, r.missed)
	if len(r.missed) > 0 {
		fmt.Fprintln(o.Out, "A node that was not reached gets the change as soon as it can.")
	}
	return nil
}

func printMissed(out io.Writer, missed []missedNode) {
	for _, n := range missed {
		fmt.Fprintf(out, "WARNING: could not reach %s (%.8s): %s\n", n.addr, n.id, n.why)
	}
}

// SetConfig sets directives, given as names and values in turn.
func (o *Operator) SetConfig(ctx context.Context, pairs []string) error {
	return o.changeWide(ctx, "CONFIG", "CLUSTER-SET", pairs, "Set")
}

// UnsetConfig gives each node its own values back.
func (o *Operator) UnsetConfig(ctx context.Context, names []string) error {
	return o.changeWide(ctx, "CONFIG", "CLUSTER-UNSET", names, "Unset")
}

// SetUser takes a user's name and rules.
func (o *Operator) SetUser(ctx context.Context, words []string) error {
	return o.changeWide(ctx, "ACL", "CLUSTER-SETUSER", words, "Set")
}

// DeleteUsers removes users from all nodes.
func (o *Operator) DeleteUsers(ctx context.Context, names []string) error {
	return o.changeWide(ctx, "ACL", "CLUSTER-DELUSER", names, "Deleted")
}

// GetConfig prints the directives that match patterns, or without any those that are set for the cluster.
func (o *Operator) GetConfig(ctx context.Context, patterns []string) error {
	r, err := o.askWide(ctx, "CONFIG", "CLUSTER-GET", patterns)
	if err != nil {
		return err
	}
	printMissed(o.Progress, r.missed)
	if len(r.entries) == 0 {
		fmt.Fprintln(o.Out, "Nothing is set for the cluster.")
		return nil
	}
	o.table("NAME\tVALUE\tSET FOR", func(w io.Writer) {
		for _, e := range r.entries {
			scope := "the cluster"
			if !e.clusterWide {
				scope = "node " + o.Seed
			}
			fmt.Fprintf(w, "%s\t%s\t%s\n", e.name, quoteUnlessPlain(e.value), scope)
		}
	})
	return nil
}

// ListUsers prints the cluster's users as lines of an ACL file, and then the seed's own.
func (o *Operator) ListUsers(ctx context.Context, words []string) error {
	if len(words) > 0 {
		return errors.New("acl list takes no arguments")
	}
	r, err := o.askWide(ctx, "ACL", "CLUSTER-LIST", nil)
	if err != nil {
		return err
	}
	printMissed(o.Progress, r.missed)
	firstOwn := slices.IndexFunc(r.entries, func(e wideEntry) bool { return !e.clusterWide })
	for i, e := range r.entries {
		if i == firstOwn {
			fmt.Fprintf(o.Out, "# Not set for the cluster, but on node %s:\n", o.Seed)
		}
		fmt.Fprint(o.Out, "user")
		for _, word := range slices.Concat([]string{e.name}, strings.Split(e.value, " ")) {
			fmt.Fprint(o.Out, " ", quoteUnlessPlain(word))
		}
		fmt.Fprintln(o.Out)
	}
	return nil
}

// quoteUnlessPlain keeps an empty text visible, and control characters from the terminal.
func quoteUnlessPlain(text string) string {
	if text == "" || strings.ContainsFunc(text, func(c rune) bool { return !strconv.IsPrint(c) }) {
		return strconv.Quote(text)
	}
	return text
}
