package cluster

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
	"github.com/shoal-cache/shoal/node/internal/gate"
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
	set := SetOf(span(first, last))
	return &set
}

func rangesOf(set slots.Set) []slots.Range { return set.Ranges() }

// handoffToB freezes slots on their way to shard B.
func handoffToB(first, last int) *Handoff {
	return &Handoff{ID: "h", Target: shardB, Node: shardB, Slots: span(first, last)}
}

// pictureOf returns what A's master sees with a slot list, when gossip knows these other shards' claims.
func pictureOf(t *testing.T, own ownership, others map[string]string) *Picture {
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

	status := replication.Status{Shard: shardA, Role: replication.Master, Master: shardA, Generation: 1, Term: 1, Meta: own.encode()}
	p, err := (&Picture{View: &gate.View{}}).next(status, g.Topology(), time.Now())
	require.NoError(t, err)
	return p
}

func adding(set *slots.Set) func(*Picture, *ownership) error {
	return func(p *Picture, o *ownership) error { return p.addSlots(o, set) }
}

func deleting(set *slots.Set) func(*Picture, *ownership) error {
	return func(p *Picture, o *ownership) error { return p.delSlots(o, set) }
}

func accepting(text string) func(*Picture, *ownership) error {
	return func(_ *Picture, o *ownership) error { return o.accept(shardB, "h", claims(text)) }
}

func nothing(*Picture, *ownership) error { return nil }

func mustEdit(t *testing.T, p *Picture, edit func(*Picture, *ownership) error) ownership {
	t.Helper()
	before := p.owned.encode()
	o, err := p.edited(edit)
	require.NoError(t, err)
	require.Equal(t, string(before), string(p.owned.encode()), "a Picture never changes")
	return o
}
