package config

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

// This file lets values that are set for the whole cluster outrank a node's own.

// clusterMasters is not Live. But set for the cluster, it says how many shards that should have.
const clusterMasters = "cluster-masters"

// whyNotClusterWide says what keeps a directive from being set for the whole cluster, or "".
//
// Whatever decides if peers can talk is left out: a node that missed such a change could never be told of it.
func (d *Directive) whyNotClusterWide() string {
	const eachNode = "; use CONFIG SET on each node"
	switch {
	case d.Name == clusterMasters:
		return ""
	case d.Name == "requirepass":
		return "it may be the peers' secret; change the clients' password with: shoal acl setuser default resetpass '>PASSWORD'"
	case d.Secret:
		return "it is the peers' secret" + eachNode
	case d.inert:
		return "it has no effect in Shoal"
	case !d.Live:
		return "a node reads it only when it starts"
	case strings.HasPrefix(d.Name, "cluster-announce-"):
		return "it is one node's address"
	case strings.HasSuffix(d.Name, "-file"), strings.HasSuffix(d.Name, "-dir"):
		return "it names a file on one node" + eachNode
	case d.Name == "cluster-node-timeout", d.Name == "protected-mode", d.Name == "tls-protocols":
		return "it governs how nodes talk to each other" + eachNode
	}
	return ""
}

func lookupClusterWide(name string) (*Directive, error) {
	if r, refused := refusalOf(strings.ToLower(name)); refused {
		return nil, fmt.Errorf("%s is not supported: %s", r.name, r.reason)
	}
	d := lookup(name)
	if d == nil {
		return nil, fmt.Errorf("unknown directive %.80q%s", nameOnly(name), suggestion(name))
	}
	if reason := d.whyNotClusterWide(); reason != "" {
		return nil, fmt.Errorf("%s cannot be set for the whole cluster: %s", d.Name, reason)
	}
	return d, nil
}

// ClusterWideName returns the main name of a directive, if it can be set for the whole cluster.
func ClusterWideName(name string) (string, error) {
	d, err := lookupClusterWide(name)
	if err != nil {
		return "", err
	}
	return d.Name, nil
}

// Vet checks settings that are meant for the whole cluster, and returns them as CONFIG GET would. It changes nothing.
func (l *Live) Vet(changes ...Setting) ([]Setting, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	next, seen := *l.Current(), map[*Directive]bool{}
	var vetted []Setting
	for _, change := range changes {
		d, err := lookupClusterWide(change.Name)
		if err != nil {
			return nil, err
		}
		if seen[d] {
			return nil, fmt.Errorf("%s is given twice", d.Name)
		}
		if err := d.value.set(&next, change.Value); err != nil {
			return nil, fmt.Errorf("%s %.80q: %w", d.Name, change.Value, err)
		}
		if next.MaxClients > l.clientRoom {
			return nil, fmt.Errorf("maxclients: this node's limit on open files allows only %d", l.clientRoom)
		}
		seen[d], vetted = true, append(vetted, Setting{d.Name, d.value.get(&next)})
	}
	return vetted, l.passChecks(&next)
}

// Impose puts cluster-wide values in force, and gives the released directives this node's own
// values back. It passes over those that this node cannot take, and returns why.
func (l *Live) Impose(values []Setting, released []string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := l.wanted()
	var faults []error
	for _, name := range released {
		d := lookup(name)
		if own, outranked := l.own[d]; outranked {
			faults = append(faults, l.tryValue(&next, d, own))
			delete(l.own, d)
		}
	}
	for _, s := range values {
		d, err := lookupClusterWide(s.Name)
		if err == nil {
			if _, outranked := l.own[d]; !outranked {
				l.own[d] = d.value.get(&next)
			}
			err = l.tryValue(&next, d, s.Value)
		}
		faults = append(faults, err)
	}
	l.wantedClients, next.MaxClients = next.MaxClients, min(next.MaxClients, l.clientRoom)
	l.publish(&next)
	return errors.Join(faults...)
}

// tryValue changes c only if the value is sound. It needs mu.
func (l *Live) tryValue(c *Config, d *Directive, text string) error {
	next := *c
	err := d.value.set(&next, text)
	if err == nil {
		err = l.passChecks(&next)
	}
	if err != nil {
		return fmt.Errorf("%s %.80q: %w", d.Name, text, err)
	}
	*c = next
	return nil
}

// wanted returns the settings in force, with maxclients as it was asked for. It needs mu.
func (l *Live) wanted() Config {
	c := *l.Current()
	c.MaxClients = l.wantedClients
	return c
}

// withoutClusterWide returns the settings that this node would have by itself. It needs mu.
func (l *Live) withoutClusterWide() Config {
	c := l.wanted()
	for d, own := range l.own {
		_ = d.value.set(&c, own) // it came from get
	}
	return c
}

// Comparable returns, by name, the values that should be the same on all nodes.
func (l *Live) Comparable() map[string]string {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := l.wanted()
	values := map[string]string{"cluster-node-timeout": strconv.FormatInt(c.ClusterNodeTimeout.Milliseconds(), 10)}
	for i := range directives {
		d := &known[i]
		_, imposed := l.own[d]
		if d.whyNotClusterWide() == "" && (d.Live || imposed) {
			values[d.Name] = d.value.get(&c)
		}
	}
	return values
}
