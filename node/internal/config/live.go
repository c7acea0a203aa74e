package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/store"
)

// Setting is a directive's name with its value.
type Setting struct{ Name, Value string }

// Live holds the settings of a running node.
type Live struct {
	current atomic.Pointer[Config]

	mu      sync.Mutex // orders changes
	hooks   []func(*Config)
	checks  []func(*Config) error
	changed map[*Directive]bool // by Set
	// own has the node's own values of the directives that a cluster-wide one outranks.
	own map[*Directive]string
	// The MaxClients in force is the lower of these.
	wantedClients, clientRoom int
}

// NewLive returns settings that begin as c.
func NewLive(c *Config) *Live {
	l := &Live{changed: map[*Directive]bool{}, own: map[*Directive]string{}, wantedClients: c.MaxClients, clientRoom: math.MaxInt}
	l.current.Store(c)
	return l
}

// Current returns the settings in force. It takes no lock.
func (l *Live) Current() *Config { return l.current.Load() }

// OnChange calls hook with the settings now, and again after each change, before
// CONFIG SET replies. Calls never overlap.
func (l *Live) OnChange(hook func(*Config)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.hooks = append(l.hooks, hook)
	hook(l.Current())
}

// Check has Set refuse the settings for which check returns an error.
func (l *Live) Check(check func(*Config) error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checks = append(l.checks, check)
}

// FitClients keeps maxclients at or below room, and has Set refuse more. It returns the
// figure that was asked for, and the one in force. It calls no hooks.
func (l *Live) FitClients(room int) (wanted, inForce int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clientRoom, inForce = room, min(l.wantedClients, room)
	if l.Current().MaxClients != inForce {
		next := *l.Current()
		next.MaxClients = inForce
		l.current.Store(&next)
	}
	return l.wantedClients, inForce
}

// IsSecret reports whether a directive's value must be kept out of logs.
func IsSecret(name string) bool {
	d := lookup(name)
	return d == nil || d.Secret // a mistyped name may have been meant for one
}

// IsSecretArgument reports whether args[i] is such a value, in a command of two words that takes names and values in turn.
func IsSecretArgument(args [][]byte, i int) bool {
	isValue := i >= 3 && i%2 == 1
	return isValue && IsSecret(string(args[i-1]))
}

// Get returns the settings whose names match any of the glob patterns.
func (l *Live) Get(patterns ...string) []Setting {
	c := l.Current()
	var found []Setting
	for _, d := range known {
		if _, given := c.kept[d.Name]; d.noDefault && !given {
			continue
		}
		for _, name := range d.names() {
			matches := func(pattern string) bool { return store.Match([]byte(strings.ToLower(pattern)), name) }
			if slices.ContainsFunc(patterns, matches) {
				found = append(found, Setting{name, d.value.get(c)})
			}
		}
	}
	return found
}

// Set makes all of the changes or none. Its errors are worded as CONFIG SET's.
func (l *Live) Set(changes ...Setting) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	next := *l.Current()
	seen := map[*Directive]bool{}
	for _, change := range changes {
		var err error
		r, refused := refusalOf(strings.ToLower(change.Name))
		switch d := lookup(change.Name); {
		case refused:
			err = r.check(change.Value)
		case d == nil:
			return fmt.Errorf("Unknown option or number of arguments for CONFIG SET - '%.128s'", change.Name) //nolint:staticcheck // Redis's text
		case !d.Live && change.Value == d.value.get(&next): // tools write back what they have read
		case !d.Live:
			err = errors.New("can't set immutable config")
		case seen[d]:
			err = errors.New("duplicate parameter")
		default:
			seen[d] = true
			err = next.assign(d, change.Value)
		}
		if err == nil && next.MaxClients > l.clientRoom {
			err = fmt.Errorf("The operating system is not able to handle the specified number of clients, try with %d", l.clientRoom) //nolint:staticcheck // Redis's text
		}
		if err != nil {
			return fmt.Errorf("CONFIG SET failed (possibly related to argument '%s') - %w", change.Name, err)
		}
	}
	if err := l.passChecks(&next); err != nil {
		return fmt.Errorf("CONFIG SET failed (possibly related to argument '%s') - %w", changes[0].Name, err)
	}
	if seen[lookup("maxclients")] {
		l.wantedClients = next.MaxClients
	}
	maps.Copy(l.changed, seen)
	for d := range seen {
		if _, outranked := l.own[d]; outranked {
			l.own[d] = d.value.get(&next)
		}
	}
	l.publish(&next)
	return nil
}

// passChecks needs mu.
func (l *Live) passChecks(next *Config) error {
	for _, check := range l.checks {
		if err := check(next); err != nil {
			return err
		}
	}
	return nil
}

// publish needs mu.
func (l *Live) publish(next *Config) {
	l.current.Store(next)
	for _, hook := range l.hooks {
		hook(next)
	}
}
