package remote

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// Request is a command that does no harm if it runs twice.
type Request struct {
	Database int
	Slot     int // that of its keys' names
	// Args must be a read if the Database is a numbered one of a Shoal cluster.
	Args [][]byte
}

// On returns a Request whose command is its name, the key, and then more.
func On(database int, name string, key []byte, more ...[]byte) Request {
	return Request{Database: database, Slot: slots.Of(key), Args: append([][]byte{[]byte(name), key}, more...)}
}

// Do sends requests to the masters of their slots, all at once, and repeats each through failovers and slot moves
// until it has an answer. An error reply is in its Reply. Requests may overtake each other when they are repeated.
func (s *Server) Do(ctx context.Context, requests []Request) ([]Reply, error) {
	replies := make([]Reply, len(requests))
	pending := make([]*routed, len(requests))
	for i, r := range requests {
		pending[i] = &routed{Request: s.reaching(r), reply: &replies[i]}
	}
	err := s.Retry(ctx, func(layout *Layout) (err error) {
		byNode := map[string][]*routed{}
		for _, r := range pending {
			addr := cmp.Or(r.askAt, layout.Owner(r.Slot))
			byNode[addr] = append(byNode[addr], r)
		}
		var nodes errgroup.Group
		for addr, share := range byNode {
			nodes.Go(func() error { return s.sendTo(ctx, addr, share) })
		}
		err = nodes.Wait()
		pending = slices.DeleteFunc(pending, func(r *routed) bool { return r.answered })
		return err
	})
	return replies, err
}

// reaching returns the form of a Request that gets to its database.
func (s *Server) reaching(r Request) Request {
	if r.Database != 0 && s.hidesDatabases() {
		return ImportRead(r.Database, store.DatabaseSlot(r.Database), 0, r.Args)
	}
	return r
}

// ImportRead returns a Request that has a Shoal run a read in any database, whose keys lie in
// slot. It sees the keys as they were at a Unix millisecond, or with 0 as they are.
func ImportRead(database, slot int, at int64, args [][]byte) Request {
	head := [][]byte{[]byte("IMPORT.READ"), []byte(KeyIn(slot)), Number(database), Number(at)}
	return Request{Slot: slot, Args: append(head, args...)}
}

// routed is a Request on its way.
type routed struct {
	Request
	reply    *Reply
	answered bool
	askAt    string // the node that an ASK has named
	place    int    // of its reply in the pipeline
	selected int    // the place of the reply to the SELECT before it, or -1
}

// sendTo sends one node its share. It returns an error unless all of that is answered.
func (s *Server) sendTo(ctx context.Context, addr string, share []*routed) (err error) {
	var wire pipeline
	database, selected := 0, -1
	for _, r := range share {
		if r.Database != database {
			database, selected = r.Database, wire.add([]byte("SELECT"), Number(r.Database))
		}
		if r.askAt != "" {
			wire.add([]byte("ASKING"))
		}
		r.place, r.selected, r.askAt = wire.add(r.Args...), selected, ""
	}
	if database != 0 {
		wire.add(Words("SELECT", "0")...)
	}
	var replies []Reply
	err = s.use(ctx, addr, func(c *Conn) (err error) {
		replies, err = c.run(&wire)
		return err
	})
	if err != nil {
		return fmt.Errorf("%s: %w", addr, err)
	}
	for _, r := range share {
		reply := replies[r.place]
		if r.selected >= 0 && replies[r.selected].Err != nil {
			reply = replies[r.selected]
		}
		if Passing(reply.Err) {
			if err = reply.Err; Code(err) == "ASK" {
				r.askAt = err.Error()[strings.LastIndexByte(err.Error(), ' ')+1:]
			}
			continue
		}
		*r.reply, r.answered = reply, true
	}
	return err
}
