package gossip

import (
	"maps"
	"net"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/shoal-cache/shoal/gossip/internal/link"
)

// This file logs why a peer cannot be talked to: each cause once, however often it recurs.

const (
	// noticeLife is how long a cause that lasts is not logged again.
	noticeLife = time.Hour
	maxNotices = 1024

	causeSilence = "silence"
)

// notices remembers what has been logged. The zero value is ready to use.
type notices struct {
	mu     sync.Mutex
	logged map[notice]time.Time
}

type notice struct{ subject, cause string }

// first reports whether a subject's trouble is to be logged, and notes that it was.
func (n *notices) first(subject, cause string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	key := notice{subject, cause}
	if at, logged := n.logged[key]; logged && time.Since(at) < noticeLife {
		return false
	}
	maps.DeleteFunc(n.logged, func(_ notice, at time.Time) bool { return time.Since(at) >= noticeLife })
	if len(n.logged) >= maxNotices {
		return false
	}
	if n.logged == nil {
		n.logged = map[notice]time.Time{}
	}
	n.logged[key] = time.Now()
	return true
}

// resolve has a subject's next trouble logged, whatever its cause.
func (n *notices) resolve(subject string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	maps.DeleteFunc(n.logged, func(key notice, _ time.Time) bool { return key.subject == subject })
}

// resolveCause is resolve for one cause.
func (n *notices) resolveCause(subject, cause string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	delete(n.logged, notice{subject, cause})
}

// cause returns what the repeats of an error have in common. Ports and times differ among them.
func cause(err error) string {
	if link.Silent(err) {
		return causeSilence
	}
	return strings.Join(strings.FieldsFunc(err.Error(), unicode.IsDigit), "")
}

// noteCall logs why a call to a known node failed. Silence is no news until the node counts as failed.
func (g *Gossip) noteCall(n Node, err error) {
	switch {
	case err == nil:
		g.failedCalls.resolve(n.ID)
	case g.ctx.Err() != nil:
	case g.Topology().Health(n.ID) == Unheard: // it may be joining, and not know this node yet
	case !link.Silent(err):
		if g.failedCalls.first(n.ID, cause(err)) {
			g.opts.Logger.Warn("cannot talk to a node", "node", n.ID, "addr", n.Addr(), "error", err)
		}
	case g.Topology().Health(n.ID) == Failed:
		if g.failedCalls.first(n.ID, cause(err)) {
			g.opts.Logger.Warn("a node does not answer", "node", n.ID, "addr", n.Addr(), "error", err)
		}
	}
}

// noteSeed logs why a seed cannot be joined. Silence is no news until it is overdue, as the seed may be starting too.
func (g *Gossip) noteSeed(seed string, err error, overdue bool) {
	if g.ctx.Err() != nil || link.Silent(err) && !overdue {
		return
	}
	if g.failedCalls.first(seed, cause(err)) {
		g.opts.Logger.Warn("cannot join through a seed; trying on", "seed", seed, "error", err)
	}
}

func (g *Gossip) noteRefusedCaller(addr net.Addr, from string, reason error) {
	if g.refusedCallers.first(hostOf(addr), cause(reason)) {
		g.opts.Logger.Warn("refused a caller on the peer port", "from", hostOf(addr), "node", from, "reason", reason)
	}
}

func hostOf(addr net.Addr) string {
	host, _, _ := net.SplitHostPort(addr.String())
	return host
}
