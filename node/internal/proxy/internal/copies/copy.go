package copies

import (
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/grants"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// timeless has nothing expire in the copies, whatever this node's clock says. A grant ends before any deadline.
var timeless = store.Env{Now: 1}

// Copy is a hot key, which at times has a value and a grant.
type Copy struct {
	owner *owner
	key   grants.Key
	slot  int

	// These belong to the owner's goroutine.
	restsUntil time.Time // after a refusal
	since      time.Time // when demand and allBefore were last reset
	allBefore  int64     // the node's reads by then

	mu           sync.Mutex
	session      *store.Session
	until        time.Time // the end of the grant
	version      uint64    // 0 if the value must not be used again
	size         int       // of the value in the store
	recalled     bool      // since the last Ask
	demand       int64     // reads, answered here or not
	reads, bytes int       // answered here since the last Ask
}

func newCopy(o *owner, key grants.Key, slot int) *Copy {
	c := &Copy{owner: o, key: key, slot: slot, session: o.cache.values.NewSession(), since: time.Now(), allBefore: o.cache.heat.reads.Load()}
	c.session.Select(key.Database)
	return c
}

// Read answers a command that Find was given, or reports false if there is no grant now.
func (c *Copy) Read(cmd *store.Command, args [][]byte, out *protocol.Writer) bool {
	const framing = len("$10\r\n\r\n") // of an argument, roughly
	c.mu.Lock()
	defer c.mu.Unlock()
	// The clock is read here: since the request arrived, an earlier one may have waited out this very grant.
	if c.demand++; time.Until(c.until) <= 0 {
		return false
	}
	start := len(out.Buf)
	c.session.Exec(cmd, args, c.slot, timeless, out)
	c.reads++
	c.bytes += len(out.Buf) - start
	for _, arg := range args {
		c.bytes += framing + len(arg)
	}
	return true
}

// recall ends the grant, and voids the one that is on its way.
func (c *Copy) recall() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.until, c.version, c.recalled = time.Time{}, 0, true
}

// drop ends the grant, and frees the value.
func (c *Copy) drop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clear()
}

// clear is drop for one who has mu.
func (c *Copy) clear() {
	if c.until, c.version = (time.Time{}), 0; c.size > 0 {
		c.session.Exec(c.owner.cache.del, [][]byte{nil, []byte(c.key.Name)}, c.slot, timeless, new(protocol.Writer))
		c.owner.cache.bytes.Add(-int64(c.size))
		c.size = 0
	}
}

// want returns the key's part of an Ask that is about to be sent. Without renew, a key that has its value has none.
func (c *Copy) want(renew bool) (wanted grants.Wanted, ok bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.version == 0 {
		c.clear()
	} else if !renew {
		return wanted, false
	}
	wanted = grants.Wanted{Key: c.key, Version: c.version, Reads: c.reads, Bytes: c.bytes}
	c.recalled, c.reads, c.bytes = false, 0, 0
	return wanted, true
}

// take acts on the answer to an Ask that was made at asked. It reports false for a refusal.
func (c *Copy) take(grant grants.Grant, asked time.Time) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.recalled {
		return true
	}
	if grant.Length <= 0 || grant.Version != c.version && !c.load(grant.Value) {
		c.clear()
		return false
	}
	c.version, c.until = grant.Version, asked.Add(grant.Length-grant.Length/10)
	return true
}

// load replaces the value, and reports whether that could be done. It needs mu.
func (c *Copy) load(value []byte) bool {
	if c.clear(); len(value) == 0 {
		return true
	}
	cache := c.owner.cache
	if c.size = len(value); cache.bytes.Add(int64(c.size)) > maxBytes {
		return false
	}
	args := [][]byte{nil, []byte(c.key.Name), []byte("0"), value}
	return c.session.Exec(cache.restore, args, c.slot, timeless, new(protocol.Writer)).Wrote
}

// cooled reports whether the key has ceased to be hot. It judges once in each reviewPeriod.
func (c *Copy) cooled(now time.Time) bool {
	period := now.Sub(c.since)
	if period < reviewPeriod {
		return false
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	all := c.owner.cache.heat.reads.Load()
	hot := staysHot(c.demand, all-c.allBefore, period)
	c.since, c.allBefore, c.demand = now, all, 0
	return !hot
}
