package hotkeys

import (
	"context"
	"encoding/json"
	"slices"
	"sync"
	"time"
)

// This file makes one survey serve the whole cluster, in two trees whose root is the lowest id.
//
// A node that is asked for the list asks its parent, and keeps the answer until the root's own list
// runs out. The root splits all nodes into groups. It has the first of each sum up the rest, in the same way.
// So for each survey a node answers and makes at most 2*fanOut+2 calls, however many nodes and clients there are.
//
// Nodes need not agree on the trees. A parent always has a lower id, so no call waits for itself, and
// an Errand names its nodes, so none is counted twice.

// Feature says that a node takes part in the trees. Any other is asked for its Report alone.
const Feature = "hot-key-trees"

const (
	fanOut = 8
	// surveyLife is how long one survey answers all who ask.
	surveyLife = 300 * time.Millisecond
	// surveyWait is how long the root waits for its groups, and listWait how long a node waits for its parent.
	surveyWait = time.Second
	listWait   = 2 * time.Second
	// maxParents is how many a node tries before it makes a survey of its own.
	maxParents = 3
)

// Peers reaches the rest of the cluster. A call to a node that is silent must soon fail.
type Peers interface {
	// ID returns the id of this node.
	ID() string
	// Others returns those of the other nodes that have not failed, in rising order.
	Others() []string
	ShardOf(node string) string
	HasFeature(node string) bool

	// Answer, Summarize and List return what the Watcher of a node does.
	Answer(ctx context.Context, node string) ([]byte, error)
	Summarize(ctx context.Context, node string, errand Errand) (Summary, error)
	List(ctx context.Context, node string) (List, error)
}

// alone is the Peers of a node that has none, and so calls nobody.
type alone struct{ Peers }

func (alone) ID() string            { return "" }
func (alone) Others() []string      { return nil }
func (alone) ShardOf(string) string { return "" }

// Errand asks a node for the Summary of itself and some others.
type Errand struct {
	Others []string      `json:"others"`
	Wait   time.Duration `json:"wait"`
}

// List is the cluster's hot keys.
type List struct {
	Keys []Hot         `json:"keys"`
	Life time.Duration `json:"life"` // for how much longer it may be used
}

// Survey returns the cluster's hot keys. They must not be changed.
func (w *Watcher) Survey() []Hot { return w.List().Keys }

// List is Survey for a child.
func (w *Watcher) List() List {
	w.surveying <- struct{}{}
	defer func() { <-w.surveying }()
	if !time.Now().Before(w.expires) {
		list := w.fetchList()
		w.hot, w.expires = list.Keys, time.Now().Add(min(list.Life, surveyLife))
	}
	return List{w.hot, time.Until(w.expires)}
}

func (w *Watcher) fetchList() List {
	others, self := w.peers.Others(), w.peers.ID()
	above := slices.DeleteFunc(slices.Clone(others), func(node string) bool { return node > self || !w.peers.HasFeature(node) })
	ctx, cancel := context.WithTimeout(context.Background(), listWait)
	defer cancel()
	for range min(maxParents, len(above)) {
		parent := (len(above) - 1) / fanOut // as in a heap, where this node comes next
		if list, err := w.peers.List(ctx, above[parent]); err == nil {
			return list
		}
		above = slices.Delete(above, parent, parent+1)
	}
	whole := w.Summarize(Errand{others, surveyWait})
	return List{whole.hot(), surveyLife}
}

// Summarize leaves out the nodes that do not answer in time.
func (w *Watcher) Summarize(errand Errand) Summary {
	ctx, cancel := context.WithTimeout(context.Background(), min(errand.Wait, surveyWait))
	defer cancel()
	return merge(append(w.gather(ctx, errand.Others), w.own())...)
}

func (w *Watcher) own() Summary {
	report := reportOf(w.source)
	report.Shard = w.peers.ShardOf(w.peers.ID())
	return summarize(report)
}

func (w *Watcher) gather(ctx context.Context, nodes []string) []Summary {
	groups := divide(nodes, w.peers.HasFeature)
	parts := make([]Summary, len(groups))
	var calls sync.WaitGroup
	for i, group := range groups {
		calls.Go(func() { parts[i] = w.askGroup(ctx, group[0], group[1:]) })
	}
	calls.Wait()
	return parts
}

func (w *Watcher) askGroup(ctx context.Context, first string, rest []string) Summary {
	if len(rest) == 0 && !w.peers.HasFeature(first) {
		report := Report{Shard: w.peers.ShardOf(first)}
		reply, err := w.peers.Answer(ctx, first)
		if err != nil || json.Unmarshal(reply, &report) != nil || report.Version != reportVersion {
			return Summary{}
		}
		return summarize(report)
	}
	// It gets less time than is left, so that it answers with what it has before this node gives up.
	deadline, _ := ctx.Deadline()
	summary, err := w.peers.Summarize(ctx, first, Errand{rest, time.Until(deadline) * 3 / 4})
	switch {
	case err == nil:
		return summary
	case ctx.Err() != nil:
		return Summary{}
	}
	return merge(w.gather(ctx, rest)...)
}

// divide splits nodes into groups. The first of a group has the Feature, unless it is alone.
func divide(nodes []string, hasFeature func(string) bool) (groups [][]string) {
	var able, older []string
	for _, node := range nodes {
		if hasFeature(node) {
			able = append(able, node)
		} else {
			older = append(older, node)
		}
	}
	leaders := min(len(able), fanOut)
	for i := range leaders {
		groups = append(groups, slices.Clone(able[i*len(able)/leaders:(i+1)*len(able)/leaders]))
	}
	shares := min(leaders+1, fanOut) // while it has calls to spare, this node takes a share too
	for i, node := range older {
		if share := i % shares; share < leaders {
			groups[share] = append(groups[share], node)
		} else {
			groups = append(groups, []string{node})
		}
	}
	return groups
}
