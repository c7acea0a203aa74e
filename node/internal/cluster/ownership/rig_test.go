package ownership

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/gossip"
	"github.com/shoal-cache/shoal/node/internal/cluster/router"
	"github.com/shoal-cache/shoal/node/internal/cluster/slotlist"
	"github.com/shoal-cache/shoal/node/internal/cluster/state"
	"github.com/shoal-cache/shoal/node/internal/gate"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/replication"
	"github.com/shoal-cache/shoal/slots"
)

// The tests look through the master of shard A. Each shard has one node, with the shard's id.
var shardA, shardB = strings.Repeat("a", 40), strings.Repeat("b", 40)

// claims reads words such as "0-9@1": slots 0 to 9 at epoch 1.
func claims(text string) (all []slots.Claim) {
	for word := range strings.FieldsSeq(text) {
		var c slots.Claim
		if _, err := fmt.Sscanf(word, "%d-%d@%d", &c.First, &c.Last, &c.Epoch); err != nil {
			panic(err)
		}
		all = append(all, c)
	}
	return all
}

func span(first, last int) []slots.Range { return []slots.Range{{First: first, Last: last}} }

func spanSet(first, last int) *slots.Set {
	set := slotset.Of(span(first, last))
	return &set
}

func rangesOf(set slots.Set) []slots.Range { return set.Ranges() }

// handoffToB freezes slots on their way to shard B.
func handoffToB(first, last int) *slotlist.Handoff {
	return &slotlist.Handoff{ID: "h", Target: shardB, Node: shardB, Slots: span(first, last)}
}

// stateOf returns what A's master sees with a slot list, when gossip knows these other shards' claims.
func stateOf(t *testing.T, own slotlist.List, others map[string]string) *state.State {
	t.Helper()
	nodes := map[string]gossip.Node{shardA: {ID: shardA, Shard: shardA}}
	shards := map[string]gossip.Shard{shardA: {ID: shardA, Master: shardA, Claims: own.Claims}}
	for id, text := range others {
		nodes[id] = gossip.Node{ID: id, Shard: id, IP: "192.0.2.2", Port: 7000}
		shards[id] = gossip.Shard{ID: id, Master: id, Claims: claims(text)}
	}
	saved, err := json.Marshal(map[string]any{"version": 1, "self": shardA, "nodes": nodes, "shards": shards})
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "nodes.json")
	require.NoError(t, os.WriteFile(file, saved, 0o600))
	g, err := gossip.Open(gossip.Options{File: file, IP: "192.0.2.1", Port: 7000, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	require.NoError(t, g.Close())

	status := replication.Status{Shard: shardA, Role: replication.Master, Master: shardA, Generation: 1, Term: 1, Meta: own.Encode()}
	p := state.NewPublisher(g.Topology, state.Options{Gate: &gate.Gate{}, OnView: func(_, _ *gate.View) {}})
	require.NoError(t, p.Publish(&status))
	return p.State()
}

// fixed is a state.Source that never changes.
type fixed struct{ s *state.State }

func (fixed) ID() string               { return shardA }
func (f fixed) State() *state.State    { return f.s }
func (fixed) HoldLimit() time.Duration { return time.Hour }

func refuse(s *state.State, slot int, mayHold bool) string {
	return router.Router{Source: fixed{s}}.Refuse(slot, mayHold)
}

func adding(set *slots.Set) func(*state.State, *slotlist.List) error {
	return func(s *state.State, l *slotlist.List) error { return addSlots(s, l, set) }
}

func deleting(set *slots.Set) func(*state.State, *slotlist.List) error {
	return func(s *state.State, l *slotlist.List) error { return delSlots(s, l, set) }
}

func accepting(text string) func(*state.State, *slotlist.List) error {
	return func(_ *state.State, l *slotlist.List) error { return l.Accept(shardB, "h", claims(text)) }
}

func nothing(*state.State, *slotlist.List) error { return nil }

func mustEdit(t *testing.T, s *state.State, edit func(*state.State, *slotlist.List) error) slotlist.List {
	t.Helper()
	before := s.Owned.Encode()
	l, err := edited(s, edit)
	require.NoError(t, err)
	require.Equal(t, string(before), string(s.Owned.Encode()), "a State never changes")
	return l
}
