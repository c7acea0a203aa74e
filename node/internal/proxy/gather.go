package proxy

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/node/internal/slotset"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
)

// This file holds the handlers that ask several nodes.

// maxSweeps bounds how often a command chases slots that move.
const maxSweeps = 100

const errKeepsMoving protocol.Error = "TRYAGAIN Slots keep moving"

// callFor returns a call for a request that has no keys.
func (s *Session) callFor(r *request, slot int) call {
	return s.newCall(r.cmd, r.args, place{slot: slot}, nil)
}

// askMasters sends a call to the master of each shard that has slots.
func (s *Session) askMasters(each call) (replies [][]byte) {
	all := slotset.All()
	var calls []call
	for _, each.slot = range s.proxy.currentRoutes().oneSlotEach(&all) {
		calls = append(calls, each)
	}
	return s.exchange(calls...)
}

// askOthers sends a request to every other node that has not failed.
func (s *Session) askOthers(r *request) (replies [][]byte) {
	var calls []call
	for _, node := range s.proxy.opts.Peers.Others() {
		calls = append(calls, call{statement: statement{r.cmd, r.args}, node: node})
	}
	return s.exchange(calls...)
}

// swept is what a sweep could not do.
type swept struct {
	failures [][]byte
	early    int // how many of the failures are of the first pass, in which no master was asked twice
	missed   int // slots
}

// sweep sends a request to masters until each slot has been served by one as it ran the request.
// A slot that moves meanwhile might otherwise be missed by both. take gets each reply, with the
// slots that no earlier one stood for.
func (s *Session) sweep(r *request, take func(reply []byte, fresh *slots.Set)) (result swept) {
	left := slotset.All()
	for pass := range maxSweeps {
		routes := s.proxy.currentRoutes()
		picked := routes.oneSlotEach(&left)
		if len(picked) == 0 {
			return result
		}
		var calls []call
		for _, slot := range picked {
			c := s.callFor(r, slot)
			c.awaitsSlot = true
			calls = append(calls, c, call{statement: statement{args: words(string(forward.Served))}, place: c.place})
		}
		replies := s.exchange(calls...)
		for i, slot := range picked {
			reply, before := replies[2*i], left
			if forward.IsError(reply) {
				left.Subtract(&routes.shardOf(slot).slots)
				result.failures = append(result.failures, reply)
				result.missed += before.Len() - left.Len()
				continue
			}
			served := forward.ParseServed(replies[2*i+1])
			left.Subtract(&served)
			before.Subtract(&left)
			take(reply, &before)
		}
		if pass == 0 {
			result.early = len(result.failures)
		}
	}
	result.failures = append(result.failures, errorReply(errKeepsMoving))
	result.missed += left.Len()
	return result
}

func write(out *protocol.Writer, reply []byte) error {
	out.Buf = protocol.Append(out.Buf, reply)
	return nil
}

func (s *Session) flush(r *request, out *protocol.Writer) error {
	applied := false
	result := s.sweep(r, func([]byte, *slots.Set) { applied = true })
	failures := result.failures
	switch {
	case len(failures) == 0:
		out.OK()
		return nil
	case applied:
		return protocol.Error(fmt.Sprintf("TIMEOUT The flush may have missed %d of %d slots, so send it again. Their shard said: %s",
			result.missed, slots.Count, forward.Line(failures[0])))
	}
	return write(out, failureOf(failures, true))
}

func (s *Session) listKeys(r *request, out *protocol.Writer) error {
	var keys [][]byte
	failures := s.sweep(r, func(reply []byte, fresh *slots.Set) {
		for _, key := range forward.Elements(reply) {
			if fresh.Has(slots.Of(forward.Text(key))) {
				keys = append(keys, key)
			}
		}
	}).failures
	if len(failures) > 0 {
		return write(out, failures[0])
	}
	return write(out, arrayOf(keys))
}

func (s *Session) dbSize(r *request, out *protocol.Writer) error {
	replies := s.askMasters(s.callFor(r, 0))
	if failure := failureOf(replies, false); failure != nil {
		return write(out, failure)
	}
	out.Int(sum(replies))
	return nil
}

// scan goes to the owner of the slot that the cursor is in. An owner scans a proxy's clients in the order of slots.
func (s *Session) scan(r *request, out *protocol.Writer) error {
	cursor, _ := strconv.ParseUint(string(r.args[1]), 10, 64) // any owner says what is wrong with it
	c := s.callFor(r, int(cursor%slots.Count))
	c.awaitsSlot = true
	return write(out, s.exchange(c)[0])
}

func (s *Session) randomKey(r *request, out *protocol.Writer) error {
	replies := s.askMasters(s.callFor(r, 0))
	keys := slices.DeleteFunc(slices.Clone(replies), func(reply []byte) bool { return forward.IsError(reply) || forward.IsNull(reply) })
	if len(keys) > 0 {
		return write(out, keys[rand.IntN(len(keys))])
	}
	if failure := failureOf(replies, false); failure != nil {
		return write(out, failure)
	}
	return write(out, replies[0])
}

// waitForReplicas is WAIT, whose answer is that of the shard with the fewest.
func (s *Session) waitForReplicas(r *request, out *protocol.Writer) error {
	c := s.callFor(r, 0)
	c.waits = true
	if s.committing { // a transaction never waits
		c.args = [][]byte{r.args[0], []byte("0"), r.args[2]}
	}
	replies := s.askMasters(c)
	if failure := failureOf(replies, false); failure != nil {
		return write(out, failure)
	}
	return write(out, slices.MinFunc(replies, func(a, b []byte) int { return int(forward.Int(a) - forward.Int(b)) }))
}

// publishInShard is SPUBLISH, whose channel has a slot in any database.
func (s *Session) publishInShard(r *request, out *protocol.Writer) error {
	c := s.callFor(r, slots.Of(r.args[1]))
	c.writes = true // a message is delivered at most once
	return write(out, s.exchange(c)[0])
}

func (s *Session) onAnyMaster(r *request, out *protocol.Writer) error {
	return write(out, s.exchange(s.callFor(r, s.anySlot()))[0])
}

// functionStats prefers the answer of a master on which a function is running long.
func (s *Session) functionStats(r *request, out *protocol.Writer) error {
	replies := s.askMasters(s.callFor(r, 0))
	namesFunction := func(reply []byte) bool {
		const runningScript = 1 // the place of that field's value
		return !forward.IsError(reply) && !forward.IsNull(forward.Elements(reply)[runningScript])
	}
	return write(out, replies[max(slices.IndexFunc(replies, namesFunction), 0)])
}

// changeLibraries sweeps, since a shard that is getting its first slot would miss a change
// that the slot's old owner takes after it has sent its own libraries.
func (s *Session) changeLibraries(r *request, out *protocol.Writer) error {
	var replies [][]byte
	result := s.sweep(r, func(reply []byte, _ *slots.Set) { replies = append(replies, reply) })
	for i, failure := range result.failures {
		// A master that is asked again says that the library exists already, or does not any more.
		if hadIt := i >= result.early && hasCode(forward.Line(failure), "ERR"); !hadIt {
			replies = append(replies, failure)
		}
	}
	if len(replies) == 0 {
		return protocol.Error("CLUSTERDOWN No shard has slots")
	}
	if failure := failureOf(replies, true); failure != nil {
		return write(out, failure)
	}
	return write(out, replies[0])
}

// onEveryNode runs a command here, and if that works on the other nodes too.
func (s *Session) onEveryNode(r *request, out *protocol.Writer) error {
	// The others get the client's rights as they were, which the command itself may take away.
	s.asUser = s.proxy.opts.Auth.User(s.caller)
	defer func() { s.asUser = nil }()
	if s.local.RunPart(r.cmd, r.args, out); forward.IsError(out.Buf) {
		return nil
	}
	for _, u := range s.upstreams {
		u.scripts = nil // the command may be SCRIPT FLUSH
	}
	if failure := failureOf(s.askOthers(r), false); failure != nil {
		return protocol.Error("TIMEOUT The command was applied on some nodes only. Another said: " + string(forward.Line(failure)))
	}
	return nil
}

// loadScript is SCRIPT LOAD. A node that misses it does no harm: an owner gets it with the first EVALSHA.
func (s *Session) loadScript(r *request, out *protocol.Writer) error {
	if s.local.RunPart(r.cmd, r.args, out); !forward.IsError(out.Buf) {
		s.askOthers(r)
	}
	return nil
}

// killScript succeeds if it does on any node. An error that says more than NOTBUSY comes next.
func (s *Session) killScript(r *request, out *protocol.Writer) error {
	here := s.replyOf(func(out *protocol.Writer) error { s.local.RunPart(r.cmd, r.args, out); return nil })
	replies := append([][]byte{here}, s.askOthers(r)...)
	for _, start := range []string{"+", "-UNKILLABLE"} {
		if i := slices.IndexFunc(replies, func(reply []byte) bool { return bytes.HasPrefix(reply, []byte(start)) }); i >= 0 {
			return write(out, replies[i])
		}
	}
	return write(out, here)
}
