// Package everywhere gives the cluster-wide entries their meaning as settings and users. It puts
// them in force on this node, and holds the commands that change them.
package everywhere

import (
	"errors"
	"log/slog"

	"github.com/shoal-cache/shoal/node/internal/acl"
	"github.com/shoal-cache/shoal/node/internal/auth"
	"github.com/shoal-cache/shoal/node/internal/cluster/clusterwide"
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/config"
	"github.com/shoal-cache/shoal/node/internal/overview"
)

// Parts are the parts of the node that this package joins.
type Parts struct {
	Entries  *clusterwide.Store
	Config   *config.Live
	Auth     *auth.Service
	Commands *command.Table
	Logger   *slog.Logger
	// Lasting says that the node keeps files, without which a restart would undo a change.
	Lasting bool
}

// FollowSettings puts the cluster's settings in force, now and whenever they change.
func (p Parts) FollowSettings() {
	var before clusterwide.Entries
	p.Entries.OnChange(func(all clusterwide.Entries, news []clusterwide.Entry) {
		var values []config.Setting
		var released []string
		if len(news) == 0 { // the node has started, or has left its cluster
			for name := range before.Values(clusterwide.Setting) {
				released = append(released, name)
			}
		}
		before = all
		for _, e := range p.due(clusterwide.Setting, all, news) {
			if e.Deleted {
				released = append(released, e.Name)
			} else {
				values = append(values, config.Setting{Name: e.Name, Value: e.Value})
			}
		}
		if len(values) == 0 && len(released) == 0 {
			return
		}
		if err := p.Config.Impose(values, released); err != nil {
			p.Logger.Error("a cluster-wide setting is not in force on this node", "error", err)
		}
	})
}

// FollowUsers does the same for the users, once Auth is open. A node that leaves its cluster
// loses those that came from there, and gets none of its own back, so that leaving lets nobody in.
func (p Parts) FollowUsers() {
	p.Entries.OnChange(func(all clusterwide.Entries, news []clusterwide.Entry) {
		due := p.due(clusterwide.User, all, news)
		if len(due) == 0 && len(news) > 0 {
			return
		}
		var faults []error
		_ = p.Auth.ChangeUsers(func(users *acl.Registry) error {
			if len(news) == 0 { // the node has started, or has left its cluster
				users.Release()
			}
			for _, e := range due {
				if e.Deleted {
					faults = append(faults, users.Banish(e.Name))
				} else {
					faults = append(faults, users.Impose(e.Name, e.Value))
				}
			}
			return nil // one bad entry must not keep the clients of another connected
		})
		if err := errors.Join(faults...); err != nil {
			p.Logger.Error("a cluster-wide user is not in force on this node", "error", err)
		}
	})
}

// due returns the entries of a kind that a hook must apply: the news, which it logs, or with none all.
func (p Parts) due(kind clusterwide.Kind, all clusterwide.Entries, news []clusterwide.Entry) (due []clusterwide.Entry) {
	candidates := news
	if len(news) == 0 {
		candidates = all.All()
	}
	for _, e := range candidates {
		if e.Kind != kind {
			continue
		}
		due = append(due, e)
		if len(news) > 0 {
			p.Logger.Info("a cluster-wide change has arrived", "change", e.Describe(), "made_by", e.Node)
		}
	}
	return due
}

// InForce returns what this node goes by, for comparison with the others.
func (p Parts) InForce() overview.Configuration {
	c := overview.Configuration{Settings: p.Config.Comparable()}
	if users := p.Auth.Users(); users != nil {
		c.Users = users.Fingerprints()
	}
	return c
}

// Wanted returns what the entries say that every node should go by.
func (p Parts) Wanted() overview.Configuration {
	entries := p.Entries.Entries()
	c := overview.Configuration{Settings: entries.Values(clusterwide.Setting), Users: map[string]string{}}
	for _, e := range entries.All() {
		switch {
		case e.Kind != clusterwide.User:
		case e.Deleted:
			c.Users[e.Name] = ""
		default:
			c.Users[e.Name] = acl.Fingerprint(e.Value)
		}
	}
	return c
}
