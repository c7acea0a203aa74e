package everywhere

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/cluster/clusterwide"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

var errNotLasting = errors.New("this standalone node keeps no files, so the change would not last: " +
	"use CONFIG SET or ACL SETUSER, and then CONFIG REWRITE")

// The sources of what a listing shows.
const (
	fromCluster = "cluster"
	fromNode    = "node"
)

// result is the reply to each of the commands.
type result struct {
	clusterwide.Outcome
	rows []row
	// notes point out what may be a slip.
	notes []string
}

// row is a setting with its value, or a user with its rules.
type row struct{ name, value, source string }

// action carries out a command, given the arguments after its name.
type action func(ctx context.Context, args []string) (result, error)

// Family returns the commands.
func (p Parts) Family() command.Family {
	return command.Family{Rows: []command.Row{
		p.declare("config|cluster-get", -2, "config|get", "Returns the cluster-wide settings, or those that match patterns.", p.getSettings),
		p.declare("config|cluster-set", -4, "config|set", "Changes settings on all nodes, for good.", p.setSettings).Hiding(config.IsSecretArgument),
		p.declare("config|cluster-unset", -3, "config|set", "Gives each node its own settings back.", p.unsetSettings),
		p.declare("acl|cluster-list", 2, "acl|list", "Gives the rules of the cluster's users, and of this node's own.", p.listUsers),
		p.declare("acl|cluster-setuser", -3, "acl|setuser", "Makes or changes a user on all nodes, for good.", p.setUser).Hiding(command.From(2)),
		p.declare("acl|cluster-deluser", -3, "acl|deluser", "Removes users from all nodes, for good.", p.deleteUsers),
	}}
}

// declare makes a command that also takes the right to its counterpart for one node. Otherwise a
// user with rules such as "+@all -acl|setuser" would have gained that right by an upgrade.
func (p Parts) declare(name string, arity int, counterpart, summary string, run action) command.Row {
	const flags = command.Anytime | store.NoScript | store.NoMulti | store.Admin
	return command.New(name, arity, flags, "server", summary, func(c command.Call, args [][]byte) error {
		if denial := p.Auth.Forbidden(c.Caller(), p.Commands.Named(counterpart), args, c.Caller().Database(), auth.TopLevel); denial != "" {
			return denial
		}
		c.Block(func(ctx context.Context) error {
			// A change goes on if its client leaves, as the client of a deleted user must.
			r, err := run(context.WithoutCancel(ctx), command.Texts(args[2:]))
			switch {
			case errors.Is(err, clusterwide.ErrUncertain):
				return protocol.Error("TIMEOUT " + err.Error())
			case err == nil:
				r.write(c.Out())
			}
			return err
		})
		return nil
	})
}

func (r result) write(out *protocol.Writer) {
	out.Map(4)
	command.WriteInt(out, "nodes", int64(r.Nodes))
	out.BulkString("missed")
	out.Array(len(r.Missed))
	for _, miss := range r.Missed {
		command.WriteList(out, []string{miss.Node.ID, miss.Node.Addr(), miss.Why.Error()})
	}
	out.BulkString("entries")
	out.Array(len(r.rows))
	for _, row := range r.rows {
		command.WriteList(out, []string{row.name, row.value, row.source})
	}
	out.BulkString("notes")
	command.WriteList(out, r.notes)
}

// change has decide fill in the result too, anew on each try.
func (p Parts) change(ctx context.Context, decide func(clusterwide.Entries, *result) ([]clusterwide.Edit, error)) (r result, err error) {
	if !p.Lasting {
		return r, errNotLasting
	}
	outcome, err := p.Entries.Change(ctx, func(entries clusterwide.Entries) ([]clusterwide.Edit, error) {
		r = result{}
		return decide(entries, &r)
	})
	r.Outcome = outcome
	return r, err
}

func (p Parts) getSettings(ctx context.Context, patterns []string) (r result, err error) {
	if r.Outcome, err = p.Entries.Refresh(ctx); err != nil {
		return r, err
	}
	entries := p.Entries.Entries()
	if len(patterns) == 0 {
		for _, e := range entries.All() {
			if e.Kind == clusterwide.Setting && !e.Deleted {
				r.rows = append(r.rows, row{e.Name, e.Value, fromCluster})
			}
		}
		return r, nil
	}
	for _, own := range p.Config.Get(patterns...) {
		mainName, _ := config.ClusterWideName(own.Name) // no entry has the empty name
		if value, set := entries.Get(clusterwide.Setting, mainName); set {
			r.rows = append(r.rows, row{own.Name, value, fromCluster})
		} else if !config.IsSecret(own.Name) {
			r.rows = append(r.rows, row{own.Name, own.Value, fromNode})
		}
	}
	if len(r.rows) == 0 {
		return r, fmt.Errorf("no directive matches %.80q; secrets are not shown", patterns)
	}
	return r, nil
}

func (p Parts) setSettings(ctx context.Context, args []string) (result, error) {
	if len(args)%2 != 0 {
		return result{}, errors.New("each directive takes one value; quote a value that has several words")
	}
	var asked []config.Setting
	for pair := range slices.Chunk(args, 2) {
		asked = append(asked, config.Setting{Name: pair[0], Value: pair[1]})
	}
	if _, err := p.Config.Vet(asked...); err != nil {
		return result{}, err // without troubling the other nodes
	}
	return p.change(ctx, func(_ clusterwide.Entries, r *result) (edits []clusterwide.Edit, err error) {
		settings, err := p.Config.Vet(asked...) // again, since a value may build on the one in force
		for _, s := range settings {
			edits = append(edits, clusterwide.Edit{Kind: clusterwide.Setting, Name: s.Name, Value: s.Value})
			r.rows = append(r.rows, row{s.Name, s.Value, fromCluster})
		}
		return edits, err
	})
}

func (p Parts) unsetSettings(ctx context.Context, names []string) (result, error) {
	var edits []clusterwide.Edit
	for _, name := range names {
		mainName, err := config.ClusterWideName(name)
		if err != nil {
			return result{}, err
		}
		edits = append(edits, clusterwide.Edit{Kind: clusterwide.Setting, Name: mainName, Deleted: true})
	}
	return p.change(ctx, func(entries clusterwide.Entries, r *result) ([]clusterwide.Edit, error) {
		for _, edit := range edits {
			if _, set := entries.Get(edit.Kind, edit.Name); !set {
				r.notes = append(r.notes, edit.Name+" was not set for the cluster")
			}
		}
		return edits, nil
	})
}

func (p Parts) listUsers(ctx context.Context, _ []string) (r result, err error) {
	if r.Outcome, err = p.Entries.Refresh(ctx); err != nil {
		return r, err
	}
	entries := p.Entries.Entries()
	for _, e := range entries.All() {
		if e.Kind == clusterwide.User && !e.Deleted {
			r.rows = append(r.rows, row{e.Name, e.Value, fromCluster})
		}
	}
	for _, own := range p.Auth.Users().Users() {
		if _, set := entries.Get(clusterwide.User, own.Name); !set {
			r.rows = append(r.rows, row{own.Name, own.Rules(), fromNode})
		}
	}
	return r, nil
}

func (p Parts) setUser(ctx context.Context, args []string) (result, error) {
	name, rules := args[0], args[1:]
	return p.change(ctx, func(entries clusterwide.Entries, r *result) ([]clusterwide.Edit, error) {
		if cfg := p.Config.Current(); name == acl.Default && cfg.RequirePass != "" {
			r.notes = append(r.notes, "a restart with another requirepass no longer changes the clients' password")
			if cfg.ClusterEnabled && cfg.PeerSecret() == cfg.RequirePass {
				r.notes = append(r.notes, "requirepass is still the peers' secret, so whoever knows it can reach all data; change that with masterauth")
			}
		}
		next, err := p.Auth.Users().Draft(name, p.rulesOf(entries, name), rules)
		return []clusterwide.Edit{{Kind: clusterwide.User, Name: name, Value: next}}, err
	})
}

// rulesOf returns the rules on which a change of a user builds: the cluster's, or
// this node's own if the cluster has never had that user.
func (p Parts) rulesOf(entries clusterwide.Entries, name string) string {
	if e, known := entries.Find(clusterwide.User, name); known {
		return e.Value
	}
	if account := p.Auth.Users().Find(name); account != nil {
		return account.User().Rules()
	}
	return ""
}

func (p Parts) deleteUsers(ctx context.Context, names []string) (result, error) {
	var edits []clusterwide.Edit
	for _, name := range names {
		if err := acl.CheckDeletable(name); err != nil {
			return result{}, err
		}
		edits = append(edits, clusterwide.Edit{Kind: clusterwide.User, Name: name, Deleted: true})
	}
	return p.change(ctx, func(entries clusterwide.Entries, r *result) ([]clusterwide.Edit, error) {
		for _, name := range names {
			if _, set := entries.Get(clusterwide.User, name); !set && !p.Auth.Knows(name) {
				r.notes = append(r.notes, fmt.Sprintf("neither the cluster nor this node had a user %q", name))
			}
		}
		return edits, nil
	})
}
