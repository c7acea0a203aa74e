package caller

import (
	"cmp"
	"fmt"
	"time"

	"github.com/shoal-cache/shoal/node/internal/pubsub"
)

// Describe returns the caller's line in CLIENT LIST.
func (c *Caller) Describe(now time.Time) string {
	p, link := c.Profile(), c.State(now)
	subs, _ := c.hub.Describe(&c.Subscriptions)
	last := "NULL"
	if cmd := c.LastCommand.Load(); cmd != nil {
		last = cmd.Name
	}
	return fmt.Sprintf("id=%d addr=%s laddr=%s fd=%d name=%s age=%d idle=%d flags=%s db=%d sub=%d psub=%d ssub=%d "+
		"multi=%d omem=%d tot-mem=%d cmd=%s user=%s redir=%d resp=%d lib-name=%s lib-ver=%s\n",
		c.ID, c.RemoteAddr(), c.LocalAddr(), link.Descriptor, p.Name, now.Sub(c.Created)/time.Second,
		link.Idle/time.Second, c.flags(p, link), c.Database(), subs[pubsub.Channel], subs[pubsub.Pattern], subs[pubsub.Shard],
		c.Queued.Load()-1, link.Unsent, link.Memory, last, c.UserName(), c.Tracking.Load().RedirectID(),
		c.Protocol(), p.LibName, p.LibVersion)
}

func (c *Caller) flags(p Profile, link LinkState) string {
	var letters []byte
	add := func(letter byte, applies bool) {
		if applies {
			letters = append(letters, letter)
		}
	}
	mode := c.Tracking.Load()
	add('O', c.Monitoring.Load())
	add('P', c.Subscriptions.Active())
	add('x', c.Queued.Load() > 0)
	add('b', link.Blocked)
	add('t', mode != nil)
	add('R', mode != nil && mode.Broken.Load())
	add('B', mode != nil && mode.Broadcast)
	add('r', c.ReadOnly.Load())
	add('e', p.NoEvict)
	add('T', p.NoTouch)
	return cmp.Or(string(letters), "N")
}
