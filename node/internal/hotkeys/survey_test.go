package hotkeys

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type fakeCluster struct{ nodes []*fakeNode }

// fakeNode is a shard of its own, and its Watcher's Peers.
type fakeNode struct {
	*Watcher
	cluster         *fakeCluster
	id              string
	store           fixedStore
	isOld, isSilent bool
	calls           atomic.Int64 // made and taken
}

type fakePeers struct{ *fakeNode }

func newFakeCluster(size int) *fakeCluster {
	c := &fakeCluster{}
	for i := range size {
		n := &fakeNode{cluster: c, id: fmt.Sprintf("%04d", i)}
		n.Watcher = NewWatcher(&n.store, fakePeers{n}, nil)
		c.nodes = append(c.nodes, n)
	}
	return c
}

func (c *fakeCluster) node(id string) *fakeNode {
	i, _ := strconv.Atoi(id) // it is a number
	return c.nodes[i]
}

func (p fakePeers) ID() string                  { return p.id }
func (fakePeers) ShardOf(node string) string    { return node }
func (p fakePeers) HasFeature(node string) bool { return !p.cluster.node(node).isOld }

func (p fakePeers) Others() (ids []string) {
	for _, n := range p.cluster.nodes {
		if n != p.fakeNode {
			ids = append(ids, n.id)
		}
	}
	return ids
}

func call[Reply any](ctx context.Context, from fakePeers, node string, needsFeature bool, answer func(*Watcher) Reply) (reply Reply, err error) {
	to := from.cluster.node(node)
	from.calls.Add(1)
	to.calls.Add(1)
	if to.isSilent || to.isOld && needsFeature {
		time.Sleep(300 * time.Millisecond)
		return reply, errors.New("no answer")
	}
	time.Sleep(time.Millisecond)
	reply = answer(to.Watcher)
	return reply, ctx.Err()
}

func (p fakePeers) Answer(ctx context.Context, node string) ([]byte, error) {
	return call(ctx, p, node, false, (*Watcher).Answer)
}

func (p fakePeers) Summarize(ctx context.Context, node string, errand Errand) (Summary, error) {
	return call(ctx, p, node, true, func(w *Watcher) Summary { return w.Summarize(errand) })
}

func (p fakePeers) List(ctx context.Context, node string) (List, error) {
	return call(ctx, p, node, true, (*Watcher).List)
}

// askAll has clients ask each new node at once, and checks that all the nodes which answer were counted once.
func (c *fakeCluster) askAll(t *testing.T, clients int) {
	answering := slices.DeleteFunc(slices.Clone(c.nodes), func(n *fakeNode) bool { return n.isSilent })
	star := answering[len(answering)-1]
	star.store = fixedStore{"star", 100} // only its reads beside those of all matter
	var asking sync.WaitGroup
	for _, n := range slices.Repeat(answering, clients) {
		if n.isOld {
			continue
		}
		asking.Go(func() {
			if hot := n.Survey(); assert.Len(t, hot, 1) {
				assert.Equal(t, star.id, hot[0].Shard)
				assert.InEpsilon(t, 100/float64(len(answering)), hot[0].Share, 1e-9)
			}
		})
	}
	asking.Wait()
}

func (c *fakeCluster) mostCalls() (most int64) {
	for _, n := range c.nodes {
		most = max(most, n.calls.Load())
	}
	return most
}

func TestANodesCostIsBoundedWhateverTheClientsAndNodes(t *testing.T) {
	for _, test := range []struct{ nodes, clients, oldOfTen, mostCalls int }{
		{1, 1, 0, 0}, {6, 1, 0, 10}, {6, 100, 0, 10}, {300, 3, 0, 18}, {300, 1, 5, 18}, {300, 1, 8, 20},
	} {
		synctest.Test(t, func(t *testing.T) {
			c := newFakeCluster(test.nodes)
			for i, n := range c.nodes {
				n.isOld = i%10 < test.oldOfTen
			}
			c.askAll(t, test.clients)
			require.LessOrEqual(t, c.mostCalls(), int64(test.mostCalls), "%+v", test)
		})
	}
}

func TestASurveyGoesAroundSilentNodes(t *testing.T) {
	for _, silent := range [][]int{{0}, {1}, {99}, {1, 2, 13}} {
		synctest.Test(t, func(t *testing.T) {
			c, began := newFakeCluster(100), time.Now()
			for _, i := range silent {
				c.nodes[i].isSilent = true
			}
			c.askAll(t, 1)
			assert.Less(t, time.Since(began), 1500*time.Millisecond, silent)
		})
	}
}

func TestAListIsNoOlderFarFromTheRoot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newFakeCluster(100)
		c.nodes[50].store = fixedStore{"star", 100}
		require.Len(t, c.nodes[0].Survey(), 1)
		c.nodes[50].store.share = 0
		time.Sleep(surveyLife * 9 / 10)
		require.Len(t, c.nodes[99].Survey(), 1)
		time.Sleep(surveyLife * 2 / 10)
		assert.Empty(t, c.nodes[99].Survey())
	})
}
