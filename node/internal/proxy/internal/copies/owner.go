package copies

import (
	"context"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/grants"
	"github.com/shoal-cache/shoal/store"
)

const (
	// renewPeriod leaves most of a grant for its renewal to be late in.
	renewPeriod = grants.MaxLength / 4
	// restPeriod follows a refusal, and retryPause an owner that cannot be reached.
	restPeriod = 250 * time.Millisecond
	retryPause = time.Second
	// reviewPeriod is the time over which a key must stay hot.
	reviewPeriod = time.Second
)

// owner keeps up the grants of the keys that one master serves, over one connection.
// Versions mean nothing beyond that connection, so its keys end with it.
type owner struct {
	cache *Cache
	node  string
	woken chan struct{} // a key has no value

	conn    *grants.Conn
	answers chan *grants.Answer
}

func (o *owner) wake() {
	select {
	case o.woken <- struct{}{}:
	default:
	}
}

func (o *owner) run() {
	defer o.retire()
	ctx, cancel := context.WithTimeout(o.cache.ctx, retryPause)
	defer cancel()
	socket, err := o.cache.opts.Dial(ctx, o.node)
	if err != nil {
		<-ctx.Done()
		return
	}
	o.conn, o.answers = grants.NewConn(socket), make(chan *grants.Answer, 1)
	defer o.conn.Close()
	defer context.AfterFunc(o.cache.ctx, o.conn.Close)()
	go o.listen()
	o.keepUp()
}

func (o *owner) retire() {
	c := o.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.remove(o, func(*Copy) bool { return true })
	delete(c.owners, o.node)
}

// listen obeys each Recall at once, since the owner's writes are waiting.
func (o *owner) listen() {
	defer o.conn.Close()
	for {
		switch m, err := o.conn.Receive(); {
		case err != nil:
			return
		case m.Recall != nil:
			if held := o.cache.index.Load().keys[m.Recall.Key]; held != nil {
				held.recall()
			}
			o.conn.Send(grants.Message{Dropped: m.Recall.ID})
			o.wake()
		case m.Answer != nil && len(o.answers) == 0:
			o.answers <- m.Answer
		}
	}
}

// keepUp asks for grants until the connection ends, or has had no keys for a while.
// It must outlast the last grant, or a write would wait for that to lapse.
func (o *owner) keepUp() {
	ticker := time.NewTicker(renewPeriod)
	defer ticker.Stop()
	for needed, tidied := time.Now(), time.Now(); time.Since(needed) < 2*grants.MaxLength; {
		renew := false
		select {
		case <-ticker.C:
			renew = true
		case <-o.woken:
		case <-o.conn.Closed():
			return
		}
		if keys := o.review(); len(keys) > 0 {
			o.ask(keys, renew)
			needed = time.Now()
		}
		if time.Since(tidied) > reviewPeriod {
			o.cache.values.Maintain(store.Env{Now: timeless.Now, Replica: true})
			tidied = time.Now()
		}
	}
}

// review removes the keys that have cooled or have another master now, and returns the rest.
func (o *owner) review() (keys []*Copy) {
	c, now := o.cache, time.Now()
	var unwanted []*Copy
	for _, held := range c.index.Load().keys {
		switch {
		case held.owner != o:
		case held.cooled(now) || c.opts.MasterOf(held.slot) != o.node:
			unwanted = append(unwanted, held)
		default:
			keys = append(keys, held)
		}
	}
	if len(unwanted) > 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.remove(o, func(held *Copy) bool { return slices.Contains(unwanted, held) })
	}
	return keys
}

// ask gets grants for the keys that have no value, and with renew for the others too.
func (o *owner) ask(keys []*Copy, renew bool) {
	now := time.Now()
	var ask grants.Ask
	var asked []*Copy
	for _, held := range keys {
		if now.Before(held.restsUntil) {
			continue
		}
		if wanted, ok := held.want(renew); ok {
			ask.Wanted, asked = append(ask.Wanted, wanted), append(asked, held)
		}
	}
	if len(asked) == 0 {
		return
	}
	ask.Room = maxBytes - int(o.cache.bytes.Load())
	o.conn.Send(grants.Message{Ask: &ask})
	select {
	case answer := <-o.answers:
		for i, held := range asked[:min(len(asked), len(answer.Grants))] {
			if !held.take(answer.Grants[i], now) {
				held.restsUntil = time.Now().Add(restPeriod)
			}
		}
	case <-o.conn.Closed():
	}
}
