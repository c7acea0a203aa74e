package clusterwide

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/shoal-cache/shoal/gossip"
)

// This file makes a change, in the two rounds of Paxos.
//
// First a majority reserves a version higher than any that it has heard of, and shows its entries.
// Then a majority saves the new entries, without having reserved a later version in between.
// Reading a majority would not be enough: a change that failed may be on a single node, and
// would come back to outrank a later one, such as the deletion of a user.

// MaxBytes bounds all entries together, the deleted ones too.
const MaxBytes = 1 << 20

var (
	// ErrNoMajority says that nothing was changed.
	ErrNoMajority = errors.New("nothing was changed, as no majority of the nodes answers")
	// ErrUncertain says that some nodes may have the change. If so, it will spread to all.
	ErrUncertain = errors.New("the change may or may not take effect, as no majority of the nodes has confirmed it; repeat it")

	errJoining   = errors.New("this node has not found its cluster yet, so it cannot speak for it")
	errOvertaken = errors.New("nothing was changed, as other changes keep coming first")
	errTooLarge  = fmt.Errorf("the cluster-wide settings and users would take over %d bytes", MaxBytes)
	errNoEdits   = errors.New("a cluster-wide change must make an edit")
	errNotText   = errors.New("cluster-wide names and values must be UTF-8")
)

// Outcome says how far a change has come.
type Outcome struct {
	// Nodes counts all nodes of the cluster.
	Nodes int
	// Missed are those that have not saved it. They get it when they are back, or upgraded.
	Missed []Miss
}

// Miss is a node that did not take part in a change.
type Miss struct {
	Node gossip.Node
	Why  error
}

// Put is Change for edits that do not depend on what is there.
func (s *Store) Put(ctx context.Context, edits ...Edit) (Outcome, error) {
	return s.Change(ctx, func(Entries) ([]Edit, error) { return edits, nil })
}

// Change makes edits for the whole cluster, and returns once every node that answers has saved
// and applied them. That takes 2 s if one is silent. It needs a majority of all known nodes,
// dead or alive, and otherwise returns ErrNoMajority or ErrUncertain, wrapped with their names.
//
// decide sees every change that has succeeded, and returns the edits, or an error that ends the
// Change. It is called again if another change comes between. It must return an edit even if all is as
// it should be: what it sees may be on one node only, and only a new entry outranks what it does not see.
func (s *Store) Change(ctx context.Context, decide func(Entries) ([]Edit, error)) (Outcome, error) {
	const attempts, backoff = 10, 20 * time.Millisecond
	if s.node.Gossip.Joining() {
		return Outcome{}, errJoining
	}
	var heardOf uint64
	offered := false
	for attempt := 1; ; attempt++ {
		// The clock is not needed for safety. It orders changes even if most nodes were replaced between them.
		s.lock()
		version := max(s.reserved+1, heardOf+1, uint64(time.Now().UnixMicro()))
		s.unlock()

		votes := s.poll(ctx, request{Reserve: version}, aMajority)
		if votes.won() {
			entries, err := s.draft(decide, version)
			if err != nil && offered {
				err = fmt.Errorf("%w: %w", ErrUncertain, err)
			}
			if err != nil {
				return Outcome{Nodes: len(votes.nodes)}, err
			}
			offered = true
			if votes = s.poll(ctx, request{Reserve: version, Entries: entries}, allNodes); votes.won() {
				return Outcome{len(votes.nodes), votes.missed}, nil
			}
		}
		if votes.later == 0 || attempt == attempts || ctx.Err() != nil {
			return Outcome{}, votes.failure(offered)
		}
		heardOf = votes.later
		time.Sleep(rand.N(time.Duration(attempt) * backoff))
	}
}

// Refresh asks every node, so that Entries has every change that has succeeded. It needs a majority, as Change does.
func (s *Store) Refresh(ctx context.Context) (Outcome, error) {
	if s.node.Gossip.Joining() {
		return Outcome{}, errJoining
	}
	votes := s.poll(ctx, request{}, allNodes)
	if !votes.won() {
		return Outcome{}, fmt.Errorf("no majority of the nodes answers (%s)", votes.describeMissed())
	}
	return Outcome{len(votes.nodes), votes.missed}, nil
}

// draft turns what decide wants into entries.
func (s *Store) draft(decide func(Entries) ([]Edit, error), version uint64) ([]Entry, error) {
	before := s.Entries()
	edits, err := decide(before)
	if err != nil {
		return nil, err
	}
	if len(edits) == 0 {
		return nil, errNoEdits
	}
	var entries []Entry
	for _, edit := range edits {
		if !utf8.ValidString(edit.Name) || !utf8.ValidString(edit.Value) {
			return nil, errNotText
		}
		entries = append(entries, Entry{Edit: edit, Version: version, Node: s.node.ID(), Time: time.Now().UTC()})
	}
	if after, _ := before.merged(entries); after.size() > max(MaxBytes, before.size()) {
		return nil, errTooLarge
	}
	return entries, nil
}

// response is how the call to one node went.
type response struct {
	node  gossip.Node
	reply reply
	err   error
}

// tally is the result of one round.
type tally struct {
	nodes  []gossip.Node
	agreed int
	missed []Miss
	// later is the highest version that stood in the way, or 0.
	later uint64
}

// audience is whom a poll waits for.
type audience int

const (
	aMajority audience = iota
	allNodes
)

// poll sends a request to all nodes.
func (s *Store) poll(ctx context.Context, req request, waitFor audience) tally {
	t := tally{nodes: s.node.Gossip.Topology().Nodes()}
	carriesEntries := len(req.Entries) > 0
	responses := make(chan response, len(t.nodes)) // with room for those that come too late
	for _, n := range t.nodes {
		go func() {
			r, err := s.call(ctx, n.ID, req)
			responses <- response{n, r, err}
		}()
	}
	for range t.nodes {
		o := <-responses
		// A version is reserved for one change only. In the second round it is this change's own.
		taken := o.reply.Reserved > req.Reserve || o.reply.Reserved == req.Reserve && !carriesEntries
		switch {
		case o.err != nil:
			t.missed = append(t.missed, Miss{o.node, o.err})
		case taken && req.Reserve != 0:
			t.later = max(t.later, o.reply.Reserved)
		default:
			t.agreed++
		}
		if t.won() && waitFor == aMajority {
			break
		}
	}
	slices.SortFunc(t.missed, func(a, b Miss) int { return strings.Compare(a.Node.Addr(), b.Node.Addr()) })
	return t
}

func isMajority(count int, of []gossip.Node) bool { return 2*count > len(of) }

func (t tally) won() bool { return isMajority(t.agreed, t.nodes) }

// failure explains a round that was lost. offered says that entries have left this node.
func (t tally) failure(offered bool) error {
	switch {
	case offered && len(t.missed) == 0:
		return ErrUncertain
	case offered:
		return fmt.Errorf("%w (%s)", ErrUncertain, t.describeMissed())
	case isMajority(len(t.nodes)-len(t.missed), t.nodes):
		return errOvertaken
	}
	return fmt.Errorf("%w (%s)", ErrNoMajority, t.describeMissed())
}

func (t tally) describeMissed() string {
	var each []string
	for _, m := range t.missed {
		each = append(each, fmt.Sprintf("%s: %v", m.Node.Addr(), m.Why))
	}
	return fmt.Sprintf("%d of %d are missing: %s", len(t.missed), len(t.nodes), strings.Join(each, "; "))
}
