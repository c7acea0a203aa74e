// Package copies is the entry node's side of hot keys. It finds the keys that its clients read most,
// asks their owners for grants, and answers reads from its copies for as long as those last.
//
// The copies lie in a store of their own, so a read gets its answer from the very code that the owner would run.
//
// Invariants:
//   - A copy is used only within its grant, counted from before the Ask, less a tenth for clocks that differ in speed.
//   - Once a Recall has been obeyed, the key is not read until an Ask that was made after it has been answered.
//   - A key belongs to one owner's goroutine, which alone writes its value.
package copies

import (
	"context"
	"maps"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shoal-cache/shoal/node/internal/grants"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	// maxKeys and maxBytes bound a node's copies.
	maxKeys  = grants.MaxWanted
	maxBytes = 8 << 20
)

// answerable are the commands whose reply depends on nothing but the value of their one key. That
// leaves out those that tell of time, of memory or of use, and those that have a cursor or draw at random.
const answerable = `exists type get mget getrange substr strlen getbit bitcount bitpos bitfield_ro
	hget hmget hgetall hkeys hvals hexists hlen hstrlen lindex lrange llen lpos sismember smismember smembers scard
	zscore zmscore zrank zrevrank zcard zcount zlexcount zrange zrangebyscore zrangebylex zrevrange zrevrangebyscore zrevrangebylex
	geopos geodist geohash geosearch xrange xrevrange xlen`

// Options are the parts of the node that a Cache uses.
type Options struct {
	// Command finds one of the store's commands by name.
	Command func(name string) *store.Command
	// MasterOf returns the id of the node that serves a slot, or "".
	MasterOf func(slot int) string
	// Dial connects to a node's grants.Service.
	Dial func(ctx context.Context, node string) (net.Conn, error)
}

// Cache holds the hot keys of one entry node. It is safe for concurrent use.
type Cache struct {
	opts         Options
	answerable   map[*store.Command]bool
	restore, del *store.Command
	ctx          context.Context
	stop         context.CancelFunc
	tasks        sync.WaitGroup // it grows only under mu, while ctx is live

	heat  heat
	index atomic.Pointer[index] // replaced under mu
	bytes atomic.Int64          // of the copies' values

	mu     sync.Mutex
	values *store.Store      // nil until a key is hot
	owners map[string]*owner // by node
}

// index finds the hot keys. It never changes once published.
type index struct {
	slots slots.Set // spares most other keys the map
	keys  map[grants.Key]*Copy
}

// New returns a Cache, which must be closed.
func New(opts Options) *Cache {
	c := &Cache{
		opts: opts, restore: opts.Command("restore"), del: opts.Command("del"),
		answerable: map[*store.Command]bool{}, owners: map[string]*owner{},
	}
	for name := range strings.FieldsSeq(answerable) {
		c.answerable[opts.Command(name)] = true
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	c.index.Store(&index{keys: map[grants.Key]*Copy{}})
	return c
}

// Close drops all copies. Nothing may read them any more.
func (c *Cache) Close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.tasks.Wait()
	if c.values != nil {
		c.values.Close()
	}
}

// Find counts a command on one key. It returns nil unless the key is hot, and a Copy can answer the command.
func (c *Cache) Find(cmd *store.Command, database, slot int, name []byte) *Copy {
	var found *Copy
	if hot := c.index.Load(); hot.slots.Has(slot) {
		found = hot.keys[grants.Key{Database: database, Name: grants.Name(name)}]
	}
	sampled := rand.Uint32()%oneIn == 0 && len(name) <= grants.MaxName
	if found == nil && !sampled || !c.answerable[cmd] {
		return nil
	}
	if sampled && c.heat.sample(database, name, time.Now()) && found == nil {
		c.add(grants.Key{Database: database, Name: grants.Name(name)}, slot)
	}
	return found
}

// add gives a key that has become hot to the goroutine for its owner.
func (c *Cache) add(key grants.Key, slot int) {
	node := c.opts.MasterOf(slot)
	c.mu.Lock()
	defer c.mu.Unlock()
	keys := c.index.Load().keys
	if node == "" || c.ctx.Err() != nil || len(keys) == maxKeys || keys[key] != nil {
		return
	}
	if c.values == nil {
		c.values = store.New(store.Options{})
	}
	o := c.owners[node]
	if o == nil {
		o = &owner{cache: c, node: node, woken: make(chan struct{}, 1)}
		c.owners[node] = o
		c.tasks.Go(o.run)
	}
	keys = maps.Clone(keys)
	keys[key] = newCopy(o, key, slot)
	c.publish(keys)
	o.wake()
}

// remove drops those of an owner's keys that are unwanted. It needs mu.
func (c *Cache) remove(o *owner, unwanted func(*Copy) bool) {
	keys := maps.Clone(c.index.Load().keys)
	for key, held := range keys {
		if held.owner == o && unwanted(held) {
			held.drop()
			delete(keys, key)
		}
	}
	c.publish(keys)
}

func (c *Cache) publish(keys map[grants.Key]*Copy) {
	next := &index{keys: keys}
	for _, held := range keys {
		next.slots.Add(slots.Range{First: held.slot, Last: held.slot})
	}
	c.index.Store(next)
}
