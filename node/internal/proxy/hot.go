package proxy

import (
	"context"
	"net"
	"slices"

	"github.com/shoal-cache/shoal/node/internal/grants"
	"github.com/shoal-cache/shoal/node/internal/proxy/internal/copies"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// This file answers reads of hot keys on the entry node.

func (p *Proxy) newCopies() *copies.Cache {
	return copies.New(copies.Options{
		Command:  func(name string) *store.Command { return p.opts.Commands.Named(name).Spec },
		MasterOf: func(slot int) string { return p.currentRoutes().shardOf(slot).master },
		Dial: func(ctx context.Context, node string) (net.Conn, error) {
			if node != p.opts.Cluster.ID() {
				return p.opts.Peers.Dial(ctx, node, grants.Service)
			}
			near, far := net.Pipe()
			go p.opts.Grants.Serve(far)
			return near, nil
		},
	})
}

// tryCopy answers the newest call of a round from a copy of its key, if that is hot and nothing is lost by it.
func (s *Session) tryCopy(key []byte) {
	earlier, c := s.calls[:len(s.calls)-1], &s.calls[len(s.calls)-1]
	// The owner must see what a tracking client reads. And WATCH misses a change that came
	// before it, so what is read under it must be no older.
	if key == nil || c.writes || s.watched != nil || s.caller.Tracking.Load() != nil {
		return
	}
	held := s.proxy.copies.Find(c.cmd.Spec, c.database, c.slot, key)
	if held == nil || s.caller.Profile().NoTouch {
		return
	}
	// The commands of one slot take effect in order, so it may not pass one that has yet to run.
	for i := range slices.Backward(earlier) {
		if earlier[i].place == c.place {
			if earlier[i].unsent() {
				return
			}
			break // that one came from a copy, so none before it is waiting
		}
	}
	out := protocol.Writer{Buf: s.copied, Resp3: s.caller.Resp3.Load()}
	if held.Read(c.cmd.Spec, c.args, &out) {
		c.reply, s.copied = out.Buf[len(s.copied):], out.Buf
		s.proxy.local.Add(1)
	}
}
